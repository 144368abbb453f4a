"""Tells Hugging Face's transformers that csx tensors are traced. Otherwise its mask code reads their values."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from waferloom import _C, _steps

_MODULE = "transformers.utils.import_utils"


def adapt_once_imported() -> None:
    if _MODULE in sys.modules:
        _adapt(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _ImportWatcher())


def _adapt(module: Any) -> None:
    """Many modules import `is_tracing` by name, so this changes two questions that it asks instead."""
    if is_foreign := getattr(module, "is_jax_jitting", None):
        module.is_jax_jitting = lambda tensor: _steps.is_on_csx(tensor) or is_foreign(tensor)
    if is_capturing := getattr(module, "is_cuda_stream_capturing", None):
        module.is_cuda_stream_capturing = lambda: _C.is_tracing() or is_capturing()


class _ImportWatcher(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec is not None and spec.origin is not None:
            spec.loader = _AdaptingLoader(name, spec.origin)
        return spec


class _AdaptingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)
