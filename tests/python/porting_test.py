"""The porting check, and `compare`."""

import math

import pytest
import torch
import waferloom
import waferloom.pytorch as cstorch
from helpers import fit, line_of, pairs
from torch import nn


class Troubled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, batch):
        hidden = self.layer(batch[0])
        rotation = torch.linalg.qr(hidden.t() @ hidden).Q
        spread = torch.lgamma(hidden.abs() + 1)
        kept = hidden[hidden > 0]
        loss = (hidden @ rotation + spread).sum() + kept.sum()
        if loss > 3:
            loss = loss * 2
        print("loss", loss)
        print(f"{loss.item():.3f}")
        return loss


class Counting(nn.Module):
    def __init__(self, factor_of):
        super().__init__()
        self.layer = nn.Linear(3, 2)
        self.factor_of = factor_of
        self.calls = 0

    def forward(self, batch):
        self.calls += 1
        loss = nn.functional.mse_loss(self.layer(batch[0]), batch[1])
        if (factor := self.factor_of(self.calls)) is not None:
            loss = loss * factor
        return loss


def under_the_trainer(model, **backend):
    return fit(
        model, cstorch.optim.SGD(model.parameters(), lr=0.1), pairs(5), backend=cstorch.backend("CSX", **backend)
    )


def in_a_loop(model, **backend):
    cstorch.compile(model, cstorch.backend("CSX", **backend))
    optimizer = torch.optim.Adam(model.parameters())

    @cstorch.trace
    def step(batch):
        model(batch).backward()
        optimizer.step()
        optimizer.zero_grad()

    for batch in cstorch.utils.data.DataExecutor(pairs(5)):
        step(batch)


@pytest.mark.parametrize("train", [under_the_trainer, in_a_loop])
def test_one_run_lists_everything_with_its_line_and_a_way_out(train, capsys):
    """R10"""
    with pytest.raises(waferloom.PortingError) as raised:
        train(Troubled(), validate_only=True)
    expected = [
        ("linalg.qr", "aten::linalg_qr", "docs/ops.md"),
        ("lgamma", "aten::lgamma", "docs/ops.md"),
        ("hidden > 0", "depends on the data", "torch.where"),
        ("loss > 3", "a value is read", "torch.where"),
        ('"loss", loss', "a value is read", "step closure"),
        ("loss.item()", "a value is read", "step closure"),
    ]
    assert len(raised.value.findings) == len(expected), str(raised.value)
    for finding, (code, what, way_out) in zip(raised.value.findings, expected, strict=True):
        assert line_of(Troubled, code) in finding and what in finding and way_out in finding
    printed = capsys.readouterr().out
    assert "tensor(<no value while the step is traced>" in printed and "\nnan\n" in printed
    assert "Compile validated" not in printed


@pytest.mark.parametrize("train", [under_the_trainer, in_a_loop])
def test_the_check_gets_past_guards_that_its_made_up_values_trip(train):
    class Guarded(nn.Linear):
        def forward(self, batch):
            hidden = super().forward(batch[0])
            if hidden.isnan().any():
                raise AssertionError
            if math.isnan(hidden.sum().item()):
                raise FloatingPointError
            return hidden.lgamma().sum()

    with pytest.raises(waferloom.PortingError) as raised:
        train(Guarded(3, 2), validate_only=True)
    for finding, code in zip(raised.value.findings, ("hidden.isnan", "math.isnan", "lgamma"), strict=True):
        assert line_of(Guarded, code) in finding


@pytest.mark.parametrize("train", [under_the_trainer, in_a_loop])
@pytest.mark.parametrize("before", [None, 1.0], ids=["another op", "another number"])
def test_a_graph_that_changes_is_reported_where_it_first_differs(train, before):
    """R09"""
    with pytest.raises(waferloom.PortingError, match="the graph differs at step 3") as raised:
        train(Counting(lambda call: 0.5 if call >= 3 else before), validate_only=True)
    assert "aten::mul" in str(raised.value) and line_of(Counting, "loss * factor") in str(raised.value)


