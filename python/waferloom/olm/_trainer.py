import contextlib
import itertools
import math
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from waferloom import _C, _batches, _ranks, pytorch, trainer
from waferloom.errors import InvalidInputError
from waferloom.olm._parts import CrossEntropyLoss, TrainerCallback, WarmupCosine
from waferloom.trainer._stream import ENDLESS
from waferloom.trainer.callbacks import Callback, Checkpoint, MixedPrecision, TrainingLoop

_COLUMNS = {"Epoch": 6, "Step": 8, "Loss": 10, "Perplexity": 11, "Tokens/s": 10, "LR": 10}


class Trainer:
    """Trains a model from token ids to logits, on batches `(input_ids, labels)` that are already shifted.

    `device` is "csx" or "cpu". An optimizer class is built with `learning_rate`, and with `weight_decay` on all but
    vectors. `use_amp` means bfloat16. Reports go to `model_dir`, if there is one.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer | type[torch.optim.Optimizer],
        dataloader: Iterable[Any],
        device: str | torch.device,
        context_length: int,
        grad_accum_steps: int = 1,
        use_amp: bool = True,
        loss: type[nn.Module] | nn.Module = CrossEntropyLoss,
        callbacks: list[TrainerCallback] | None = None,
        scheduler: Any = None,
        grad_clip_norm: float | None = None,
        warmup_steps: int | None = None,
        total_steps: int | None = None,
        min_lr: float = 0.0,
        learning_rate: float = 3e-4,
        weight_decay: float = 0.0,
        use_warmup_cosine: bool = True,
        *,
        model_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        _require_counts(context_length=context_length, grad_accum_steps=grad_accum_steps, total_steps=total_steps)
        # The present backend may name a wafer or a grid.
        backend = pytorch.Backend(str(device))
        self._backend = pytorch.backend() if backend.is_csx and pytorch.use_cs() else backend
        self._backend.join_ranks()
        self.model = model.to(backend.device)
        self.optimizer = (
            _built(optimizer, model, learning_rate, weight_decay) if isinstance(optimizer, type) else optimizer
        )
        self.dataloader = dataloader
        self.device = device
        self.context_length = context_length
        self.grad_accum_steps = grad_accum_steps
        self.use_amp = use_amp
        #: bfloat16 needs no loss scaling.
        self.scaler = torch.GradScaler("cpu", enabled=False)
        self.loss = loss() if isinstance(loss, type) else loss
        self.callbacks = list(callbacks or [])
        self.scheduler = scheduler
        self.grad_clip_norm = grad_clip_norm
        self.warmup_steps = warmup_steps
        self.total_steps = total_steps
        self.min_lr = min_lr
        self.use_warmup_cosine = use_warmup_cosine
        self.global_step = 0
        self.current_epoch = 0
        self.total_tokens_processed = 0
        self.step_start_time: float | None = None
        self.training_start_time: float | None = None
        #: Of the last call of `train`, also if that was interrupted.
        self.losses: list[float] = []
        self._scratch = None if model_dir else tempfile.TemporaryDirectory(prefix="waferloom-")
        self._model_dir = self._scratch.name if self._scratch else str(model_dir)

    def add_callback(self, callback: TrainerCallback) -> None:
        self.callbacks.append(callback)

    def remove_callback(self, callback: TrainerCallback) -> None:
        self.callbacks.remove(callback)

    def train(
        self, epochs: int, log_interval: int = 10, max_steps: int | None = None, steps_per_epoch: int | None = None
    ) -> list[float]:
        """Returns the loss of each of this call's steps. `max_steps` is for `global_step`, which earlier calls raise."""
        _require_counts(epochs=epochs, log_interval=log_interval, max_steps=max_steps, steps_per_epoch=steps_per_epoch)
        if self.scheduler is None and self.use_warmup_cosine:
            self.scheduler = self._default_scheduler(epochs, max_steps, steps_per_epoch)
        self.losses = []
        self.training_start_time = time.time()
        progress = _Progress(self, log_interval)
        with _only_warnings():
            inner = self._inner_trainer(progress)
            self.call("on_train_begin")
            _print_row(_COLUMNS)
            for self.current_epoch in range(epochs):
                self.call("on_epoch_begin", self.current_epoch)
                steps_left = None if max_steps is None else max(1, max_steps - self.global_step)
                progress.epoch = _Epoch(self, min(filter(None, (steps_left, steps_per_epoch)), default=None))
                inner.fit(progress.epoch, ckpt_path=None)
                self.call("on_epoch_end", self.current_epoch)
                if max_steps is not None and self.global_step >= max_steps:
                    break
            self.call("on_train_end")
        return list(self.losses)

    def call(self, hook: str, *args: Any) -> None:
        for callback in list(self.callbacks):
            getattr(callback, hook, lambda *_: None)(self, *args)

    def _default_scheduler(self, epochs: int, max_steps: int | None, steps_per_epoch: int | None) -> WarmupCosine:
        if self.total_steps is not None:
            total = self.total_steps
        elif (batches := _batches.length_of(self.dataloader)) is not None:
            epoch_steps = min(math.ceil(batches / self.grad_accum_steps), steps_per_epoch or batches)
            total = min(epochs * epoch_steps, max_steps or epochs * epoch_steps)
        else:
            total = max_steps or epochs * (steps_per_epoch or 10000)
        warmup = min(max(int(0.1 * total), 1), 5000, total) if self.warmup_steps is None else self.warmup_steps
        return WarmupCosine(self.optimizer, warmup, total, self.min_lr)

    def _inner_trainer(self, progress: "_Progress") -> trainer.Trainer:
        return trainer.Trainer(
            backend=self._backend,
            model_dir=self._model_dir,
            model=_Scored(self.model, self.loss, progress),
            optimizer=self.optimizer,
            schedulers=self.scheduler,
            precision=MixedPrecision(self.use_amp, max_gradient_norm=self.grad_clip_norm),
            loop=TrainingLoop(num_steps=ENDLESS // self.grad_accum_steps, grad_accum_steps=self.grad_accum_steps),
            checkpoint=Checkpoint(autoload_last_checkpoint=False),
            callbacks=[progress],
            seed=_ranks.draw_seed(),
        )


class _Epoch:
    """One pass over the loader, in windows of `grad_accum_steps` batches. The last may be shorter."""

    def __init__(self, owner: Trainer, most_steps: int | None) -> None:
        self._owner = owner
        loader = _ranks.shared(owner.dataloader)
        self._windows = itertools.islice(itertools.batched(loader, owner.grad_accum_steps), most_steps)
        # Read here, so that a loader that shuffles draws its order from the caller's generator.
        self._coming = next(self._windows, None)
        self.has_closed_step = False

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        length = self._owner.context_length
        while window := self._coming:
            self._coming = None
            # The trainer divides each loss by the size of a whole window.
            weight = torch.tensor(self._owner.grad_accum_steps / len(window))
            for number, (ids, labels) in enumerate(window, start=1):
                self.has_closed_step = number == len(window)
                yield {"input_ids": ids[:, :length], "labels": labels[:, :length], "weight": weight}

    def goes_on(self) -> bool:
        self._coming = next(self._windows, None)
        return self._coming is not None


class _Scored(nn.Module):
    def __init__(self, model: nn.Module, loss: nn.Module, progress: "_Progress") -> None:
        super().__init__()
        self.model = model
        self.loss = loss
        self._end_batch = pytorch.step_closure(progress.end_batch)

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        output = self.model(batch["input_ids"])
        loss: Tensor = self.loss(getattr(output, "logits", output), batch["labels"])
        self._end_batch(loss)
        return loss * batch["weight"]


class _Progress(Callback):
    """Keeps the owner's counts, calls its callbacks and prints its table."""

    epoch: _Epoch

    def __init__(self, owner: Trainer, log_interval: int) -> None:
        self._owner = owner
        self._log_interval = log_interval
        self._batch_index = 0
        self._step_losses: list[float] = []
        self._step_tokens = 0

    def on_train_batch_start(self, trainer: trainer.Trainer, model: nn.Module, batch: Any, batch_idx: int) -> None:
        if not self._step_losses:
            self._owner.step_start_time = time.time()
            self._step_tokens = 0
        self._batch_index = batch_idx
        self._step_tokens += batch["input_ids"].numel()
        self._owner.total_tokens_processed += batch["input_ids"].numel()
        self._owner.call("on_batch_begin", batch_idx)

    def end_batch(self, loss: Tensor) -> None:
        """As a step closure it runs before the update, which `on_train_batch_end` does not."""
        self._step_losses.append(loss.item())
        self._owner.call("on_batch_end", self._batch_index, loss.item())
        if self.epoch.has_closed_step:
            self._owner.call("on_step_begin", self._owner.global_step)

    def on_train_batch_end(
        self, trainer: trainer.Trainer, model: nn.Module, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self.epoch.has_closed_step:
            return
        owner = self._owner
        loss = sum(self._step_losses) / len(self._step_losses)
        self._step_losses.clear()
        owner.losses.append(loss)
        owner.global_step += 1
        owner.call("on_step_end", owner.global_step, loss)
        if owner.global_step % self._log_interval == 0:
            self._print(loss)
        if not self.epoch.goes_on():
            trainer.stop()

    def _print(self, loss: float) -> None:
        owner = self._owner
        rate = self._step_tokens / (time.time() - (owner.step_start_time or 0))
        figures = [
            f"{loss:.4f}",
            f"{math.exp(min(loss, 20)):.2f}",
            f"{rate:.0f}",
            f"{owner.optimizer.param_groups[0]['lr']:.2e}",
        ]
        _print_row([owner.current_epoch + 1, owner.global_step, *figures])


def _print_row(cells: Iterable[object]) -> None:
    if pytorch.distributed.is_master_ordinal():
        print(" | ".join(f"{cell:^{width}}" for cell, width in zip(cells, _COLUMNS.values(), strict=True)), flush=True)


def _built(kind: Any, model: nn.Module, learning_rate: float, weight_decay: float) -> torch.optim.Optimizer:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    groups = [
        {"params": [weight for weight in trained if weight.dim() >= 2], "weight_decay": weight_decay},
        {"params": [weight for weight in trained if weight.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer: torch.optim.Optimizer = kind(groups, lr=learning_rate)
    return optimizer


def _require_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise InvalidInputError(f"{name} must be at least 1, not {count}")


@contextlib.contextmanager
def _only_warnings() -> Iterator[None]:
    """The inner trainer's lines would speak of steps and loops that are not this trainer's."""
    warning_level = 3
    before = _C.swap_log_level(warning_level)
    try:
        yield
    finally:
        _C.swap_log_level(before)
