"""One Python contender of `./dev bench train`. It answers as `waferloom-bench steps` does: see `Contender`."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch_models import build, random_batch
from training_cases import CASES, MAX_GRADIENT_NORM, RATE, THREADS, WEIGHT_DECAY
from training_floor import floor_of

Batch = tuple[Tensor, Tensor]


class Turns:
    """Holds each step back until it is asked for."""

    def __init__(self, model: nn.Module) -> None:
        self._answer: dict[str, Any] = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
        self._steps_left = 0
        self._start = 0.0

    def begin_step(self) -> None:
        if self._steps_left == 0:
            print(json.dumps(self._answer), flush=True)
            self._steps_left = int(sys.stdin.readline() or sys.exit())
            self._answer = {"seconds": []}
        self._start = time.perf_counter()

    def end_step(self, loss: float, seconds: float | None = None) -> None:
        self._answer["seconds"].append(time.perf_counter() - self._start if seconds is None else seconds)
        self._answer["loss"] = loss
        self._steps_left -= 1


def step_of(model: Callable[..., Tensor], optimizer: torch.optim.Optimizer) -> Callable[..., Tensor]:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def step(*batch: Tensor) -> Tensor:
        loss = model(*batch)
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def repeat(step: Callable[..., Tensor], model: nn.Module, batches: list[Batch]) -> None:
    turns = Turns(model)
    while True:
        for batch in batches:
            turns.begin_step()
            turns.end_step(step(*batch).item())


def eager(model: nn.Module, batches: list[Batch], *, compiles: bool = False) -> None:
    if any(isinstance(module, nn.Conv2d) for module in model.modules()):
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        batches = [(images.contiguous(memory_format=torch.channels_last), labels) for images, labels in batches]
    optimizer = torch.optim.AdamW(model.parameters(), lr=RATE, weight_decay=WEIGHT_DECAY, fused=True)
    repeat(step_of(torch.compile(model) if compiles else model, optimizer), model, batches)


def compiled(model: nn.Module, batches: list[Batch]) -> None:
    eager(model, batches, compiles=True)


def floor(model: nn.Module, batches: list[Batch]) -> None:
    seconds = floor_of(lambda: model(*batches[0]).backward())
    turns = Turns(model)
    while True:
        turns.begin_step()
        turns.end_step(0.0, seconds())


def traced(model: nn.Module, batches: list[Batch]) -> None:
    import waferloom.pytorch as cstorch

    cstorch.compile(model, cstorch.backend("CSX", threads=THREADS))
    optimizer = cstorch.optim.AdamW(model.parameters(), lr=RATE, weight_decay=WEIGHT_DECAY)
    repeat(cstorch.trace(step_of(model, optimizer)), model, batches)


def trainer(model: nn.Module, batches: list[Batch]) -> None:
    import waferloom
    import waferloom.pytorch as cstorch
    from waferloom.trainer.callbacks import Callback

    turns = Turns(model)

    class Pacing(Callback):
        def on_train_batch_start(self, *_: Any, **__: Any) -> None:
            turns.begin_step()

        def on_train_batch_end(self, trainer: Any, model: nn.Module, outputs: Any, *_: Any, **__: Any) -> None:
            turns.end_step(float(outputs["loss"]))

    waferloom.Trainer(
        backend=cstorch.backend("CSX", threads=THREADS),
        model=model,
        optimizer=cstorch.optim.AdamW(model.parameters(), lr=RATE, weight_decay=WEIGHT_DECAY),
        precision=waferloom.MixedPrecision(enabled=False, max_gradient_norm=MAX_GRADIENT_NORM),
        loop=waferloom.TrainingLoop(max_steps=10**6),
        callbacks=[Pacing()],
        seed=1,
    ).fit(batches)


def main() -> None:
    ways: dict[str, Callable[[nn.Module, list[Batch]], None]] = {
        way.__name__: way for way in (eager, compiled, floor, traced, trainer)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=ways)
    parser.add_argument("case", choices=CASES)
    arguments = parser.parse_args()
    if arguments.way in {"traced", "trainer"}:
        # It has to be there before the first backward pass, and would slow the others' start.
        import waferloom  # noqa: F401
    torch.set_num_threads(THREADS)
    torch.manual_seed(1)
    case = CASES[arguments.case]
    ways[arguments.way](build(case.model), [random_batch(case) for _ in range(4)])


if __name__ == "__main__":
    main()
