"""Other people's models, unedited, against eager PyTorch. docs/architecture.md says what matching the CPU means."""

import copy
import json
from pathlib import Path

import pytest
import torch
import torchvision
import transformers
import waferloom
import waferloom.pytorch as cstorch
from helpers import assert_close, fit, run_python
from torch import nn
from torch.utils._pytree import tree_map_only

STEPS = 5
VOCABULARY = 61


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 4), self.block(4, 8)])
        self.bottom = self.block(8, 8)
        self.grow = nn.ModuleList([nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(8, 4, 2, stride=2)])
        self.up = nn.ModuleList([self.block(16, 8), self.block(8, 4)])
        self.head = nn.Conv2d(4, 3, 1)

    @staticmethod
    def block(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())

    def forward(self, images, labels):
        skips = []
        for block in self.down:
            skips.append(block(images))
            images = nn.functional.max_pool2d(skips[-1], 2)
        images = self.bottom(images)
        for grow, block in zip(self.grow, self.up, strict=True):
            images = block(torch.cat([grow(images), skips.pop()], dim=1))
        return {"loss": nn.functional.cross_entropy(self.head(images), labels)}


class Classifier(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, images, labels):
        return {"loss": nn.functional.cross_entropy(self.body(images), labels)}


def text(pads=True):
    ids = torch.randint(1, VOCABULARY, (3, 11))
    mask = (torch.arange(11) < torch.tensor([[11], [7], [9]])).long()
    if not pads:
        return {"input_ids": ids, "labels": ids}
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def images(side, labels):
    return {"images": torch.randn(labels[0], 3, side, side), "labels": torch.randint(3, labels)}


def gpt2():
    dropouts = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(vocab_size=VOCABULARY, n_positions=16, n_embd=30, n_layer=2, n_head=3, **dropouts)
    return transformers.GPT2LMHeadModel(config)


SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 37}
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
MODELS = {
    "gpt2": (gpt2, text),
    "gpt2 without a mask": (gpt2, lambda: text(pads=False)),
    "llama": (
        lambda: transformers.LlamaForCausalLM(
            transformers.LlamaConfig(vocab_size=VOCABULARY, num_key_value_heads=2, **SIZES)
        ),
        text,
    ),
    "bert": (
        lambda: transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=VOCABULARY, **SIZES, **NO_DROPOUT)),
        text,
    ),
    "t5": (
        lambda: transformers.T5ForConditionalGeneration(
            transformers.T5Config(
                vocab_size=VOCABULARY,
                d_model=24,
                d_kv=5,
                d_ff=37,
                num_layers=2,
                num_heads=3,
                dropout_rate=0,
                decoder_start_token_id=0,
            )
        ),
        text,
    ),
    "vit": (
        lambda: transformers.ViTForImageClassification(
            transformers.ViTConfig(image_size=12, patch_size=4, num_labels=3, **SIZES, **NO_DROPOUT)
        ),
        lambda: {"pixel_values": torch.randn(3, 3, 12, 12), "labels": torch.randint(3, (3,))},
    ),
    "unet": (UNet, lambda: images(12, (3, 12, 12))),
}
OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.01),
    "adamw": lambda weights: torch.optim.AdamW(weights, lr=1e-3, eps=1e-6),
}


def train(model, make_optimizer, batches, device, dtype=torch.float32):
    """Returns the losses, the first gradients and the last state."""
    batches = tree_map_only(torch.Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, batches)
    model = cstorch.compile(copy.deepcopy(model).to(dtype), cstorch.backend(device))
    optimizer = make_optimizer(model.parameters())

    @cstorch.trace
    def step(batch):
        optimizer.zero_grad()
        loss = model(**batch)["loss"]
        loss.backward()
        optimizer.step()
        return loss

    losses, gradients = [], None
    for batch in batches:
        losses.append(step(batch).item())
        gradients = gradients or {
            name: each.grad.cpu() for name, each in model.named_parameters() if each.grad is not None
        }
    return losses, gradients, model.state_dict()


def assert_matches_cpu(model, make_optimizer, batches, cpu_dtype=torch.float32):
    expected_losses, expected_gradients, expected_state = train(model, make_optimizer, batches, "CPU", cpu_dtype)
    compiles = waferloom.compile_count()
    losses, gradients, state = train(model, make_optimizer, batches, "CSX")
    assert waferloom.compile_count() - compiles <= 2
    assert gradients.keys() == expected_gradients.keys()
    for name, expected in expected_gradients.items():
        assert (gradients[name] - expected).abs().max() <= 1e-4 * expected.abs().max() + 1e-7, name
    assert losses == pytest.approx(expected_losses, abs=1e-4)
    for name, expected in expected_state.items():
        assert (state[name].cpu() - expected).abs().max() <= 1e-4, name


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("name", MODELS)
def test_matches_cpu_with_two_compiles(name, optimizer):
    make_model, make_batch = MODELS[name]
    assert_matches_cpu(make_model(), OPTIMIZERS[optimizer], [make_batch() for _ in range(STEPS)])


