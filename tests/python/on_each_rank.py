"""What ranks_test.py runs, alone and under torchrun. Each case returns what it has seen, which is saved for each rank."""

import os
import random
import sys
from pathlib import Path

import numpy as np
import torch
import waferloom
import waferloom.olm
import waferloom.pytorch as cstorch
from helpers import Losses
from torch import nn
from torch.utils import data
from waferloom.errors import Error
from waferloom.trainer.callbacks import Callback

WAFERS = int(sys.argv[1])
RANK = cstorch.distributed.get_ordinal()
BATCH = 7


def backend():
    return cstorch.backend("CSX", artifact_dir="loop", cluster_config=cstorch.distributed.ClusterConfig(num_csx=WAFERS))


class Samples(data.Dataset):
    def __init__(self):
        self.rows = torch.randn(3 * BATCH, 5, generator=torch.Generator().manual_seed(0))
        self.read = []

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        self.read.append(index)
        return self.rows[index, :3], self.rows[index, 3:]


def network():
    """Only the first rank has the weights that count."""
    torch.manual_seed(RANK)
    return nn.Sequential(nn.Linear(3, 6), nn.Tanh(), nn.Dropout(0.3), nn.Linear(6, 2))


def trainer_for(name, model, *callbacks, **arguments):
    optimizer = torch.optim.SGD(model.parameters(), lr=arguments.pop("lr", 0.1))
    arguments = {"loss": nn.MSELoss(), "loop": waferloom.TrainingLoop(num_epochs=2), "seed": 1} | arguments
    return waferloom.Trainer(
        backend=backend(), model_dir=name, model=model, optimizer=optimizer, callbacks=callbacks, **arguments
    )


def weights_of(model):
    return [weight.detach().cpu() for weight in model.parameters()]


def trainer():
    model, samples, losses = network(), Samples(), Losses()
    trainer = trainer_for("trainer", model, losses, checkpoint=waferloom.Checkpoint(steps=3))
    trainer.fit(data.DataLoader(samples, BATCH, shuffle=True))
    loss = trainer.validate(data.DataLoader(Samples(), BATCH, num_workers=1))
    return {"same": [losses.training, loss, weights_of(model)], "read": samples.read}


def loader_that_cannot_be_divided():
    model, losses = network(), Losses()
    batches = [(torch.randn(BATCH, 3), torch.randn(BATCH, 2)) for _ in range(2)]
    trainer_for("list", model, losses).fit(batches)
    return {"same": [losses.training, weights_of(model)]}


def own_loop():
    """With a total of each kind: sums, a maximum and rows, and a term of the gradient that no sample has."""
    model, samples, seen = cstorch.compile(network(), backend()), Samples(), []
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)

    @cstorch.trace
    def step(inputs, targets):
        outputs = model(inputs)
        loss = nn.functional.mse_loss(outputs, targets) + 0.1 * model[0].weight.square().sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach(), (outputs - 5).detach().amax(0), outputs.detach(), outputs.argmax(1)

    loader = cstorch.utils.data.DataLoader(data.DataLoader, samples, BATCH, shuffle=True)
    for batch in cstorch.utils.data.DataExecutor(loader, num_steps=6):
        seen.append([each.cpu() for each in step(*batch)])
    cstorch.save({"rank": RANK}, "loop.mdl")
    return {"same": [seen, weights_of(model), cstorch.load("loop.mdl")["rank"]], "read": samples.read}


def changes_on_the_first_rank_alone():
    class Meddler(Callback):
        def on_train_batch_end(self, trainer, model, *_):
            if RANK == 0 and trainer.global_step == 2:
                trainer.optimizer.param_groups[0]["lr"] = 0.5
                with torch.no_grad():
                    model[0].bias.fill_(1)

    losses = Losses()
    trainer_for("meddled", network(), losses, Meddler()).fit(data.DataLoader(Samples(), BATCH))
    return {"same": losses.training}


