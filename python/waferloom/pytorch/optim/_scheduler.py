import functools
from typing import Any, ClassVar

import torch
from torch import Tensor

from waferloom import _C, _schemas, _steps
from waferloom.pytorch.optim._optimizer import Optimizer


class Scheduler:
    """Sets one setting of an optimizer's groups from `last_epoch`, the count of updates that were not skipped.

    One of your own overrides `_get_closed_form`. It computes on the host; the graph gets its value as an input.
    """

    param_group_key: ClassVar[str]

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        total_iters: int | None = None,
        last_epoch: int = -1,
        param_group_tags: str | list[str] | None = None,
    ) -> None:
        self.optimizer = optimizer
        self.total_iters = total_iters
        self.param_group_tags = {param_group_tags} if isinstance(param_group_tags, str) else set(param_group_tags or [])
        self.last_epoch = torch.tensor(last_epoch + 1, device="cpu")
        self.update_groups()

    def _get_closed_form(self) -> Tensor | float:
        raise NotImplementedError

    def step(self) -> None:
        self._count(1)
        if hasattr(self.optimizer, "was_step_skipped"):
            _steps.step_closure(lambda: self._count(-int(self.optimizer.was_step_skipped)))()  # type: ignore[attr-defined]

    def _count(self, updates: int) -> None:
        self.last_epoch = self.last_epoch + updates
        self.update_groups()

    def update_groups(self) -> None:
        self._value = torch.as_tensor(self._get_closed_form(), dtype=torch.float32, device="cpu")
        for group in self._groups():
            # torch.optim's own take plain numbers.
            group[self.param_group_key] = self._value if isinstance(self.optimizer, Optimizer) else float(self._value)

    def get_last_value(self) -> list[Tensor]:
        return [self._value for _ in self._groups()]

    def state_dict(self) -> dict[str, Any]:
        return {"last_epoch": self.last_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.last_epoch = torch.tensor(int(state_dict["last_epoch"]), device="cpu")
        self.update_groups()

    def _groups(self) -> list[dict[str, Any]]:
        tags = self.param_group_tags
        return [group for group in self.optimizer.param_groups if not tags or tags & tags_of(group)]


def tags_of(group: dict[str, Any]) -> set[str]:
    tags = group.get("tags", ())
    return {tags} if isinstance(tags, str) else set(tags)


class BuiltInScheduler(Scheduler):
    """Its formula is that of the trainer's scheduler of the same name."""

    name: ClassVar[str]

    def __init__(self, optimizer: torch.optim.Optimizer, *args: Any, last_epoch: int = -1, **kwargs: Any) -> None:
        keys = [key for key, schema in _schemas.keys_of("schedulers", self.name).items() if "x-same-as" not in schema]
        if len(args) > len(keys):
            raise TypeError(f"{self.name} takes the optimizer and {', '.join(keys)}")
        given = dict(zip(keys, args, strict=False)) | kwargs
        self.arguments = {key: _as_config(value) for key, value in given.items() if value is not None}
        self.native = _C.Scheduler(self.name, self.arguments)
        super().__init__(optimizer, given.get("total_iters"), last_epoch, given.get("param_group_tags"))

    def _get_closed_form(self) -> Tensor:
        return self.native.value_at(self.last_epoch.to(torch.float32))

    def state_dict(self) -> dict[str, Any]:
        return self.native.state(int(self.last_epoch))

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As in Model Zoo, the stored settings replace those given."""
        if (config := self.native.config_from(state_dict)) is not None:
            self.native = _C.Scheduler(*next(iter(config.items())))
        super().load_state_dict(state_dict)


def _as_config(value: Any) -> Any:
    if isinstance(value, BuiltInScheduler):
        return {value.name: value.arguments}
    return [_as_config(item) for item in value] if isinstance(value, list | tuple) else value


@functools.cache
def built_in_scheduler[Base: Scheduler](base: type[Base], name: str) -> type[Any]:
    known = [each for each in _schemas.names_of("schedulers") if each.endswith("WD") == (base.param_group_key != "lr")]
    if name not in known:
        raise AttributeError(f"there is no scheduler {name} here; there are {', '.join(known)}")
    return type(name, (BuiltInScheduler, base), {"name": name, "__module__": base.__module__})
