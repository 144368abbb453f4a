"""The decoder-only models: the GPT-2 family, and the GPT-J family with its parallel block."""

import math
from functools import partial

import torch
from layers import (
    attention,
    cross_entropy,
    distances,
    feed_forward,
    linear,
    mask_bias,
    norm,
    position_table,
    relative_bias,
    soft_cap,
)


def rotary(c, positions, x):
    width, theta, factor = c["rotary_dim"], c.get("rope_theta", 10000), c.get("pos_scaling_factor", 1)
    kind, extra = c.get("pos_scaling_type", "linear"), c.get("pos_scaling_extra_args", {})
    pairs = torch.arange(width // 2)
    frequency = theta ** (-2 * pairs / width)
    unscaled, gain = 0, 1  # `unscaled` is the share of each frequency that the factor leaves alone.
    if kind == "llama3":
        turns = extra["original_max_position_embeddings"] * frequency / math.tau
        low, high = extra["low_freq_factor"], extra["high_freq_factor"]
        unscaled = ((turns - low) / (high - low)).clamp(0, 1)
    elif kind == "yarn":
        span = extra["original_max_position_embeddings"]
        low, high = (width * math.log(span / (math.tau * turns)) / (2 * math.log(theta)) for turns in (32, 1))
        low, high = math.floor(low), math.ceil(high)
        assert 0 <= low < high < width // 2, "a blend that runs past the first or last pair is not covered"
        unscaled, gain = 1 - ((pairs - low) / (high - low)).clamp(0, 1), 0.1 * math.log(factor) + 1
    angles = positions[:, None, :, None] * frequency * (unscaled + (1 - unscaled) / factor)
    cos, sin = gain * angles.cos(), gain * angles.sin()
    a, b = x[..., 0:width:2], x[..., 1:width:2]
    return torch.cat([torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2), x[..., width:]], -1)


def alibi_bias(c, w, length):
    def series(count):
        return [2 ** (-8 * (i + 1) / count) for i in range(count)]

    heads, name = c["num_heads"], "position_embed_helper.slopes"
    below = 2 ** int(math.log2(heads))
    slopes = torch.tensor((series(below) + series(2 * below)[::2])[:heads])[:, None]
    slopes = w.parameter(name, heads, 1, initial=slopes) if c.get("alibi_trainable_slopes") else w.frozen(name, slopes)
    return -slopes[..., None] * distances(length).abs() / c.get("pos_scaling_factor", 1)


def visible_keys(c, batch, layer):
    distance = distances(batch["input_ids"].shape[1])
    visible, window = distance >= 0, c.get("attention_sliding_window_length")
    if "attention_span" in batch:
        return visible & (distance <= batch["attention_span"][:, None, None, :])
    if c.get("sliding_window_every_other_decoder_layer"):
        first = c.get("sliding_window_every_other_decoder_layer_pattern") == "sliding_window_first"
        window = window if layer % 2 == (0 if first else 1) else None
    if window:
        sinks = c.get("attention_sink_tokens", 0) if c["parallel"] else 0
        return visible & ((distance < window) | (torch.arange(len(distance)) < sinks))
    return visible


def mixture(c, w, x, routes):
    """Appends to `routes` which experts each token chose, and with what probabilities."""
    moe = c["moe"]
    probability = linear(w / "gate", x, moe["num_experts"], moe.get("router_use_bias", False)).softmax(-1)
    chosen = torch.zeros_like(probability).scatter(-1, probability.topk(moe.get("top_k", 1)).indices, 1.0)
    routes.append(torch.stack([chosen, probability]))
    share = chosen * probability
    if moe.get("expert_weighting_normalization", True):
        share = share / (share.sum(-1, keepdim=True) + moe.get("null_expert_bias", 0))
    y = sum(share[..., [e]] * feed_forward(c, w / f"experts.experts.{e}", x) for e in range(moe["num_experts"]))
    shared = range(moe.get("num_shared_experts", 0))
    return y + sum(feed_forward(c, w / f"experts.shared_experts.{s}.ffn", x) for s in shared)