def awkward_loaders():
    class Named(Samples):
        def __getitem__(self, index):
            return self.rows[index], f"sample {index}"

    class Scaled(Samples):
        scale = 1

        def __getitem__(self, index):
            return self.rows[index] * self.scale

    def scale_in_worker(_):
        data.get_worker_info().dataset.scale = 10

    def first_batch(loader):
        (batch,) = cstorch.utils.data.DataExecutor(loader, num_steps=1)
        return batch

    backend()
    torch.manual_seed(0)
    endless = data.RandomSampler(Samples(), replacement=True, num_samples=10**12)
    batches = [
        first_batch(data.DataLoader(Samples(), BATCH, sampler=endless))[0].cpu(),
        first_batch(data.DataLoader(Scaled(), BATCH, num_workers=1, worker_init_fn=scale_in_worker)).cpu(),
    ]

    class Noise(Samples):
        def __getitem__(self, index):
            return torch.tensor([random.random(), np.random.rand(), torch.rand(())])

    noise = first_batch(data.DataLoader(Noise(), BATCH, num_workers=1)).cpu()
    return {"same": batches, "names": first_batch(data.DataLoader(Named(), BATCH))[1], "noise": noise}


def sharded_by_the_script():
    losses = Losses()
    shard = data.Subset(Samples(), range(RANK, RANK + 2 * BATCH))
    trainer_for("sharded", network(), losses).fit(data.DataLoader(shard, BATCH))
    return {"same": losses.training}


def olm():
    backend()
    torch.manual_seed(RANK)
    tokens = torch.randint(10, (2 * BATCH, 5), generator=torch.Generator().manual_seed(0))
    loader = data.DataLoader(data.TensorDataset(tokens[:, :-1], tokens[:, 1:]), BATCH, shuffle=True)
    model = nn.Sequential(nn.Embedding(10, 6), nn.Linear(6, 10))
    return {"same": waferloom.olm.Trainer(model, torch.optim.AdamW, loader, "csx", 4, use_amp=False).train(epochs=2)}


def buckets():
    """Tensors that share a bucket, have one to themselves, and take two. Each rank has every other element."""
    wholes = [torch.arange(1, 1 + size, dtype=torch.int32) for size in (3, 100_000, 200_000, 50_000, 9_000_001, 5)]
    parts = [whole * (whole % 2 == RANK) for whole in wholes]
    waferloom._C.join_over_ranks("a test", parts)
    return [torch.equal(part, whole) for part, whole in zip(parts, wholes, strict=True)]


def failures():
    class Trouble(Callback):
        def on_train_batch_end(self, trainer, *_):
            if RANK == 1 and trainer.global_step == 2:
                raise ValueError("no such luck")

    class Stop(Callback):
        def on_train_batch_end(self, trainer, *_):
            if RANK == 1 and trainer.global_step == 2:
                trainer.stop()

    def stopped():
        trainer = trainer_for("stop", network(), Stop(), seed=None)
        trainer.fit(loader)
        raise Error(f"stopped after {trainer.global_step}")

    def astray():
        trainer = trainer_for("astray", network())
        trainer.validate(batches) if RANK else cstorch.distributed.barrier()

    def other_model():
        model = network()
        model[2].p += RANK / 10
        trainer_for("model", model).fit(loader)

    loader = data.DataLoader(Samples(), BATCH)
    batches = list(loader)
    halved = data.DataLoader(Samples(), BATCH, sampler=data.DistributedSampler(Samples(), 2, RANK))
    messages = []
    for attempt in [
        lambda: trainer_for("trouble", network(), Trouble()).fit(loader),
        lambda: trainer_for("rate", network(), lr=0.1 + RANK),
        lambda: trainer_for("seed", network(), seed=RANK),
        lambda: trainer_for("sampler", network()).fit(halved),
        other_model,
        astray,
        stopped,
    ]:
        try:
            attempt()
        except (Error, ValueError) as error:
            messages.append(str(error))
    return messages


if __name__ == "__main__":
    cases = [trainer, sharded_by_the_script, loader_that_cannot_be_divided, changes_on_the_first_rank_alone]
    cases += [own_loop, awkward_loaders, olm, *([buckets, failures] if "RANK" in os.environ else [])]
    torch.save({case.__name__: case() for case in cases}, Path(f"rank_{RANK}.pt"))
