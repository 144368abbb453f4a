"""The device outside any traced step."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
import torch.utils.checkpoint
import waferloom
import waferloom.pytorch as cstorch
from helpers import assert_close, eager_losses, line_of, mlp, pairs, run_python
from torch import nn


def test_ops_wait_until_a_value_is_read():
    x = torch.arange(6.0).view(2, 3)
    compiles = waferloom.compile_count()
    y = (x.to("csx") * 2).t() @ x.to("csx") + 0.125
    assert waferloom.compile_count() == compiles
    assert y.tolist() == ((x * 2).t() @ x + 0.125).tolist()
    assert y.sum().item() == y.cpu().sum().item()


def test_a_tensor_prints_as_on_the_cpu():
    x = torch.tensor([[1.5, -2.0], [float("inf"), 4.0]])
    assert str(x.to("csx") * 1) == str(x).removesuffix(")") + ", device='csx:0')"
    assert f"{x.to('csx')[0, 0]:.2f}" == "1.50"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool])
def test_saving_and_copying_keep_values_and_views(dtype):
    whole = torch.arange(12).view(3, 4).to("csx").to(dtype)
    file = io.BytesIO()
    torch.save([whole, whole[1:, ::2]], file)
    expected = torch.arange(12).view(3, 4).to(dtype)
    on_cpu = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
    assert_close(on_cpu, [expected, expected[1:, ::2]], 0)
    for first, part in (torch.load(io.BytesIO(file.getvalue())), copy.deepcopy([whole, whole[1:, ::2]])):
        assert first.device.type == "csx"
        assert_close(part.clone(), expected[1:, ::2], 0)
        first.zero_()
        assert not part.any()
    assert_close(whole, expected, 0)


def test_writes_through_views_reach_the_storage():
    def change(x):
        x[1:3, 2] = -1
        x.diagonal().mul_(10)
        x[x > 20] = 7
        x.t()[0] += torch.arange(4, device=x.device)
        x[[0, 3], [1, 1]] = torch.tensor([5, 6], dtype=x.dtype, device=x.device)
        return x

    for dtype in (torch.float32, torch.int64):
        x = torch.arange(16).view(4, 4).to(dtype)
        assert_close(change(x.to("csx")), change(x), 0)


def test_a_copy_from_the_host_does_not_overtake_a_pending_read():
    x = torch.ones(3).to("csx")
    before = x * 2
    x.copy_(torch.zeros(3))
    assert (before.tolist(), x.tolist()) == ([2, 2, 2], [0, 0, 0])


def test_large_integers_stay_exact():
    x = torch.tensor([[2**62 + 1, -(2**53) - 1, 3], [-5, 2**40 + 1, 2**24 + 1]])
    for function in (lambda t: t[:, 1:].sum(0), lambda t: t.max(1), lambda t: t.cumsum(1) // 7, lambda t: t.sort(1)):
        assert_close(tuple(function(x.to("csx"))), tuple(function(x)), 0)
    narrow = torch.tensor([200, 100], dtype=torch.uint8)
    assert (narrow.to("csx") * 2).tolist() == [144, 200]


def test_a_few_of_many_are_picked_in_order():
    x = torch.randn(3, 500)
    x[0, 7], x[1, 9], x[1, 300] = float("nan"), float("inf"), float("nan")
    for largest in (True, False):
        actual, expected = x.to("csx").topk(4, largest=largest), x.topk(4, largest=largest)
        assert actual.indices.tolist() == expected.indices.tolist()


def test_tied_weights_stay_tied_through_moving_training_and_loading():
    """R01"""

    def tied():
        model = nn.Sequential(nn.Embedding(11, 4), nn.Linear(4, 11, bias=False))
        model[1].weight = model[0].weight
        return model

    def train(model, device):
        optimizer = torch.optim.Adam(model.to(device).parameters(), lr=0.1)
        for step in range(3):
            ids = (torch.arange(5) + step).to(device)
            nn.functional.cross_entropy(model(ids), ids.flip(0)).backward()
            optimizer.step()
            optimizer.zero_grad()
        return optimizer

    model = tied()
    train(expected := copy.deepcopy(model), "cpu")
    optimizer = train(model, "csx")
    assert sum(weight.numel() for weight in model.parameters()) == 44
    assert len(optimizer.state) == 1
    cstorch.save(model.state_dict(), "tied.mdl")
    loaded = tied().to("csx")
    loaded.load_state_dict(cstorch.load("tied.mdl"))
    assert loaded[0].weight is loaded[1].weight
    assert_close(loaded[1].weight, expected[0].weight)


@pytest.mark.parametrize("kind", [torch.optim.SGD, cstorch.optim.SGD])
def test_an_optimizer_from_before_the_move_trains_the_moved_weight(kind):
    """R02"""
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    optimizer = kind(model.parameters(), lr=0.1, momentum=0.9)
    optimizer.state_dict()
    model.to("csx")(torch.tensor([2.0], device="csx")).backward()
    optimizer.step()
    assert model.weight.item() == pytest.approx(0.8)


@pytest.mark.parametrize(
    "name",
    [
        "Adadelta",
        "Adafactor",
        "Adagrad",
        "Adam",
        "AdamW",
        "Adamax",
        "ASGD",
        "NAdam",
        "RAdam",
        "RMSprop",
        "Rprop",
        "SGD",
    ],
)
def test_stock_optimizers_and_schedulers(name):
    model, batches = mlp(), pairs(4)

    def losses_on(device):
        own = copy.deepcopy(model).to(device)
        optimizer = getattr(torch.optim, name)(own.parameters(), lr=0.02)
        return eager_losses(own, optimizer, batches, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5))

    assert losses_on("csx") == pytest.approx(losses_on("cpu"), abs=1e-5)


def test_autocast_narrows_products():
    model, x = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Linear(4, 2)), torch.randn(3, 2, 5)
    with torch.autocast("cpu", torch.bfloat16):
        expected = model(x)
    with torch.autocast("csx", torch.bfloat16):
        actual = model.to("csx")(x.to("csx"))
    assert actual.dtype == torch.bfloat16
    assert_close(actual, expected, 0.02)


def test_tensors_without_elements():
    """R13"""
    empty = torch.zeros(3, 0, device="csx")
    assert (empty @ torch.zeros(0, 2, device="csx")).tolist() == [[0, 0]] * 3
    assert empty.sum().item() == 0
    layer = nn.Linear(4, 2).to("csx")
    output = layer(torch.zeros(0, 4, device="csx"))
    output.sum().backward()
    assert output.shape == (0, 2)
    assert layer.weight.grad.tolist() == [[0] * 4] * 2


def test_manual_seed_repeats_random_numbers():
    def draw():
        torch.manual_seed(3)
        return torch.rand(1000, device="csx").cpu(), torch.randint(5, 8, (3000,), device="csx").cpu()

    uniform, integers = draw()
    assert_close(draw(), (uniform, integers), 0)
    assert uniform.mean().item() == pytest.approx(0.5, abs=0.04)
    assert integers.bincount().tolist() == pytest.approx([0] * 5 + [1000] * 3, abs=100)


def test_a_recomputed_dropout_has_the_mask_of_the_forward_pass():
    x = torch.ones(256, device="csx", requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(lambda x: nn.functional.dropout(x, 0.5) * x, x, use_reentrant=False)
    y.sum().backward()
    assert 0 < y.count_nonzero() < 256
    assert_close(x.grad, 2 * y, 0)


def test_a_recomputation_has_the_types_of_the_forward_pass():
    model = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.Softmax(-1), nn.Linear(8, 8)).to("csx")
    x = torch.randn(4, 8).to("csx").requires_grad_()
    cstorch.backend("CSX")
    cstorch.amp.set_half_dtype("cbfloat16")
    gradients = []
    for forward in model, partial(torch.utils.checkpoint.checkpoint, model, use_reentrant=False):
        with cstorch.amp.autocast():
            y = forward(x)
        gradients.append(torch.autograd.grad(y.float().square().sum(), x)[0].cpu())
    assert_close(*gradients, 0)


def test_errors_of_the_device_are_python_exceptions_with_their_line():
    x = torch.ones(3, 3, device="csx")

    def decompose():
        return torch.linalg.qr(x)

    with pytest.raises(waferloom.UnsupportedError, match=f"aten::linalg_qr at {line_of(decompose, 'qr(')} cannot go"):
        decompose()
    with pytest.raises(waferloom.UnsupportedError, match="no Double; use float32"):
        x.double()
    outside = x[torch.tensor([3], device="csx")]
    with pytest.raises(waferloom.InvalidInputError, match="index 3 is outside the 3 rows.*device_test.py"):
        outside.cpu()
    with pytest.raises(waferloom.InvalidInputError, match="has no value: the ops that make it have failed"):
        outside.cpu()
    assert (torch.ones(2, device="csx") + 1).tolist() == [2, 2]


def test_the_weights_of_a_model_that_was_only_compiled_stay_unmade():
    backend = cstorch.backend("CSX", compile_only=True)
    with backend.device:
        huge = nn.Linear(200_000, 200_000, bias=False)
    waferloom.Trainer(backend=backend, model=huge, seed=1)
    assert (torch.ones(2, device="csx") * 3).tolist() == [3, 3]


def test_the_order_of_imports_does_not_matter():
    check = "assert transformers.masking_utils.is_tracing(torch.ones(1, device='csx'))"
    backward = "torch.ones(2, device='{}', requires_grad=True).sum().backward()".format
    run_python(
        "-c",
        f"import torch; {backward('cpu')}; import waferloom, transformers.masking_utils; {check}; {backward('csx')}",
    )


def test_pickling_and_the_older_file_format():
    file = io.BytesIO()
    torch.save(torch.arange(3.0), file, _use_new_zipfile_serialization=False)
    assert torch.load(io.BytesIO(file.getvalue()), map_location="csx").tolist() == [0, 1, 2]
    assert pickle.loads(pickle.dumps(torch.arange(3).to("csx") * 2)).tolist() == [0, 2, 4]


def test_a_failure_leaves_no_stale_value_behind_but_keeps_the_weights_of_a_step():
    changed, table = torch.ones(3).to("csx").add_(1), nn.Embedding(2, 2).to("csx")
    with pytest.raises(ValueError, match="index 9"):
        table(torch.tensor([9], device="csx")).cpu()
    with pytest.raises(ValueError, match="has no value"):
        changed.cpu()
    before = table.weight.cpu()
    table(torch.tensor([9], device="csx")).sum().backward()
    with pytest.raises(ValueError, match="index 9"):
        torch.optim.SGD(table.parameters(), lr=1).step()
    assert_close(table.weight, before, 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda on: on([0.1], torch.half) == 0.1,
        lambda on: on([0.1], torch.bfloat16) <= 0.1,
        lambda on: on([257], torch.long) == on([256], torch.bfloat16),
        lambda on: on([255, 100], torch.uint8) == -1,
        lambda on: on([100, 200], torch.uint8) // on(300, torch.long),
        lambda on: on([0], torch.long).fill_(123456789.0),
        lambda on: torch.arange(2**53 + 1, 2**53 + 4, device=on(0, torch.long).device),
        lambda on: torch.sum(on([[1, 2]], torch.float), dim=(0, 1), out=on([0, 0], torch.float)),
        lambda on: torch.cat([on([1], torch.long), on([2, 3], torch.long)], out=on([0, 0], torch.long)),
    ],
)
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_operands_and_results_take_pytorchs_types_and_shapes(function):
    actual, expected = (function(partial(make_on, device)) for device in ("csx", "cpu"))
    assert_close(actual, expected, 0)


def make_on(device, values, dtype):
    return torch.tensor(values, dtype=dtype, device=device)


def test_views_that_the_device_lacks_are_refused():
    x = torch.tensor([1.0, 2.0], device="csx")
    for view in (torch._neg_view(x), x.view(torch.uint8).view(2, 4).t()):
        with pytest.raises(NotImplementedError):
            view.clone(memory_format=torch.contiguous_format)


def test_a_learned_vector_put_where_a_mask_says_has_its_gradient():
    def gradients(device):
        x = torch.arange(24.0).view(2, 3, 4).to(device).requires_grad_()
        token = torch.ones(4).to(device).requires_grad_()
        hidden = x * 2
        hidden[torch.tensor([[True, False, True], [False, False, True]]).to(device)] = token
        return torch.autograd.grad(hidden.square().sum(), (x, token))

    assert_close(gradients("csx"), gradients("cpu"), 0)
