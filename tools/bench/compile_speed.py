"""`./dev bench compile`: the host time and memory of `fit --compile_only` on full-size models, from an empty cache."""

from compiles import Compile, Settings, compile_only, params_for, verdict, with_validation
from published_runs import PUBLISHED

GIB = 2**30
LLAMA2_7B: Settings = PUBLISHED["models"]["llama2-7b"]["model"]
LLAMA3_405B: Settings = {
    **PUBLISHED["models"]["llama3-8b"]["model"],
    "hidden_size": 16384,
    "filter_size": 53248,
    "num_hidden_layers": 126,
    "num_heads": 128,
    "max_position_embeddings": 131072,
}


def compile_both_graphs(model: Settings, batch: int, micro_batch: int | None = None) -> Compile:
    absent = {"data_processor": "GptHDF5MapDataProcessor", "data_dir": "absent"}
    return compile_only(with_validation(params_for(model, batch, absent, micro_batch)))


def is_within(name: str, compiled: Compile, seconds: float, gib: float) -> bool:
    used_gib = compiled.peak_host_bytes / GIB
    return verdict(
        f"{name}: {compiled.host_seconds:.1f} s and {used_gib:.2f} GiB; target {seconds} s and {gib} GiB",
        is_met=compiled.host_seconds <= seconds and used_gib <= gib,
    )


def main() -> int:
    print("Host time to trace, place and report the training and the evaluation graph")
    first, second = (compile_both_graphs(LLAMA2_7B, 1024) for _ in range(2))
    met = [
        is_within("Llama 2 7B", max(first, second, key=lambda each: each.host_seconds), 10, 1.5),
        verdict("Two compiles give the same bytes", is_met=first.executable == second.executable),
        is_within("Llama 3.1 405B at 128k", compile_both_graphs(LLAMA3_405B, 2, 1), 60, 4),
    ]
    few, many = (compile_both_graphs({**LLAMA2_7B, "num_hidden_layers": count}, 1024) for count in (16, 160))
    ratio = many.host_seconds / few.host_seconds
    met.append(verdict(f"160 layers take {ratio:.1f} times as long as 16; target 12", is_met=ratio <= 12))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
