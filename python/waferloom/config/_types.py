"""Checks a value against a field's annotation."""

import contextlib
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin


class MismatchError(Exception):
    pass


def conform(value: Any, annotation: Any) -> Any:
    """Returns the value as the annotation has it: a number as a float, a list as a tuple, a dict as its config."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        # A value that is of one of the types already stays as it is.
        for option in sorted(arguments, key=lambda option: option is not type(value)):
            with contextlib.suppress(MismatchError):
                return conform(value, option)
        raise MismatchError
    if origin is Literal:
        return _require(value, any(value == choice and type(value) is type(choice) for choice in arguments))
    if not isinstance(origin, type) or origin is Any:
        return value
    if hasattr(origin, "from_dict") and isinstance(value, Mapping):
        return origin.from_dict(value)
    if origin in (list, tuple, Sequence):
        return _conform_items(_require(value, isinstance(value, list | tuple)), origin, arguments)
    if origin in (dict, Mapping) and arguments:
        items = _require(value, isinstance(value, Mapping)).items()
        return {conform(key, arguments[0]): conform(item, arguments[1]) for key, item in items}
    if origin is int and isinstance(value, float) and value.is_integer():
        return int(value)
    # A number may be quoted, as in any file that C++ reads. PyYAML even reads 1e-4 as text.
    if (origin, type(value)) in ((float, int), (float, str), (int, str)):
        with contextlib.suppress(ValueError):
            return origin(value)
    return _require(value, isinstance(value, origin) and not (origin is int and isinstance(value, bool)))


def describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(describe, arguments))
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    if annotation is type(None):
        return "None"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")


def _require(value: Any, holds: bool) -> Any:
    if not holds:
        raise MismatchError
    return value


def _conform_items(items: Sequence[Any], origin: type, arguments: tuple[Any, ...]) -> Any:
    if origin is tuple and arguments and arguments[-1] is not ...:
        _require(items, len(items) == len(arguments))
        return tuple(map(conform, items, arguments))
    conformed = [conform(item, arguments[0] if arguments else Any) for item in items]
    return tuple(conformed) if origin is tuple else conformed
