"""Flags for the steps that are compiled from now on, as in `backends.csx.performance.micro_batch_size = 4`."""

from typing import Any

from waferloom import _C, _schemas
from waferloom.errors import InvalidInputError

_OPTIMIZATION_LEVEL = "csx.precision.optimization_level"
_DEFAULTS: dict[str, Any] = {"csx.performance.micro_batch_size": "auto", _OPTIMIZATION_LEVEL: 1}
_values: dict[str, Any] = {}


class _Flags:
    """Those whose names start with a prefix."""

    _prefix: str

    def __init__(self, prefix: str) -> None:
        object.__setattr__(self, "_prefix", prefix)

    def __getattr__(self, name: str) -> Any:
        path = f"{self._prefix}.{name}"
        if path in _known():
            return _values.get(path, _DEFAULTS.get(path))
        if any(flag.startswith(f"{path}.") for flag in _known()):
            return _Flags(path)
        raise AttributeError(f"there is no flag {path}; the flags are {', '.join(_known())}")

    def __setattr__(self, name: str, value: Any) -> None:
        path = f"{self._prefix}.{name}"
        if path == _OPTIMIZATION_LEVEL:
            if value not in (0, 1, 2):
                raise InvalidInputError(f"{path} is 0, 1 or 2, not {value!r}")
        else:
            _C.check("init", _C.Value({"callbacks": {"GlobalFlags": {path: value}}}, ""))
        _values[path] = value


def _known() -> list[str]:
    return [*_DEFAULTS, *_schemas.schemas()["idle_flags"]]


def changed_flags() -> dict[str, Any]:
    """Those that the compiler reads."""
    return {
        path: value
        for path, value in _values.items()
        if _DEFAULTS.get(path, value) != value and path != _OPTIMIZATION_LEVEL
    }


csx = _Flags("csx")
