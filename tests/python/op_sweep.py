"""Runs PyTorch's OpInfo database on csx against the CPU, and writes docs/ops.md from the verdicts.

python tests/python/op_sweep.py --write        all entries, and the page
python tests/python/op_sweep.py NAME...        some entries, with details
"""

import argparse
import json
import os
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
import waferloom
import waferloom.pytorch as cstorch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

PAGE = Path(__file__).parents[2] / "docs" / "ops.md"
GRID = "5x3"
TYPES = {"float32": torch.float32, "int64": torch.int64, "bool": torch.bool}
ENTRIES = {entry.full_name: entry for entry in op_db}


class WrongError(Exception):
    pass


class NotingChance(TorchDispatchMode):
    draws = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        is_seeded = torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op.name()
        self.draws |= is_seeded
        return op(*args, **(kwargs or {}))


def mirrored(value, device, real_type):
    """With the same strides and offset. The clone makes it an activation, so that ops on it run on the grid."""
    if isinstance(value, torch.device) or (isinstance(value, str) and value == "cpu"):
        return device
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        raise waferloom.UnsupportedError("sparse tensors")
    storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage())
    if value.is_contiguous() and value.numel() == storage.numel():
        storage = storage.view(value.shape)
    whole = storage.to(device, real_type if value.dtype == torch.float32 else value.dtype).clone()
    view = whole.as_strided(value.shape, value.stride(), value.storage_offset() if value.numel() else 0)
    return view.detach().requires_grad_(value.requires_grad)


def results_on(device, entry, sample, real_type=torch.float32):
    """The outputs, and then the gradients of an uneven weighting of them."""
    first, args, kwargs = tree_map(
        lambda value: mirrored(value, device, real_type),
        (sample.input, sample.args, sample.kwargs),
        is_leaf=lambda value: isinstance(value, torch.Size),
    )
    if entry.name == "tensor_split":  # PyTorch wants these indices on the host.
        args = sample.args
    leaves = [leaf for leaf in tree_leaves((first, args, kwargs)) if getattr(leaf, "requires_grad", False)]
    output = entry(first, *args, **kwargs)
    if entry.name in ("topk", "kthvalue") and not first.is_floating_point():
        output = output.values, named_by(output.indices, first, *args[1:2], **kwargs)
    outputs = [leaf.clone() if isinstance(leaf, torch.Tensor) else leaf for leaf in tree_leaves(output)]
    varying = [leaf for leaf in tree_leaves(sample.output_process_fn_grad(output)) if getattr(leaf, "requires_grad", 0)]
    if not varying or not leaves:
        return outputs
    weights = [torch.arange(1, leaf.numel() + 1).sin().view(leaf.shape).to(leaf.device, leaf.dtype) for leaf in varying]
    return [*outputs, *torch.autograd.grad(varying, leaves, weights, allow_unused=True, materialize_grads=True)]


def named_by(indices, tensor, dim=-1, **_):
    """Integers have ties, and which of those the CPU picks is arbitrary."""
    return tensor.gather(dim, indices if indices.dim() == tensor.dim() else indices.unsqueeze(dim))


def require_same(actual, expected, compares_values, more_exact):
    """A value may also match float64's, where the CPU's float32 is mostly rounding error."""
    if len(actual) != len(expected):
        raise WrongError(f"{len(actual)} results in place of {len(expected)}")
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        got, wanted = torch.as_tensor(got).detach().cpu(), torch.as_tensor(wanted).detach()
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            raise WrongError(f"result {number} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}")
        if not compares_values or is_close(got, wanted):
            continue
        if wanted.dtype != torch.float32 or not is_close(got, more_exact()[number].detach().float()):
            raise WrongError(f"result {number} is up to {(got.double() - wanted.double()).abs().max():.3g} off")


def is_close(got, wanted):
    if not wanted.is_floating_point() or wanted.numel() == 0:
        return got.equal(wanted)
    largest = float(wanted.nan_to_num(0, 0, 0).abs().max())
    return got.allclose(wanted, rtol=1e-4, atol=1e-5 * max(1, largest), equal_nan=True)


def has_no_elements(sample):
    leaves = tree_leaves((sample.input, sample.args, sample.kwargs))
    return any(isinstance(leaf, torch.Tensor) and leaf.numel() == 0 for leaf in leaves)


def samples_of(entry, dtype):
    torch.manual_seed(0)
    differentiates = (
        entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu") and dtype.is_floating_point
    )
    return entry.sample_inputs("cpu", dtype, requires_grad=differentiates)


