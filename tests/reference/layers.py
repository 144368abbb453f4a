"""What the transformer models share. Throughout, `c` is the `model` section of a config and `w` a Weights.

There is no dropout, and nothing here checks a config: a key that no function reads is ignored.
"""

import math
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F

ACTIVATIONS = {"gelu": F.gelu, "gelu_new": lambda x: F.gelu(x, approximate="tanh"), "relu": F.relu, "tanh": torch.tanh}
GATES = {"swiglu": F.silu, "geglu": F.gelu, "reglu": F.relu, "liglu": lambda x: x}


@dataclass
class Weights:
    """Hands out the tensors under a prefix, and makes those that `given` lacks. `w / "name"` extends the prefix.

    So one forward pass also defines the model's state dict (`state`) and which of it is trained (`parameters`).
    """

    given: dict
    state: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)
    prefix: str = "model."

    def __truediv__(self, name):
        return replace(self, prefix=f"{self.prefix}{name}.")

    def parameter(self, name, *shape, mean=0.0, initial=None):
        key = self.prefix + name
        if key not in self.state:
            value = self.given.get(key, initial)
            if value is None:
                value = mean + 0.25 * torch.randn(shape, dtype=torch.float32)
            assert value.shape == shape, key
            self.state[key] = self.parameters[key] = as_stored(value).requires_grad_()
        return self.state[key]

    def frozen(self, name, value):
        return self.state.setdefault(self.prefix + name, as_stored(value))

    def tie(self, name, tensor):
        self.state[self.prefix + name] = tensor


def as_stored(tensor):
    """A copy in the working precision, rounded as a float32 file rounds it."""
    return tensor.float().to(torch.get_default_dtype(), copy=True)


def linear(w, x, width, bias=True):
    return F.linear(x, w.parameter("weight", width, x.shape[-1]), w.parameter("bias", width) if bias else None)


def norm(c, w, x):
    kind, width = c["norm_type"], x.shape[-1]
    if kind != "rmsnorm":
        x = x - x.mean(-1, keepdim=True)
    x = x / (x.square().mean(-1, keepdim=True) + c.get("layer_norm_epsilon", 1e-5)).sqrt()
    if kind != "nonparametric-layernorm":
        x = x * w.parameter("weight", width, mean=1.0)
    return x + w.parameter("bias", width) if kind == "layernorm" else x


def feed_forward(c, w, x):
    kind, width, bias = c["nonlinearity"], c["filter_size"], c.get("use_ffn_bias", True)
    inner = linear(w / "0.linear_layer", x, width, bias)
    if kind in GATES:
        inner = inner * GATES[kind](linear(w / "0.linear_layer_for_glu", x, width, bias))
    else:
        inner = ACTIVATIONS[kind](inner)
    return linear(w / "1.linear_layer", inner, x.shape[-1], bias)


def soft_cap(x, cap):
    return cap * torch.tanh(x / cap) if cap else x


def attention(c, w, x, bias, memory=None, rotate=lambda x: x, scale=1.0):
    """`bias` broadcasts to [batch, head, query, key], and is -inf where a key is hidden."""
    memory = x if memory is None else memory
    heads = groups = c["num_heads"]
    size = c.get("attention_inner_dim", c["hidden_size"]) // heads
    if c.get("attention_module") == "multiquery_attention":
        groups = c.get("extra_attention_params", {}).get("num_kv_groups", 1)

    def project(name, source, count):
        y = linear(
            w / f"proj_{name}_dense_layer", source, count * size, c.get("use_projection_bias_in_attention", True)
        )
        return y.unflatten(-1, (count, size)).transpose(1, 2).repeat_interleave(heads // count, dim=1)

    q, k, v = project("q", x, heads), project("k", memory, groups), project("v", memory, groups)
    scores = rotate(q) @ rotate(k).mT * scale * c.get("attention_logits_alpha", 1)
    if c.get("attention_type") != "dot_product":
        scores = scores / (size if c.get("scale_qk_dot_by_d") else math.sqrt(size))
    scores = soft_cap(scores, c.get("attention_logit_softcapping")) + bias
    mixed = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
    return linear(w / "proj_output_dense_layer", mixed, x.shape[-1], c.get("use_ffn_bias_in_attention", True))


def distances(length):
    """Query index minus key index, as [query, key]."""
    return torch.arange(length)[:, None] - torch.arange(length)


def mask_bias(visible):
    return torch.where(visible.bool(), 0.0, -math.inf)


def position_table(w, kind, rows, width):
    if kind != "fixed":
        return w.parameter("position_embeddings.embed.weight", rows, width)
    angles = torch.arange(rows)[:, None] * 10000 ** (-torch.arange(width // 2) / (width / 2 - 1))
    return w.frozen("position_embeddings.fpe", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))


def relative_bias(w, buckets, heads, length, causal):
    def bucket(distance):
        count = buckets if causal else buckets // 2
        first = count if distance < 0 and not causal else 0
        distance = max(distance, 0) if causal else abs(distance)
        exact = count // 2
        if distance < exact:
            return first + distance
        return first + min(count - 1, exact + int(math.log(distance / exact) / math.log(128 / exact) * (count - exact)))

    table = w.parameter("position_embed_helper.relative_attention_bias.weight", buckets, heads)
    return table[distances(length).apply_(bucket)].permute(2, 0, 1)


def cross_entropy(logits, labels, smoothing=0.0):
    """One value for each label."""
    surprise = -logits.log_softmax(-1)
    return (1 - smoothing) * surprise.gather(-1, labels.long()[..., None])[..., 0] + smoothing * surprise.mean(-1)
