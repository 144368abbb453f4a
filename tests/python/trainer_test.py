"""`waferloom.Trainer`, and the zoo's models as modules."""

import contextlib
import copy
import gc
import json
import os
import re
import signal
import weakref
from pathlib import Path

import numpy
import pytest
import torch
import waferloom
import waferloom.pytorch as cstorch
from helpers import Losses, assert_close, eager_losses, fit, line_of, mlp, pairs, run_python
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from waferloom import _schemas
from waferloom.trainer import callbacks, loggers
from waferloom.trainer.callbacks import Callback, Checkpoint, TrainingLoop

GPT = {"vocab_size": 50, "max_position_embeddings": 8, "hidden_size": 12, "num_hidden_layers": 1, "num_heads": 2}


class Recording(loggers.Logger):
    def __init__(self):
        self.logged = []

    def log_metrics(self, metrics, step):
        self.logged += [(name, step, value) for name, value in metrics.items()]

    def values(self, name):
        return [value for logged, _, value in self.logged if logged == name]


def sgd(model, **more):
    return cstorch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, **more)


def tokens(count):
    ids = torch.randint(50, (count, 2, 9))
    return [{"input_ids": x[:, :-1], "labels": x[:, 1:], "attention_mask": torch.ones(2, 8)} for x in ids]


def test_a_step_that_cannot_be_traced_replaces_the_report_before_it():
    class Factorizing(nn.Linear):
        def forward(self, x):
            return torch.linalg.qr(super().forward(x))[0]

    def fit_and_report(model):
        with contextlib.suppress(waferloom.errors.UnsupportedError):
            waferloom.Trainer(device="CSX", model=model, optimizer=sgd(model), seed=1).fit(pairs(1))
        return json.loads(Path("model_dir/report/train.json").read_text())

    assert fit_and_report(nn.Linear(3, 2))["fits"]
    report = fit_and_report(Factorizing(3, 2))
    assert not report["fits"]
    assert re.fullmatch(
        r"UnsupportedError: aten::linalg_qr .*trainer_test.py:\d+ cannot go on the wafer.*", report["reason"]
    )


def test_a_bare_layer_trains_in_place_as_in_eager_pytorch(capsys):
    model = nn.Linear(10, 10)
    loader = DataLoader(TensorDataset(torch.randn(24, 10), torch.randn(24, 10)), batch_size=8)
    expected = copy.deepcopy(model)
    eager_losses(expected, torch.optim.SGD(expected.parameters(), lr=0.1, momentum=0.9), loader)
    optimizer = sgd(model)
    trainer = waferloom.Trainer(device="CSX", model_dir="run", model=model, optimizer=optimizer)
    trainer.fit(loader, loader)
    assert trainer.global_step == 3
    assert "the loss is the mean squared error" in capsys.readouterr().out
    inputs, targets = loader.dataset.tensors
    assert trainer.validate(loader) == pytest.approx(nn.functional.mse_loss(expected(inputs), targets).item())
    del trainer
    assert_close(model(inputs.to("csx")), expected(inputs))
    assert optimizer.state[model.bias]["momentum_buffer"].any()


class Unpacks(nn.Linear):
    def forward(self, batch):
        inputs, targets = batch
        return nn.functional.l1_loss(super().forward(inputs), targets)


class TakesTwo(nn.Linear):
    def forward(self, inputs, targets):
        output = super().forward(inputs)
        return nn.functional.l1_loss(output, targets), output


class TakesADict(nn.Linear):
    def forward(self, data):
        return {"loss": nn.functional.l1_loss(super().forward(data["x"]["image"]), data["y"]) * data["weight"]}