def verdict_on(name, dtype, most_samples=None):
    """One of "pass", "random", "host", "absent", "refused: OP" and "wrong: DETAILS"."""
    entry = ENTRIES[name]
    if dtype not in entry.supported_dtypes("cpu") or name.startswith("jiterator"):  # Those run on CUDA alone.
        return "absent"
    seen = set()
    refusal = None
    for number, sample in enumerate(samples_of(entry, dtype)):
        if name in ("sort", "argsort") and not sample.kwargs.get("stable"):
            # Otherwise the CPU's order of equal elements is arbitrary.
            sample.kwargs |= dict(zip(("dim", "descending"), sample.args, strict=False)) | {"stable": True}
            sample.args = ()
        if most_samples is not None and number >= most_samples:
            break
        try:
            with NotingChance() as chance:
                results_on("cpu", entry, sample)
            expected = results_on("cpu", entry, sample)
        except waferloom.UnsupportedError as error:
            return f"refused: {error}"
        compares_values = not chance.draws and "empty" not in name
        try:
            actual = results_on("csx", entry, sample)
            require_same(actual, expected, compares_values, partial(results_on, "cpu", entry, sample, torch.float64))
        except NotImplementedError as error:
            op = (
                ["float64 or complex"]
                if re.search("but no (Double|Complex)", str(error))
                else re.findall(r"aten::\w+", str(error))
            )
            if not op:
                return f"wrong: sample {number} is refused without a name: {error}"
            refusal = refusal or (None if has_no_elements(sample) else f"refused: {op[0]}")
            if refusal and not seen:
                break
            continue
        except Exception as error:  # noqa: BLE001  Any other failure is a verdict too.
            return f"wrong: sample {number}: {type(error).__name__}: {error} for {sample.summary()}"
        is_on_device = any(isinstance(result, torch.Tensor) and not result.is_cpu for result in actual)
        seen.add("host" if not is_on_device else "pass" if compares_values else "random")
    return refusal or next((verdict for verdict in ("random", "pass") if verdict in seen), "host")


def prepare():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cstorch.backend("CSX", grid=GRID, threads=1)


def serve(names):
    prepare()
    for name in names:
        print(json.dumps({label: verdict_on(name, dtype) for label, dtype in TYPES.items()}), flush=True)


def sweep(names):
    """In other processes, so that a crash is a verdict too."""

    def work(share):
        verdicts = {}
        while left := share[len(verdicts) :]:
            worker = subprocess.run(
                [sys.executable, __file__, "--serve", *left], capture_output=True, text=True, check=False
            )
            lines = [line for line in worker.stdout.splitlines() if line.startswith("{")]
            verdicts |= dict(zip(left, map(json.loads, lines), strict=False))
            if len(lines) < len(left):
                crash = f"wrong: crashed with status {worker.returncode}: {worker.stderr[-300:]}"
                verdicts[left[len(lines)]] = dict.fromkeys(TYPES, crash)
        return verdicts

    jobs = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(jobs) as pool:
        shares = list(pool.map(work, [names[start::jobs] for start in range(jobs)]))
    return {name: shares[number % jobs][name] for number, name in enumerate(names)}


def faults_in(verdicts):
    return [
        f"{name} {label}: {text}"
        for name, row in verdicts.items()
        for label, text in row.items()
        if text.startswith("wrong")
    ]


def page_of(verdicts):
    def cell(verdict):
        words = {"pass": "yes", "random": "random", "absent": "", "host": ""}
        return words.get(verdict, re.sub(r"refused: (aten::)?(.*)", r"no: `\2`", verdict))

    rows = {
        name: row
        for name, row in sorted(verdicts.items(), key=lambda item: item[0].lower())
        if any(map(cell, row.values()))
    }
    counts = {label: sum(row[label] == "pass" for row in rows.values()) for label in TYPES}
    refused = sum(row["float32"].startswith("refused") for row in rows.values())
    lines = [
        "# Ops",
        "",
        f"`./dev run python tests/python/op_sweep.py --write` writes this page. It runs PyTorch {torch.__version__}'s OpInfo",
        f"database on a {GRID} grid, against the CPU. In float32, {counts['float32']} entries pass and {refused} are refused;",
        f"{counts['int64']} pass in int64 and {counts['bool']} in bool. None gives a wrong value.",
        "",
        "| Cell | Means |",
        "|---|---|",
        "| yes | Every sample that has elements matches, with its gradients: within 1e-4 of the value, plus 1e-5 of the tensor's largest or of 1. So does one that matches the CPU's float64 |",
        "| random | It runs, and gives the CPU's shapes and types. The values are random or unset, and are not compared |",
        "| no | At least one sample, or its gradient, is refused for this op or type |",
        "| empty | The CPU lacks the type too, or the entry leaves no tensor on the device |",
        "",
        "[The Python guide](python.md#ops) says what some of them cost.",
        "",
        f"| Entry | {' | '.join(TYPES)} |",
        "|---|---|---|---|",
        *(f"| `{name}` | {' | '.join(map(cell, row.values()))} |" for name, row in rows.items()),
    ]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.names)
    verdicts = sweep(arguments.names or list(ENTRIES))
    if arguments.write and not faults_in(verdicts):
        PAGE.write_text(page_of(verdicts))
    else:
        print(*(f"{name}: {json.dumps(row)}" for name, row in verdicts.items()), sep="\n")
    return 1 if faults_in(verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