@pytest.mark.parametrize("name", ["gpt2", "unet"])
def test_the_trainer_matches_cpu_in_micro_batches_where_samples_are_independent(name):
    make_model, make_batch = MODELS[name]
    model, batches = make_model(), [make_batch() for _ in range(STEPS)]
    expected_losses, _, expected_state = train(model, OPTIMIZERS["sgd"], batches, "CPU")
    backend = cstorch.backend("CSX", grid="5x3")
    cstorch.backends.csx.performance.micro_batch_size = 2 if name == "gpt2" else "auto"
    losses = fit(model, cstorch.optim.SGD(model.parameters(), lr=0.01), batches, backend=backend)
    assert losses == pytest.approx(expected_losses, abs=1e-4)
    assert_close(model.state_dict(), expected_state, 1e-4)
    report = json.loads(Path("model_dir/report/train.json").read_text())
    assert report["micro_batch_size"] == (2 if name == "gpt2" else 3)
    assert any("modeling_gpt2.py:" in kernel.get("source", "") for kernel in report["kernels"]) == (name == "gpt2")


def test_outside_a_traced_step_transformers_reads_no_value_either():
    model, batches = gpt2(), [text() for _ in range(STEPS)]
    expected, _, _ = train(model, OPTIMIZERS["adamw"], batches, "CPU")
    optimizer = OPTIMIZERS["adamw"](model.to("csx").parameters())
    compiles = waferloom.compile_count()
    for batch, expected_loss in zip(batches, expected, strict=True):
        loss = model(**{name: tensor.to("csx") for name, tensor in batch.items()}).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        assert loss.item() == pytest.approx(expected_loss, abs=1e-4)
    assert waferloom.compile_count() - compiles <= 2


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_match_cpu(kind):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = kind(3, 4, bidirectional=True, batch_first=True)

        def forward(self, rows):
            return {"loss": self.layer(rows)[0].sin().sum()}

    assert_matches_cpu(Recurrent(), OPTIMIZERS["sgd"], [{"rows": torch.randn(2, 3, 3)} for _ in range(2)])


def test_resnet18_is_as_close_as_pytorch_is_to_itself():
    model, batches = Classifier(torchvision.models.resnet18(num_classes=3)), [images(64, (4,))]
    (expected_loss,), expected_gradients, expected_state = train(model, OPTIMIZERS["sgd"], batches, "CPU")
    (loss,), gradients, state = train(model, OPTIMIZERS["sgd"], batches, "CSX")
    assert loss == pytest.approx(expected_loss, abs=1e-4)
    for name, expected in expected_gradients.items():
        assert (gradients[name] - expected).norm() <= 0.05 * expected.norm(), name
    for name in (name for name in state if "running_" in name or "num_batches" in name):
        assert (state[name].cpu() - expected_state[name]).abs().max() <= 1e-4, name


@pytest.mark.long
@pytest.mark.parametrize(("optimizer", "cpu_dtype"), [("sgd", torch.float32), ("adamw", torch.float64)])
def test_a_smooth_resnet18_matches_cpu(optimizer, cpu_dtype):
    """AdamW magnifies the rounding of gradients near zero, so that PyTorch's float32 is over 1e-4 from its float64."""
    body = torchvision.models.resnet18(num_classes=3)
    body.maxpool = nn.AvgPool2d(3, stride=2, padding=1)
    for module in [module for module in body.modules() if hasattr(module, "relu")]:
        module.relu = nn.SiLU()
    assert_matches_cpu(Classifier(body), OPTIMIZERS[optimizer], [images(64, (4,)) for _ in range(STEPS)], cpu_dtype)


def test_a_model_that_is_only_compiled_takes_no_memory_for_its_weights():
    script = Path(__file__).parents[2] / "tools" / "bench" / "hugging_face_llama.py"
    figures = json.loads(run_python(script, "--layers", "2").splitlines()[-1])
    assert figures["peak_bytes"] < 0.5 * 4 * figures["parameters"]
    assert json.loads(Path("model_dir/report/train.json").read_text())["fits"]
