"""Loaders, and the executor whose loop feeds a traced step."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from waferloom import _batches, _ranks, _steps
from waferloom._check import TRACED_STEPS
from waferloom.errors import InvalidInputError
from waferloom.pytorch import _backend, _trace
from waferloom.pytorch.utils.tensorboard import SummaryWriter


class DataLoader:
    """Takes a function that makes an iterable of batches, and that function's arguments."""

    def __init__(self, input_fn: Callable[..., Iterable[Any]], *args: Any, **kwargs: Any) -> None:
        if not callable(input_fn):
            raise InvalidInputError("this DataLoader takes a function that makes a loader, as in lambda: loader")
        self._make = functools.partial(input_fn, *args, **kwargs)
        self.dataloader: Any = self._make()
        self._is_used = False

    @property
    def is_restartable(self) -> bool:
        return hasattr(self.dataloader, "state_dict") and hasattr(self.dataloader, "load_state_dict")

    def __len__(self) -> int:
        return len(self.dataloader)

    def __iter__(self) -> Iterator[Any]:
        if self._is_used and isinstance(self.dataloader, Iterator) and not self.is_restartable:
            self.dataloader = self._make()
        self._is_used = True
        return iter(self.dataloader)

    def state_dict(self) -> Any:
        state = self._restartable().state_dict()
        return getattr(self.dataloader, "aggregate_state_dict", lambda states: states[0])([state])

    def load_state_dict(self, state_dict: Any) -> None:
        self._restartable().load_state_dict(getattr(self.dataloader, "deaggregate_state_dict", lambda s: s)(state_dict))

    def _restartable(self) -> Any:
        if not self.is_restartable:
            raise InvalidInputError(f"a {type(self.dataloader).__name__} has no state_dict and load_state_dict")
        return self.dataloader


def get_streaming_batch_size(global_batch_size: int) -> int:
    """A loader gives the whole batch, on every rank."""
    return global_batch_size


class RateTracker:
    """Samples per second of host time. `rate` counts the latest reading 0.6, and the earlier ones 0.4."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.total_samples = self._samples_read = 0
        self._start_seconds = self._read_seconds = time.perf_counter()
        self._rate: float | None = None

    def add(self, samples: int) -> None:
        self.total_samples += samples

    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._start_seconds

    @property
    def rate(self) -> float:
        if self.total_samples > self._samples_read:
            now_seconds = time.perf_counter()
            latest = (self.total_samples - self._samples_read) / (now_seconds - self._read_seconds)
            self._rate = latest if self._rate is None else 0.6 * latest + 0.4 * self._rate
            self._samples_read, self._read_seconds = self.total_samples, now_seconds
        return self._rate or 0.0

    @property
    def global_rate(self) -> float:
        return self.total_samples / self.elapsed_seconds()


@dataclass
class Profiler:
    rate_tracker: RateTracker = field(default_factory=RateTracker)


class DataExecutor:
    """Yields `num_steps` batches on the backend's device, starting the loader again as often as need be.

    Under compile_only it yields what the compile needs, and under validate_only what the porting check does.
    """

    def __init__(
        self,
        dataloader: Iterable[Any],
        num_steps: int | None = None,
        checkpoint_steps: int | None = None,
        activation_steps: int | None = None,
        writer: SummaryWriter | None = None,
    ) -> None:
        steps = _batches.length_of(dataloader) if num_steps is None else num_steps
        if steps is None or steps < 1:
            raise InvalidInputError(f"num_steps must be at least 1, and is {steps}; give it, or a loader with batches")
        self.dataloader = dataloader
        self.num_steps = steps
        self.checkpoint_steps = checkpoint_steps
        #: A real system would fetch values only so often. Here closures run at every step.
        self.activation_steps = activation_steps
        self.writer = writer
        self.profiler = Profiler()
        #: From 0.
        self.iteration = 0
        self._loop = _trace.Loop()

    def __len__(self) -> int:
        return self.num_steps

    @property
    def on_final_iteration(self) -> bool:
        return self.iteration + 1 == self.num_steps

    @property
    def simulated_rate(self) -> float | None:
        """Samples per second of simulated time, by the cost model, once a step is compiled."""
        return self._loop.simulated_rate

    def __iter__(self) -> Iterator[Any]:
        backend = _backend.backend()
        if backend.is_csx:
            backend.join_ranks()
        loop = self._loop = _trace.Loop()
        first: _steps.Tensors | None = None
        self.profiler.rate_tracker.reset()
        _trace.loops.append(loop)
        try:
            steps = TRACED_STEPS if backend.validate_only else self.num_steps
            for iteration, batch in enumerate(itertools.islice(self._cycle(), steps)):
                self.iteration = iteration
                tensors, _ = _batches.flatten(batch)
                first = tensors if first is None else first
                if backend.is_csx:
                    _batches.require_shapes_of(first, tensors, self.iteration + 1)
                loop.is_checkpoint_step = self._is_checkpoint_step()
                self.profiler.rate_tracker.add(_batches.size_of(tensors))
                yield _batches.to_device(batch, backend.device)
                # A stock optimizer's first step makes its state, so it is the second that a run would repeat.
                if backend.compile_only and (self.iteration > 0 or not _steps.present.has_lazy_optimizer):
                    break
        finally:
            _trace.loops.remove(loop)
        loop.check.raise_findings()

    def _is_checkpoint_step(self) -> bool:
        if not self.checkpoint_steps:
            return False
        return (self.iteration + 1) % self.checkpoint_steps == 0 or self.on_final_iteration

    def _cycle(self) -> Iterator[Any]:
        loader = self.dataloader
        if _backend.backend().is_csx:
            inner = loader.dataloader if isinstance(loader, DataLoader) else loader
            loader = loader if (shared := _ranks.shared(inner)) is inner else shared
        while True:
            batches = iter(loader)
            if not (first := list(itertools.islice(batches, 1))):
                raise InvalidInputError("the loader gives no batch, or does not start again once it has run dry")
            yield from itertools.chain(first, batches)
