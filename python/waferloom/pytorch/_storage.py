"""Checkpoints in Model Zoo's format."""

import os
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from waferloom import _C
from waferloom.errors import InvalidInputError
from waferloom.pytorch.distributed import is_master_ordinal

_PATIENCE_SECONDS = 60
_left_to_first_rank: set[Path] = set()


def save(obj: object, checkpoint_file: str | os.PathLike[str]) -> None:
    """Saves a tree of dicts, lists, tensors and plain values. The file gets its name only once it is whole.

    Of a launcher's ranks, only the first saves.
    """
    if not is_master_ordinal():
        _left_to_first_rank.add(Path(checkpoint_file).absolute())
        return
    if Path(checkpoint_file).exists():
        raise InvalidInputError(f"{checkpoint_file} exists, and a checkpoint is never overwritten; choose another name")
    _C.save(obj, checkpoint_file)


def load(checkpoint_file: str | os.PathLike[str], map_location: torch.device | str | None = None) -> Any:
    """Reads a `.mdl` file, a safetensors file (as the entry "model") or one of `torch.save`. It runs no code."""
    if Path(checkpoint_file).absolute() in _left_to_first_rank:
        _wait_for(Path(checkpoint_file))
    is_torch_file = zipfile.is_zipfile(checkpoint_file) and _starts_with(checkpoint_file, b"PK")
    tree = torch.load(checkpoint_file, "cpu", weights_only=True) if is_torch_file else _C.load(checkpoint_file)
    return tree if map_location is None else tree_map_only(torch.Tensor, lambda tensor: tensor.to(map_location), tree)


def _wait_for(path: Path) -> None:
    """No barrier, since the first rank may not load it."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not path.exists():
        if time.monotonic() > deadline:
            raise InvalidInputError(
                f"rank 0 has not saved {path} within {_PATIENCE_SECONDS} s, or this host cannot see it; to wait for "
                "longer, call cstorch.distributed.barrier() on every rank first"
            )
        time.sleep(0.05)


def _starts_with(path: str | os.PathLike[str], magic: bytes) -> bool:
    with Path(path).open("rb") as file:
        return file.read(len(magic)) == magic
