"""Batches under a launcher: each rank reads its share of the samples, and gets the rest from the others."""

import contextlib
import itertools
import random
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils import data
from torch.utils._pytree import tree_leaves

from waferloom import _C, _batches
from waferloom.errors import InvalidInputError

#: They have no state that drawing ahead would disturb.
_KNOWN_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
_BATCHES_DRAWN_AHEAD = 1024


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
    if obstacle := _obstacle_in_settings(loader) or _obstacle_in_data(loader.dataset, rank, ranks):
        _C.inform(f"Every rank reads whole batches, since {obstacle}")
        return loader
    return _Divided(loader, rank, ranks)


def _obstacle_in_settings(loader: data.DataLoader[Any]) -> str | None:
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    if isinstance(sampler, data.DistributedSampler):
        raise InvalidInputError(
            "a loader gives the whole batch of all wafers, which the ranks divide by themselves; remove its "
            "DistributedSampler, and use shuffle=True if it shuffled"
        )
    is_stock = {
        "class": type(loader) is data.DataLoader,
        "order": type(sampler) in _KNOWN_SAMPLERS
        and type(loader.batch_sampler) is data.BatchSampler
        and loader.in_order,
        "collate_fn": loader.collate_fn is data.default_collate,
        # It would be shown another data set.
        "worker_init_fn": loader.worker_init_fn is None,
    }
    return next((f"the loader has its own {part}" for part in is_stock if not is_stock[part]), None)


def _obstacle_in_data(dataset: Any, rank: int, ranks: int) -> str | None:
    """By its first sample. A data set may be sharded, or split at random, in each process."""
    length = _batches.length_of(dataset) or 0
    with _drawing_from(0):
        parts = tree_leaves(_read(dataset, [0])) if length else []
    tensors = [part.cpu().contiguous().view(torch.uint8) for part in parts if isinstance(part, torch.Tensor)]
    marks = torch.zeros(ranks, 3, dtype=torch.int64, device="cpu")
    checksum = zlib.crc32(b"".join(tensor.numpy().tobytes() for tensor in tensors))
    marks[rank] = marks.new_tensor([length, checksum, len(tensors) < len(parts)])
    _C.join_over_ranks("the check of a loader", [marks])
    if (marks != marks[0]).any():
        return "their data sets differ"
    return "the samples have parts that are no tensors" if marks[0, -1] else None


def _read(dataset: Any, indices: list[int]) -> Any:
    read_many = getattr(dataset, "__getitems__", None)
    return data.default_collate(read_many(indices) if read_many else [dataset[index] for index in indices])


@contextlib.contextmanager
def _drawing_from(seed: int) -> Iterator[None]:
    """Seeds the global generators that transforms use, and then puts them back as the steps had them."""
    with torch.random.fork_rng(devices=[]), contextlib.ExitStack() as stack:
        torch.default_generator.manual_seed(seed)
        stack.callback(random.setstate, random.getstate())
        random.seed(seed)
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state())
            numpy.random.seed(seed % 2**32)
        yield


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
        batches = iter(self._batch_sampler)
        while ahead := list(itertools.islice(batches, _BATCHES_DRAWN_AHEAD)):
            order = torch.tensor([index for batch in ahead for index in batch], device="cpu")
            _C.copy_from_first_rank("the order of the samples", [order])
            yield from (batch.tolist() for batch in order.split(self._batch_sampler.batch_size))


_WORKER_SETTINGS = (
    "num_workers",
    "timeout",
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
        # Outside a worker, that generator also gives a loop's dropout its keys.
        with torch.random.fork_rng(devices=[], enabled=data.get_worker_info() is None):
            drawn = int(torch.randint(2**62, (), device="cpu"))
        with _drawing_from(hash((drawn, self._rank, *own)) % 2**63):
            return _read(self._dataset, own), len(indices), rows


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
