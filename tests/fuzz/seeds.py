"""Small sound files for the fuzzer to start from, by reader, and the words that their formats know."""

import gzip
import io
import re
import struct
import subprocess
from pathlib import Path

import h5py
import numpy as np
import safetensors.numpy
import torch
import waferloom.pytorch as cstorch

ROOT = Path(__file__).parents[2]
EXTREMES = ["0", "-1", "2147483647", "4294967296", "9007199254740993", "9223372036854775807", "1e38", "1e999", "NaN"]
MLP = """
trainer:
  init:
    model: {name: fc_mnist, hidden_sizes: [2]}
    optimizer: {SGD: {}}
    loop: {max_steps: 1}
    callbacks: [GlobalFlags: {csx.performance.micro_batch_size: 2}]
  fit:
    train_dataloader: {data_processor: RandomDataProcessor, batch_size: 4}
"""


def files(*patterns):
    return [path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def config(_):
    wafers = [re.sub(rb"(?m) *#.*", b"", text).lstrip() for text in files("wafers/*.yaml")]
    return files("examples/*.yaml", "examples/models/*.yaml", "tests/tools/*.yaml") + wafers


def csv(_):
    rows = "tokens,segment_ids,is_random_next\n" + """"['a', ""it's"", '\\u00e9\\x41\\n']","[0, 1.0, True]",1\n""" * 3
    return [b"a.csv 3\n\f" + rows.replace("\n", "\r\n").encode(encoding) for encoding in ("utf-8-sig", "utf-16")]


def executable(folder):
    (folder / "mlp.yaml").write_text(MLP)
    for flags in (["--grid", "2x3"], ["--grid", "12x12", "--execution_strategy", "pipeline"]):
        command = ["waferloom", "fit", "mlp.yaml", "--compile_only", *flags]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    whole = [path.read_bytes() for path in sorted(folder.glob("model_dir/compile/entries/*.wlx"))]
    # The first entry of the envelope, behind its 16-bit length.
    contents = [re.match(rb"(?s).\x68contents\x59(..)(.*)", file).groups() for file in whole]
    return whole[:1] + [rest[: int.from_bytes(length)] for length, rest in contents]


def idx(_):
    images = struct.pack(">4I", 0x803, 2, 3, 2) + bytes(range(12))
    return [images, gzip.compress(images, mtime=0), struct.pack(">2I", 0x801, 3) + b"\1\2\3"]


def kgraph(_):
    return files("examples/contest/*.kgraph")


def mdl(folder):
    weight = torch.ones(2, 3)
    state = {"weight": weight, "half": torch.ones(2).bfloat16(), "list": [1, 0.5, None, "text"], "ints": {0: True}}
    cstorch.save(state, folder / "a.mdl")
    return [(folder / "a.mdl").read_bytes()]


def mdl_records(folder):
    mdl(folder)
    with h5py.File(folder / "a.mdl") as file:
        # Without our own mark, the records need match no checksum.
        texts = {name: text for name, text in file.attrs.items() if isinstance(text, str) and "waferloom" not in name}
    others = [
        '"__TYPE__": "LinkedObject", "key": "weight"',
        '"__TYPE__": "DeferredFullTensor", "shape": [2, 3], "dtype": "torch.int32", "fill_value": 1.5',
        '"__TYPE__": "NumpyArraySerializer", "is_bfloat16": true',
    ]
    variants = [texts] + [texts | {"half.__metadata__": f'{{"half.__metadata__": {{{each}}}}}'} for each in others]
    return ["".join(f"{name}\n{text}\n" for name, text in each.items()).encode() for each in variants]


def safetensors_files(_):
    tensors = {"a": np.ones((2, 3), "f4"), "b": np.zeros((0, 2), "i8"), "c": np.array(True)}
    return [safetensors.numpy.save(tensors, {"format": "pt"}), safetensors.numpy.save({"a": np.ones(1, "f2")})]


def shards(_):
    seeds = []
    for options in ({}, {"compression": "gzip", "chunks": (2, 3, 4)}):
        with h5py.File(stream := io.BytesIO(), "w") as file:
            file.attrs["n_examples"] = 5
            file.create_dataset("data", data=np.arange(60, dtype="i4").reshape(5, 3, 4), **options)
        seeds.append(stream.getvalue())
    return seeds


def tokens(_):
    seeds = [np.arange(9, dtype="u2").tobytes()]
    for array in (np.arange(9, dtype="u2"), np.ones((2, 3), "f2"), np.ones((2, 1, 2), "u8"), np.zeros((0, 4), bool)):
        np.save(stream := io.BytesIO(), array)
        seeds.append(stream.getvalue())
    return seeds


MAKERS = {"config": config, "csv": csv, "executable": executable, "idx": idx, "kgraph": kgraph, "mdl": mdl}
MAKERS |= {"mdl-records": mdl_records, "safetensors": safetensors_files, "shards": shards, "tokens": tokens}


def words(reader):
    """The configs' come from the reference, since yaml-cpp's comparisons are not instrumented."""
    if reader != "config":
        return EXTREMES
    names = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "keys.md").read_text()))
    return [
        *EXTREMES,
        "null",
        "true",
        "[]",
        "{}",
        "<<: *a",
        "&a ",
        *(f"{name}: " for name in sorted(names)),
        *sorted(names),
    ]