@pytest.mark.parametrize(
    ("kind", "shape_batch", "loss"),
    [
        (nn.Linear, tuple, nn.L1Loss()),
        (Unpacks, list, None),
        (TakesTwo, tuple, None),
        (TakesADict, lambda pair: {"x": {"image": pair[0].numpy()}, "y": pair[1], "weight": 1, "name": "text"}, None),
    ],
)
def test_the_ways_to_take_a_batch(kind, shape_batch, loss):
    model, batches = kind(3, 2), pairs(1)
    expected = nn.functional.l1_loss(
        nn.functional.linear(batches[0][0], model.weight, model.bias), batches[0][1]
    ).item()
    assert fit(model, sgd(model), list(map(shape_batch, batches)), loss=loss) == pytest.approx([expected])


def test_whole_targets_mean_cross_entropy_and_unclear_ones_an_error():
    model, inputs, labels = nn.Linear(3, 5), torch.randn(4, 3), torch.tensor([0, 4, 2, 2])
    expected = nn.functional.cross_entropy(model(inputs), labels).item()
    assert fit(model, sgd(model), [(inputs, labels.int())]) == pytest.approx([expected])
    with pytest.raises(ValueError, match=r"the output is \[4, 5\], and the target \[4\]"):
        fit(model, sgd(model), [(inputs, labels.float())])
    with pytest.raises(ValueError, match="returns no loss"):
        fit(model, sgd(model), [inputs])


def test_a_factory_and_a_seed_give_the_same_run_on_both_devices():
    batches = pairs(3)
    schedule = lambda optimizer: cstorch.optim.lr_scheduler.LinearLR(optimizer, 0.1, 0.0, 4)
    on_cpu, on_csx = (fit(mlp, sgd, batches, device, schedulers=[schedule]) for device in ("CPU", "CSX"))
    assert on_csx == pytest.approx(on_cpu, abs=1e-6)


def test_a_stock_optimizer_and_scheduler_under_the_trainer():
    model, batches, log = mlp(), pairs(6), Recording()

    def parts(own):
        optimizer = torch.optim.AdamW(own.parameters(), lr=0.1)
        return own, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)

    own, optimizer, scheduler = parts(copy.deepcopy(model))
    expected = eager_losses(own, optimizer, batches, scheduler)
    own, optimizer, scheduler = parts(model)
    losses = fit(
        own, optimizer, batches, schedulers=scheduler, loggers=[log], callbacks=[callbacks.LogOptimizerParamGroup()]
    )
    assert losses == pytest.approx(expected, abs=1e-5)
    assert log.values("lr/0") == pytest.approx([0.1, 0.1, 0.05, 0.05, 0.025, 0.025])
    kernels = json.loads(Path("model_dir/report/train.json").read_text())["kernels"]
    assert any(kernel["program"] == "update" and "lerp" in kernel["op"] for kernel in kernels)


@pytest.mark.parametrize("library", [cstorch.optim, torch.optim])
def test_a_resumed_run_repeats_the_unbroken_one_with_shuffling_and_dropout(library):
    data = TensorDataset(torch.randn(12, 3), torch.randn(12, 2))

    def run(folder, steps):
        return fit(
            lambda: nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 2)),
            lambda model: library.AdamW(model.parameters(), lr=0.1),
            DataLoader(data, batch_size=4, shuffle=True),
            schedulers=lambda optimizer: cstorch.optim.lr_scheduler.LinearLR(optimizer, 0.1, 0.0, 10),
            model_dir=folder,
            loop=TrainingLoop(max_steps=steps),
            checkpoint=Checkpoint(steps=4),
        )

    assert run("broken", 4) + run("broken", 8) == run("whole", 8)


