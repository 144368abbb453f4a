"""Checks the reference against Model Zoo's values, then writes tests/data/variants/ from variants.yaml."""

import sys
import zlib
from pathlib import Path

import torch
import yaml
from decoder import decoder
from encoders import bert, t5, vit
from layers import Weights
from safetensors.torch import load_file, save_file

HERE = Path(__file__).resolve().parent
DATA = HERE.parent / "data"
GOLDEN = [
    "bert",
    "bloom",
    "btlm",
    "falcon",
    "gemma2",
    "gpt2",
    "gptj",
    "llama",
    "mistral",
    "mixtral",
    "starcoder",
    "t5",
    "vit",
]
MODELS = {"bert": bert, "t5": t5, "transformer": t5, "vision_transformer": vit}
TOLERANCE = 1e-5


def evaluate(config, given, batch):
    """The contents of weights.safetensors and of expected.safetensors."""
    w = Weights(given)
    logits, loss = MODELS.get(config["name"], decoder)(config, w, batch)
    loss.backward()
    results = {"logits": logits, "loss": loss} | {f"grad.{key}": value.grad for key, value in w.parameters.items()}
    return for_file(w.state), for_file(results) | {f"batch.{key}": value for key, value in batch.items()}


def for_file(tensors):
    return {key: value.detach().float().contiguous().clone() for key, value in tensors.items()}


def check(folder):
    """Exits unless the reference gives the names, shapes and values that `folder` holds."""
    config = yaml.safe_load((folder / "model.yaml").read_text())["model"]
    weights, expected = load_file(folder / "weights.safetensors"), load_file(folder / "expected.safetensors")
    batch = {key.removeprefix("batch."): value for key, value in expected.items() if key.startswith("batch.")}
    state, results = evaluate(config, weights, batch)
    try:
        torch.testing.assert_close(state | results, weights | expected, rtol=0, atol=TOLERANCE)
    except AssertionError as error:
        sys.exit(f"The reference disagrees with {folder}: {error}")
    print(f"{folder.name}: agrees within {max((results[key] - expected[key]).abs().max() for key in expected):.1e}")


def make_tensor(spec):
    if isinstance(spec, list):
        tensor = torch.tensor(spec)
    elif "below" in spec:
        tensor = torch.randint(spec["below"], spec["shape"])
    else:
        tensor = torch.randn(spec["shape"], dtype=torch.float32)
    return tensor.float() if tensor.is_floating_point() else tensor.int()


def write(folder, variant):
    torch.manual_seed(zlib.crc32(folder.name.encode()))  # By name, so that a new variant changes no other.
    batch = {key: make_tensor(spec) for key, spec in variant["batch"].items()}
    state, results = evaluate(variant["model"], {}, batch)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.yaml").write_text(yaml.safe_dump({"model": variant["model"]}, sort_keys=False))
    save_file(state, folder / "weights.safetensors")
    save_file(results, folder / "expected.safetensors")
    print(f"{folder.name}: written, loss {results['loss']:.4f}")


def main():
    torch.set_default_dtype(torch.float64)  # Leaves a test's whole tolerance to the code under test.
    for name in GOLDEN:
        check(DATA / "modelzoo" / f"tiny_{name}")
    for name, variant in yaml.safe_load((HERE / "variants.yaml").read_text())["variants"].items():
        write(DATA / "variants" / name, variant)


if __name__ == "__main__":
    main()
