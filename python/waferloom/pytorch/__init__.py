"""The API of `cerebras.pytorch`, for training loops of your own: `import waferloom.pytorch as cstorch`."""

from waferloom._steps import step_closure
from waferloom.pytorch import amp, backends, distributed, metrics, optim, sparse, utils
from waferloom.pytorch._backend import Backend, backend, current_torch_device, use_cs
from waferloom.pytorch._storage import load, save
from waferloom.pytorch._trace import checkpoint_closure, compile, trace

current_backend = backend

__all__ = [
    "Backend",
    "amp",
    "backend",
    "backends",
    "checkpoint_closure",
    "compile",
    "current_backend",
    "current_torch_device",
    "distributed",
    "load",
    "metrics",
    "optim",
    "save",
    "sparse",
    "step_closure",
    "trace",
    "use_cs",
    "utils",
]
