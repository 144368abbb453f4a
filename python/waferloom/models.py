"""Model Zoo's models as `torch.nn.Module`s. Their arguments are the keys of `model:`, which docs/keys.md lists."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from waferloom import _C
from waferloom.config import ModelConfig
from waferloom.errors import InvalidInputError


class BuiltInModel(nn.Module):
    """It holds the very tensors of a C++ model, under Model Zoo's names, and is built on the default device."""

    name: ClassVar[str]

    def __init__(self, config: ModelConfig | Mapping[str, Any] | None = None, **keys: Any) -> None:
        super().__init__()
        given = config.keys_for(self.name) if isinstance(config, ModelConfig) else dict(config or {})
        self._keys = given | {"name": self.name} | keys
        settings = _C.Value(self._keys, type(self).__name__)
        self._inputs = _C.inputs_of(settings)
        seed = int(torch.randint(2**62, (), device="cpu"))
        self.native = _C.Model(settings, torch.get_default_device(), seed)
        for path, type_name, parameters, buffers in self.native.tree():
            if path:
                parent, _, name = path.rpartition(".")
                self.get_submodule(parent).add_module(name, _container(type_name.rpartition(":")[2])())
            for name, tensor in parameters:
                # Wrapping it would make another tensor, of which the C++ model knows nothing.
                tensor.__class__ = nn.Parameter
                self.get_submodule(path).register_parameter(name, tensor)  # type: ignore[arg-type]
            for name, tensor in buffers:
                self.get_submodule(path).register_buffer(name, tensor)
        self._tensors = self.state_dict(keep_vars=True)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Gives the loss."""
        return self.outputs(batch)["loss"]

    def outputs(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The loss, and out of training mode the logits."""
        required = [name for name, is_required in self._inputs.items() if is_required]
        if not isinstance(batch, Mapping) or any(name not in batch for name in required):
            found = ", ".join(batch) if isinstance(batch, Mapping) else f"a {type(batch).__name__}"
            raise InvalidInputError(f"{type(self).__name__} takes a dict with {', '.join(required)}, and got {found}")
        present = self.state_dict(keep_vars=True)
        for name, tensor in self._tensors.items():
            if present.get(name) is not tensor:
                raise InvalidInputError(f"'{name}' of a built-in model was replaced; copy into it instead")
        return self.native({name: batch[name] for name in self._inputs if name in batch}, self.training)

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy.deepcopy` and `pickle`."""
        frozen = [name for name, weight in self.named_parameters() if not weight.requires_grad]
        return _rebuilt, (type(self), self._keys, self.state_dict(), frozen, self.training)


class _Container(nn.Module):
    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Moves the buffers in place too, as PyTorch does with parameters."""
        buffers = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, buffer in buffers.items():
            buffer.data = self.get_buffer(name)
            self._buffers[name] = buffer
        return self


@functools.cache
def _container(type_name: str) -> type[nn.Module]:
    # The name tells the optimizer which modules are norms.
    return type(type_name, (_Container,), {})


def _rebuilt(
    kind: type[BuiltInModel], keys: Any, state: dict[str, Tensor], frozen: list[str], training: bool
) -> nn.Module:
    model = kind.__new__(kind)
    with torch.random.fork_rng(devices=[]), next(iter(state.values())).device:
        BuiltInModel.__init__(model, keys)
    model.load_state_dict(state)
    for name in frozen:
        model.get_parameter(name).requires_grad_(False)
    return model.train(training)


class Gpt2Model(BuiltInModel):
    """A decoder of tokens."""

    name = "gpt2"


class Gpt3Model(BuiltInModel):
    """The same decoder, with GPT-3's keys."""

    name = "gpt3"


class LlamaModel(BuiltInModel):
    """As `Gpt3Model`: the name switches nothing on. So too for the next seven."""

    name = "llama"


class BloomModel(BuiltInModel):
    name = "bloom"


class BtlmModel(BuiltInModel):
    name = "btlm"


class Gemma2Model(BuiltInModel):
    name = "gemma2"


class JaisModel(BuiltInModel):
    name = "jais"


class MistralModel(BuiltInModel):
    name = "mistral"


class MixtralModel(BuiltInModel):
    name = "mixtral"


class StarcoderModel(BuiltInModel):
    name = "starcoder"


class GptjModel(BuiltInModel):
    """A decoder whose attention and feed-forward run side by side."""

    name = "gptj"


class FalconModel(BuiltInModel):
    """As `GptjModel`."""

    name = "falcon"


class BertModel(BuiltInModel):
    """An encoder that predicts masked tokens and the next sentence."""

    name = "bert"


class T5Model(BuiltInModel):
    """An encoder and a decoder."""

    name = "t5"


class VitModel(BuiltInModel):
    """An encoder that classifies images by their patches."""

    name = "vision_transformer"


class FcMnistModel(BuiltInModel):
    """A multilayer perceptron for 28x28 images in ten classes."""

    name = "fc_mnist"
