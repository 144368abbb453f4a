"""Model Zoo's optimizers, such as `SGD` and `AdamW`, and its schedulers. docs/optimizers.md lists their arguments."""

from waferloom.pytorch.optim import lr_scheduler, weight_decay_scheduler
from waferloom.pytorch.optim._optimizer import BuiltInOptimizer, Optimizer, built_in_optimizer

__all__ = ["BuiltInOptimizer", "Optimizer", "lr_scheduler", "weight_decay_scheduler"]


def __getattr__(name: str) -> type[BuiltInOptimizer]:
    return built_in_optimizer(name)
