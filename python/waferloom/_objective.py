"""How a module is called with a batch, and which of its results is the loss."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from waferloom import _C
from waferloom._arguments import Parameters, named_among
from waferloom.errors import InvalidInputError

type Loss = Callable[[Any, Tensor], Tensor]
type Outputs = dict[str, Any]
#: It may change the arguments of the call.
type BeforeCall = Callable[[list[Any], dict[str, Any]], None]


class Objective:
    """A module gets the whole batch, unless its `forward` or a `loss` says otherwise; see docs/python.md."""

    def __init__(self, model: nn.Module, loss: Loss | None = None) -> None:
        self.model = model
        self._loss = loss() if isinstance(loss, type) else loss
        #: For a batch that is a pair. Unknown until the model has been tried.
        self._takes: Literal["batch", "input"] | None = None
        if all(type(module).forward.__module__.startswith("torch.") for module in model.modules()):
            self._takes = "input"

    def __call__(self, batch: Any, before_call: BeforeCall = lambda args, kwargs: None) -> Outputs:
        def call(*given: Any, **kwargs: Any) -> Any:
            before_call(args := list(given), kwargs)
            return self.model(*args, **kwargs)

        parameters = inspect.signature(self.model.forward).parameters
        is_pair = isinstance(batch, tuple | list) and len(batch) == 2
        if isinstance(batch, Mapping) and _takes_by_name(parameters, batch):
            return self._outputs_of(call(**batch), batch)
        if isinstance(batch, tuple | list) and _takes_one_by_one(parameters, len(batch)):
            return self._outputs_of(call(*batch), batch)
        if not is_pair or self._takes == "batch":
            return self._outputs_of(call(batch), batch)
        if self._takes == "input":
            return self._scored(call(batch[0]), batch)
        return self._try_pair(call, batch, parameters)

    def _try_pair(self, call: Callable[..., Any], batch: Any, parameters: Parameters) -> Outputs:
        whole_error = None
        if self._loss is None or "batch" in parameters:
            try:
                result = call(batch)
            except (TypeError, AttributeError) as error:  # As a layer fails when it gets a list for a tensor.
                whole_error = error
            else:
                self._takes = "batch"
                return self._outputs_of(result, batch)
        try:
            result = call(batch[0])
        except (TypeError, AttributeError, ValueError, IndexError) as error:
            if whole_error is None:
                raise
            whole_error.add_note(f"Given only the first of the batch's two parts, the model fails too: {error}")
            raise whole_error from None
        self._takes = "input"
        return self._scored(result, batch)

    def _outputs_of(self, result: Any, batch: Any) -> Outputs:
        if isinstance(result, Mapping) and result.get("loss") is not None:
            outputs = dict(result)
        elif isinstance(result, tuple | list) and result and _is_one_number(result[0]):
            outputs = dict(zip(("loss", "logits"), result, strict=False))
        elif _is_one_number(result) and self._loss is None:
            outputs = {"loss": result}
        else:
            return self._scored(result, batch)
        if self._loss is not None:
            raise InvalidInputError("the model returns a loss of its own, so `loss=` would have no effect; remove one")
        return outputs

    def _scored(self, result: Any, batch: Any) -> Outputs:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise InvalidInputError(
                "the model returns no loss. Return one number, a pair (loss, logits) or a dict with 'loss'; "
                "or give batches that are pairs (input, target), and perhaps `loss=`"
            )
        output = result["logits"] if isinstance(result, Mapping) and "logits" in result else result
        if self._loss is None:
            self._loss = _default_loss(output, batch[1])
        if not _is_one_number(loss := self._loss(output, batch[1])):
            raise InvalidInputError("`loss=` must give a tensor with one element, such as the mean over the batch")
        return {"loss": loss, "output": output}


def _is_one_number(value: object) -> bool:
    return isinstance(value, Tensor) and value.numel() == 1


def _takes_by_name(parameters: Parameters, batch: Mapping[str, Any]) -> bool:
    named = named_among(parameters).values()
    lacks_one = any(each.default is each.empty and each.name not in batch for each in named)
    return not lacks_one and any(each.name in batch for each in named)


def _takes_one_by_one(parameters: Parameters, count: int) -> bool:
    """A second parameter with a default may be anything, so it gets a target only if its name says so."""
    positional = [each for each in parameters.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if not 1 < count <= len(positional):
        return False
    return positional[1].default is inspect.Parameter.empty or positional[1].name in (
        "labels",
        "target",
        "targets",
        "y",
    )


def _default_loss(output: object, target: object) -> Loss:
    if not isinstance(output, Tensor) or not isinstance(target, Tensor):
        raise InvalidInputError("the model returns no loss, and its output or the target is no tensor; give `loss=`")
    name, loss = ("mean squared error", _squared_error) if target.is_floating_point() else ("cross-entropy", _entropy)
    _C.inform(f"The model returns no loss and its targets are {target.dtype}, so the loss is the {name}; see `loss=`")
    return loss


def _squared_error(output: Tensor, target: Tensor) -> Tensor:
    # Broadcasting would give a plausible, wrong loss.
    if output.squeeze().shape != target.squeeze().shape:
        raise InvalidInputError(
            f"the output is {list(output.shape)}, and the target {list(target.shape)}; give `loss=`"
        )
    return functional.mse_loss(output.float(), target.reshape(output.shape).float())


def _entropy(output: Tensor, target: Tensor) -> Tensor:
    """The classes are along dimension 1, as PyTorch has them, or along the last, as a language model does."""
    are_second = output.shape[:1] + output.shape[2:] == target.shape and output.dim() > 1
    are_last = output.shape[:-1] == target.shape
    if are_last and (output.dim() <= 2 or not are_second):
        return functional.cross_entropy(output.reshape(-1, output.shape[-1]).float(), target.flatten().to(torch.long))
    if are_second and not are_last:
        return functional.cross_entropy(output.float(), target.to(torch.long))
    raise InvalidInputError(
        f"an output {list(output.shape)} and a target {list(target.shape)} do not say where the classes are; "
        "give `loss=`"
    )
