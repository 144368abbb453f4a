"""Model Zoo's trainer. The loop is the C++ one; this package hands it Python's models, data and callbacks."""

from waferloom.trainer import callbacks, loggers
from waferloom.trainer._trainer import Trainer

__all__ = ["Trainer", "callbacks", "loggers"]
