"""A Python module, as the C++ trainer sees it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from waferloom import _C, _steps
from waferloom._objective import Outputs
from waferloom._steps import Tensors
from waferloom.errors import InvalidInputError, UnsupportedError
from waferloom.models import BuiltInModel
from waferloom.pytorch.metrics import Metric

#: A parameter or a buffer, with its module and its name there.
type Owned = tuple[nn.Module, str, Tensor]


def to_native(model: object, device: torch.device, forward: Callable[[Tensors], Outputs]) -> _C.Model:
    """Moves the module. The C++ model has its very tensors, so the module is trained in place."""
    if not isinstance(model, nn.Module):
        raise InvalidInputError(f"the model must be a torch.nn.Module, or make one, and is a {type(model).__name__}")
    _give_each_its_own_storage(model.to(device))
    _steps.name_modules(model, "model")

    def call(batch: Tensors, is_training: bool) -> Tensors:
        if model.training != is_training:
            model.train(is_training)
        with _steps.following_modules():
            outputs = forward(batch)
        return {name: value for name, value in outputs.items() if isinstance(value, Tensor)}

    native = _C.PythonModel(type(model).__name__, call)
    for path, module in model.named_modules(remove_duplicate=False):
        if path:
            parent, _, own_name = path.rpartition(".")
            native.add_module(parent, own_name, type(module).__name__)
        for name, weight in module.named_parameters(recurse=False, remove_duplicate=False):
            native.add_tensor(path, name, weight, True)
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
            if name not in module._non_persistent_buffers_set:
                native.add_tensor(path, name, buffer, False)
    for path, module in model.named_modules():
        if isinstance(module, BuiltInModel):
            native.add_built_in(path, module.native)
        if isinstance(module, Metric):
            native.add_metric(module.name, module.compute)
    return native


def tensors_of(model: nn.Module) -> list[Owned]:
    return [
        (module, name, tensor)
        for module in model.modules()
        for name, tensor in (module._parameters | module._buffers).items()
        if tensor is not None
    ]


def _give_each_its_own_storage(model: nn.Module) -> None:
    for module, name, tensor in tensors_of(model):
        if nn.parameter.is_lazy(tensor):
            raise InvalidInputError(
                f"'{name}' of a {type(module).__name__} has no shape yet; call the model once first"
            )
        if not tensor.is_contiguous() or tensor.untyped_storage().nbytes() != tensor.nbytes:
            tensor.data = tensor.detach().clone(memory_format=torch.contiguous_format)


def keep_in_place(before: list[Owned]) -> None:
    """`self.average = ...` in a step gives a buffer a new tensor, which the trainer would neither keep nor save.

    Call it once the backward pass, which may need the old value, is over.
    """
    for module, name, tensor in before:
        now = getattr(module, name, None)
        if now is tensor:
            continue
        if isinstance(tensor, nn.Parameter) or now is None or now.shape != tensor.shape:
            raise UnsupportedError(
                f"the step replaces '{name}' of a {type(module).__name__}; change it in place instead"
            )
        tensor.detach().copy_(now.detach())
        setattr(module, name, tensor)
