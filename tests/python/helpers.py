import inspect
import os
import subprocess
import sys

import torch
import waferloom
from waferloom.trainer.callbacks import Callback


def line_of(function, text):
    """The place, as errors give it, of the one line of a function or class that has this text."""
    lines, first = inspect.getsourcelines(function)
    (offset,) = [number for number, line in enumerate(lines) if text in line]
    return f"{inspect.getsourcefile(function)}:{first + offset}"


def run_python(*arguments, status=0, cwd=None):
    result = subprocess.run(
        [sys.executable, "-B", *map(os.fspath, arguments)], capture_output=True, text=True, cwd=cwd, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def assert_close(actual, expected, tolerance=1e-5):
    on_host = lambda value: value.detach().cpu() if torch.is_tensor(value) else value
    actual, expected = torch.utils._pytree.tree_map(on_host, (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def pairs(count, size=4, features=3, outputs=2):
    return [(torch.randn(size, features), torch.randn(size, outputs)) for _ in range(count)]


def mlp():
    return torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2))


def eager_losses(model, optimizer, batches, scheduler=None):
    """Plain PyTorch, with the mean squared error."""
    losses = []
    device = next(model.parameters()).device
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs.to(device)), targets.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if scheduler is not None:
            scheduler.step()
        losses.append(loss.item())
    return losses


class Losses(Callback):
    def __init__(self):
        self.training = []

    def on_train_batch_end(self, trainer, model, outputs, batch, batch_idx):
        self.training.append(outputs["loss"].item())


def fit(model, optimizer, batches, device="CSX", callbacks=(), **arguments):
    """Returns the losses."""
    losses = Losses()
    arguments = {"seed": 1} | ({} if "backend" in arguments else {"device": device}) | arguments
    waferloom.Trainer(model=model, optimizer=optimizer, callbacks=[losses, *callbacks], **arguments).fit(batches)
    return losses.training
