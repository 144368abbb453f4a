"""Callbacks, and the trainer's settings. Each built-in callback of docs/keys.md is a class here, as `ComputeNorm`."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from waferloom import _C, _schemas
from waferloom.trainer._hooks import Callback

__all__ = ["BuiltInCallback", "Callback", "Checkpoint", "Logging", "MixedPrecision", "TrainingLoop"]


@dataclass
class _Section(Callback):
    """One section of `trainer.init`, whose keys mean the same here and get the same checks."""

    key: ClassVar[str]

    def __post_init__(self) -> None:
        _C.check("init", _C.Value({"device": "CPU", self.key: self.keys()}, ""))

    def keys(self) -> dict[str, Any]:
        """Those that are not at their defaults. The type counts, since 1 and 1.0 are different frequencies."""
        values = {field.name: (getattr(self, field.name), field.default) for field in dataclasses.fields(self)}
        return {name: value for name, (value, usual) in values.items() if (value, type(value)) != (usual, type(usual))}


@dataclass
class TrainingLoop(_Section):
    key = "loop"

    num_steps: int | None = None
    max_steps: int | None = None
    num_epochs: int | None = None
    steps_per_epoch: int | None = None
    eval_frequency: int | float | None = 1.0
    eval_steps: int | None = None
    grad_accum_steps: int = 1


@dataclass
class Checkpoint(_Section):
    key = "checkpoint"

    steps: int | None = None
    autoload_last_checkpoint: bool = True
    disable_strict_checkpoint_loading: bool = False
    save_initial_checkpoint: bool = False
    checkpoint_root: str | os.PathLike[str] | None = None
    checkpoint_name: str = "checkpoint_{step}.mdl"
    strict_version: bool = True
    restore_settings: bool = True


@dataclass
class Logging(_Section):
    key = "logging"

    log_steps: int = 1
    log_level: str | None = None


@dataclass
class MixedPrecision(_Section):
    key = "precision"

    enabled: bool = True
    fp16_type: Literal["bfloat16", "float16", "cbfloat16"] = "bfloat16"
    precision_opt_level: int | None = None
    loss_scaling_factor: float | Literal["dynamic"] = 1.0
    initial_loss_scale: float | None = None
    steps_per_increase: int = 2000
    min_loss_scale: float | None = None
    max_loss_scale: float | None = None
    max_gradient_norm: float | None = None
    max_gradient_value: float | None = None
    log_loss_scale: bool | None = None

    def __post_init__(self) -> None:
        """The trainer checks it, since its notices depend on the device."""


class BuiltInCallback(Callback):
    """It runs in C++. Its arguments are the keys that it has in a file."""

    kind: ClassVar[str] = "callbacks"
    name: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        keys = _schemas.keys_of(self.kind, self.name)
        if len(args) == 1 and isinstance(flags := args[0], Mapping):
            args, kwargs = (), dict(flags) | kwargs
        if len(args) > len(keys):
            raise TypeError(f"{self.name} takes {', '.join(keys) or 'no arguments'}")
        self.arguments = dict(zip(keys, args, strict=False)) | kwargs


@functools.cache
def built_in(base: type[BuiltInCallback], name: str) -> type[Any]:
    if name not in (known := _schemas.names_of(base.kind)):
        raise AttributeError(f"{name} is none of the {base.kind}, which are {', '.join(known)}")
    return type(name, (base,), {"name": name, "__doc__": _schemas.summary_of(base.kind, name)})


def __getattr__(name: str) -> type[BuiltInCallback]:
    return built_in(BuiltInCallback, name)
