"""Which device the steps go to, and how far."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from waferloom import _C, _steps
from waferloom.errors import InvalidInputError
from waferloom.pytorch import backends


class Backend:
    """Its keywords are the keys of `trainer.init.backend`, such as `compile_only`, `wafer`, `grid` and `engine`."""

    def __init__(self, backend_type: str, artifact_dir: str | os.PathLike[str] | None = None, **keys: Any) -> None:
        self.artifact_dir = artifact_dir
        self.keys = {"backend_type": str(backend_type).upper().removesuffix(":0")} | {
            key: dict(value) if isinstance(value, Mapping) else value
            for key, value in keys.items()
            if value is not None
        }
        self.is_csx = self.keys["backend_type"] == "CSX"
        self.is_cpu = not self.is_csx
        self.is_gpu = False
        self.compile_only = bool(self.keys.get("compile_only"))
        self.validate_only = bool(self.keys.get("validate_only"))
        self.is_e2e_execution = not (self.compile_only or self.validate_only)
        #: Under `with backend.device:` parameters are created on it. On CSX their initialisers are only recorded.
        self.device = self.torch_device = torch.device("csx" if self.is_csx else "cpu")
        self._options = _C.BackendOptions(_C.Value({"backend": self.keys}, ""))

    def make_current(self) -> None:
        global _current
        if self.is_csx and (_current is None or _current.keys != self.keys):
            self._options.configure_device(_half_name == "cbfloat16")
        _current = self
        _steps.present.has_values = self.is_e2e_execution

    def join_ranks(self) -> None:
        """Under torchrun or srun, connects to the other ranks, once. A rank for which there is no wafer exits here."""
        _C.join_ranks(self._options)

    def init_keys(self) -> dict[str, Any]:
        """Itself and the present `backends.csx` flags, as keys of `trainer.init`."""
        flags = backends.changed_flags()
        return {
            "model_dir": self.artifact_dir or "cerebras_logs",
            "backend": self.keys,
            "callbacks": [{"GlobalFlags": flags}] if flags else [],
        }


_current: Backend | None = None
_half_name = "float16"


def backend(backend_type: str | None = None, *args: Any, **keys: Any) -> Backend:
    """Makes a backend, which replaces any earlier one. Without arguments it gives the present one, by default CSX."""
    if backend_type is None and (args or keys):
        raise InvalidInputError('a new backend needs its type, as in backend("CSX", ...)')
    if backend_type is not None or _current is None:
        Backend(backend_type or "CSX", *args, **keys).make_current()
    assert _current is not None
    return _current


def use_cs() -> bool:
    return _current is not None and _current.is_csx


def current_torch_device() -> torch.device:
    return torch.device("cpu") if _current is None else _current.torch_device


def half_name() -> str:
    return _half_name


def set_half_name(name: str) -> None:
    global _half_name
    _half_name = name
    if use_cs():
        backend()._options.configure_device(name == "cbfloat16")
