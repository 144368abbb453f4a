"""Masks on weights: `model.apply(sparsity)`, and then `optimizer.apply(sparsity)`. docs/sparsity.md has the rules."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from waferloom import _C, _steps
from waferloom.errors import InvalidInputError


@dataclass
class _Masked:
    rule: _C.Sparsity
    module: nn.Module
    name: str
    key: int
    #: Of all weights, kept or not, for a rule that regrows by it.
    dense_gradient: Tensor | None = None

    @property
    def weight(self) -> Tensor:
        return self.module.get_parameter(self.name)

    @property
    def mask(self) -> Tensor:
        return self.module.get_buffer(f"{self.name}_mask")


class SparsityAlgorithm:
    """`config` is what `sparsity:` takes, as a list of algorithms. The first that selects a parameter masks it."""

    def __init__(self, config: list[dict[str, Any]]) -> None:
        self.config = config
        self._rules = [_C.Sparsity(_C.Value(keys, "sparsity")) for keys in config]
        self._masked: list[_Masked] = []
        #: The updates that its schedules have counted.
        self.step = 0

    def __call__(self, target: nn.Module | torch.optim.Optimizer) -> None:
        # `Module.apply` visits the children first, but names and filters start at the root.
        callers = [frame.frame.f_code for frame in inspect.stack(context=0)[1:3]]
        if callers != [nn.Module.apply.__code__] * 2:
            self.apply(target)

    def apply(self, target: nn.Module | torch.optim.Optimizer) -> None:
        if isinstance(target, nn.Module):
            self._mask_module(target)
        elif self._masked:
            target.register_step_post_hook(lambda optimizer, *_: self._after_update(optimizer))
        else:
            raise InvalidInputError("sparsity is applied to the model first, and then to the optimizer")

    def state_dict(self) -> dict[str, Any]:
        """The masks are buffers of the model."""
        return {"step": torch.tensor(self.step)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.step = int(state_dict.get("step", 0))

    def _mask_module(self, model: nn.Module) -> None:
        for path, weight in list(model.named_parameters()):
            chosen = [i for i, rule in enumerate(self._rules) if rule.selects(f"model.{path}", weight.dim())]
            if not weight.requires_grad or not chosen:
                continue
            owner, _, name = path.rpartition(".")
            key = int(torch.randint(2**62, (), device="cpu"))
            self._add(_Masked(self._rules[chosen[0]], model.get_submodule(owner), name, key), self.config[chosen[0]])
        if not self._masked:
            raise InvalidInputError("sparsity selects no parameter of this model; check its param_filter")
        if _steps.is_on_csx(self._masked[0].weight):
            _C.inform("In a loop of your own the estimate counts masked weights too; the trainer's skips them")

    def _add(self, masked: _Masked, config: dict[str, Any]) -> None:
        weight = masked.weight
        mask = torch.ones_like(weight, dtype=torch.bool)
        if _steps.present.has_values:
            mask.copy_(masked.rule.first_mask(self.step, weight.detach().cpu(), masked.key))
        masked.module.register_buffer(f"{masked.name}_mask", mask)
        weight.detach().masked_fill_(~mask, 0)

        def on_arrival(gradient: Tensor) -> Tensor:
            if str(config.get("algorithm", config.get("type"))).lower() == "rigl":
                masked.dense_gradient = gradient.clone()
            return gradient.masked_fill(~masked.mask, 0)

        weight.register_hook(on_arrival)
        self._masked.append(masked)

    @torch.no_grad()
    def _after_update(self, optimizer: torch.optim.Optimizer) -> None:
        for masked in self._masked:
            masked.weight.masked_fill_(~masked.mask, 0)
        _steps.step_closure(self._change_masks)(optimizer)

    @torch.no_grad()
    def _change_masks(self, optimizer: torch.optim.Optimizer) -> None:
        """That takes a sort, so it is done on the host, between steps."""
        if getattr(optimizer, "was_step_skipped", False):
            return
        self.step += 1
        for masked in (each for each in self._masked if each.rule.changes_after(self.step)):
            weight = masked.weight.detach().cpu()
            gradient = torch.zeros_like(weight) if masked.dense_gradient is None else masked.dense_gradient.cpu()
            kept = masked.rule.next_mask(self.step, weight, masked.mask.cpu(), gradient, masked.key + self.step)
            masked.mask.copy_(kept)
            for tensor in (masked.weight, *optimizer.state[masked.weight].values()):
                if torch.is_tensor(tensor) and tensor.shape == kept.shape:
                    tensor.copy_(tensor.cpu().masked_fill(~kept, 0))


class _OneAlgorithm(SparsityAlgorithm):
    algorithm: ClassVar[str]

    def __init__(self, sparsity: Any = None, **keys: Any) -> None:
        super().__init__([{"algorithm": self.algorithm} | ({} if sparsity is None else {"sparsity": sparsity}) | keys])


class Static(_OneAlgorithm):
    algorithm = "static"


class GMP(_OneAlgorithm):
    algorithm = "gmp"


class SET(_OneAlgorithm):
    algorithm = "set"


class RigL(_OneAlgorithm):
    algorithm = "rigl"


class Group(SparsityAlgorithm):
    """Several algorithms, each for the parameters that match a glob."""

    def __init__(self, groups: Mapping[str, SparsityAlgorithm]) -> None:
        super().__init__([keys | {"param_filter": glob} for glob, each in groups.items() for keys in each.config])


def configure(config: float | Mapping[str, Any] | list[Mapping[str, Any]]) -> SparsityAlgorithm:
    """From what `sparsity:` takes in a file."""
    items = config if isinstance(config, list) else [config]
    return SparsityAlgorithm([dict(item) if isinstance(item, Mapping) else {"sparsity": item} for item in items])
