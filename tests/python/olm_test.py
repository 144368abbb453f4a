"""`waferloom.olm.Trainer`, against the loop that its documentation describes."""

import copy
import math

import pytest
import torch
from torch import nn
from waferloom import olm


def language_model():
    return nn.Sequential(nn.Embedding(20, 6), nn.LayerNorm(6), nn.Linear(6, 20))


def shifted(count):
    return [(ids[:, :-1], ids[:, 1:]) for ids in torch.randint(20, (count, 3, 8))]


def by_hand(model, batches, epochs, total, warmup):
    """Windows of two batches, cut to five tokens, with a clipped AdamW that spares vectors its decay."""
    groups = [[weight for weight in model.parameters() if (weight.dim() > 1) == decays] for decays in (True, False)]
    optimizer = torch.optim.AdamW(
        [{"params": groups[0], "weight_decay": 0.1}, {"params": groups[1], "weight_decay": 0}]
    )
    losses = []
    for window in [batches[start : start + 2] for start in range(0, len(batches), 2)] * epochs:
        step = len(losses)
        cosine = 0.001 + 0.099 * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
        for group in optimizer.param_groups:
            group["lr"] = 0.1 * (step + 1) / warmup if step < warmup else cosine
        loss = sum(nn.functional.cross_entropy(model(x[:, :5]).mT, y[:, :5]) for x, y in window) / len(window)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("device", ["csx", "cpu"])
def test_it_accumulates_clips_and_schedules(device):
    model, batches = language_model(), shifted(5)
    expected = by_hand(copy.deepcopy(model), batches, epochs=3, total=9, warmup=2)
    settings = {"grad_clip_norm": 0.5, "warmup_steps": 2, "min_lr": 0.001, "learning_rate": 0.1, "weight_decay": 0.1}
    trainer = olm.Trainer(model, torch.optim.AdamW, batches, device, 5, grad_accum_steps=2, use_amp=False, **settings)
    assert trainer.train(epochs=3) == pytest.approx(expected, abs=1e-5)
    assert (trainer.global_step, trainer.current_epoch, trainer.total_tokens_processed) == (9, 2, 3 * 5 * 15)


def test_hooks_limits_and_the_table(capsys):
    calls = []
    hooks = {
        name: lambda _, trainer, *args, name=name: calls.append((name[3:], *args[:1]))
        for name in vars(olm.TrainerCallback)
        if name[0] != "_"
    }
    spy = type("Spy", (olm.TrainerCallback,), hooks)()
    model = language_model()
    trainer = olm.Trainer(model, torch.optim.SGD(model.parameters(), lr=0.1), shifted(9), "csx", 7, grad_accum_steps=2)
    trainer.add_callback(spy)
    losses = trainer.train(epochs=5, log_interval=2, max_steps=3, steps_per_epoch=2)

    def step(number, first):
        batches = [(hook, index) for index in (first, first + 1) for hook in ("batch_begin", "batch_end")]
        return [*batches, ("step_begin", number), ("step_end", number + 1)]

    assert calls == [
        *(("train_begin",), ("epoch_begin", 0), *step(0, 0), *step(1, 2), ("epoch_end", 0)),
        *(("epoch_begin", 1), *step(2, 0), ("epoch_end", 1), ("train_end",)),
    ]
    header, row = (line.replace(" ", "").split("|") for line in capsys.readouterr().out.splitlines())
    assert header == ["Epoch", "Step", "Loss", "Perplexity", "Tokens/s", "LR"]
    assert row[:4] + row[5:] == ["1", "2", f"{losses[1]:.4f}", f"{math.exp(losses[1]):.2f}", "5.00e-02"]
    trainer.remove_callback(spy)
    assert len(trainer.train(epochs=1, max_steps=5)) == 2
    assert calls[-1] == ("train_end",) and calls.count(calls[-1]) == 1


def test_mixed_precision_is_the_default_and_stays_near_float32():
    model, batches = language_model(), shifted(2)
    mixed, wide = (
        olm.Trainer(copy.deepcopy(model), torch.optim.AdamW, batches, "csx", 7, **keys).train(1)
        for keys in ({}, {"use_amp": False})
    )
    assert mixed != wide
    assert mixed == pytest.approx(wide, abs=0.02)
