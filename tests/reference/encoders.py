"""The models with an encoder: BERT, T5 (also under the name `transformer`) and the vision transformer."""

from functools import partial

import torch
import torch.nn.functional as F
from layers import (
    ACTIVATIONS,
    attention,
    cross_entropy,
    distances,
    feed_forward,
    linear,
    mask_bias,
    norm,
    position_table,
    relative_bias,
)


def stack(c, w, x, depth, bias, memory=None, memory_bias=None):
    """Encoder layers or, given a `memory` to attend to, decoder layers."""
    for i in range(depth):
        layer = w / f"layers.{i}"
        steps = [partial(attention, c, layer / "self_attn", bias=bias)]
        if memory is not None:
            steps.append(partial(attention, c, layer / "multihead_attn", bias=memory_bias, memory=memory))
        steps.append(partial(feed_forward, c, layer / "ffn.ffn"))
        for number, step in enumerate(steps, 1):
            normalize = partial(norm, c, layer / f"norm{number}")
            x = x + step(normalize(x)) if c["norm_first"] else normalize(x + step(x))
    return norm(c, w / "norm", x) if c["use_final_layer_norm"] else x


def pool(c, w, x):
    activation = ACTIVATIONS[c.get("pooler_nonlinearity", c["nonlinearity"])]
    return activation(linear(w / "pooler.pooler.ffn.0.linear_layer", x[:, 0], c["hidden_size"]))


def bert(config, w, batch):
    c = {"norm_type": "layernorm", "norm_first": False, "use_final_layer_norm": False} | config
    c["nonlinearity"] = c.get("encoder_nonlinearity", "gelu")
    encoder, embedding, head = w / "bert_encoder", w / "bert_encoder.embedding_layer", w / "bert_mlm_head"
    ids, width, pad = batch["input_ids"], c["hidden_size"], c.get("pad_token_id", 0)

    words = embedding.parameter("word_embeddings.weight", c["vocab_size"], width)
    positions, rows = torch.arange(ids.shape[1]), c["max_position_embeddings"]
    if c.get("mask_padding_in_positional_embed"):
        positions, rows = torch.where(ids == pad, pad, positions + 1 + pad), rows + 1 + pad
    x = F.embedding(ids, words, padding_idx=pad) + position_table(embedding, "learned", rows, width)[positions]
    if not c.get("disable_nsp"):
        x = x + embedding.parameter("segment_embeddings.weight", 2, width)[batch["token_type_ids"]]
    x = norm(c, encoder / "embed_ln_f", x)
    bias = mask_bias(batch["attention_mask"][:, None, None, :])
    x = stack(c, encoder / "transformer_encoder", x, c["num_hidden_layers"], bias)

    y = x[torch.arange(len(x))[:, None], batch["masked_lm_positions"]]
    y = ACTIVATIONS[c["nonlinearity"]](linear(head / "mlm_transform.ffn.ffn.0.linear_layer", y, width))
    head.tie("classifier.ffn.0.linear_layer.weight", words)
    logits = linear(head / "classifier.ffn.0.linear_layer", norm(c, head / "mlm_transform.ln", y), c["vocab_size"])

    losses = cross_entropy(logits, batch["labels"], c.get("label_smoothing", 0)) * batch["masked_lm_mask"]
    loss = (losses * batch.get("mlm_loss_scale", c.get("mlm_loss_weight", 1))).sum() / len(ids)
    if not c.get("disable_nsp"):
        follows = linear(w / "bert_cls_head.classifier.ffn.0.linear_layer", pool(c, encoder, x), 2)
        loss = loss + cross_entropy(follows, batch["next_sentence_label"][:, 0]).mean()
    return logits, loss


