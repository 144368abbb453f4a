"""`waferloom.pytorch`: loops as they are written for cerebras.pytorch."""

import copy
import json
import math
import re
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
import waferloom
import waferloom.pytorch as cstorch
from helpers import assert_close, eager_losses, fit, mlp, pairs
from torch import nn
from waferloom import _schemas

schedulers = cstorch.optim.lr_scheduler


def stepping(model, optimizer, *after):
    @cstorch.trace
    def step(batch):
        loss = nn.functional.mse_loss(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        for scheduler in after:
            scheduler.step()
        return loss

    return step


def whole_loop(device, batches, weights, resume_from=None, **backend_keys):
    backend = cstorch.backend(device, artifact_dir=device, **backend_keys)
    with backend.device:
        model = mlp()
    if backend.is_e2e_execution:
        model.load_state_dict(weights)
    compiled_model = cstorch.compile(model, backend)
    optimizer = cstorch.optim.AdamW(model.parameters(), lr=0.1, betas=(0.9, 0.95), weight_decay=0.1)
    scheduler = schedulers.SequentialLR(
        optimizer,
        [
            schedulers.LinearLR(optimizer, initial_learning_rate=0.0, end_learning_rate=0.1, total_iters=2),
            schedulers.CosineDecayLR(optimizer, initial_learning_rate=0.1, end_learning_rate=0.01, total_iters=4),
        ],
        milestones=[2],
    )
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    for name, state in cstorch.load(resume_from).items() if resume_from else []:
        parts[name].load_state_dict(state)
    writer = cstorch.utils.tensorboard.SummaryWriter(log_dir=f"{device}/events")
    losses = []

    @cstorch.trace
    def training_step(batch):
        loss = nn.functional.mse_loss(compiled_model(batch[0]), batch[1])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        return loss

    @cstorch.step_closure
    def log_loss(loss, step):
        assert executor.profiler.rate_tracker.rate > 0 < executor.profiler.rate_tracker.global_rate
        writer.add_scalar("loss", loss.item(), step)
        losses.append(loss.item())

    @cstorch.checkpoint_closure
    def save_checkpoint(step):
        cstorch.save({name: part.state_dict() for name, part in parts.items()}, f"{device}/checkpoint_{step}.mdl")

    first = int(scheduler.last_epoch)
    loader = cstorch.utils.data.DataLoader(lambda: batches[first:])
    executor = cstorch.utils.data.DataExecutor(loader, checkpoint_steps=None if resume_from else 4, writer=writer)
    for step, batch in enumerate(executor, start=first + 1):
        log_loss(training_step(batch), step)
        save_checkpoint(step)
    return losses


def test_a_whole_loop_matches_the_cpu_and_resumes():
    model, batches = mlp(), pairs(6)
    weights = copy.deepcopy(model.state_dict())
    losses = whole_loop("CSX", batches, weights)
    assert losses == pytest.approx(whole_loop("CPU", batches, weights), abs=1e-5)
    assert sorted(path.name for path in Path("CSX").glob("*.mdl")) == ["checkpoint_4.mdl", "checkpoint_6.mdl"]
    assert json.loads(Path("CSX/report/train.json").read_text())["fits"]
    assert b"loss" in next(Path("CSX/events").iterdir()).read_bytes()
    assert whole_loop("CSX", batches, weights, resume_from="CSX/checkpoint_4.mdl") == losses[4:]


def test_compile_only_writes_the_report_and_runs_no_closure():
    assert whole_loop("CSX", pairs(6), None, compile_only=True) == []
    assert json.loads(Path("CSX/report/train.json").read_text())["fits"]
    assert not list(Path("CSX").glob("*.mdl"))


def test_a_loop_gets_the_estimate_of_the_trainer():
    """Its optimizer too runs beside external memory."""

    def estimate_of(train, folder):
        backend = cstorch.backend("CSX", compile_only=True, grid="64x64")
        with backend.device:
            model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512))
        train(model, cstorch.optim.AdamW(model.parameters()), pairs(1, 256, 512, 512), backend)
        return json.loads(Path(folder, "report/train.json").read_text())["estimate"]

    in_loop = estimate_of(lambda model, optimizer, batches, _: stepping(model, optimizer)(batches[0]), "cerebras_logs")
    trained = estimate_of(
        lambda model, optimizer, batches, backend: fit(model, optimizer, batches, backend=backend), "model_dir"
    )
    for key, seconds in trained.items():
        if key.endswith("_seconds") and key != "run_seconds":
            assert in_loop[key] == pytest.approx(seconds, rel=0.1, abs=1e-5), key


