"""The keys, defaults and meanings that the C++ config classes declare."""

import functools
from typing import Any

from waferloom import _C


@functools.cache
def schemas() -> dict[str, Any]:
    return _C.schemas()


def names_of(kind: str) -> list[str]:
    """`kind` is one of "models", "data", "optimizers", "schedulers", "callbacks" and "loggers"."""
    return list(schemas()[kind])


def keys_of(kind: str, name: str) -> dict[str, Any]:
    """Each key's JSON Schema, in the order in which they are declared."""
    return dict(schemas()[kind][name]["schema"].get("properties", {}))


def summary_of(kind: str, name: str) -> str:
    return str(schemas()[kind][name]["summary"])