def test_hooks_come_in_model_zoos_order_with_its_arguments():
    calls = []
    hooks = {
        name: lambda self, trainer, *args, name=name: calls.append((name, args))
        for name in vars(Callback)
        if name[0] != "_"
    }
    model, batches, other = mlp(), pairs(2), pairs(1)
    optimizer = sgd(model)
    trainer = waferloom.Trainer(
        "CSX",
        model=model,
        optimizer=optimizer,
        schedulers=cstorch.optim.lr_scheduler.ConstantLR(optimizer, 0.1),
        callbacks=[type("Spy", (Callback,), hooks)()],
        checkpoint=Checkpoint(steps=2),
    )
    trainer.fit(batches, other)
    loop = trainer.loop
    del trainer
    assert [name.removeprefix("on_") for name, _ in calls] == [
        *("pre_setup", "setup", "post_setup", "enter_fit", "before_load_checkpoint", "fit_start"),
        *("train_step_start", "before_forward", "after_forward", "before_backward", "after_backward"),
        *("before_optimizer_step", "after_optimizer_step", "before_optimizer_zero_grad", "after_optimizer_zero_grad"),
        *("before_scheduler_step", "after_scheduler_step", "train_step_end"),
        *("validate_step_start", "before_forward", "after_forward", "validate_step_end"),
        *("enter_train", "train_start", *("train_batch_start", "train_batch_end") * 2),
        *("save_checkpoint", "postprocess_checkpoint", "after_save_checkpoint", "train_end"),
        *("enter_validate_all", "before_load_checkpoint", "enter_validate", "before_load_checkpoint", "validate_start"),
        *("validate_batch_start", "validate_batch_end", "validate_end", "run_validation", "fit_end", "finalize"),
    ]
    last = dict(calls)
    assert last["on_validate_start"] == (model, other, loop)
    assert last["on_train_batch_end"][0] is model and last["on_train_batch_end"][3] == 1
    assert_close(last["on_train_batch_end"][2], batches[1], 0)


def test_callbacks_log_from_inside_a_step_and_keep_state_in_checkpoints():
    class Norms(Callback):
        runs = 0

        def on_after_backward(self, trainer, model, outputs):
            with trainer.name_scope("own"):
                trainer.log_metrics(doubled=outputs["loss"] * 2)

        def on_save_checkpoint(self, trainer, state_dict):
            state_dict["runs"] = self.runs + 1

        def on_load_checkpoint(self, trainer, state_dict):
            self.runs = state_dict["runs"]

    for earlier_runs in (0, 1):
        log, norms = Recording(), Norms()
        losses = fit(mlp, sgd, pairs(3), callbacks=[norms], loggers=[log], checkpoint=Checkpoint(steps=3))
        assert log.values("own/doubled") == [2 * loss for loss in losses]
        assert norms.runs == earlier_runs


def test_buffers_that_a_step_changes_or_replaces_are_kept():
    class Averaging(nn.Linear):
        def __init__(self):
            super().__init__(3, 2)
            self.register_buffer("average", torch.zeros(2))
            self.register_buffer("calls", torch.zeros(()), persistent=False)

        def forward(self, inputs):
            output = super().forward(inputs) * (1 + self.average) + self.bias * self.average
            self.average = 0.5 * self.average + output.detach().mean(0)
            self.calls += 1
            return output * self.average

    model, batches = Averaging(), pairs(3)
    expected = copy.deepcopy(model)
    losses = eager_losses(expected, torch.optim.SGD(expected.parameters(), lr=0.1, momentum=0.9), batches)
    assert fit(model, sgd(model), batches, checkpoint=Checkpoint(steps=3)) == pytest.approx(losses, abs=1e-5)
    assert_close((model.average, model.calls), (expected.average, expected.calls))
    assert list(cstorch.load("model_dir/checkpoint_3.mdl")["model"]) == ["model.weight", "model.bias", "model.average"]


def test_a_change_between_steps_reaches_the_next_step():
    class Clearing(Callback):
        def on_train_batch_start(self, trainer, model, batch, batch_idx):
            with torch.no_grad():
                model.weight.mul_(0)
                model.bias.copy_(torch.ones(2))

    model, batches = nn.Linear(3, 2), pairs(2)
    expected = [(targets - 1).square().mean().item() for _, targets in batches]
    assert fit(model, sgd(model), batches, callbacks=[Clearing()]) == pytest.approx(expected)


