"""Figures over many batches. A batch's terms are worked out in its step, and summed on the host in double."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from waferloom._steps import step_closure
from waferloom.errors import InvalidInputError


class Metric(nn.Module):
    """Call it in a step, and read it afterwards with `float`. One of your own overrides `terms` and `compute`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name or type(self).__name__
        self.reset()

    def terms(self, *args: Any, **kwargs: Any) -> Mapping[str, Tensor]:
        """What one batch adds to `sums`."""
        raise NotImplementedError

    def compute(self) -> float:
        """By default, the sum called "total" over the one called "count"."""
        return float(self.sums["total"] / self.sums["count"]) if self.sums else math.nan

    def reset(self) -> None:
        self.sums: dict[str, Tensor] = {}
        self.num_updates = 0

    def forward(self, *args: Any, dtype: torch.dtype | None = None, **kwargs: Any) -> None:
        """`dtype` is accepted, as in Model Zoo. The terms are float32 whatever it says."""
        with torch.no_grad():
            step_closure(self._add)(dict(self.terms(*args, **kwargs)))

    def update(self, *args: Any, **kwargs: Any) -> None:
        self(*args, **kwargs)

    def __float__(self) -> float:
        return self.compute()

    def _add(self, terms: dict[str, Tensor]) -> None:
        self.sums = {name: term.double() + self.sums.get(name, 0) for name, term in terms.items()}
        self.num_updates += 1


class MeanMetric(Metric):
    """The weighted mean of all values."""

    def terms(self, value: Tensor, weights: Tensor | None = None) -> Mapping[str, Tensor]:
        weights = torch.ones_like(value) if weights is None else weights.expand_as(value)
        return {"total": (value.float() * weights).sum(), "count": weights.float().sum()}


class AccuracyMetric(Metric):
    """The weighted hits, over the number of weights above zero."""

    def terms(self, labels: Tensor, predictions: Tensor, weights: Tensor | None = None) -> Mapping[str, Tensor]:
        # Broadcasting would give a plausible, wrong figure.
        for other in (predictions, weights):
            if other is not None and other.shape != labels.shape:
                raise InvalidInputError(
                    f"the metric '{self.name}' got labels of shape {list(labels.shape)}, "
                    f"and predictions or weights of {list(other.shape)}"
                )
        hits = (labels == predictions).float()
        return {"total": (hits if weights is None else hits * weights).sum(), "count": _count(labels, weights)}


class PerplexityMetric(Metric):
    """e to the power of the summed loss over the number of weights above zero."""

    def terms(self, labels: Tensor, loss: Tensor, weights: Tensor | None = None) -> Mapping[str, Tensor]:
        return {"total": loss.float().sum(), "count": _count(labels, weights)}

    def compute(self) -> float:
        return float(torch.tensor(super().compute(), dtype=torch.float64).exp())


def _count(labels: Tensor, weights: Tensor | None) -> Tensor:
    return labels.new_full((), labels.numel(), dtype=torch.float32) if weights is None else (weights > 0).float().sum()
