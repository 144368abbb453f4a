import functools
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from waferloom import _C, _schemas


class Optimizer(torch.optim.Optimizer):
    """The base for one of your own. It makes all its state in `preinitialize`, so that every step is the same."""

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        self._has_state = False
        self.register_step_pre_hook(lambda optimizer, *_: optimizer.make_state())

    def preinitialize(self) -> None:
        """Called once, before the first step."""

    def make_state(self) -> None:
        if not getattr(self, "_has_state", True):
            self._has_state = True
            _C.outside_step(self.preinitialize)

    def state_dict(self) -> dict[str, Any]:
        self.make_state()
        return super().state_dict()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._has_state = True
        super().load_state_dict(state_dict)

    def apply(self, function: Callable[[Self], object]) -> Self:
        function(self)
        return self


class BuiltInOptimizer(Optimizer):
    """Its arithmetic is that of the trainer's optimizer of the same name."""

    name: ClassVar[str]

    def __init__(self, params: Iterable[Any], *args: Any, **kwargs: Any) -> None:
        defaults = _C.optimizer_arguments(self.name)
        if len(args) > len(defaults):
            raise TypeError(f"{self.name} takes the parameters and {', '.join(defaults)}")
        given = dict(zip(defaults, args, strict=False)) | kwargs
        _C.Optimizer(self.name, given)
        given["lr"] = given.pop("learning_rate", given.get("lr", defaults["lr"]))
        super().__init__(params, defaults | given)

    def rule_for(self, group: dict[str, Any]) -> _C.Optimizer:
        values = {key: group[key] for key in _C.optimizer_arguments(self.name) if group.get(key) is not None}
        return _C.Optimizer(self.name, {key: float(v) if isinstance(v, Tensor) else v for key, v in values.items()})

    def preinitialize(self) -> None:
        """The state is made where the weights are by then, so the model may be moved after the optimizer is built."""
        for group in self.param_groups:
            rule = self.rule_for(group)
            for weight in group["params"]:
                state = self.state[weight] or rule.create_state(weight)
                self.state[weight] = {slot: value.to(weight.device) for slot, value in state.items()}

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = None if closure is None else closure()
        _C.outside_step(self.preinitialize)
        for group in self.param_groups:
            if not (weights := [weight for weight in group["params"] if weight.grad is not None]):
                continue
            rule = self.rule_for(group)
            scalar = functools.partial(torch.full, (), dtype=torch.float32, device=weights[0].device)
            rate = scalar(float(group["lr"]) * group.get("adjust_learning_rate", 1.0))
            decay = rule.settings.get("weight_decay", 0.0)
            # A scheduled decay is a tensor, and stays in the graph while it passes through zero.
            decays = decay != 0 or isinstance(group.get("weight_decay"), Tensor)
            decay_tensor = scalar(decay) if decays else None
            for weight in weights:
                rule.step(weight, self.state[weight], rate, decay_tensor)
        return loss


@functools.cache
def built_in_optimizer(name: str) -> type[BuiltInOptimizer]:
    if name not in (known := _schemas.names_of("optimizers")):
        raise AttributeError(f"there is no optimizer {name}; there are {', '.join(known)}")
    return type(name, (BuiltInOptimizer,), {"name": name, "__module__": "waferloom.pytorch.optim"})
