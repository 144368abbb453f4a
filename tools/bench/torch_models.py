"""The models of `./dev bench train` as one would write them for speed in PyTorch. Each returns its loss."""

from itertools import pairwise

import torch
from compiles import Settings
from torch import Tensor, nn
from torch.nn import functional
from training_cases import Case

IMAGE_CLASSES = {"fc_mnist": 10, "resnet18": 1000}
IMAGE_SHAPES = {"fc_mnist": (1, 28, 28), "resnet18": (3, 224, 224)}


class Rotation(nn.Module):
    cosines: Tensor
    sines: Tensor

    def __init__(self, length: int, channels: int) -> None:
        super().__init__()
        angles = torch.outer(torch.arange(length), 10000 ** -(torch.arange(0, channels, 2) / channels))
        self.register_buffer("cosines", angles.cos())
        self.register_buffer("sines", angles.sin())

    def forward(self, heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, -1)
        return torch.cat([first * self.cosines - second * self.sines, second * self.cosines + first * self.sines], -1)


class Block(nn.Module):
    def __init__(self, model: Settings) -> None:
        super().__init__()
        width, inner, heads = model["hidden_size"], model["filter_size"], model["num_heads"]
        self.is_llama = model["name"] == "llama"
        self.head_size = width // heads
        key_width = self.head_size * (model["extra_attention_params"]["num_kv_groups"] if self.is_llama else heads)
        self.widths = [width, key_width, key_width]
        self.norms = nn.ModuleList(norm_of(model) for _ in range(2))
        self.rotate = Rotation(model["max_position_embeddings"], self.head_size) if self.is_llama else nn.Identity()
        self.project = nn.Linear(width, sum(self.widths), bias=not self.is_llama)
        self.merge = nn.Linear(width, width, bias=not self.is_llama)
        self.up = nn.Linear(width, 2 * inner if self.is_llama else inner, bias=not self.is_llama)
        self.down = nn.Linear(inner, width, bias=not self.is_llama)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(self.norms[0](x)).split(self.widths, -1)
        queries, keys, values = (part.unflatten(-1, (-1, self.head_size)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(
            self.rotate(queries), self.rotate(keys), values, is_causal=True, enable_gqa=self.is_llama
        )
        x = x + self.merge(mixed.transpose(1, 2).flatten(2))
        inner = self.up(self.norms[1](x))
        if self.is_llama:
            gate, inner = inner.chunk(2, -1)
            inner = functional.silu(gate) * inner
        else:
            inner = functional.gelu(inner)
        return torch.add(x, self.down(inner))


def norm_of(model: Settings) -> nn.Module:
    return nn.RMSNorm(model["hidden_size"]) if model["name"] == "llama" else nn.LayerNorm(model["hidden_size"])


class Decoder(nn.Module):
    def __init__(self, model: Settings) -> None:
        super().__init__()
        width, vocabulary = model["hidden_size"], model["vocab_size"]
        self.tokens = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.blocks = nn.Sequential(*(Block(model) for _ in range(model["num_hidden_layers"])))
        self.norm = norm_of(model)
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.positions = None
        if model["name"] != "llama":
            self.head.weight = self.tokens.weight
            self.positions = nn.Parameter(0.02 * torch.randn(model["max_position_embeddings"], width))

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.tokens(ids) if self.positions is None else self.tokens(ids) + self.positions
        return functional.cross_entropy(self.head(self.norm(self.blocks(x))).flatten(0, 1), labels.flatten())


class Classifier(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.body(images), labels)


def build(model: Settings) -> nn.Module:
    if model["name"] == "resnet18":
        import torchvision

        return Classifier(torchvision.models.resnet18())
    if model["name"] != "fc_mnist":
        return Decoder(model)
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise([28 * 28, *model["hidden_sizes"], IMAGE_CLASSES["fc_mnist"]]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return Classifier(nn.Sequential(*layers[:-1]))


def random_batch(case: Case) -> tuple[Tensor, Tensor]:
    if (name := case.model["name"]) in IMAGE_SHAPES:
        return torch.randn(case.batch, *IMAGE_SHAPES[name]), torch.randint(IMAGE_CLASSES[name], (case.batch,))
    ids, labels = torch.randint(case.model["vocab_size"], (2, case.batch, case.model["max_position_embeddings"]))
    return ids, labels