def test_five_steps_are_traced_and_a_sound_model_passes(capsys):
    under_the_trainer(model := Counting(lambda call: 2.0 if call == 1 else None), validate_only=True)
    assert model.calls == 5
    assert "Compile validated locally" in capsys.readouterr().out


def test_training_does_not_quietly_follow_python(capsys):
    """R09. The trainer keeps the first graph, as the real system does, and a loop stops."""
    torch.manual_seed(1)
    halving = under_the_trainer(Counting(lambda call: 0.5 if call >= 3 else None))
    torch.manual_seed(1)
    assert halving == under_the_trainer(Counting(lambda call: None))
    with pytest.raises(waferloom.UnsupportedError, match="the graph differs at step 3"):
        in_a_loop(Counting(lambda call: 0.5 if call >= 3 else None))


@pytest.mark.parametrize(
    "read", [lambda loss: loss.item(), lambda loss: print(loss), lambda loss: 1 if loss > 0 else 0]
)
def test_a_value_cannot_be_read_in_a_step(read, capsys):
    """R08"""
    step = cstorch.trace(lambda x: read(x.sum()))
    place = f"{__file__}:{read.__code__.co_firstlineno}"
    with pytest.raises(waferloom.UnsupportedError, match=f"a value is read at {place}.*step closure"):
        step(torch.ones(2))
    assert capsys.readouterr().out == ""


def test_a_closure_sees_each_steps_own_value_in_order():
    """R08"""
    seen = []
    note = cstorch.step_closure(lambda label, value: seen.append((label, value.item())))

    @cstorch.trace
    def step(x):
        total = x.sum()
        note("before", total)
        note("after", total.mul_(2))

    for number in range(3):
        step(torch.full((2,), float(number)))
    assert seen == [("before", 0), ("after", 0), ("before", 2), ("after", 4), ("before", 4), ("after", 8)]


def test_a_query_without_keys_gives_zeros_in_fused_attention_and_nan_in_a_softmax():
    """R11c"""
    sees = torch.ones(4, 4, dtype=torch.bool).tril() & torch.tensor([False, True, True, True])
    x = torch.randn(1, 1, 4, 6)

    def attend(device):
        heads = x.to(device).clone().requires_grad_()
        output = nn.functional.scaled_dot_product_attention(heads, heads, heads, sees.to(device))
        plain = (heads @ heads.mT).masked_fill(~sees.to(device), -torch.inf).softmax(-1)
        return output.cpu(), torch.autograd.grad(output.sum(), heads)[0].cpu(), plain.cpu()

    output, gradient, plain = attend("csx")
    assert not output[0, 0, 0].any() and gradient.isfinite().all() and plain[0, 0, 0].isnan().all()
    torch.testing.assert_close((output, gradient, plain), attend("cpu"), equal_nan=True)


class Drifting(nn.Module):
    def __init__(self, in_gradient=False):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.5), nn.BatchNorm1d(4))
        self.last = nn.Linear(4, 2)
        self.in_gradient = in_gradient

    def forward(self, inputs):
        hidden = self.first(inputs).tanh()
        factor = 1.0 if hidden.is_cpu else 1.01
        if self.in_gradient:
            hidden.register_hook(lambda gradient: gradient * factor)
            return self.last(hidden)
        return self.last(hidden * factor)


def test_compare_names_the_first_op_whose_values_part():
    model = Drifting()
    comparison = waferloom.compare(model, pairs(1)[0])
    first = comparison.first_difference
    assert not comparison
    assert (first.op, first.source) == ("mul", line_of(Drifting, "hidden * factor)"))
    assert first.error == pytest.approx(0.01, rel=0.01)
    assert model.last.weight.is_cpu and model.first[2].num_batches_tracked == 0


def test_compare_follows_the_gradients_back():
    first = waferloom.compare(Drifting(in_gradient=True), pairs(1)[0]).first_difference
    assert (first.op, first.module) == ("the gradient that reaches batch_norm", "first.2")


def test_compare_finds_nothing_in_a_sound_model():
    layer = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)
    comparison = waferloom.compare(layer, (torch.randn(2, 5, 6), torch.randn(2, 5, 6)))
    assert comparison and comparison.tensors_compared > 20
