"""The trainer of OpenLanguageModel (`olm.train.trainer`), over waferloom's own."""

from waferloom.olm._parts import CrossEntropyLoss, LossBase, TrainerCallback
from waferloom.olm._trainer import Trainer

__all__ = ["CrossEntropyLoss", "LossBase", "Trainer", "TrainerCallback"]
