"""From what a trainer is given to validate on, to loaders that a validation can read."""

import copy
import itertools
from collections.abc import Iterable
from typing import Any

from waferloom import _batches

type Loader = Iterable[Any]


def as_loaders(given: Any) -> list[Loader]:
    """A list holds either loaders or the batches of one."""
    if given is None:
        return []
    holds_loaders = isinstance(given, list | tuple) and all(map(_is_loader, given))
    return list(given) if holds_loaders else [given]


def _is_loader(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, tuple | list | dict) for item in value)
    return isinstance(value, Iterable) and not isinstance(value, tuple) and not _batches.flatten(value)[0]


def apart(loader: Loader) -> Loader:
    """One with persistent workers has a single iterator, which training may be in the middle of."""
    if not getattr(loader, "persistent_workers", False):
        return loader
    twin: Any = copy.copy(loader)
    twin._iterator = None
    return twin  # type: ignore[no-any-return]


def with_length(loader: Loader, eval_steps: int | None) -> Loader:
    """A validation has to know its count of batches, and to start again."""
    if _batches.length_of(loader) is not None or not isinstance(loader, Iterable):
        return loader
    return list(itertools.islice(loader, eval_steps))
