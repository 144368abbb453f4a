"""`./dev bench train`: the host time and memory of a training step on the simulator, beside PyTorch's."""

import argparse
import dataclasses
import functools
import math
import statistics
from collections.abc import Callable

from compiles import verdict
from training_cases import CASES, THREADS
from training_contenders import Contender, Field

MB = 10**6


def race(learners: list[Contender], rounds: int, floor: Contender | None = None) -> None:
    contenders = learners + ([floor] if floor else [])
    for _ in range(rounds):
        for contender in contenders:
            contender.take_turn()
    for each in learners:
        if each.losses[-1] >= each.losses[0]:
            raise SystemExit(f"{each.label} has not learnt: its loss went from {each.losses[0]} to {each.losses[-1]}")
    print(f"  {'':<24}{'median ms':>10}{'10%':>10}{'90%':>10}{'peak MB':>9}{'first step ends, s':>20}")
    for each in contenders:
        low, *_, high = statistics.quantiles(each.seconds, n=10, method="inclusive")
        times = "".join(f"{1000 * seconds:>10.2f}" for seconds in (each.median, low, high))
        print(f"  {each.label:<24}{times}{each.peak_bytes / MB:>9.0f}{each.first_step_seconds:>20.1f}")


def at_most(claim: str, measured: float, target: float, unit: str = "") -> bool:
    return verdict(f"  {claim}: {measured:.2f}{unit}; target at most {target:g}{unit}", is_met=measured <= target)


def against_pytorch(name: str, rounds: int) -> list[bool]:
    case = CASES[name]
    print(f"{name}, batch {case.batch}", flush=True)
    with Field() as field:
        is_built_in = case.model["name"] != "resnet18"
        ours = field.native("CSX", case.params()) if is_built_in else field.python("CSX", "trainer", name)
        eager = field.python("eager", "eager", name)
        compiled = field.python("torch.compile", "compiled", name)
        floor = field.python("floor", "floor", name)
        if ours.parameters != eager.parameters:
            raise SystemExit(f"the models differ: {ours.parameters:,} parameters against {eager.parameters:,}")
        race([ours, eager, compiled], rounds, floor)
        print(f"  CSX over the floor: {ours.median / floor.median:.2f}")
        return [
            at_most("CSX over the faster PyTorch", ours.median / min(eager.median, compiled.median), case.target),
            at_most("Peak memory above eager's", (ours.peak_bytes - eager.peak_bytes) / MB, 300, " MB"),
        ]


def variants(rounds: int) -> list[bool]:
    name = "gpt-11M"
    case = CASES[name]
    print(f"{name} on CSX, varied", flush=True)
    with Field() as field:
        folder = field.new_folder()
        plain = field.native("as above", case.params(), folder)
        cached = field.native("from the cache", case.params(), folder)
        alone = field.native("one thread", case.params(threads=1))
        half = field.native("bfloat16", case.params(bfloat16=True))
        traced = field.python("traced from Python", "traced", name)
        large = field.native("ten times the batch", dataclasses.replace(case, batch=10 * case.batch).params())
        race([plain, alone, half, traced, large], rounds)
        speedup = alone.median / plain.median
        return [
            verdict(f"  Two threads over one, in speed: {speedup:.2f}; target at least 1.7", is_met=speedup >= 1.7),
            at_most("bfloat16 over float32", half.median / plain.median, 1.2),
            at_most("Python over C++", traced.median / plain.median, 1.1),
            at_most("Ten times the batch", large.median / plain.median, 11),
            at_most("The first step starts after", plain.start_seconds, 5, " s"),
            at_most("From the cache", cached.start_seconds, 1.5, " s"),
        ]


def ranks(rounds: int) -> list[bool]:
    name = "gpt-11M"
    case = CASES[name]
    print(f"{name} on CSX, with one thread for each rank", flush=True)
    with Field() as field:
        alone = field.native("one rank, one wafer", case.params(threads=1))
        both = field.native("one rank, two wafers", case.params(threads=1, wafers=2))
        pair = field.native("two ranks, two wafers", case.params(threads=1, wafers=2), ranks=2)
        race([alone, both, pair], rounds)
        if not math.isclose(pair.losses[0], alone.losses[0], abs_tol=1e-4):
            raise SystemExit(f"two ranks have a first loss of {pair.losses[0]}, and one has {alone.losses[0]}")
        speedup = min(alone.median, both.median) / pair.median
        claim = f"  Two ranks over the faster single one, in speed: {speedup:.2f}; target at least 1.7"
        return [verdict(claim, is_met=speedup >= 1.7)]


def steady_memory() -> list[bool]:
    print("gpt-0.8M on CSX, for 1,000 more steps after the first 10", flush=True)
    with Field() as field:
        ours = field.native("CSX", CASES["gpt-0.8M"].params())
        ours.step(10)
        ours.forget_peak()
        before = ours.peak_bytes
        ours.step(1000)
        return [at_most("Growth of peak memory", 100 * (ours.peak_bytes / before - 1), 1, "%")]


def main() -> int:
    subjects: dict[str, Callable[[int], list[bool]]] = {
        name: functools.partial(against_pytorch, name) for name in CASES
    }
    subjects |= {"variants": variants, "ranks": ranks, "memory": lambda _: steady_memory()}
    parser = argparse.ArgumentParser(prog="./dev bench train", description=__doc__)
    parser.add_argument("subjects", nargs="*", metavar="SUBJECT", help=f"any of {', '.join(subjects)}; by default all")
    parser.add_argument("--rounds", type=int, default=21, help="turns that each contender takes (default: 21)")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.subjects) - set(subjects)):
        parser.error(f"there is no '{unknown[0]}'; choose from {', '.join(subjects)}")
    if arguments.rounds < 2:
        parser.error(f"--rounds is {arguments.rounds}, and a spread takes at least 2")

    print(
        f"Host time of forward, backward, clipping and AdamW, in float32, on {THREADS} threads unless it says otherwise"
    )
    met = [each for subject in arguments.subjects or subjects for each in subjects[subject](arguments.rounds)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
