"""Runs a model on the CPU and on CSX, and finds the first op whose values part."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from waferloom import _C, _batches
from waferloom._objective import Loss, Objective


@dataclass(frozen=True)
class Difference:
    #: As the code calls it, such as "linear"; or "the gradient that reaches linear".
    op: str
    module: str
    #: "model.py:12".
    source: str
    #: The largest difference, over the largest value on the CPU.
    error: float

    def __str__(self) -> str:
        return (
            self.op
            + (f" in module '{self.module}'" if self.module else "")
            + (f" at {self.source}" if self.source else "")
        )


@dataclass(frozen=True)
class Comparison:
    """It is true if nothing parts."""

    first_difference: Difference | None
    tensors_compared: int
    largest_error: float
    tolerance: float

    def __bool__(self) -> bool:
        return self.first_difference is None

    def __str__(self) -> str:
        if (first := self.first_difference) is not None:
            return f"CPU and CSX first part in {first}: by {first.error:.3g} of the largest value, above {self.tolerance:g}"
        return f"CPU and CSX agree in {self.tensors_compared} tensors, within {self.largest_error:.3g} of the largest value"


def compare(model: nn.Module, batch: Any, *, loss: Loss | None = None, tolerance: float = 1e-4) -> Comparison:
    """Compares each op's results, and then their gradients from the loss back, and logs the verdict.

    The model is called as the trainer would call it, and is not changed. Dropout is off, since the devices draw
    different masks. A difference counts if it is above `tolerance` times the tensor's largest value, plus 1e-7.
    """
    expected, actual = (_record(model, batch, loss, device) for device in ("cpu", "csx"))
    errors = {call: _error(values, actual[call]) for call, values in expected.items() if call in actual}
    parted = next((call for call, error in errors.items() if not error <= tolerance), None)
    first = None if parted is None else Difference(parted.op, parted.module, parted.source, errors[parted])
    comparison = Comparison(first, len(errors), max(errors.values(), default=0.0), tolerance)
    _C.inform(str(comparison))
    return comparison


class _Call(NamedTuple):
    """It names the same result in both runs, even if one of them takes a branch that the other does not."""

    op: str
    module: str
    source: str
    repetition: int = 0


class _Recording(TorchFunctionMode):
    _DROPOUTS = (
        functional.dropout,
        functional.dropout1d,
        functional.dropout2d,
        functional.dropout3d,
        functional.alpha_dropout,
        torch.dropout,
    )

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.values: dict[_Call, Tensor] = {}
        self._counts: Counter[_Call] = Counter()
        self._modules = [""]
        for path, module in model.named_modules():
            module.register_forward_pre_hook(lambda *_, path=path: self._modules.append(path))
            module.register_forward_hook(lambda *_: self._leave_module())
            if isinstance(module, nn.MultiheadAttention | nn.RNNBase):
                module.dropout = 0.0

    def _leave_module(self) -> None:
        self._modules.pop()

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in self._DROPOUTS:
            return args[0]
        if function is functional.scaled_dot_product_attention:
            args, kwargs = (
                (args, (kwargs or {}) | {"dropout_p": 0.0}) if len(args) < 5 else ((*args[:4], 0.0, *args[5:]), kwargs)
            )
        results = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "an op").strip("_")
        # Neither an attribute nor memory that was never written is a result.
        if name != "get" and "empty" not in name:
            for result in tree_leaves(args[0] if name == "setitem" else results):
                if isinstance(result, Tensor):
                    self._keep(_Call(name, self._modules[-1], _C.source_line()), result)
        return results

    def _keep(self, call: _Call, result: Tensor) -> None:
        self._counts[call] += 1
        call = call._replace(repetition=self._counts[call])
        self.values[call] = result.detach().clone()
        if result.grad_fn is not None:
            result.register_hook(lambda gradient: self._keep_gradient(call, gradient))

    def _keep_gradient(self, call: _Call, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.values[call._replace(op=f"the gradient that reaches {call.op}")] = gradient.clone()


def _record(model: nn.Module, batch: Any, loss: Loss | None, device: str) -> dict[_Call, Tensor]:
    twin = copy.deepcopy(model).to(device)
    twin.zero_grad()
    recording = _Recording(twin)
    batch = _batches.to_device(copy.deepcopy(batch), device)
    with recording:
        value = Objective(twin, loss)(batch)["loss"]
    recording.values[_Call("the loss", "", "")] = value.detach()
    if value.requires_grad:
        value.backward()
    for name, weight in twin.named_parameters():
        if weight.grad is not None:
            recording.values[_Call(f"the gradient of '{name}'", "", "")] = weight.grad
    return recording.values


def _error(expected: Tensor, actual: Tensor) -> float:
    if expected.shape != actual.shape:
        return float("inf")
    expected, actual = expected.cpu().double(), actual.cpu().double()
    is_same = (expected == actual) | (expected.isnan() & actual.isnan())
    if is_same.all():
        return 0.0
    # A mask's huge values would hide every other difference.
    ordinary = expected.abs().where(expected.abs() < 1e30, 0)
    excess = ((expected - actual).abs().nan_to_num(nan=float("inf")).where(~is_same, 0).max() - 1e-7).clamp_min(0)
    return float(excess / ordinary.max()) if excess > 0 else 0.0
