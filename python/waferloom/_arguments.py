"""Fits keys, such as those of a file's section, to the parameters of a user's function."""

import inspect
from collections.abc import Mapping
from typing import Any

from waferloom import _C
from waferloom.errors import InvalidInputError

type Parameters = Mapping[str, inspect.Parameter]

#: An annotation may be text.
_NUMBER_TYPES: dict[object, type] = {int: int, float: float, "int": int, "float": float}


def named_among(parameters: Parameters) -> Parameters:
    """All but `*args` and `**kwargs`."""
    return {name: each for name, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def require_arguments(parameters: Parameters, keys: dict[str, Any], section: _C.Value) -> None:
    named = named_among(parameters)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    typed = dict(section.entries())
    lines = []
    for key in [] if takes_any else [key for key in keys if key not in named]:
        try:
            typed.get(key, section).refuse_as_unknown(key, list(named))
        except InvalidInputError as error:
            lines.append(str(error))
    missing = [name for name, each in named.items() if each.default is each.empty and name not in keys]
    # A misspelt key is one mistake.
    lines += [
        f"{section.place()}: '{name}' is missing" for name in missing if not any(f"'{name}'" in line for line in lines)
    ]
    if lines:
        raise InvalidInputError("\n".join(lines))


def read_numbers(parameters: Parameters, keys: dict[str, Any], section: _C.Value) -> dict[str, int | float]:
    """Where a parameter is annotated as a number, and the file has text or nothing."""
    numbers = {}
    for key, value in keys.items():
        kind = _NUMBER_TYPES.get(parameters[key].annotation) if key in parameters else None
        if kind is None or not isinstance(value, str | None) or value == parameters[key].default:
            continue
        try:
            numbers[key] = kind(value)
        except (TypeError, ValueError):
            found = "nothing" if value is None else repr(value)
            place = (section.find(key) or section).place()
            raise InvalidInputError(f"{place}: {key}: expected {kind.__name__}, found {found}") from None
    return numbers
