import ast
import contextlib
import contextvars
import copy
import dataclasses
import difflib
import inspect
import itertools
import os
import sys
import textwrap
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from waferloom import _C
from waferloom.config import _types
from waferloom.errors import InvalidInputError


class _Required:
    def __repr__(self) -> str:
        return "required"


#: In place of a field's default.
required: Any = _Required()

#: The keys that lead to a value, and what is wrong with it.
type Mistake = tuple[tuple[str, ...], str]


#: For other keys, None means that they are left out.
_NULL_IS_A_SETTING = ("eval_frequency", "micro_batch_size")


class ConfigError(InvalidInputError):
    """All the mistakes in one config, a line for each."""

    def __init__(self, owner: str, mistakes: Sequence[Mistake]) -> None:
        super().__init__(owner, mistakes)
        self.owner = owner
        self.mistakes = list(mistakes)

    def __str__(self) -> str:
        return "\n".join(f"{'.'.join((self.owner, *keys))}: {complaint}" for keys, complaint in self.mistakes)

    def placed_in(self, value: _C.Value) -> InvalidInputError:
        """The same, with each mistake's file and line."""

        def line(keys: tuple[str, ...], complaint: str) -> str:
            inner = dict(value.entries())
            place = value
            while keys and keys[0] in inner:
                place, keys = inner[keys[0]], keys[1:]
                inner = dict(place.entries()) if isinstance(place.plain(), dict) else {}
            return ": ".join((place.place(), *keys, complaint))

        return InvalidInputError("\n".join(itertools.starmap(line, self.mistakes)))


def config_field(default: Any = required, constraint: Any = None, **options: Any) -> Any:
    """A field with a `constraint`: a function that returns False or raises for a wrong value, or a type."""
    if "default_factory" not in options:
        is_mutable = isinstance(default, list | dict | set | BaseConfig)
        options |= {"default_factory": lambda: copy.deepcopy(default)} if is_mutable else {"default": default}
    return dataclasses.field(metadata={"constraint": constraint, **options.pop("metadata", {})}, **options)


_leaves_checks_to_reader = contextvars.ContextVar("leaves_checks_to_reader", default=False)


@contextlib.contextmanager
def before_reading() -> Iterator[None]:
    """For a config that C++ is about to read from its file, and so to check with line numbers."""
    token = _leaves_checks_to_reader.set(True)
    try:
        yield
    finally:
        _leaves_checks_to_reader.reset(token)


class _Checked(type):
    """Checks around `__init__`, so that a `__post_init__` sees sound values and need not call its base's."""

    def __call__(cls, *args: Any, **given: Any) -> Any:
        fields = _fields_of(cls)
        given = dict(zip((name for name in fields if not fields[name].kw_only), args, strict=False)) | given
        mistakes: list[Mistake] = []
        lacking = {name for name, field in fields.items() if name not in given and _is_required(field)}
        for key in [key for key in given if key not in fields]:
            meant = difflib.get_close_matches(key, fields, n=1)
            mistakes.append(((key,), "unknown key" + (f"; did you mean '{meant[0]}'?" if meant else "")))
            lacking -= set(meant)
        mistakes += [((name,), "is required, and missing") for name in fields if name in lacking]
        values = {name: _checked(cls, name, value, mistakes) for name, value in given.items() if name in fields}
        if mistakes:
            raise ConfigError(cls.__name__, mistakes)
        config: Any = object.__new__(cls)  # type: ignore[arg-type]
        config.__dict__["_given"] = frozenset(values)
        config.__init__(**values)
        if not _leaves_checks_to_reader.get():
            config.check_built_in_keys()
        return config


