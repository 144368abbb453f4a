"""What the trainer's steps and those of users' loops share: step closures, and the state of the present step."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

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
