"""Batches under a launcher: each rank reads its share of the samples, and gets the rest from the others."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import data

from waferloom import _C, _batches
from waferloom.errors import InvalidInputError

#: They end, and have no state that listing a whole epoch would disturb.
_KNOWN_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)


def draw_seed() -> int:
    """That of rank 0."""
    seed = torch.randint(2**31, (), device="cpu")
    _C.copy_from_first_rank("the seed", [seed])
    return int(seed)


def shared(loader: Iterable[Any]) -> Iterable[Any]:
    """The same whole batches. A loader that cannot be divided is left as it is, and then the batch of rank 0 counts."""
    rank, ranks = _C.rank_share()
    if ranks == 1 or not isinstance(loader, data.DataLoader):
        return loader
    if isinstance(loader.sampler, data.DistributedSampler):
        raise InvalidInputError(
            "a loader gives the whole batch of all wafers, which the ranks divide by themselves; remove its "
            "DistributedSampler, and use shuffle=True if it shuffled"
        )
    is_divisible = (
        type(loader) is data.DataLoader
        and type(loader.sampler) in _KNOWN_SAMPLERS
        and type(loader.batch_sampler) is data.BatchSampler
        and loader.collate_fn is data.default_collate
        and loader.in_order
    )
    if not is_divisible:
        _C.inform("Every rank reads whole batches, since the loader has a sampler, collate_fn or stream of its own")
    return _Divided(loader, rank, ranks) if is_divisible else loader


class _Divided:
    def __init__(self, loader: data.DataLoader[Any], rank: int, ranks: int) -> None:
        self._own = data.DataLoader(
            _Rows(loader.dataset, rank, ranks),
            batch_size=None,
            sampler=_OrderOfFirstRank(loader.batch_sampler),
            collate_fn=_unchanged,
            **{name: getattr(loader, name) for name in _WORKER_SETTINGS},
        )

    def __iter__(self) -> Iterator[Any]:
        return map(_joined, self._own)


class _OrderOfFirstRank:
    """Each process shuffles in its own way, unless the script has seeded it."""

    def __init__(self, batch_sampler: Any) -> None:
        self._batch_sampler = batch_sampler

    def __iter__(self) -> Iterator[list[int]]:
        order = torch.tensor([index for batch in self._batch_sampler for index in batch], device="cpu")
        _C.copy_from_first_rank("the order of an epoch", [order])
        for first in range(0, len(order), size := self._batch_sampler.batch_size):
            yield order[first : first + size].tolist()


_WORKER_SETTINGS = (
    "num_workers",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
)


class _Rows(data.Dataset[Any]):
    """Takes a batch's indices, and gives this rank's rows, the size of the batch and their place in it."""

    def __init__(self, dataset: Any, rank: int, ranks: int) -> None:
        self._dataset = dataset
        self._rank = rank
        self._ranks = ranks

    def __getitem__(self, indices: list[int]) -> tuple[Any, int, slice]:
        rows = slice(len(indices) * self._rank // self._ranks, len(indices) * (self._rank + 1) // self._ranks)
        # A rank without rows needs one for the shapes.
        own = indices[rows] or indices[:1]
        # Each rank's random transforms draw other numbers, and leave those of the steps as they were.
        with torch.random.fork_rng(devices=[], enabled=data.get_worker_info() is None):
            torch.default_generator.manual_seed(hash((int(torch.randint(2**62, (), device="cpu")), *own)) % 2**63)
            read_many = getattr(self._dataset, "__getitems__", None)
            samples = read_many(own) if read_many else [self._dataset[index] for index in own]
        return data.default_collate(samples), len(indices), rows


def _unchanged(value: Any) -> Any:
    return value


def _joined(share: tuple[Any, int, slice]) -> Any:
    batch, size, rows = share
    tensors, rebuild = _batches.flatten(batch)
    whole = {name: tensor.new_zeros(size, *tensor.shape[1:]) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        whole[name][rows] = tensor[: rows.stop - rows.start]
    _C.join_over_ranks("a batch", list(whole.values()))
    return rebuild(whole)
