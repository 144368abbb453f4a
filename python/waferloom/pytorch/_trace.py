"""The step of a training loop, and what is put off until it has run."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from waferloom import _C, _module_paths, _steps
from waferloom._check import PortingCheck
from waferloom._steps import Tensors
from waferloom.pytorch import _backend


@dataclass(eq=False)
class Loop:
    """One pass of a `DataExecutor`."""

    is_checkpoint_step: bool = True
    check: PortingCheck = field(default_factory=PortingCheck)
    simulated_rate: float | None = None


#: The innermost is last.
loops: list[Loop] = []


def compile[Model](model: Model, backend: _backend.Backend | str | None = None) -> Model:
    """Moves the model to the backend's device, and returns it. Its step is compiled when that is first traced."""
    chosen = backend if isinstance(backend, _backend.Backend) else _backend.backend(backend)
    chosen.make_current()
    if chosen.is_csx:
        chosen.join_ranks()
    if isinstance(model, nn.Module):
        _module_paths.name_modules(model.to(chosen.device))
    return model


def trace[**P, Result](step_fn: Callable[P, Result]) -> Callable[P, Result]:
    """Marks a whole step, whose tensor arguments are its batch. On CSX each call is one run of one compiled graph.

    No value can be read inside it, and from its second call on it has to do the same each time.
    """
    tracer = _Tracer()

    @functools.wraps(step_fn)
    def step(*args: P.args, **kwargs: P.kwargs) -> Result:
        if _steps.present.defer is not None:
            return step_fn(*args, **kwargs)
        backend = _backend.backend()
        closures: list[tuple[Tensors, Callable[[Tensors], object]]] = []
        _steps.present.defer = lambda values, use: closures.append(
            ({name: value.detach().clone() for name, value in values.items()}, use)
        )
        try:
            result: Result = tracer.run(backend, step_fn, args, kwargs) if backend.is_csx else step_fn(*args, **kwargs)
        finally:
            _steps.present.defer = None
        for values, use in closures if backend.is_e2e_execution else []:
            use(_steps.on_host(values))
        return result

    return step


def checkpoint_closure[**P](function: Callable[P, object]) -> Callable[P, None]:
    """As `step_closure`, but within a `DataExecutor`'s loop it runs only on that one's checkpoint steps."""

    @functools.wraps(function)
    def if_due(*args: Any, **kwargs: Any) -> None:
        if not loops or loops[-1].is_checkpoint_step:
            function(*args, **kwargs)

    return _steps.step_closure(if_due)


@contextlib.contextmanager
def _dropping_garbage() -> Iterator[None]:
    """Each tensor that outlives a step is one of its results. That must not depend on when the collector happens to run."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        gc.collect(generation=0)
    finally:
        if was_enabled:
            gc.enable()


class _Tracer:
    """What one traced function has compiled."""

    def __init__(self) -> None:
        self._keys: dict[str, Any] = {}
        self._native: _C.TracedStep | None = None
        self._situation: object = None

    def run(self, backend: _backend.Backend, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Tensor, lambda tensor: tensor.to(backend.device), (args, kwargs))
        leaves = tree_leaves((args, kwargs))
        batch = [leaf for leaf in leaves if isinstance(leaf, Tensor) and not isinstance(leaf, nn.Parameter)]
        loop = loops[-1] if loops else Loop()
        native = self._native_for(backend, (loop if loops else None, [tensor.shape for tensor in batch]))
        results: list[Any] = []

        def body() -> None:
            with _dropping_garbage():
                results.append(loop.check.past_guards(lambda: function(*args, **kwargs)))

        _steps.present.has_lazy_optimizer = False
        with (
            _module_paths.following_modules(),
            loop.check.watching() if backend.validate_only else contextlib.nullcontext(),
        ):
            difference = native(batch, body)
        if difference and not _steps.present.has_lazy_optimizer:
            _C.warn(f"Python's state has changed: {difference}. This run follows it; a real system would not")
        if not loops:
            loop.check.raise_findings()
        loop.simulated_rate = native.simulated_samples_per_second
        return results[0]

    def _native_for(self, backend: _backend.Backend, situation: object) -> _C.TracedStep:
        if self._native is None or self._keys != backend.init_keys():
            self._keys = backend.init_keys()
            self._native = _C.TracedStep(_C.BackendOptions(_C.Value(self._keys, "")))
        if situation != self._situation:
            self._situation = situation
            self._native.restart()
        return self._native