class BaseConfig(metaclass=_Checked):
    """A dataclass that checks its values, and makes its sections out of dicts.

    A value that is set later gets the check of its type and constraint at once, and that of C++ when it is used.
    """

    _given: frozenset[str]

    def __init_subclass__(cls) -> None:
        """A new default for an inherited field counts without an annotation too, where a dataclass would ignore it."""
        for name, field in getattr(cls, "__dataclass_fields__", {}).items():
            if name in vars(cls):
                cls.__annotations__.setdefault(name, field.type)

    def __post_init__(self) -> None:
        """Runs once all fields are sound. It may change them."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _fields_of(type(self)):
            mistakes: list[Mistake] = []
            is_default = name not in self.__dict__ and name not in self._given
            value = value if is_default and value is None else _checked(type(self), name, value, mistakes)
            if mistakes:
                raise ConfigError(type(self).__name__, mistakes)
        super().__setattr__(name, value)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**values)

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_value(_C.Value.load(path))

    @classmethod
    def from_value(cls, value: _C.Value) -> Self:
        try:
            return cls.from_dict({key: item.plain() for key, item in value.entries()})
        except ConfigError as error:
            raise error.placed_in(value) from None

    @classmethod
    def docs(cls) -> dict[str, str]:
        """What each field means: the docstring under it, or for a built-in one what docs/keys.md says."""
        docs: dict[str, str] = {}
        for base in reversed(cls.__mro__):
            own = vars(base).get("__dataclass_fields__", {})
            docs |= {
                name: field.metadata["doc"]
                for name, field in own.items()
                if "doc" in field.metadata and name not in docs
            }
            docs |= _docstrings_in(base) if issubclass(base, BaseConfig) else {}
        return {name: docs.get(name, "") for name in _fields_of(cls)}

    def to_dict(self) -> dict[str, Any]:
        """The fields, without the built-in ones that are at their defaults, which may not apply or follow from others."""
        values = {name: _plain(getattr(self, name)) for name in _fields_of(type(self))}
        usual = self.built_in_defaults()
        return {
            name: value
            for name, value in values.items()
            if name not in usual or value != usual[name] or (name in self._given and name in _NULL_IS_A_SETTING)
        }

    def built_in_keys(self) -> dict[str, Any]:
        """Of those, the ones that C++ reads."""
        usual = self.built_in_defaults()
        return {name: value for name, value in self.to_dict().items() if name in usual}

    @classmethod
    def built_in_defaults(cls) -> dict[str, Any]:
        return {
            name: field.metadata["built_in_default"]
            for base in cls.__mro__
            for name, field in vars(base).get("__dataclass_fields__", {}).items()
            if "built_in_default" in field.metadata
        }

    def check_built_in_keys(self) -> None:
        """Runs last. The classes for sections of a file hand their keys to the C++ checks here."""


def _fields_of(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    if "__dataclass_fields__" not in vars(cls):
        dataclasses.dataclass(cls)
    return {field.name: field for field in dataclasses.fields(cls) if field.init}


def _is_required(field: dataclasses.Field[Any]) -> bool:
    return field.default is required or field.default is dataclasses.MISSING is field.default_factory


def annotation_of(cls: Any, name: str) -> Any:
    """One that is text and names a local class cannot be resolved, and is not checked."""
    annotation = _fields_of(cls)[name].type
    owner = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    holder = type("Holder", (), {"__annotations__": {name: annotation}})
    with contextlib.suppress(NameError):
        return typing.get_type_hints(holder, vars(sys.modules.get(owner.__module__, typing)), {})[name]
    return Any


def _checked(cls: Any, name: str, value: Any, mistakes: list[Mistake]) -> Any:
    field = _fields_of(cls)[name]
    constraint = field.metadata.get("constraint")
    is_type = isinstance(constraint, type) or typing.get_origin(constraint) is not None
    expected = annotation_of(cls, name)
    try:
        if value is None and field.default is None:
            return None
        value = _types.conform(value, expected)
        if is_type:
            expected = constraint
            value = _types.conform(value, constraint)
        elif constraint is not None and value is not None and not _holds(constraint, value):
            rule = getattr(constraint, "__name__", "<lambda>")
            mistakes.append(((name,), f"{value!r} breaks its constraint" + ("" if rule == "<lambda>" else f", {rule}")))
    except _types.MismatchError:
        mistakes.append(((name,), f"expected {_types.describe(expected)}, found {value!r}"))
    except ConfigError as error:
        mistakes += [((name, *keys), complaint) for keys, complaint in error.mistakes]
    except ValueError as error:
        mistakes += [((name,), line) for line in str(error).splitlines()]
    return value


def _holds(constraint: Any, value: Any) -> bool:
    verdict = constraint(value)
    return verdict is None or bool(verdict)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseConfig):
        return value.to_dict()
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _docstrings_in(cls: type) -> dict[str, str]:
    try:
        statements = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body  # type: ignore[attr-defined]
    except (OSError, TypeError):
        return {}
    return {
        field.target.id: inspect.cleandoc(doc.value.value)
        for field, doc in itertools.pairwise(statements)
        if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name)
        if isinstance(doc, ast.Expr) and isinstance(doc.value, ast.Constant) and isinstance(doc.value.value, str)
    }
