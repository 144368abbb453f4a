"""What PyTorch's Python side needs to know of the device, beyond what the C++ side registers."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from waferloom import _C, _check, _decompositions, _device_module, _steps, _transformers

#: An op is placed at the innermost line outside these.
LIBRARY_FOLDERS = [f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__)]


def register() -> None:
    _C.register_device([*LIBRARY_FOLDERS, contextlib.__file__, "<frozen"])
    # Autograd has no thread for a device that is registered after its first backward pass, so csx uses the caller's.
    torch.autograd.set_multithreading_enabled(False)
    torch._register_device_module("csx", _device_module)
    torch._tensor_str._tensor_str = _printing_from_host(torch._tensor_str._tensor_str)
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    _decompositions.register()
    _transformers.adapt_once_imported()


def _printing_from_host(format_values: Callable[[torch.Tensor, int], str]) -> Any:
    """PyTorch formats numbers with ops whose shapes depend on the data."""

    def format_on_host(tensor: torch.Tensor, indent: int) -> str:
        if not _steps.is_on_csx(tensor):
            return format_values(tensor, indent)
        with _check.noting_refusals():
            return format_values(tensor.detach().cpu(), indent)
        return "<no value while the step is traced>"

    return format_on_host


def _parameters_on_csx(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"] if _steps.is_on_csx(weight)]


def _before_update(optimizer: torch.optim.Optimizer, _args: object, _kwargs: object) -> None:
    if not (weights := _parameters_on_csx(optimizer)):
        return

    def move_state() -> None:
        # It may be from before the model was moved. torch.optim keeps its counts on the host on purpose.
        for weight in weights:
            state = optimizer.state.get(weight, {})
            for slot, value in state.items():
                if (
                    torch.is_tensor(value)
                    and value.is_cpu
                    and (value.dim() > 0 or weight.dim() == 0 and slot != "step")
                ):
                    state[slot] = value.to(weight.device)

    _C.outside_step(move_state)
    _steps.note_update(optimizer)
    _C.begin_update()


def _after_update(optimizer: torch.optim.Optimizer, _args: object, _kwargs: object) -> None:
    # Ending what is pending at the same point of every step makes each step the same graph.
    if not _C.is_tracing() and _parameters_on_csx(optimizer):
        _C.run_pending()
