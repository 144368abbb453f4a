"""`./dev bench place FOLDER`: the placer against the published scores of the ISPD 2020 contest."""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

PUBLISHED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
MOST_SECONDS = 45
MOST_SHUFFLED_CHANGE = 0.01
FEWEST_RECORDS = 5
# Without adapter cost, and with it.
HIGHEST_MEAN_RATIOS = {False: 1.0, True: 1.02}

Figures = dict[str, float]


@dataclass(frozen=True)
class Outcome:
    case: str
    counts_adapters: bool
    figures: Figures
    shuffled_score: float | None

    @property
    def published(self) -> float:
        return float(min(PUBLISHED[self.case].values()))

    @property
    def ratio(self) -> float:
        return self.figures["score"] / self.published


def shuffled(graph: str, seed: int) -> str:
    """The same graph with other numbers, and its lines in another order."""
    settings, body = graph.split("*)", 1)
    lines = [line for line in body.splitlines() if "[" in line]
    dice = random.Random(seed)
    dice.shuffle(lines)
    numbers = dice.sample(range(10 * len(lines)), len(lines))
    body = re.sub(r"name='\w*'", "", "\n".join(lines))
    return f"{settings}*)\n" + re.sub(r"(?<=[a-z])\[\s*(\d+)\]", lambda node: f"[{numbers[int(node[1])]}]", body)


def place(graph: str, flags: list[str]) -> Figures:
    """The figures are those that the scorer finds in the written file."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.kgraph").write_text(graph)

        def run(*words: str) -> Figures:
            command = [os.environ.get("WAFERLOOM", "waferloom"), "place", "case.kgraph", "--json", *words]
            return dict(json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout))

        return {**run("-o", "case.paint", *flags), **run("--score", "case.paint")}


def row_of(outcome: Outcome) -> str:
    figures = outcome.figures
    numbers = [figures["score"], figures["time"], figures["wire_length"], figures["adapters"], outcome.published]
    cells = [outcome.case, *(f"{number:,.10g}" for number in numbers), f"{outcome.ratio:.4f}"]
    return "| " + " | ".join([*cells, f"{figures['host_seconds']:.0f}"]) + " |"


def verdicts_on(outcomes: list[Outcome]) -> dict[str, bool]:
    longest = max(outcome.figures["host_seconds"] for outcome in outcomes)
    verdicts = {f"The longest took {longest:.0f} s of host time (at most {MOST_SECONDS})": longest <= MOST_SECONDS}
    for counts_adapters, highest in HIGHEST_MEAN_RATIOS.items():
        if ratios := [outcome.ratio for outcome in outcomes if outcome.counts_adapters == counts_adapters]:
            mean = geometric_mean(ratios)
            kind = "with" if counts_adapters else "without"
            verdicts[f"The geometric mean {kind} adapter cost is {mean:.4f} (at most {highest:.2f})"] = mean <= highest
    if len(outcomes) == len(PUBLISHED):
        records = sum(outcome.ratio < 1 and not outcome.counts_adapters for outcome in outcomes)
        verdicts[f"{records} without adapter cost are records (at least {FEWEST_RECORDS})"] = records >= FEWEST_RECORDS
    if changes := [abs(each.shuffled_score / each.figures["score"] - 1) for each in outcomes if each.shuffled_score]:
        verdicts[f"Shuffling changed a score by up to {max(changes):.2%} (at most {MOST_SHUFFLED_CHANGE:.0%})"] = (
            max(changes) <= MOST_SHUFFLED_CHANGE
        )
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench place", description=__doc__)
    parser.add_argument("folder", type=Path, help="has A.kgraph to T.kgraph, which may not be redistributed")
    parser.add_argument("--cases", default="".join(PUBLISHED), help="such as ABK")
    parser.add_argument("--shuffled", action="store_true", help="also place each renumbered, in another order")
    arguments, flags = parser.parse_known_args()
    files = {case: arguments.folder / f"{case}.kgraph" for case in arguments.cases}
    if missing := [str(file) for case, file in files.items() if case not in PUBLISHED or not file.is_file()]:
        parser.error(f"{missing[0]} is not one of the contest's cases, or is not there")

    print("| Case | Score | Time | Wire length | Adapters | Best published | Ratio | Host seconds |")
    print("|---" + "|---:" * 7 + "|")
    outcomes = []
    for case, file in files.items():
        graph = file.read_text()
        again = place(shuffled(graph, seed=ord(case)), flags)["score"] if arguments.shuffled else None
        outcomes.append(Outcome(case, not re.search(r"wadapter=0\s", graph), place(graph, flags), again))
        print(row_of(outcomes[-1]), flush=True)
    verdicts = verdicts_on(outcomes)
    print("", *(text + ("" if holds else ": MISSED") for text, holds in verdicts.items()), sep="\n")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
