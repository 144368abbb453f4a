"""Mixed precision and loss scaling. docs/optimizers.md has their rules."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from waferloom import _C, _steps
from waferloom.errors import InvalidInputError
from waferloom.pytorch import _backend, backends

_HALF_TYPES = {"float16": torch.float16, "bfloat16": torch.bfloat16, "cbfloat16": torch.float16}


def set_half_dtype(value: str | torch.dtype) -> torch.dtype:
    """Returns the type that tensors have for it. PyTorch has no cbfloat16, so on CSX float16 tensors then carry that."""
    name = str(value).removeprefix("torch.")
    if name not in _HALF_TYPES:
        raise InvalidInputError(f"the 16-bit type is one of {', '.join(_HALF_TYPES)}, not {name}")
    _backend.set_half_name(name)
    return get_half_dtype()


def get_half_dtype() -> torch.dtype:
    """The CPU has only bfloat16, and uses that for all three."""
    return _HALF_TYPES[_backend.half_name()] if _backend.use_cs() else torch.bfloat16


def get_half_dtype_str() -> str:
    return _backend.half_name()


@contextlib.contextmanager
def autocast() -> Iterator[None]:
    """`torch.autocast` for the present backend, 16-bit type and `backends.csx.precision.optimization_level`."""
    narrowing_level = 1 if _backend.half_name() == "cbfloat16" else 2
    keeps_activations_wide = backends.csx.precision.optimization_level < narrowing_level
    stop = _C.start_autocast(_backend.current_torch_device(), get_half_dtype(), keeps_activations_wide)
    try:
        yield
    finally:
        stop()


class GradScaler:
    """`loss_scale` is a number, or "dynamic". Then a step whose gradients overflow changes only the scale."""

    def __init__(
        self,
        loss_scale: float | str | None = None,
        init_scale: float | None = None,
        steps_per_increase: int | None = None,
        min_loss_scale: float | None = None,
        max_loss_scale: float | None = None,
        overflow_tolerance: float = 0.0,
        max_gradient_norm: float | None = None,
    ) -> None:
        if overflow_tolerance != 0:
            raise InvalidInputError(f"overflow_tolerance is {overflow_tolerance}, and only 0 is supported")
        keys = {
            "fp16_type": _backend.half_name(),
            "loss_scaling_factor": loss_scale,
            "initial_loss_scale": init_scale,
            "steps_per_increase": steps_per_increase,
            "min_loss_scale": min_loss_scale,
            "max_loss_scale": max_loss_scale,
        }
        if _backend.half_name() == "bfloat16" and loss_scale not in (None, 1):
            _C.inform("Loss scaling has no effect in bfloat16, which has the range that gradients need")
            keys = {}
        given = {key: value for key, value in keys.items() if value is not None}
        self._native = _C.LossScaler(_C.Value(given, "GradScaler"), _backend.current_torch_device())
        self.max_gradient_norm = max_gradient_norm
        self._unscaled: set[torch.optim.Optimizer] = set()
        self._is_finite: Tensor | None = None

    def get_scale(self) -> Tensor:
        return self._native.state["loss_scale"]

    def scale(self, loss: Tensor) -> Tensor:
        return loss * self.get_scale()

    def unscale_(self, optimizer: torch.optim.Optimizer) -> None:
        if optimizer in self._unscaled:
            raise InvalidInputError("these gradients are unscaled already; call update() after each step")
        self._unscaled.add(optimizer)
        inverse = self.get_scale().reciprocal()
        gradients = [gradient.mul_(inverse) for gradient in _gradients_of(optimizer)]
        if self._native.is_dynamic:
            is_finite = torch.nn.utils.get_total_norm(gradients).isfinite()
            self._is_finite = is_finite if self._is_finite is None else self._is_finite & is_finite

    def step(self, optimizer: torch.optim.Optimizer) -> None:
        if optimizer not in self._unscaled:
            self.unscale_(optimizer)
        if self.max_gradient_norm is not None:
            torch.nn.utils.clip_grad_norm_(_weights_of(optimizer), self.max_gradient_norm)
        if self._is_finite is None:
            optimizer.step()
        else:
            self._step_if(self._is_finite, optimizer)

    def update(self) -> None:
        if self._is_finite is not None:
            self._native.adapt(self._is_finite)
        self._unscaled.clear()
        self._is_finite = None

    def state_dict(self) -> dict[str, Any]:
        return dict(self._native.state)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, tensor in self._native.state.items():
            tensor.copy_(torch.as_tensor(state_dict[name]))

    @torch.no_grad()
    def _step_if(self, is_finite: Tensor, optimizer: Any) -> None:
        """A graph has no branches, so a step is skipped by taking it, and then choosing the values from before."""
        getattr(optimizer, "make_state", lambda: None)()
        tensors = _weights_of(optimizer)
        tensors += [value for state in optimizer.state.values() for value in state.values() if torch.is_tensor(value)]
        before = [(tensor, tensor.clone()) for tensor in tensors]
        # State that this step creates has no earlier value to go back to.
        for gradient in _gradients_of(optimizer):
            gradient.masked_fill_(~is_finite, 0)
        optimizer.was_step_skipped = False
        _steps.step_closure(self._note_outcome)(optimizer, is_finite, self.get_scale())
        stateless = [weight for weight in _weights_of(optimizer) if not optimizer.state.get(weight)]
        optimizer.step()
        counts = (optimizer.state.get(weight, {}).get("step") for weight in stateless)
        before += [(count, torch.zeros_like(count)) for count in counts if torch.is_tensor(count)]
        on_host = [(tensor, old) for tensor, old in before if tensor.device != is_finite.device]
        for tensor, old in before:
            if tensor.device == is_finite.device:
                tensor.copy_(torch.where(is_finite, tensor, old))
        _steps.step_closure(lambda: optimizer.was_step_skipped and [tensor.copy_(old) for tensor, old in on_host])()

    def _note_outcome(self, optimizer: Any, is_finite: Tensor, scale: Tensor) -> None:
        optimizer.was_step_skipped = not is_finite
        if optimizer.was_step_skipped:
            self._native.require_room_below(float(scale))


def optimizer_step(
    loss: Tensor,
    optimizer: torch.optim.Optimizer,
    grad_scaler: GradScaler,
    max_gradient_norm: float | None = None,
    max_gradient_value: float | None = None,
) -> None:
    """The backward pass, unscaling, clipping and the update, which uses the gradients up."""
    if max_gradient_norm is not None and max_gradient_value is not None:
        raise InvalidInputError("give max_gradient_norm or max_gradient_value, not both")
    if any(limit is not None and limit <= 0 for limit in (max_gradient_norm, max_gradient_value)):
        raise InvalidInputError("the limit on gradients must be above 0")
    grad_scaler.scale(loss).backward()
    grad_scaler.unscale_(optimizer)
    if max_gradient_norm is not None:
        torch.nn.utils.clip_grad_norm_(_weights_of(optimizer), max_gradient_norm)
    if max_gradient_value is not None:
        torch.nn.utils.clip_grad_value_(_weights_of(optimizer), max_gradient_value)
    grad_scaler.step(optimizer)
    grad_scaler.update()
    optimizer.zero_grad()


def _weights_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None]


def _gradients_of(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight.grad for weight in _weights_of(optimizer) if weight.grad is not None]
