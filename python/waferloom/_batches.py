"""Batches of any structure, as named tensors."""

from collections.abc import Callable, Mapping, Sized
from numbers import Number
from typing import Any

import torch
from torch import Tensor

from waferloom._steps import Tensors
from waferloom.errors import InvalidInputError

#: Puts tensors of the same names back into a batch's structure.
type Rebuild = Callable[[Tensors], Any]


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
                f"part '{name}' is {now} in batch {number}, and {before} in the first. A step on CSX has one shape: "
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
