"""Ops without a lowering in C++, written in terms of those that have one. Nearly all are PyTorch's own formulas."""

import threading
from collections.abc import Callable
from typing import Any

import torch
import torch._decomp
from torch._ops import OpOverload

from waferloom import _C
from waferloom.errors import UnsupportedError

aten = torch.ops.aten

# The registrations last as long as this does.
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
_own: dict[OpOverload, Callable[..., Any]] = {}


class _InProgress(threading.local):
    def __init__(self) -> None:
        self.ops: set[OpOverload] = set()


_in_progress = _InProgress()


def register() -> None:
    lowered = set(_C.lowered_ops())
    for op, formula in (torch._decomp.decomposition_table | _own).items():
        if not isinstance(op, OpOverload) or op.namespace != "aten" or not torch._C._dispatch_has_kernel(op.name()):
            continue
        if {op._opname, op._opname.removesuffix("_")} & lowered or op.is_view:
            continue
        kernels = ("PrivateUse1", "CompositeImplicitAutograd", "CompositeExplicitAutograd")
        if op in _own or not any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) for key in kernels):
            _library.impl(op, _as_kernel(op, formula), "PrivateUse1")  # type: ignore[no-untyped-call]


def _as_kernel(op: OpOverload, formula: Callable[..., Any]) -> Callable[..., Any]:
    name = op._schema.name

    def kernel(*args: Any, **kwargs: Any) -> Any:
        # Some formulas only check their arguments, and come back to the op itself.
        if op in _in_progress.ops:
            _C.refuse_op(name)
        _in_progress.ops.add(op)
        try:
            return formula(*args, **kwargs)
        except UnsupportedError as error:
            if str(error).startswith(f"{name} "):
                raise
            raise UnsupportedError(f"{name} is made of other ops, and {error}") from None
        finally:
            _in_progress.ops.discard(op)

    return kernel
