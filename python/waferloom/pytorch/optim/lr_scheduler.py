"""Schedulers of the learning rate, such as `LinearLR`, `CosineDecayLR` and `SequentialLR`."""

from typing import Any

from torch import Tensor

from waferloom.pytorch.optim._scheduler import Scheduler, built_in_scheduler


class LRScheduler(Scheduler):
    """One of your own overrides `_get_closed_form_lr`."""

    param_group_key = "lr"

    def _get_closed_form_lr(self) -> Tensor | float:
        raise NotImplementedError

    def _get_closed_form(self) -> Tensor | float:
        return self._get_closed_form_lr()

    def get_last_lr(self) -> list[Tensor]:
        return self.get_last_value()


def __getattr__(name: str) -> type[Any]:
    return built_in_scheduler(LRScheduler, name)