def test_any_iterable_is_a_loader():
    model, batches = mlp(), pairs(3)
    trainer = waferloom.Trainer("CSX", model=model, optimizer=sgd(model), loop=TrainingLoop(num_steps=3), seed=1)
    trainer.fit(iter(batches), [iter(batches), batches[:1]])
    assert trainer.global_step == 3
    with pytest.raises(ValueError, match="run dry after 2 batches"):
        trainer.fit(iter(batches[:2]))
    with pytest.raises(ValueError, match="gives no batch"):
        trainer.fit([])
    with pytest.raises(ValueError, match="has no length"):
        fit(mlp, sgd, iter(batches))


def test_a_short_last_batch_is_an_error_that_loses_no_step():
    loader = DataLoader(TensorDataset(torch.randn(10, 3), torch.randn(10, 2)), batch_size=4)
    with pytest.raises(ValueError, match=r"\[2, 3\] in batch 3, and float32 \[4, 3\] in the first.*drop_last"):
        fit(mlp, sgd, loader, checkpoint=Checkpoint(steps=100))
    assert Path("model_dir/checkpoint_2.mdl").exists()


def test_ctrl_c_saves_the_step_and_raises():
    class Interrupting(Callback):
        def on_train_batch_start(self, trainer, model, batch, batch_idx):
            if batch_idx == 1:
                os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt, match="after step 2"):
        fit(mlp, sgd, pairs(5), callbacks=[Interrupting()])
    assert Path("model_dir/checkpoint_2.mdl").exists()
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_exceptions_cross_the_border_unchanged_in_both_directions():
    class Failing(Callback):
        def on_train_batch_end(self, trainer, *_):
            raise KeyError("mine")

        def on_fit_exception(self, trainer, exception):
            self.seen = exception

    with pytest.raises(KeyError, match="mine") as raised:
        fit(mlp, sgd, pairs(1), callbacks=[failing := Failing()])
    assert failing.seen is raised.value
    backend = cstorch.backend("CSX", compile_only=True)
    with backend.device:
        vast = nn.Sequential(nn.Linear(3, 2**22), nn.Linear(2**22, 2**22), nn.Linear(2**22, 2))
    with pytest.raises(waferloom.DoesNotFitError):
        fit(vast, sgd, pairs(1), backend=backend)
    with pytest.raises(waferloom.Error, match="the loss is nan at step 1"):
        fit(mlp, sgd, [(torch.full((4, 3), numpy.nan), torch.ones(4, 2))])
    with pytest.raises(ValueError, match="loop.num_steps"):
        TrainingLoop(num_steps=0)
    with pytest.raises(ValueError, match="no parameter of the model"):
        fit(mlp(), sgd(mlp()), pairs(1))


def test_a_setting_that_changes_under_a_compiled_step_is_refused():
    class Halving(Callback):
        def on_train_batch_end(self, trainer, *_):
            trainer.optimizer.param_groups[0]["lr"] /= 2

    with pytest.raises(waferloom.UnsupportedError, match="param_groups have changed"):
        fit(mlp, sgd, pairs(2), callbacks=[Halving()])


def test_a_trainer_is_freed_though_a_callback_holds_it():
    class Holding(Callback):
        def setup(self, trainer):
            self.trainer = trainer

    trainer = waferloom.Trainer("CSX", model=mlp, optimizer=sgd, callbacks=[Holding()], seed=1)
    trainer.fit(pairs(1))
    model = weakref.ref(trainer.model)
    del trainer
    gc.collect()
    gc.collect()
    assert model() is None


def test_the_settings_have_the_keys_of_their_sections():
    for kind in (TrainingLoop, Checkpoint, callbacks.Logging, callbacks.MixedPrecision):
        keys = _schemas.schemas()["init"]["properties"][kind.key]["anyOf"][0]["properties"]
        assert set(vars(kind())) == {key for key, schema in keys.items() if "x-status" not in schema}


