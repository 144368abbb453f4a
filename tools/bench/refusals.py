"""Gives `waferloom` input beyond each of its limits, and fails unless it refuses within 2 s and 1 GiB of the host."""

import gzip
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

LONGEST_SECONDS = 2
MOST_BYTES = 1 << 30
MIB = 1 << 20
GPT = {"name": "gpt2", "vocab_size": 256, "max_position_embeddings": 8, "hidden_size": 8, "filter_size": 8}
GPT |= {"num_heads": 2, "num_hidden_layers": 1}


@dataclass(frozen=True)
class Case:
    name: str
    complaint: str
    words: str
    """The command line."""
    files: dict[str, Callable[[], str | bytes] | int]
    """A number stands for a file of that many bytes, which starts as text and takes no room."""
    status: int = 2

    def write_files(self, folder: Path) -> None:
        for name, make in self.files.items():
            contents = "text" if isinstance(make, int) else make()
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
            if isinstance(make, int):
                os.truncate(folder / name, make)


def params(model: object = GPT, processor: str = "RandomDataProcessor", **loader: object) -> Callable[[], str]:
    init = {"model": model, "optimizer": {"SGD": {}}, "loop": {"max_steps": 1}}
    fit = {"train_dataloader": {"data_processor": processor, "batch_size": 2, **loader}}
    return lambda: json.dumps({"trainer": {"init": init, "fit": fit}})


def yaml_cases() -> Iterator[Case]:
    def multiplied(line: str) -> str:
        return "a0: &a0 {x: 1}\n" + "".join(f"a{i}: &a{i} {line % (f'*a{i - 1},' * 30)}\n" for i in range(1, 12))

    texts: dict[str, tuple[str, Callable[[], str] | int]] = {
        "size": ("larger than 1.0 MiB", 1 << 40),
        "nesting": ("nested more than 32 deep", lambda: "[" * 1_000_000),
        "values": ("more than 100,000 values", lambda: "trainer: [" + "1," * 500_000 + "]"),
        "keys": ("more than 4,096 keys", lambda: "".join(f"k{i}: 1\n" for i in range(49_000))),
        "aliases": ("aliases written out, the file has more than 100,000", lambda: multiplied("[%s]")),
        "merges": ("aliases written out, the file has more than 100,000", lambda: multiplied("{<<: [%s]}")),
        "aliased text": ("more than 1.0 MiB of text", lambda: f"a: &a {'k' * 500_000}\nb: [{'*a,' * 50_000}]"),
        "long key": ("unknown key", lambda: f"trainer:\n  ? {'k' * 900_000}\n  : 1\n"),
        "mistakes": ("there may be more", lambda: "trainer: {}\n" + "".join(f"k{i}: 1\n" for i in range(4000))),
    }
    for name, (complaint, text) in texts.items():
        yield Case(f"YAML: {name}", complaint, "config validate p.yaml", {"p.yaml": text})
    yield Case("YAML: no end", "starts with NUL bytes", "config validate /dev/zero", {})


def model_cases() -> Iterator[Case]:
    vit = {"name": "vision_transformer", "image_size": [MIB, MIB]}
    huge = GPT | {"max_position_embeddings": 1 << 17, "num_heads": 1024, "hidden_size": 1024}
    for name, complaint, config, status in [
        ("layers", "at most 1024", params(GPT | {"num_hidden_layers": 10**6}), 2),
        ("listed layers", "at most 1024 layers", params({"name": "fc_mnist", "hidden_sizes": [8] * 20_000}), 2),
        ("experts", "at most 65536", params(GPT | {"num_hidden_layers": 1024, "moe": {"num_experts": 1024}}), 2),
        ("width", "at most 1048576", params(GPT | {"hidden_size": 2**62}), 2),
        ("patches", "gives 4294967296 patches", params(vit), 2),
        ("image", "at most 2^27 values", params(vit | {"patch_size": [4096, 4096]}), 2),
        ("batch", "at most 16777216", params(batch_size=2**31 - 1), 2),
        ("placed tensor", "which no wafer holds", params(huge, "TextDataProcessor", data_dir="no", batch_size=32), 4),
        ("traced tensor", "2^53 elements", params(huge, "TextDataProcessor", data_dir="no", batch_size=1024), 3),
    ]:
        yield Case(f"model: {name}", complaint, "fit p.yaml --compile_only", {"p.yaml": config}, status)
    wafer = "version: 1\nbase: wse3\nname: wide\nwidth: 2000000000\n"
    yield Case("grid: wafer", "at most 16384", "bench reduce --wafer w.yaml", {"w.yaml": lambda: wafer})
    yield Case("grid: flag", "755x1170", "fit p.yaml --grid 2000000000x2000000000", {"p.yaml": params()})
    yield Case("bench: shape", "2^48 points", "bench gemm --shape 2000000000x2000000000x2000000000", {})


