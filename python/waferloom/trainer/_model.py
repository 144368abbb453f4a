"""A Python module, as the C++ trainer sees it."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from waferloom import _C, _module_paths
from waferloom._objective import Outputs
from waferloom._steps import Tensors
from waferloom.errors import InvalidInputError, UnsupportedError
from waferloom.models import BuiltInModel
from waferloom.pytorch.metrics import Metric


class _Held(NamedTuple):
    module: nn.Module
    name: str
    tensor: Tensor
    #: Over the storage that the compiled step uses, whatever becomes of `tensor.data`.
    storage: Tensor
    is_trained: bool


class AdoptedModel:
    """Moves the module. The C++ model has its very tensors, so the module is trained in place."""

    def __init__(self, model: object, device: torch.device) -> None:
        if not isinstance(model, nn.Module):
            raise InvalidInputError(
                f"the model must be a torch.nn.Module, or make one, and is a {type(model).__name__}"
            )
        self._model = model.to(device)
        self._held = [
            _hold(module, name, tensor)
            for module in model.modules()
            for name, tensor in (module._parameters | module._buffers).items()
            if tensor is not None
        ]
        self._kept_in_eval_mode: list[nn.Module] = []
        _module_paths.name_modules(model, "model")

    def to_native(self, forward: Callable[[], Outputs]) -> _C.Model:
        def call(_batch: Tensors, is_training: bool) -> Tensors:
            self._set_mode(is_training)
            with (
                _module_paths.following_modules(),
                _WarningOfHostDraws() if _C.is_tracing() else contextlib.nullcontext(),
            ):
                outputs = forward()
            return {name: value for name, value in outputs.items() if isinstance(value, Tensor)}

        native = _C.PythonModel(type(self._model).__name__, call)
        for path, module in self._model.named_modules(remove_duplicate=False):
            if path:
                parent, _, own_name = path.rpartition(".")
                native.add_module(parent, own_name, type(module).__name__)
            for name, weight in module.named_parameters(recurse=False, remove_duplicate=False):
                native.add_tensor(path, name, weight, True)
            for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
                if name not in module._non_persistent_buffers_set:
                    native.add_tensor(path, name, buffer, False)
        for path, module in self._model.named_modules():
            if isinstance(module, BuiltInModel):
                native.add_built_in(path, module.native)
            if isinstance(module, Metric):
                native.add_metric(module.name, module.compute)
        return native

    def take_in_changes(self) -> None:
        """`self.average = ...` and `weight.data = ...` make new tensors, of which the trainer knows nothing.

        Call it only once a backward pass, which may need the old values, is over.
        """
        for module, name, tensor, storage, is_trained in self._held:
            now = getattr(module, name, None)
            if now is not tensor or now.data_ptr() != storage.data_ptr():
                if now is None or now.shape != storage.shape or (is_trained and now is not tensor):
                    raise UnsupportedError(
                        f"'{name}' of a {type(module).__name__} was replaced; change it in place instead"
                    )
                storage.copy_(now.detach())
                tensor.data = storage
                setattr(module, name, tensor)
            if isinstance(tensor, nn.Parameter) and tensor.requires_grad != is_trained:
                raise UnsupportedError(
                    f"requires_grad of '{name}' of a {type(module).__name__} has changed. What is trained is settled "
                    "when a trainer is made, so make a new one"
                )

    def _set_mode(self, is_training: bool) -> None:
        """A part that the user has put in eval mode, such as a frozen batch norm, is there again after a validation."""
        if self._model.training == is_training:
            return
        if not is_training:
            self._kept_in_eval_mode = [module for module in self._model.modules() if not module.training]
        self._model.train(is_training)
        for module in self._kept_in_eval_mode:
            module.training = False


def _hold(module: nn.Module, name: str, tensor: Tensor) -> _Held:
    if nn.parameter.is_lazy(tensor):
        raise InvalidInputError(f"'{name}' of a {type(module).__name__} has no shape yet; call the model once first")
    if not tensor.is_contiguous() or tensor.untyped_storage().nbytes() != tensor.nbytes:
        tensor.data = tensor.detach().clone(memory_format=torch.contiguous_format)
    return _Held(module, name, tensor, tensor.data, tensor.requires_grad)


class _WarningOfHostDraws(TorchFunctionMode):
    """It is no error, since some models draw a number there that they never use."""

    _DRAWS = frozenset(
        {"bernoulli", "multinomial", "normal", "normal_", "rand", "randint", "randn", "randperm", "uniform_"}
    )

    def __init__(self) -> None:
        super().__init__()
        self._places: set[str] = set()

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if getattr(function, "__name__", "") in self._DRAWS and result.is_cpu and _C.source_line() not in self._places:
            self._places.add(place := _C.source_line())
            _C.warn(f"{place} draws random numbers on the host, and every step gets the same ones; give it device=")
        return result