def test_a_built_in_model_is_a_module_and_trains_as_eager_pytorch_would():
    model, batches = waferloom.models.Gpt2Model(**GPT, dropout_rate=0, attention_dropout_rate=0), tokens(3)
    assert isinstance(model.lm_head.weight, nn.Parameter)
    assert model.lm_head.weight is model.embedding_layer.word_embeddings.weight
    other = copy.deepcopy(model)
    optimizer, expected = torch.optim.SGD(other.parameters(), lr=0.1, momentum=0.9), []
    for batch in batches:
        (loss := other(batch)).backward()
        optimizer.step()
        optimizer.zero_grad()
        expected.append(loss.item())
    assert fit(model, sgd(model), batches) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="takes a dict with attention_mask, input_ids, labels"):
        other({"labels": batches[0]["labels"]})
    with pytest.raises(ValueError, match="hiden_size.*did you mean 'hidden_size'"):
        waferloom.models.Gpt2Model(hiden_size=3)


def test_a_built_in_model_under_the_backends_device_reports_its_metrics():
    backend, log, losses = cstorch.backend("CSX"), Recording(), Losses()
    with backend.device:
        model = waferloom.models.Gpt2Model(**GPT)
    assert model.lm_head.weight.device.type == "csx"
    trainer = waferloom.Trainer(
        backend=backend,
        model=model,
        optimizer=sgd,
        sparsity=0.5,
        callbacks=[losses, callbacks.ModelEvalMetrics()],
        loggers=[log],
    )
    trainer.fit(tokens(2), tokens(1))
    assert losses.training[0] == pytest.approx(numpy.log(50), abs=0.1)
    (loss,), (perplexity,) = log.values("validate_0/loss"), log.values("validate_0/eval/lm_perplexity")
    assert perplexity == pytest.approx(numpy.exp(loss), rel=1e-5)


def test_the_gpt2_of_the_vendors_guide_compiles_from_a_factory():
    ids = torch.zeros(2, 1024, dtype=torch.int32)
    fit(
        lambda: waferloom.models.Gpt2Model(vocab_size=1024, max_position_embeddings=1024),
        sgd,
        [{"input_ids": ids, "labels": ids, "attention_mask": ids}],
        backend=cstorch.backend("CSX", compile_only=True),
    )
    assert json.loads(Path("model_dir/report/train.json").read_text())["fits"]


def test_a_weight_that_a_callback_rebinds_is_still_trained():
    class Clipping(Callback):
        def on_train_batch_end(self, trainer, model, *_):
            model.weight.data = model.weight.data.clamp(max=0.4)

    nn.init.ones_((model := nn.Linear(1, 1, bias=False)).weight)
    optimizer = cstorch.optim.SGD(model.parameters(), 0.25)
    fit(model, optimizer, [(torch.ones(2, 1), torch.zeros(2, 1))] * 4, callbacks=[Clipping()])
    assert model.weight.item() == pytest.approx(0.4 / 8)


def test_what_a_trainer_has_settled_cannot_change_unnoticed():
    model = mlp()
    model[0].requires_grad_(False)
    trainer = waferloom.Trainer(model=model, optimizer=sgd, loop=TrainingLoop(num_steps=1), seed=1)
    trainer.loop.num_steps = 5
    with pytest.raises(waferloom.UnsupportedError, match="loop changed after it was made"):
        trainer.fit(pairs(1))
    trainer.loop.num_steps = 1
    model[0].requires_grad_(True)
    with pytest.raises(waferloom.UnsupportedError, match="requires_grad of 'weight' of a Linear has changed"):
        trainer.fit(pairs(1))
    with pytest.raises(waferloom.UnsupportedError, match="ReduceLROnPlateau needs 'metrics'"):
        fit(mlp, sgd, pairs(1), schedulers=torch.optim.lr_scheduler.ReduceLROnPlateau)


