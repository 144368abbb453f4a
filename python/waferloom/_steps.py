"""What the trainer's steps and those of users' loops share: step closures, and the paths of modules."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from waferloom import _C

type Tensors = dict[str, Tensor]
#: Takes tensors of a step, and what is to be done with host copies of them once it has run.
type Defer = Callable[[Tensors, Callable[[Tensors], object]], None]


@dataclass
class _Present:
    #: Set inside a step.
    defer: Defer | None = None
    #: False under compile_only and validate_only.
    has_values: bool = True
    #: Whether an optimizer has stepped that makes its state in its first step.
    has_lazy_optimizer: bool = False


present = _Present()
_paths: weakref.WeakKeyDictionary[nn.Module, str] = weakref.WeakKeyDictionary()


def is_on_csx(value: object) -> bool:
    return isinstance(value, Tensor) and value.device.type == "csx"


def note_update(optimizer: torch.optim.Optimizer) -> None:
    present.has_lazy_optimizer |= not hasattr(optimizer, "preinitialize")


def step_closure[**P](function: Callable[P, object]) -> Callable[P, None]:
    """Puts a call inside a step off until that has run, and gives it host tensors with the values at the call.

    Outside a step it runs at once. It never runs under compile_only or validate_only.
    """

    @functools.wraps(function)
    def deferred(*args: P.args, **kwargs: P.kwargs) -> None:
        leaves, structure = tree_flatten((args, kwargs))
        tensors = {str(place): leaf for place, leaf in enumerate(leaves) if isinstance(leaf, Tensor)}
        # A trainer keeps this closure, and must not keep the step's tensors with it.
        others = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]

        def call(values: Tensors) -> None:
            host_args, host_kwargs = tree_unflatten(
                [values.get(str(i), leaf) for i, leaf in enumerate(others)], structure
            )
            function(*host_args, **host_kwargs)

        if present.defer is not None:
            present.defer(tensors, call)
        elif present.has_values:
            call(on_host(tensors))

    return deferred


def on_host(tensors: Tensors) -> Tensors:
    return {name: tensor.detach().cpu() for name, tensor in tensors.items()}


def name_modules(model: nn.Module, prefix: str = "") -> None:
    """From now on, errors and reports give an op of these modules its module's path."""
    _paths.update({module: path for path, module in model.named_modules(prefix=prefix) if path})


@contextlib.contextmanager
def following_modules() -> Iterator[None]:
    def enter(module: nn.Module, _args: Any) -> None:
        if module in _paths:
            _C.enter_module(_paths[module])

    def leave(module: nn.Module, _args: Any, _output: Any) -> None:
        if module in _paths:
            _C.leave_module()

    with (
        nn.modules.module.register_module_forward_pre_hook(enter),
        nn.modules.module.register_module_forward_hook(leave, always_call=True),
    ):
        yield
