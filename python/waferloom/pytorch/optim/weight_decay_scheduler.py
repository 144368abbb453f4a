"""Schedulers of the weight decay, such as `LinearWD`."""

from typing import Any

from waferloom.pytorch.optim._scheduler import Scheduler, built_in_scheduler


class WeightDecayScheduler(Scheduler):
    param_group_key = "weight_decay"


def __getattr__(name: str) -> type[Any]:
    return built_in_scheduler(WeightDecayScheduler, name)