@pytest.mark.parametrize(("kind", "most_compiles"), [(cstorch.optim.Adam, 1), (torch.optim.Adam, 2)])
def test_a_changing_rate_is_an_input(kind, most_compiles, capsys):
    """R04. A stock optimizer's first step, which makes its state, is a graph of its own."""
    rates = [0.01, 0.02, 0, 1, 1e-8, 0.0, 1.0, *(0.01 / step for step in range(1, 44))]
    model, batches = mlp(), pairs(50)

    def losses_on(device):
        own = cstorch.compile(copy.deepcopy(model), cstorch.backend(device))
        optimizer = kind(own.parameters(), lr=1, eps=1e-8)
        step = stepping(own, optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rates[step % 50]))
        return [step(batch).item() for batch in batches]

    losses = losses_on("CSX")
    assert len(re.findall("(Compiling|Reusing) the train", capsys.readouterr().out)) == most_compiles
    assert losses == pytest.approx(losses_on("CPU"), rel=1e-3)


@pytest.mark.parametrize("name", _schemas.names_of("optimizers"))
def test_each_optimizer_steps_as_under_the_trainer(name):
    model, batches = mlp(), pairs(3)
    trained = copy.deepcopy(model)
    expected = fit(trained, getattr(cstorch.optim, name)(trained.parameters(), lr=0.05), batches, "CPU")
    cstorch.compile(model, "CSX")
    step = stepping(model, getattr(cstorch.optim, name)(model.parameters(), lr=0.05))
    assert [step(batch).item() for batch in batches] == pytest.approx(expected, abs=1e-5)


def test_sgd_is_torchs():
    model, batches = mlp(), pairs(4)
    other = copy.deepcopy(model)
    expected = eager_losses(other, torch.optim.SGD(other.parameters(), 0.1, 0.9, weight_decay=0.01), batches)
    optimizer = cstorch.optim.SGD(model.to("csx").parameters(), 0.1, 0.9, weight_decay=0.01)
    assert eager_losses(model, optimizer, batches) == pytest.approx(expected, abs=1e-6)


def test_wrong_arguments_are_refused_as_in_a_file():
    weights = list(mlp().parameters())
    with pytest.raises(ValueError, match="momentun.*did you mean 'momentum'"):
        cstorch.optim.SGD(weights, lr=0.1, momentun=0.9)
    with pytest.raises(ValueError, match="total_iters"):
        schedulers.LinearLR(cstorch.optim.SGD(weights, lr=0.1), 0.1, 0.0, total_iters=-1)
    with pytest.raises(ValueError, match="micro_batch_sise.*did you mean"):
        cstorch.backends.csx.performance.micro_batch_sise = 2
    with pytest.raises(ValueError, match="grid"):
        cstorch.backend("CSX", grid="7")
    with pytest.raises(waferloom.UnsupportedError, match="GPU"):
        cstorch.backend("GPU")


