"""Runs `waferloom --compile_only` on a model given as data, for the benchmarks beside this file."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Settings = dict[str, Any]


@dataclass(frozen=True)
class Compile:
    report: Settings
    executable: bytes
    host_seconds: float
    peak_host_bytes: int
    log: str
    page: bytes


def params_for(model: Settings, batch: int, data: Settings | None = None, micro_batch: int | None = None) -> Settings:
    """Trains and validates as Model Zoo's large configs do: AdamW, cbfloat16, a dynamic loss scale and clipping."""
    loader = {"data_processor": "RandomDataProcessor", "num_samples": batch} if data is None else data
    loader = {**loader, "batch_size": batch}
    init = {
        "seed": 1,
        "model": model,
        "optimizer": {"AdamW": {"lr": 1e-4, "weight_decay": 0.1}},
        "precision": {"fp16_type": "cbfloat16", "loss_scaling_factor": "dynamic", "max_gradient_norm": 1.0},
        "loop": {"max_steps": 1000},
        "callbacks": [{"GlobalFlags": {"csx.performance.micro_batch_size": micro_batch or "auto"}}],
    }
    return {"trainer": {"init": init, "fit": {"train_dataloader": loader}, "validate": {"val_dataloader": loader}}}


def verdict(claim: str, *, is_met: bool) -> bool:
    print(f"{claim}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def with_validation(params: Settings) -> Settings:
    trainer = params["trainer"]
    return {"trainer": {**trainer, "fit": {**trainer["fit"], **trainer["validate"]}}}


def compile_only(params: Settings, flags: Sequence[str] = (), *, evaluates: bool = False) -> Compile:
    """In a new folder, so that nothing comes from a cache."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "params.yaml").write_text(json.dumps(params))
        command = ["validate" if evaluates else "fit", "params.yaml", "--compile_only", "-o", ".", *flags]
        start = time.perf_counter()
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [os.environ.get("WAFERLOOM", "waferloom"), *command], cwd=folder, stdout=log, stderr=log
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise SystemExit(f"waferloom exited with {process.returncode}:\n{(folder / 'log').read_text()}")
        graph = "eval" if evaluates else "train"
        report = json.loads((folder / "report" / f"{graph}.json").read_text())
        executable = (folder / "compile" / f"{graph}.wlx").read_bytes()
        page = (folder / "report" / "index.html").read_bytes()
        return Compile(report, executable, seconds, usage.ru_maxrss * 1024, (folder / "log").read_text(), page)
