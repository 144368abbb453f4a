"""Ops for which PyTorch has no formula, or one that the device cannot take."""

from collections.abc import Callable
from typing import Any

import torch
import torch._decomp
from torch import Tensor
from torch._ops import OpOverload

aten = torch.ops.aten


def _tabulated(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For an op that reads no tensor. Its result is a constant of the graph, as a `torch.tensor([...])` is."""

    def fill(*args: Any, out: Tensor) -> Tensor:
        table = make(*args, dtype=out.dtype, device="cpu")
        return out.resize_(table.shape).copy_(table)

    return fill


def _shrink_backward(gradient: Tensor, x: Tensor, limit: float) -> Tensor:
    return gradient.masked_fill(x.abs() <= limit, 0)


def _ignoring_nan(choose: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: torch.where(x.isnan(), y, torch.where(y.isnan(), x, choose(x, y)))


def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.copy_(x.flatten().index_put([index.flatten()], source.flatten(), accumulate).view(x.shape))


def _index_put(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """PyTorch's gradient of `x[mask] = values` selects by the mask, to a shape that depends on the data."""
    first, mask = len(indices) - 1, indices[-1]
    is_alone = all(index is None for index in indices[:-1])
    if values.requires_grad and mask is not None and mask.dtype == torch.bool and is_alone:
        inner = x.dim() - first - mask.dim()
        if mask.shape == x.shape[first : first + mask.dim()] and values.dim() <= inner:
            selected = mask.to(x.device).view(*mask.shape, *[1] * inner)
            return x.copy_(torch.where(selected, x + values if accumulate else values, x))
    result: Tensor = aten._index_put_impl_(x, indices, values, accumulate)
    return result


def _places_among(mask: Tensor) -> Tensor:
    """For each element that the mask selects, how many of those come before it. 0 for the others."""
    return (mask.flatten().cumsum(0) - 1) * mask.flatten()


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if source.numel() == 0:
        return x
    mask = mask.expand(x.shape)
    return x.copy_(torch.where(mask, source.flatten()[_places_among(mask)].view(x.shape), x))


def _masked_scatter_backward(gradient: Tensor, mask: Tensor, sizes: list[int]) -> Tensor:
    mask = mask.expand(gradient.shape)
    terms = gradient.masked_fill(~mask, 0).flatten()
    return gradient.new_zeros(sizes).flatten().index_add(0, _places_among(mask), terms).view(sizes)


def _random_order(count: int, *, generator: torch.Generator | None, out: Tensor) -> Tensor:
    return out.resize_(count).copy_(torch.rand(count, generator=generator, device=out.device).argsort())


def _distances(rows: Tensor, others: Tensor, order: float, _mode: int | None = None) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(rows.unsqueeze(-2) - others.unsqueeze(-3), order, dim=-1)
    return norms


def _distances_backward(gradient: Tensor, rows: Tensor, others: Tensor, order: float, distances: Tensor) -> Tensor:
    offsets = rows.unsqueeze(-2) - others.unsqueeze(-3)
    shares = offsets.abs() / distances.unsqueeze(-1)
    slopes = shares == 1 if order == torch.inf else shares ** (order - 1) * (order != 0)
    return (gradient.unsqueeze(-1) * offsets.sign() * slopes).masked_fill(offsets == 0, 0).sum(-2)


def _lstm_cell(inputs: Tensor, hidden: Tensor, cell: Tensor, *biases: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    gates = sum((bias for bias in biases if bias is not None), inputs + hidden)
    admits, keeps, candidate, emits = gates.chunk(4, dim=1)
    cell = keeps.sigmoid() * cell + admits.sigmoid() * candidate.tanh()
    return emits.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(
    inputs: Tensor, hidden: Tensor, state: Tensor, input_bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    of_input = (inputs if input_bias is None else inputs + input_bias).chunk(3, dim=1)
    of_hidden = (hidden if hidden_bias is None else hidden + hidden_bias).chunk(3, dim=1)
    resets, keeps = ((of_input[gate] + of_hidden[gate]).sigmoid() for gate in (0, 1))
    candidate = (of_input[2] + resets * of_hidden[2]).tanh()
    return candidate + keeps * (state - candidate), candidate


def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = torch.norm_except_dim(direction, 2, dim)
    return direction * (length / norms), norms


#: Autograd follows these op by op, in place of a backward op of their own.
DIFFERENTIATED: dict[OpOverload, Callable[..., Any]] = {
    aten._thnn_fused_gru_cell.default: _gru_cell,
    aten._thnn_fused_lstm_cell.default: _lstm_cell,
    aten._weight_norm_interface.default: _weight_norm,
    aten.index_put.default: lambda x, *args: _index_put(x.clone(), *args),
    aten.index_put_.default: _index_put,
    **{
        op: torch._decomp.decomposition_table[op]
        for op in (aten.grid_sampler_2d.default, aten.multi_margin_loss.default)
    },
}

FORMULAS: dict[OpOverload, Callable[..., Any]] = {
    **DIFFERENTIATED,
    aten._cdist_backward.default: _distances_backward,
    aten._cdist_forward.default: _distances,
    aten._efficientzerotensor.default: torch.zeros,
    aten._native_batch_norm_legit.default: aten.native_batch_norm.default,
    aten.fmax.default: _ignoring_nan(torch.maximum),
    aten.fmin.default: _ignoring_nan(torch.minimum),
    aten.hardshrink_backward.default: _shrink_backward,
    aten.linspace.out: _tabulated(torch.linspace),
    aten.logspace.out: _tabulated(torch.logspace),
    aten.masked_scatter_.default: _masked_scatter,
    aten.masked_scatter_backward.default: _masked_scatter_backward,
    aten.put_.default: _put,
    aten.randperm.generator_out: _random_order,
    aten.softshrink_backward.default: _shrink_backward,
}
