"""Train a `torch.nn.Module` on a simulated wafer. Importing this package registers the device `csx`."""

import torch  # The binding needs PyTorch's Python side loaded.

from waferloom import _torch_version

_torch_version.require(torch.__version__)

from waferloom import _C, _device, config, models, olm, pytorch, trainer
from waferloom._C import compile_count
from waferloom._compare import Comparison, compare
from waferloom._main import main
from waferloom.errors import DoesNotFitError, Error, InvalidInputError, PortingError, UnsupportedError
from waferloom.trainer import Trainer
from waferloom.trainer.callbacks import Checkpoint, Logging, MixedPrecision, TrainingLoop

__version__ = _C.version
__all__ = [
    "Checkpoint",
    "Comparison",
    "DoesNotFitError",
    "Error",
    "InvalidInputError",
    "Logging",
    "MixedPrecision",
    "PortingError",
    "Trainer",
    "TrainingLoop",
    "UnsupportedError",
    "compare",
    "compile_count",
    "config",
    "main",
    "models",
    "olm",
    "pytorch",
    "trainer",
]

_device.register()