@pytest.mark.parametrize("device", ["CPU", "CSX"])
def test_a_frozen_batch_norm_stays_frozen_through_validations(device):
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2).eval())
    trainer = waferloom.Trainer(device, model=model, optimizer=sgd, loop=TrainingLoop(eval_frequency=1), seed=1)
    for _ in range(2):
        trainer.fit(pairs(2), pairs(1))
    assert model[1].num_batches_tracked == 0


def test_what_the_host_varies_in_a_step_draws_a_warning(capsys):
    class Mixing(nn.Linear):
        def forward(self, batch):
            return super().forward(batch["x"] + torch.randn(3).to(batch["x"].device)).sum()

    model = Mixing(3, 2)
    fit(model, sgd(model), [{"x": torch.ones(2, 3), "task": task} for task in "ab"])
    printed = capsys.readouterr().out
    assert f"{line_of(Mixing, 'randn')} draws random numbers on the host" in printed
    assert "Batch 2 differs from the first in a part that is no tensor" in printed
    with pytest.raises(waferloom.PortingError, match=f"differs at step 3: .* at {line_of(Mixing, 'randn')}"):
        fit(model, sgd(model), [{"x": torch.ones(2, 3)}], backend=cstorch.backend("CSX", validate_only=True))


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.full((3,), float(index)) + torch.rand(()), torch.zeros(2)


class Seen(Callback):
    def __init__(self):
        self.values = []

    def on_train_batch_start(self, trainer, model, batch, batch_idx):
        self.values += batch[0][:, 0].tolist()


@pytest.mark.parametrize("has_generator", [False, True])
def test_a_resume_goes_on_with_the_data_of_the_checkpoints_seed(has_generator):
    def run(folder, steps, seed):
        generator = torch.Generator().manual_seed(0) if has_generator else None
        loader = DataLoader(Noisy(), batch_size=2, shuffle=True, generator=generator)
        settings = {"model_dir": folder, "loop": TrainingLoop(max_steps=steps), "checkpoint": Checkpoint(steps=7)}
        fit(mlp, sgd, loader, "CPU", [seen := Seen()], seed=seed, **settings)
        return seen.values

    assert run("broken", 7, seed=1) + run("broken", 11, seed=2) == run("whole", 11, seed=1)


def test_validation_reads_its_loader_afresh_and_apart_from_training():
    loader, seen = DataLoader(Noisy(), num_workers=1, persistent_workers=True), Seen()
    loop = TrainingLoop(num_steps=6, eval_frequency=2)
    trainer = waferloom.Trainer("CPU", model=mlp, optimizer=sgd, loop=loop, callbacks=[seen], seed=1)
    trainer.fit(loader, loader)
    assert list(map(int, seen.values)) == list(range(6))
    first = trainer.validate(batches := pairs(1))
    batches[0] = pairs(1)[0]
    assert trainer.validate(batches) != first


def test_a_short_last_validation_batch_is_refused_before_training():
    trainer = waferloom.Trainer(model=mlp, optimizer=sgd, seed=1)
    with pytest.raises(ValueError, match="validation loader's last batch has 2 samples, and the others 4"):
        trainer.fit(pairs(1), DataLoader(Noisy(), batch_size=4))
    assert trainer.global_step == 0


def test_ctrl_c_from_a_terminal_reaches_the_workers_too():
    Path("train.py").write_text("""
import os, signal, torch, waferloom
os.setpgrp()
class Interrupting(waferloom.trainer.callbacks.Callback):
    def on_train_batch_end(self, trainer, model, outputs, batch, batch_idx):
        if batch_idx == 2:
            os.killpg(0, signal.SIGINT)
model = torch.nn.Linear(3, 3)
loader = torch.utils.data.DataLoader([(torch.ones(3), torch.ones(3))] * 50, num_workers=1)
trainer = waferloom.Trainer(model=model, optimizer=torch.optim.SGD(model.parameters()), callbacks=[Interrupting()])
try:
    trainer.fit(loader)
except KeyboardInterrupt as stop:
    print("caught:", stop)
""")
    assert "caught: stopped by SIGINT after step 3" in run_python("train.py")
