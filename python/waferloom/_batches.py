"""Batches of any structure as named tensors, and any iterable as the stream of batches that the trainer reads."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from numbers import Number
from typing import Any

import torch
from torch import Tensor

from waferloom import _C
from waferloom._steps import Tensors
from waferloom.errors import InvalidInputError

#: Puts tensors of the same names back into a batch's structure.
type Rebuild = Callable[[Tensors], Any]

#: The batches of an epoch, for a loader that has no length. It is the most that a run can have.
ENDLESS = 2**31 - 1


def flatten(batch: Any, name: str = "") -> tuple[Tensors, Rebuild]:
    """Arrays and numbers become tensors, so that their values reach every step. Anything else is passed as it is."""
    if _is_numeric(batch):
        key = name or "batch"
        return {key: _as_tensor(batch)}, lambda tensors: tensors[key]
    if not isinstance(batch, Mapping | tuple | list):
        return {}, lambda _: batch
    items = batch.items() if isinstance(batch, Mapping) else enumerate(batch)
    parts = {key: flatten(value, f"{name}.{key}" if name else str(key)) for key, value in items}
    flat = {key: tensor for tensors, _ in parts.values() for key, tensor in tensors.items()}
    rebuilds = {key: rebuild for key, (_, rebuild) in parts.items()}
    if isinstance(batch, Mapping):
        return flat, lambda tensors: {key: rebuild(tensors) for key, rebuild in rebuilds.items()}
    make = getattr(type(batch), "_make", tuple if isinstance(batch, tuple) else list)
    return flat, lambda tensors: make(rebuild(tensors) for rebuild in rebuilds.values())


def to_device(batch: Any, device: torch.device | str) -> Any:
    tensors, rebuild = flatten(batch)
    return rebuild({name: tensor.to(device) for name, tensor in tensors.items()})


def size_of(tensors: Tensors) -> int:
    return next((len(tensor) for tensor in tensors.values() if tensor.dim() > 0), 1)


def require_shapes_of(first: Tensors, tensors: Tensors, number: int) -> None:
    def describe(tensor: Tensor | None) -> str:
        return "missing" if tensor is None else f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"

    for name in first | tensors:
        if (now := describe(tensors.get(name))) != (before := describe(first.get(name))):
            raise InvalidInputError(
                f"'{name}' is {now} in batch {number}, and {before} in the first. A step on CSX has one shape: "
                "set drop_last=True on the loader, and pad the samples to one length"
            )


def _is_numeric(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, Number) for item in value)
    is_array = getattr(getattr(value, "dtype", None), "kind", "O") in "biuf"
    return is_array or isinstance(value, Tensor | Number)


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.tensor(value)


def length_of(loader: object) -> int | None:
    try:
        return len(loader) if isinstance(loader, Sized) else None
    except TypeError:  # A DataLoader over an IterableDataset has the method, but no length.
        return None


class Structures:
    """Knows, by the names of a batch's tensors, the structure that they came from."""

    def __init__(self) -> None:
        self._rebuilds: dict[frozenset[str], Rebuild] = {}

    def flatten(self, batch: Any) -> Tensors:
        tensors, rebuild = flatten(batch)
        if not tensors:
            raise InvalidInputError(f"a batch must hold a tensor or an array, and this {type(batch).__name__} has none")
        self._rebuilds[frozenset(tensors)] = rebuild
        return {name: tensor.detach().cpu() for name, tensor in tensors.items()}

    def rebuild(self, tensors: Tensors) -> Any:
        return self._rebuilds.get(frozenset(tensors), dict)(tensors)


class Stream:
    """A loader's batches, epoch after epoch. The trainer asks for them by their number."""

    def __init__(self, loader: Iterable[Any], structures: Structures, seed: int, *, has_one_shape: bool) -> None:
        if not isinstance(loader, Iterable):
            raise InvalidInputError(f"a loader is any iterable of batches, and a {type(loader).__name__} is none")
        self.length = length_of(loader)
        self._loader = loader
        self._structures = structures
        self._seed = seed
        self._has_one_shape = has_one_shape
        self._first: Tensors | None = None
        self._go_to_epoch(0)
        self._first = self._latest = self._draw()

    def to_native(self) -> _C.DataLoader:
        return _C.DataLoader(self, size_of(self.example()), self.length or ENDLESS)

    def example(self) -> Tensors:
        assert self._first is not None
        return self._first

    def batch_at(self, number: int) -> Tensors:
        if number < self._drawn - 1 or (self.length and number >= self._drawn + self.length):
            self._go_to_epoch(number // self.length if self.length else 0)
        while self._drawn <= number:
            self._latest = self._draw()
        return self._latest

    def has_closed_step(self) -> bool:
        return bool(getattr(self._loader, "has_closed_step", False))

    def _go_to_epoch(self, epoch: int) -> None:
        self._drawn = epoch * (self.length or 0)
        self._batches = itertools.chain.from_iterable(map(self._open, itertools.count(epoch)))

    def _open(self, epoch: int) -> Iterator[Any]:
        # A loader that shuffles draws its order here. So a resumed run gets the batches of the unbroken one.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed((self._seed + epoch) % 2**63)
            batches = iter(self._loader)
            first = list(itertools.islice(batches, 1))
        if not first:
            raise InvalidInputError(
                "the loader gives no batch; with drop_last, it needs at least a batch's worth of samples"
                if self._first is None
                else f"the loader has run dry after {self._drawn} batches, and does not start again; "
                "give a list or a DataLoader in place of an iterator, or fewer steps"
            )
        return itertools.chain(first, batches)

    def _draw(self) -> Tensors:
        tensors = self._structures.flatten(next(self._batches))
        self._drawn += 1
        if self._has_one_shape and self._first is not None:
            require_shapes_of(self._first, tensors, self._drawn)
        return tensors
