"""`./dev bench hardware`: the estimate of a whole step against published runs, as the tables of docs/accuracy.md."""

import argparse
import json
import os
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from compiles import Settings, compile_only, params_for

PUBLISHED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
HEADINGS = {"fitted": "Fitted", "checked": "Checked", "shown": "Held to nothing", "pipelined": "As a pipeline"}


def report_on(run: Settings, changes: dict[str, float]) -> Settings:
    described = PUBLISHED["models"][run["model"]]
    params = params_for(described["model"], run["batch"], described.get("data"))
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump({"version": 1, "name": "trial", "base": run["wafer"], **changes}, file)
        file.flush()
        flags = ["--wafer", file.name if changes else run["wafer"], "--num_csx", str(run.get("systems", 1))]
        flags += ["--execution_strategy", "pipeline"] if run["role"] == "pipelined" else []
        return compile_only(params, flags, evaluates=run.get("evaluates", False)).report


def error_of(run: Settings, report: Settings) -> float:
    return float(report["estimate"]["samples_per_second"] / run["rate"] - 1)


def format_rate(rate: float) -> str:
    return f"{rate:,.5g}" if rate < 10_000 else f"{rate:,.0f}"


def row_of(name: str, run: Settings, report: Settings) -> str:
    estimate = report["estimate"]
    error = error_of(run, report)
    verdict = run.get("note") or f"{run['tolerance']:.0%}" + ("" if is_met(run, report) else " MISSED")
    cells = [
        name,
        run["source"],
        format_rate(run["rate"]),
        format_rate(estimate["samples_per_second"]),
        f"{error:+.0%}",
    ]
    cells += [str(report["micro_batch_size"]), estimate["bound_by"].replace("_", " "), verdict]
    return "| " + " | ".join(cells) + " |"


def is_met(run: Settings, report: Settings) -> bool:
    return bool(abs(error_of(run, report)) <= run.get("tolerance", float("inf")))


def setting(text: str) -> tuple[str, float]:
    key, value = text.split("=")
    return key, float(value)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench hardware", description=__doc__)
    parser.add_argument("runs", nargs="*", default=["*"], help="globs on the names of runs, or a role")
    parser.add_argument("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help="a wafer value")
    arguments = parser.parse_args()
    runs = {
        name: run
        for name, run in PUBLISHED["runs"].items()
        if any(glob == run["role"] or fnmatch(name, glob) for glob in arguments.runs)
    }
    if not runs:
        parser.error(f"no run matches; they are {', '.join(PUBLISHED['runs'])}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        reports = dict(zip(runs, pool.map(lambda run: report_on(run, dict(arguments.set)), runs.values()), strict=True))

    for role, heading in HEADINGS.items():
        if rows := [row_of(name, run, reports[name]) for name, run in runs.items() if run["role"] == role]:
            last = "Why" if role == "shown" else "Allowed"
            print(f"\n{heading}, in samples a second:\n")
            print(f"| Run | Source | Measured | Estimated | Error | Micro-batch | Bound by | {last} |")
            print("|---" * 8 + "|", *rows, sep="\n")
    return 0 if all(is_met(run, reports[name]) for name, run in runs.items()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
