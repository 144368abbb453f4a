"""The models of `./dev bench train`, described once for all its contenders."""

from dataclasses import dataclass

from compiles import Settings

RATE = 1e-3
WEIGHT_DECAY = 0.1
MAX_GRADIENT_NORM = 1.0
THREADS = 2


@dataclass(frozen=True)
class Case:
    #: The `model` section of a config. ResNet-18 has none, and comes from torchvision.
    model: Settings
    batch: int
    #: The most that a step may take, against the faster of eager PyTorch and `torch.compile`.
    target: float = 1.0

    def params(self, *, threads: int = THREADS, bfloat16: bool = False, wafers: int = 1) -> Settings:
        precision = {"fp16_type": "bfloat16"} if bfloat16 else {"enabled": False}
        init = {
            "seed": 1,
            "backend": {"threads": threads, "cluster_config": {"num_csx": wafers}},
            "model": self.model,
            "optimizer": {"AdamW": {"lr": RATE, "weight_decay": WEIGHT_DECAY}},
            "precision": {**precision, "max_gradient_norm": MAX_GRADIENT_NORM},
            "loop": {"max_steps": 1},
        }
        data = {"data_processor": "RandomDataProcessor", "num_samples": 8 * self.batch, "batch_size": self.batch}
        return {"trainer": {"init": init, "fit": {"train_dataloader": data}}}


def gpt(layers: int, width: int, heads: int, vocabulary: int, length: int) -> Settings:
    return {
        "name": "gpt2",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "filter_size": 4 * width,
        "num_heads": heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": length,
        "dropout_rate": 0.0,
        "attention_dropout_rate": 0.0,
    }


LLAMA: Settings = {
    **gpt(layers=4, width=384, heads=6, vocabulary=2048, length=256),
    "name": "llama",
    "filter_size": 1024,
    "position_embedding_type": "rotary",
    "rotary_dim": 64,
    "norm_type": "rmsnorm",
    "attention_module": "multiquery_attention",
    "extra_attention_params": {"num_kv_groups": 2},
    "use_projection_bias_in_attention": False,
    "use_ffn_bias_in_attention": False,
    "use_ffn_bias": False,
    "nonlinearity": "swiglu",
    "share_embedding_weights": False,
}

CASES = {
    "gpt-0.8M": Case(gpt(layers=4, width=128, heads=4, vocabulary=256, length=64), batch=12),
    "gpt-11M": Case(gpt(layers=6, width=384, heads=6, vocabulary=256, length=256), batch=8, target=0.95),
    "gpt-124M": Case(gpt(layers=12, width=768, heads=12, vocabulary=50257, length=256), batch=2, target=0.95),
    "llama-8M": Case(LLAMA, batch=8),
    "mlp": Case({"name": "fc_mnist", "hidden_sizes": [256, 128], "activation_fn": "relu"}, batch=100),
    "resnet-18": Case({"name": "resnet18"}, batch=16),
}
