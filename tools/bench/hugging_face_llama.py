"""Compiles transformers' own LLaMA at the size of Llama 2 7B, and prints what that took on the host as JSON."""

import argparse
import json
import resource
import time

START_SECONDS = time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--model_dir", default="model_dir")
    arguments = parser.parse_args()

    # Importing them counts too.
    import torch
    import waferloom
    import waferloom.pytorch as cstorch
    from transformers import LlamaConfig, LlamaForCausalLM

    backend = cstorch.backend("CSX", compile_only=True)
    config = LlamaConfig.from_dict({"num_hidden_layers": arguments.layers, "max_position_embeddings": arguments.length})
    with backend.device:
        model = LlamaForCausalLM(config)
    ids = torch.zeros(arguments.batch, arguments.length, dtype=torch.long)
    waferloom.Trainer(
        backend=backend,
        model_dir=arguments.model_dir,
        model=model,
        optimizer=cstorch.optim.AdamW(model.parameters(), lr=3e-4),
        precision=waferloom.MixedPrecision(max_gradient_norm=1.0),
        seed=1,
    ).fit([{"input_ids": ids, "labels": ids}])
    figures = {
        "parameters": model.num_parameters(),
        "seconds": time.perf_counter() - START_SECONDS,
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
