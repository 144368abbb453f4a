"""An optimizer and its schedulers, as the C++ trainer sees them."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from waferloom import _C
from waferloom.errors import InvalidInputError, UnsupportedError
from waferloom.pytorch.optim import BuiltInOptimizer
from waferloom.pytorch.optim._scheduler import BuiltInScheduler, tags_of


class CompiledUpdate:
    """For Model Zoo's own: the C++ ones do the work, and the Python objects show their state."""

    def __init__(self, optimizer: BuiltInOptimizer, schedulers: Sequence[BuiltInScheduler]) -> None:
        self._optimizer = optimizer
        self._schedulers = schedulers
        groups = optimizer.param_groups
        self.native = optimizer.rule_for(groups[0])
        self.native.set_groups([_to_native(group, optimizer.rule_for(group).settings) for group in groups])
        self.native_schedulers = [scheduler.native for scheduler in schedulers]
        self._settings = self._plain_settings()

    def before_run(self, trainer: _C.Trainer) -> None:
        """Takes over the state that Python has, such as that of `load_state_dict`."""
        for weight, slots in trainer.optimizer_state():
            for slot, own in self._optimizer.state[weight].items():
                if slot in slots and own is not slots[slot]:
                    slots[slot].copy_(own)
            self._optimizer.state[weight] = slots
        for scheduler, (_, steps) in zip(self._schedulers, trainer.schedules(), strict=True):
            steps.copy_(scheduler.last_epoch)

    def between_steps(self, trainer: _C.Trainer) -> None:
        if self._plain_settings() != self._settings:
            raise UnsupportedError(
                "the optimizer's param_groups have changed, but its step is compiled with those that the trainer was "
                "made with; use a scheduler, or an optimizer of torch.optim"
            )
        for scheduler, (native, steps) in zip(self._schedulers, trainer.schedules(), strict=True):
            scheduler.native = native
            scheduler.last_epoch = steps.cpu().clone()
            scheduler.update_groups()

    def _plain_settings(self) -> list[dict[str, Any]]:
        return [
            {key: value for key, value in group.items() if key != "params" and not isinstance(value, Tensor)}
            for group in self._optimizer.param_groups
        ]


class HostUpdate:
    """For any other: the trainer calls it at each update, and the device compiles its ops once."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, schedulers: Sequence[Any], hook: Callable[[str, Any], None]
    ) -> None:
        self._optimizer = optimizer
        self._schedulers = schedulers
        twin: list[torch.optim.Optimizer] = []

        def step() -> None:
            twin.clear()
            optimizer.step()
            for scheduler in schedulers:
                hook("on_before_scheduler_step", scheduler)
                scheduler.step()
                hook("on_after_scheduler_step", scheduler)

        def rehearse() -> None:
            twin[:] = twin or [_twin_of(optimizer)]
            try:
                twin[0].step()
            except UnsupportedError as error:
                raise UnsupportedError(
                    f"the step of {type(optimizer).__name__} cannot be compiled; use one of waferloom.pytorch.optim. {error}"
                ) from None

        self.native = _C.Optimizer.on_host(step, rehearse)
        self.native.set_groups([_to_native(group, {"lr": 0.0}) for group in optimizer.param_groups])
        self.native_schedulers: list[_C.Scheduler] = []

    def before_run(self, trainer: _C.Trainer) -> None:
        self.between_steps(trainer)

    def between_steps(self, trainer: _C.Trainer) -> None:
        for number, group in enumerate(self._optimizer.param_groups):
            trainer.note_rate(number, float(group.get("lr") or 0))

    def save_to(self, state: dict[str, Any]) -> None:
        state["optimizer"] = self._optimizer.state_dict()
        if self._schedulers:
            state["schedulers"] = [scheduler.state_dict() for scheduler in self._schedulers]

    def load_from(self, state: dict[str, Any]) -> None:
        advice = 'To take only its weights, add the callback LoadCheckpointStates("model")'
        if "optimizer" in state:
            stored = state["optimizer"]["param_groups"]
            if missing := {key for key in self._optimizer.defaults for group in stored if key not in group}:
                raise InvalidInputError(
                    f"the checkpoint is of another optimizer, without {', '.join(sorted(missing))}. {advice}"
                )
            self._optimizer.load_state_dict(state["optimizer"])
        if "schedulers" in state and self._schedulers:
            if (count := len(state["schedulers"])) != len(self._schedulers):
                raise InvalidInputError(
                    f"the checkpoint has {count} scheduler(s), not {len(self._schedulers)}. {advice}"
                )
            for scheduler, stored in zip(self._schedulers, state["schedulers"], strict=True):
                scheduler.load_state_dict(stored)


def update_for(
    optimizer: torch.optim.Optimizer, schedulers: Sequence[Any], hook: Callable[[str, Any], None]
) -> CompiledUpdate | HostUpdate:
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise InvalidInputError(f"the optimizer must be one, or make one, and is a {type(optimizer).__name__}")
    if any(getattr(scheduler, "optimizer", optimizer) is not optimizer for scheduler in schedulers):
        raise InvalidInputError("a scheduler was built for another optimizer than the trainer's")
    for part in (optimizer, *schedulers):
        if needed := [each.name for each in inspect.signature(part.step).parameters.values() if _is_needed(each)]:
            raise UnsupportedError(
                f"the step of {type(part).__name__} needs '{needed[0]}', which the trainer does not have; "
                "call it from a callback, or in a loop of your own"
            )
    # A subclass or a hook may change what a step does.
    if (
        type(optimizer).__base__ is BuiltInOptimizer
        and isinstance(optimizer, BuiltInOptimizer)
        and len(optimizer._optimizer_step_pre_hooks) + len(optimizer._optimizer_step_post_hooks) == 1
        and all(type(scheduler).__base__ is BuiltInScheduler for scheduler in schedulers)
    ):
        return CompiledUpdate(optimizer, schedulers)
    return HostUpdate(optimizer, schedulers, hook)


def _is_needed(parameter: inspect.Parameter) -> bool:
    return (
        parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        and parameter.name != "self"
    )


def _to_native(group: dict[str, Any], settings: dict[str, Any]) -> _C.ParameterGroup:
    return _C.ParameterGroup(group["params"], settings, tags_of(group), group.get("adjust_learning_rate", 1.0))


def _twin_of(optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
    """It shares the csx tensors, which a traced step does not change, and has copies of all that is on the host."""
    twin = object.__new__(type(optimizer))
    # A stock scheduler puts a `step` there that is bound to the original.
    twin.__dict__.update({name: value for name, value in vars(optimizer).items() if name != "step"})
    twin.param_groups = [dict(group) for group in optimizer.param_groups]
    twin.state = defaultdict(dict)
    for weight, slots in optimizer.state.items():
        twin.state[weight] = {
            slot: value if isinstance(value, Tensor) and not value.is_cpu else copy.deepcopy(value)
            for slot, value in slots.items()
        }
    return twin