def balancing_loss(moe, routes, mask):
    per_sample = (torch.stack(routes) * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True)
    chosen, probability = per_sample.mean(0)
    return moe.get("load_balancing_loss_coef", 0) * moe["num_experts"] ** 2 * (chosen * probability).mean()


def block(c, w, x, attend, routes):
    def post(name, y):
        return norm(c, w / name, y) if c.get("norm_first_sandwich") else y

    attended = x + post("norm1_post", attend(c, w / "self_attn", norm(c, w / "norm1", x)))
    if c["parallel"]:
        y = norm(c, w / ("norm3" if c.get("use_untied_layer_norm") else "norm1"), x)
    else:
        y = norm(c, w / "norm3", attended)
    y = mixture(c, w / "ffn", y, routes) if "moe" in c else feed_forward(c, w / "ffn.ffn", y)
    return attended + post("norm3_post", y)


def output_scale(c):
    if "mup_base_hidden_size" not in c:
        return c.get("output_logits_scale", 1)
    ratio = c["hidden_size"] / c["mup_base_hidden_size"]
    return c.get("output_logits_alpha", 1) / (ratio if c.get("scale_output_logits_by_d", True) else math.sqrt(ratio))


def decoder(config, w, batch):
    parallel = config["name"] in ("gptj", "gpt-neox", "falcon")
    c = {
        "parallel": parallel,
        "norm_type": "layernorm",
        "nonlinearity": "gelu",
        "position_embedding_type": "rotary" if parallel else "learned",
        "use_ffn_bias": not parallel,
        "scale_qk_dot_by_d": "mup_base_hidden_size" in config and not parallel,
    } | config
    ids, mask, embedding = batch["input_ids"], batch["attention_mask"], w / "embedding_layer"
    kind, width, length = c["position_embedding_type"], c["hidden_size"], ids.shape[1]
    positions = batch.get("position_ids", torch.arange(length)[None])

    words = embedding.parameter(
        "word_embeddings.weight", c["vocab_size"] + c.get("num_extra_input_vocab_tokens", 0), width
    )
    x, bias = words[ids], 0
    if kind in ("learned", "fixed"):
        offset = c.get("position_embedding_offset", 0)
        x = x + position_table(embedding, kind, c["max_position_embeddings"] + offset, width)[positions + offset]
    elif kind == "relative":
        bias = relative_bias(embedding, c["num_relative_attention_buckets"], c["num_heads"], length, causal=True)
    elif kind == "alibi":
        bias = alibi_bias(c, embedding, length)
    if c.get("embedding_layer_norm"):
        x = norm(c, w / "embedding_ln_f", x)
    x = x * c.get("embeddings_scale", 1)

    routes = []
    for i in range(c["num_hidden_layers"]):
        attend = partial(
            attention,
            bias=bias + mask_bias(visible_keys(c, batch, i)),
            rotate=partial(rotary, c, positions) if kind == "rotary" else lambda x: x,
            scale=1 / (i + 1) if c.get("scale_qk_dot_by_layer_idx") else 1,
        )
        x = block(c, w / f"transformer_decoder.layers.{i}", x, attend, routes)
    x = norm(c, w / "ln_f", x)
    for name in ("weight", "bias"):
        if f"model.ln_f.{name}" in w.state:
            w.tie(f"transformer_decoder.norm.{name}", w.state[f"model.ln_f.{name}"])
    if c.get("share_embedding_weights", True):
        w.tie("lm_head.weight", words)
    logits = linear(w / "lm_head", x, c["vocab_size"], c.get("use_bias_in_output", False)) * output_scale(c)
    logits = soft_cap(logits, c.get("final_logit_softcapping"))

    total = (cross_entropy(logits, batch["labels"]) * mask).sum()
    loss = total / len(ids) * c.get("loss_weight", 1) if c.get("loss_scaling") == "batch_size" else total / mask.sum()
    return logits, loss + balancing_loss(c["moe"], routes, mask) if routes else loss
