"""Ops without a lowering in C++, written in terms of those that have one. Nearly all are PyTorch's own formulas."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
import torch._decomp
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_map_only

from waferloom import _C, _formulas
from waferloom.errors import UnsupportedError

# The registrations last as long as this does.
_library = torch.library.Library("aten", "IMPL")


class _InProgress(threading.local):
    def __init__(self) -> None:
        self.calls: set[tuple[OpOverload, str]] = set()


_in_progress = _InProgress()


def register() -> None:
    lowered = set(_C.lowered_ops())
    for op, formula in torch._decomp.decomposition_table.items():
        if isinstance(op, OpOverload) and op not in _formulas.FORMULAS and _lacks_a_kernel(op, lowered):
            _library.impl(op, _as_kernel(op, formula), "PrivateUse1")
    for op, formula in _formulas.FORMULAS.items():
        _library.impl(op, _as_kernel(op, formula), "PrivateUse1")
    for op, formula in _formulas.DIFFERENTIATED.items():
        _library.impl(op, formula, "AutogradPrivateUse1")


def _lacks_a_kernel(op: Any, lowered: set[str]) -> bool:
    if op.namespace != "aten" or op.is_view or {op._opname, op._opname.removesuffix("_")} & lowered:
        return False
    # The table also has TorchScript's ops, which the dispatcher does not know.
    keys = ("PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd")
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return torch._C._dispatch_has_kernel(op.name()) and not any(map(has_kernel, keys))


def _as_kernel(op: OpOverload, formula: Callable[..., Any]) -> Callable[..., Any]:
    name = op._schema.name

    def kernel(*args: Any, **kwargs: Any) -> Any:
        # Some formulas only check their arguments, and come back to the op with the same ones.
        call = op, repr(tree_map_only(Tensor, lambda tensor: tensor.shape, args))
        if call in _in_progress.calls:
            _C.refuse_op(name)
        _in_progress.calls.add(call)
        try:
            return formula(*args, **kwargs)
        except UnsupportedError as error:
            if str(error).startswith(f"{name} "):
                raise
            raise UnsupportedError(f"{name} is made of other ops, and {error}") from None
        finally:
            _in_progress.calls.discard(call)

    return kernel