def test_python_state_that_changes_after_the_first_step_draws_a_warning(capsys):
    model = cstorch.compile(mlp())
    optimizer = cstorch.optim.SGD(model.parameters(), lr=0.1)
    used_up = model.parameters()

    @cstorch.trace
    def step(batch):
        model(batch[0]).sum().backward()
        nn.utils.clip_grad_norm_(list(used_up), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    for batch in pairs(2):
        step(batch)
    assert "WARNING:   Python's state has changed: the graph differs at step 2" in capsys.readouterr().out


def test_a_short_last_batch_is_an_error_and_no_recompile():
    executor = cstorch.utils.data.DataExecutor(torch.utils.data.DataLoader(torch.ones(10, 3), batch_size=4))
    with pytest.raises(ValueError, match=r"\[2, 3\] in batch 3, and float32 \[4, 3\] in the first.*drop_last"):
        list(executor)


def test_the_flag_sets_the_micro_batch():
    cstorch.backends.csx.performance.micro_batch_size = 3
    model, batches = mlp(), pairs(2, size=8)
    other = copy.deepcopy(model)
    expected = eager_losses(other, torch.optim.SGD(other.parameters(), 0.1), batches)
    step = stepping(cstorch.compile(model), cstorch.optim.SGD(model.parameters(), lr=0.1))
    assert [step(batch).item() for batch in batches] == pytest.approx(expected, abs=1e-6)
    assert json.loads(Path("cerebras_logs/report/train.json").read_text())["micro_batch_size"] == 3


def test_the_cycle_engine_runs_a_loop():
    model, batches = nn.Sequential(nn.Conv1d(2, 3, 2, padding=1), nn.MaxPool1d(2)), pairs(2)
    batches = [(torch.randn(2, 2, 5), torch.randn(2, 3, 3)) for _ in batches]
    other = copy.deepcopy(model)
    expected = eager_losses(other, torch.optim.SGD(other.parameters(), 0.1), batches)
    cstorch.compile(model, cstorch.backend("CSX", engine="cycle", grid="3x2"))
    step = stepping(model, cstorch.optim.SGD(model.parameters(), lr=0.1))
    assert [step(batch).item() for batch in batches] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", [cstorch.optim.Adam, torch.optim.Adam])
@pytest.mark.parametrize("place", [0, 2])
def test_an_overflow_changes_only_the_loss_scale(kind, place):
    model, batches = mlp(), pairs(3)
    overflowing = (batches[0][0], torch.full((4, 2), 1e38))

    def run(batches):
        own = cstorch.compile(copy.deepcopy(model))
        optimizer = kind(own.parameters(), lr=0.1)
        scheduler = schedulers.LinearLR(optimizer, 0.1, 0.0, 4)
        scaler = cstorch.amp.GradScaler("dynamic", init_scale=1024)

        @cstorch.trace
        def step(batch):
            cstorch.amp.optimizer_step(nn.functional.mse_loss(own(batch[0]), batch[1]), optimizer, scaler, 1.0)
            scheduler.step()

        for batch in batches:
            step(batch)
        return own.state_dict(), int(scheduler.last_epoch), scaler.get_scale().item()

    weights, steps, scale = run([*batches[:place], overflowing, *batches[place:]])
    assert (steps, scale) == (3, 512)
    assert_close(weights, run(batches)[0])


def test_cbfloat16_has_the_range_that_float16_lacks():
    x = torch.full((1, 1), 1000.0, device="csx")
    with cstorch.amp.autocast():
        assert (x @ x).float().item() == math.inf
    assert cstorch.amp.set_half_dtype("cbfloat16") == torch.float16
    with cstorch.amp.autocast():
        assert (x @ x).float().item() == pytest.approx(1e6, rel=2**-9)


def test_metrics_add_up_over_steps():
    accuracy, perplexity = cstorch.metrics.AccuracyMetric("accuracy"), cstorch.metrics.PerplexityMetric("perplexity")

    @cstorch.trace
    def step(labels, predictions, weights):
        accuracy(labels, predictions, weights)
        perplexity(labels, weights.sum() * 2, weights)

    step(torch.tensor([1, 2, 3]), torch.tensor([1, 0, 3]), torch.tensor([1.0, 1, 0]))
    step(torch.tensor([1, 2, 3]), torch.tensor([1, 2, 3]), torch.tensor([1.0, 1, 1]))
    assert (float(accuracy), float(perplexity)) == pytest.approx((4 / 5, math.e**2))


@pytest.mark.parametrize(
    ("make", "zeros"),
    [
        (lambda: cstorch.sparse.Static(sparsity=0.5), 20),
        (lambda: cstorch.sparse.GMP(schedule={"type": "linear", "init": 0, "slope": 0.25}), 30),
        (lambda: cstorch.sparse.configure({"algorithm": "rigl", "sparsity": 0.5, "update": {"freq": 2}}), 20),
    ],
)
def test_masked_weights_stay_zero(make, zeros):
    layers = {"norm": nn.Linear(3, 5), "hidden": nn.Linear(5, 8), "lm_head": nn.Linear(8, 2)}
    model = cstorch.compile(nn.Sequential(OrderedDict(layers)))
    optimizer, sparsity = cstorch.optim.Adam(model.parameters(), lr=0.1), make()
    model.apply(sparsity)
    optimizer.apply(sparsity)
    step = stepping(model, optimizer)
    for batch in pairs(3):
        step(batch)
    assert [name for name in model.state_dict() if "mask" in name] == ["hidden.weight_mask"]
    assert (~model.hidden.weight_mask).sum() == zeros
    assert_close(model.hidden.weight == 0, ~model.hidden.weight_mask, 0)


def test_save_refuses_what_it_would_have_to_pickle_or_overwrite():
    state = {"a": {0: torch.ones(2, device="csx"), 1: [1.5, None, "text", True]}}
    cstorch.save(state, "state.mdl")
    assert cstorch.load("state.mdl")["a"][1] == [1.5, None, "text", True]
    with pytest.raises(ValueError, match="never overwritten"):
        cstorch.save(state, "state.mdl")
    with pytest.raises(ValueError, match="'a.b' is a range"):
        cstorch.save({"a": {"b": range(3)}}, "other.mdl")
    assert not Path("other.mdl").exists()
