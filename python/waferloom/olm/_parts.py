"""What users of that trainer subclass, and its default schedule."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from waferloom.olm import Trainer


class LossBase(nn.Module):
    """Its `forward` takes logits [batch, length, vocabulary] and labels [batch, length], and gives one number."""


class CrossEntropyLoss(LossBase):
    """The mean over the labels that are not -100."""

    def forward(self, logits: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits.flatten(end_dim=-2), y.flatten())


class TrainerCallback:
    """Epochs, batches and steps count from 0. All hooks run between the device's steps, and see plain numbers."""

    def on_train_begin(self, trainer: "Trainer") -> None: ...
    def on_epoch_begin(self, trainer: "Trainer", epoch: int) -> None: ...
    def on_batch_begin(self, trainer: "Trainer", batch_idx: int) -> None: ...
    def on_batch_end(self, trainer: "Trainer", batch_idx: int, loss: float) -> None: ...
    def on_step_begin(self, trainer: "Trainer", step: int) -> None: ...
    def on_step_end(self, trainer: "Trainer", step: int, loss: float) -> None:
        """`step` has been raised by now, and `loss` is the mean over the step's batches."""

    def on_epoch_end(self, trainer: "Trainer", epoch: int) -> None: ...
    def on_train_end(self, trainer: "Trainer") -> None: ...


class WarmupCosine(torch.optim.lr_scheduler.LRScheduler):
    """Unlike Model Zoo's warm-ups, its first rate is above zero."""

    def __init__(self, optimizer: torch.optim.Optimizer, warmup_steps: int, total_steps: int, min_lr: float) -> None:
        self.warmup_steps = warmup_steps
        self.total_steps = total_steps
        self.min_lr = min_lr
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        if self.last_epoch < self.warmup_steps:
            return [rate * (self.last_epoch + 1) / self.warmup_steps for rate in self.base_lrs]
        progress = min(1, (self.last_epoch - self.warmup_steps) / max(1, self.total_steps - self.warmup_steps))
        return [self.min_lr + (rate - self.min_lr) * (1 + math.cos(math.pi * progress)) / 2 for rate in self.base_lrs]
