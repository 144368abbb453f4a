"""Writes scalars for TensorBoard, which need not be installed for that."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self, SupportsFloat

from waferloom import _C
from waferloom.pytorch.distributed import is_master_ordinal


class SummaryWriter:
    """`base_step` is added to every step. Of a launcher's ranks, only the first writes."""

    def __init__(self, log_dir: str | os.PathLike[str] = "runs", base_step: int = 0) -> None:
        self.log_dir = os.fspath(log_dir)
        self.base_step = base_step
        self._file = _C.EventFile(Path(log_dir).absolute())

    def add_scalar(self, tag: str, scalar_value: SupportsFloat, global_step: int | None = None) -> None:
        if is_master_ordinal():
            self._file.add({tag: float(scalar_value)}, self.base_step + int(global_step or 0))

    def add_scalars(self, main_tag: str, values: Mapping[str, SupportsFloat], global_step: int | None = None) -> None:
        for tag, value in values.items():
            self.add_scalar(f"{main_tag}/{tag}", value, global_step)

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