def t5(config, w, batch):
    c = {
        "norm_type": "rmsnorm",
        "norm_first": config.get("use_pre_encoder_decoder_layer_norm", True),
        "use_final_layer_norm": True,
        "hidden_size": config["d_model"],
        "filter_size": config["d_ff"],
        "nonlinearity": config.get("encoder_nonlinearity", "relu"),
        "attention_inner_dim": config["num_heads"] * config["d_kv"],
        "attention_type": "scaled_dot_product" if config.get("use_transformer_initialization") else "dot_product",
        "use_ffn_bias": False,
        "use_projection_bias_in_attention": False,
        "use_ffn_bias_in_attention": False,
        "tgt_vocab_size": config["src_vocab_size"],
    } | config
    width, kind, extra = c["d_model"], c.get("position_embedding_type", "relative"), c.get("extra_ids", 0)

    def embed(w, side, ids):
        """The word table, the embedded tokens and the bias of self-attention."""
        words, length = w.parameter("word_embeddings.weight", c[f"{side}_vocab_size"] + extra, width), ids.shape[1]
        if kind == "relative":
            bias = relative_bias(w, c["relative_attention_num_buckets"], c["num_heads"], length, causal=side == "tgt")
            return words, words[ids], bias
        return words, words[ids] + position_table(w, kind, c[f"{side}_max_position_embeddings"], width)[:length], 0

    padding = mask_bias(batch["attention_mask"][:, None, None, :])
    words, x, bias = embed(w / "encoder_embeddings", "src", batch["input_ids"])
    memory = stack(c, w / "encoder", x, c["encoder_num_hidden_layers"], bias + padding)
    if c.get("share_encoder_decoder_embedding", True):
        w.tie("decoder_embeddings.word_embeddings.weight", words)
    words, x, bias = embed(w / "decoder_embeddings", "tgt", batch["decoder_input_ids"])
    bias = bias + mask_bias(distances(x.shape[1]) >= 0)
    x = stack(c, w / "decoder", x, c["decoder_num_hidden_layers"], bias, memory, padding)
    if c.get("share_embedding_weights", True):
        w.tie("lm_head.weight", words)
        x = x * width**-0.5
    logits = linear(w / "lm_head", x, len(words), bias=False)

    mask, scaling = batch["decoder_attention_mask"], c.get("mlm_loss_scaling", "batch_size")
    losses = cross_entropy(logits, batch["labels"], c.get("label_smoothing", 0)) * mask
    if scaling == "num_masked":
        return logits, losses.sum() / mask.sum()
    weight = batch["loss_weight"] if scaling == "precomputed_num_masked" else c.get("lm_loss_weight", 1)
    return logits, (losses * weight).sum() / len(mask)


def vit(config, w, batch):
    c = {"norm_type": "layernorm", "nonlinearity": "gelu", "norm_first": True, "use_final_layer_norm": True} | config
    embedding, encoder = w / "vit_model.embedding_layer", w / "vit_model.encoder"
    images, width, (rows, columns) = batch["inputs"].to(torch.get_default_dtype()), c["hidden_size"], c["patch_size"]
    if c.get("use_conv_patchified_embedding"):
        kernel = embedding.parameter("linear_proj.weight", width, images.shape[1], rows, columns)
        x = F.conv2d(images, kernel, embedding.parameter("linear_proj.bias", width), (rows, columns)).flatten(2).mT
    else:
        patches = images.unfold(2, rows, rows).unfold(3, columns, columns).permute(0, 2, 3, 4, 5, 1)
        x = linear(embedding / "linear_proj", patches.flatten(3).flatten(1, 2), width)
    table = embedding.parameter("position_embeddings.weight", x.shape[1] + 1, width)
    token = embedding.parameter("cls_embedding", width) + table[-1]
    x = torch.cat([token.expand(len(x), 1, width), x + table[:-1]], 1)
    if c.get("use_post_embed_layer_norm"):
        x = norm(c, embedding / "post_embed_ln", x)
    x = stack(c, encoder / "transformer_encoder", x, c["num_hidden_layers"], bias=0)
    x = pool(c, encoder, x) if c.get("use_encoder_pooler_layer") else x[:, 0]
    logits = linear(w / "classifier.classifier.ffn.0.linear_layer", x, c["num_classes"])
    return logits, cross_entropy(logits, batch["labels"]).mean()