def file_cases() -> Iterator[Case]:
    def safetensors(header: Callable[[], str]) -> Callable[[], bytes]:
        return lambda: struct.pack("<q", len(text := header())) + text.encode()

    def npy() -> bytes:
        return b"\x93NUMPY\1\0v\0{'descr': '<u2', 'fortran_order': False, 'shape': (9223372036854775807, 0), }\n"

    def idx() -> bytes:
        return gzip.compress(struct.pack(">4I", 0x803, *[2**32 - 1] * 3)) + gzip.compress(bytes(16 * MIB)) * 256

    preprocess = "data preprocess a.jsonl -o out --format corpus"
    yield Case("JSON Lines: line", "line of more than 64.0 MiB", preprocess, {"a.jsonl": 1 << 40})
    yield Case("JSON Lines: nesting", "nested too deeply", preprocess, {"a.jsonl": lambda: "[" * 32 * MIB})
    files: dict[str, Callable[[], str | bytes] | int] = {"a.jsonl": lambda: "{}", "t.json": 1 << 40}
    yield Case("tokenizer: size", "larger than 128.0 MiB", f"{preprocess} --tokenizer t.json", files)
    for name, complaint, header in [
        ("nesting", "nested too deeply", lambda: '{"a":' + "[" * 32 * MIB),
        ("tensors", "more than 65,536 keys", lambda: json.dumps(dict.fromkeys(range(MIB)))),
    ]:
        yield Case(f"safetensors: {name}", complaint, "checkpoint info a", {"a": safetensors(header)})
    files = {"p.yaml": params(GPT, "TokenDataProcessor", data_dir="a.npy"), "a.npy": npy}
    yield Case(".npy: shape", "at most 2^48 rows", "fit p.yaml", files)
    mnist = params({"name": "fc_mnist", "hidden_sizes": [8]}, "MNISTDataProcessor", data_dir=".", split="train")
    files = {"p.yaml": mnist, "train-images-idx3-ubyte.gz": idx, "train-labels-idx1-ubyte.gz": idx}
    yield Case("IDX: size", "at most 8.0 GiB", "fit p.yaml", files)
    yield Case("report: size", "larger than 512.0 MiB", "report .", {"report/train.json": 1 << 40})
    yield Case(".kgraph: size", "larger than 4.0 MiB", "place a.kgraph -o a.paint", {"a.kgraph": 1 << 40})


CASES = [*yaml_cases(), *model_cases(), *file_cases()]


def meets_target(case: Case) -> bool:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        case.write_files(Path(folder))
        start = time.monotonic()
        with subprocess.Popen(["waferloom", *case.words.split()], cwd=folder, stdout=log, stderr=log) as process:
            _, ending, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(ending)
        seconds, peak_bytes = time.monotonic() - start, usage.ru_maxrss * 1024
    met = process.returncode == case.status and seconds <= LONGEST_SECONDS and peak_bytes <= MOST_BYTES
    print(
        f"{case.name:<24} exit {process.returncode} {seconds:5.2f} s {peak_bytes / MIB:5.0f} MiB",
        "" if met else "MISSED",
    )
    return met


if __name__ == "__main__":
    sys.exit(min(1, sum(not meets_target(case) for case in CASES)))
