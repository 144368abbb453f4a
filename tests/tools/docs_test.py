"""The README and docs/ are true: their commands run, their links lead somewhere, and their versions are the files'.

Each page gets a folder of its own, in which its fenced blocks are taken in order:

    ```sh                 each line is a command, and must succeed
    ```console            each `$ ` line is one, and must print the lines below it; `...` stands for anything left out.
                          It must fail if, and only if, one of those starts with "error:" or names an exception
    ```python             is run
    ```LANGUAGE file=F    is only added to the file F
"""

import csv
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import unittest
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import h5py
import yaml
from command import ROOT, CommandTest

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = ROOT / "docs" / "tutorials"
FENCE = re.compile(r"^( *)```(\w*)(?: file=(\S+))?\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
ONLY_SHOWN = {"cmake", "cpp", "json", "mlir", "text", "yaml"}
# The figures in such a line depend on the host, or on the demo's text, which is the source code.
UNSTEADY = re.compile(r"Loss|Rate=|host time|Host ")

BUILDS = "builds the project"
RANKS = "opens ports; ranks_test.py starts ranks"
PYTHON = "tests/python/docs_test.py runs these"
# By page: what is not run, as globs, and why. The flags of `waferloom` and the commands of `./dev` are still checked.
EXEMPT = {
    "README.md": {"./dev demo": BUILDS, "./dev test": BUILDS},
    "accuracy.md": {"./dev bench *": BUILDS},
    "clusters.md": {"./dev run torchrun *": RANKS, "./dev run sbatch *": "needs Slurm"},
    "compatibility.md": {"python3.11 -m venv *": "needs a network", "./dev build && *": BUILDS},
    "installing.md": {
        "micromamba *": "needs a network",
        "pip *": f"{BUILDS}; tests/install/check.sh does it",
        "cmake *": f"{BUILDS}; tests/install/check.sh does it",
    },
    "limits.md": {"./dev fuzz*": BUILDS, "./dev sanitize*": BUILDS},
    "measurements.md": {"./dev run waferloom fit *": "trains for minutes, on data that the user fetches"},
    "performance.md": {"./dev bench *": BUILDS},
    "placer.md": {"./dev bench *": BUILDS},
    "python-loops.md": {"python -c *": PYTHON, "cd examples/fc_mnist *": "tests/python/main_test.py runs it"},
    "python.md": {"python -c *": PYTHON},
}

# By page: what is run with further flags, since it would take long as it stands.
SHORTENED = {
    "clusters.md": {"./dev run waferloom fit *": "--max_steps 1"},
    "installing.md": {"waferloom fit *": "--max_steps 1 --eval_steps 1"},
    "placer.md": {"./dev run waferloom place * -o *": "--iterations 1000"},
}

# What pages other than the tutorials may take from the checkout.
CHECKOUT = ["LICENSE", "examples", "tests/tools/tiny_gpt.yaml"]
CHECKPOINT = "tests/data/checkpoints/version_1.mdl"
# By page: small files in place of the reader's own.
STAND_INS = {
    "checkpoints.md": {"a.mdl": CHECKPOINT, "b.mdl": CHECKPOINT},
    "compiling.md": {"params_llama2_7b.yaml": "examples/models/llama.yaml"},
    "configuration.md": {"configs/params.yaml": "examples/models/fc_mnist.yaml"},
    "data.md": {"books/one.txt": "LICENSE", "tokenizer.json": "tests/data/tokenizers/pattern.json"},
}


@dataclass
class Command:
    line: str
    printed: list[str]


@dataclass
class Addition:
    file: str
    text: str


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def steps_of(page):
    for indent, language, file, body in FENCE.findall(page.read_text()):
        body = re.sub(f"(?m)^{indent}", "", body)
        if file:
            yield Addition(file, body)
        elif language == "python":
            yield Command(f"python -c {shlex.quote(body)}", [])
        elif language == "sh":
            lines = (re.sub(r"(^|\s+)#.*", "", line) for line in body.replace("\\\n", "").splitlines())
            yield from (Command(line, []) for line in lines if line)
        elif language == "console":
            before, *sessions = re.split(r"(?m)^\$ ", body)
            assert not before, f"{name_of(page)}: a console block starts with `$ `, not {before!r}"
            yield from (Command(line, printed) for line, *printed in map(str.splitlines, sessions))
        else:
            assert language in ONLY_SHOWN, f"{name_of(page)}: a block has the unknown language {language!r}"


def commands_of(page):
    return [step.line for step in steps_of(page) if isinstance(step, Command)]


def is_exempt(page, line):
    return any(fnmatchcase(line, glob) for glob in EXEMPT.get(name_of(page), ()))


def shortened(page, command):
    flags = [flags for glob, flags in SHORTENED.get(name_of(page), {}).items() if fnmatchcase(command.line, glob)]
    return Command(" ".join([command.line, *flags]), command.printed)


def prose_of(page):
    return FENCE.sub("", page.read_text())


def pattern_of(shown):
    """For a whole line of output, after any time stamp and level of the log."""
    pattern = ".*".join(map(re.escape, shown.rstrip().split("...")))
    if UNSTEADY.search(shown):
        pattern = re.sub(r"\d(?:[\d,]|\\\.)*(?<=\d)", lambda _: r"[\d,.]+", pattern)
    return rf"(?:[\d-]+ [\d:,.]+ [A-Z]+: +)?{pattern} *"


@functools.cache
def help_of(*words):
    return subprocess.run([*words, "--help"], capture_output=True, text=True, check=True).stdout


class Commands(CommandTest):
    def furnish(self, folder, page):
        for name, source in ({name: name for name in CHECKOUT} | STAND_INS.get(name_of(page), {})).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / source).is_dir():
                shutil.copytree(ROOT / source, folder / name, ignore=shutil.ignore_patterns("model_dir"))
            else:
                shutil.copy(ROOT / source, folder / name)
        (folder / "dev").write_text('#!/bin/sh\n[ "$1" = run ] && shift && exec "$@"\n')
        (folder / "dev").chmod(0o755)

    def check(self, command, folder):
        path = [Path(os.environ["WAFERLOOM"]).parent, Path(sys.executable).parent, os.environ["PATH"]]
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.line],
            cwd=folder,
            env=os.environ | {"PATH": os.pathsep.join(map(str, path)), "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        story = f"\n$ {command.line}\n{done.stdout}"
        fails = any(re.match(r"error:|[\w.]+Error:", shown) for shown in command.printed)
        self.assertIn(done.returncode, range(1, 5) if fails else [0], story)
        lines = iter(done.stdout.splitlines())
        for shown in command.printed:
            if shown.strip() not in ("", "..."):
                pattern = pattern_of(shown)
                self.assertTrue(any(re.fullmatch(pattern, line) for line in lines), f"no line {shown!r} in{story}")

    def test_they_run_and_print_what_is_shown(self):
        for page in filter(commands_of, PAGES):
            with self.subTest(name_of(page)):
                folder = self.folder / name_of(page)
                folder.mkdir(parents=True)
                if page.parent != TUTORIALS:
                    self.furnish(folder, page)
                for step in steps_of(page):
                    if isinstance(step, Addition):
                        with (folder / step.file).open("a") as file:
                            file.write(step.text)
                    elif not is_exempt(page, step.line):
                        self.check(shortened(page, step), folder)

    def test_each_exception_is_used_and_no_tutorial_has_one(self):
        commands = {name_of(page): commands_of(page) for page in PAGES if page.parent != TUTORIALS}
        for name, globs in [*EXEMPT.items(), *SHORTENED.items()]:
            for glob in globs:
                with self.subTest(name, glob=glob):
                    self.assertTrue(any(fnmatchcase(line, glob) for line in commands.get(name, ())))

    def check_flags(self, words):
        command = [os.environ["WAFERLOOM"]]
        for word in words:
            _, _, listed = help_of(*command).partition("SUBCOMMANDS:")
            if not listed or not re.fullmatch(r"[a-z_]+", word):
                break
            self.assertIn(word, re.findall(r"(?m)^  (\w+)", listed))
            command.append(word)
        for flag in re.findall(r"(?<![\w-])(--?)([a-z][\w-]*)", " ".join(words)):
            self.assertRegex(help_of(*command), rf"(?<![\w-]){flag[0]}{flag[1].replace('-', '_')}\b")

    def test_those_that_are_not_run_have_real_flags(self):
        for page in PAGES:
            exempt = [line for line in commands_of(page) if is_exempt(page, line) and not line.startswith("python -c")]
            for line in exempt + re.findall(r"`([^`]+)`", prose_of(page)):
                with self.subTest(name_of(page), line=line):
                    for words in re.findall(r"(?:^|run |no_python |&& )waferloom ([^&;>]+)", line):
                        self.check_flags(words.split())
                    for word in re.findall(r"\./dev (?!help)(\w+)", line):
                        self.assertRegex(help_of(ROOT / "dev"), rf"(?m)^  {word} ")


def anchors_of(page):
    """As GitHub makes them."""
    titles = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    anchors = [re.sub(r"(?<=\])\(.*?\)|[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{anchor}-{n}" if n else anchor for anchor in anchors for n in range(anchors.count(anchor))}


def links_of(page):
    text = re.sub(r"`[^`]*`", "", prose_of(page))
    for link in re.findall(r"\]\(([^)\s]+)\)", text):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_its_heading(self):
        for page in PAGES:
            for target, anchor in links_of(page):
                with self.subTest(name_of(page), target=str(target), anchor=anchor):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))

    def test_the_readme_lists_every_page(self):
        listed = {target for target, _ in links_of(PAGES[0])}
        self.assertEqual([name_of(page) for page in PAGES[1:] if page.resolve() not in listed], [])


class Formats(CommandTest):
    def written_versions(self):
        def json_of(glob):
            return json.loads(next(self.folder.glob(glob)).read_text())

        def column_of(text):
            return next(csv.DictReader(text.splitlines()))["version"]

        self.waferloom("config", "pull", "fc_mnist")
        self.waferloom("fit", "fc_mnist.yaml", "-o", "run", "--max_steps", 1, "--grid", "8x8")
        self.waferloom("data", "preprocess", ROOT / "LICENSE", "-o", "shards", "--max_sequence_length", 64)
        bench = ["bench", "p2p", "--grid", "2x1"]
        results = self.waferloom(*bench, "--json", "--counters", "counters.csv").output
        graph = ROOT / "examples/contest/small_resnet.kgraph"
        placed = self.waferloom("place", graph, "-o", "a.paint", "--iterations", 100, "--json").output
        with h5py.File(self.folder / "run" / "checkpoint_1.mdl") as checkpoint:
            attributes = {name: checkpoint.attrs[name] for name in ("__waferloom__", "__version__")}
        # In CBOR, a key of seven letters and then a number below 24. Keys are sorted, so this one ends the file.
        executable = re.search(rb"\x67version([\x00-\x17])\Z", (self.folder / "run/compile/train.wlx").read_bytes())
        return {
            "Checkpoint": [json.loads(attributes["__waferloom__"])["version"]],
            "Cerebras's layout": [attributes["__version__"]],
            "Report": [json_of("run/report/train.json")["version"]],
            "Executable": [ord(executable[1])],
            "Shards": [json_of("shards/data_params.json")["waferloom"]["version"]],
            "Wafer file": [yaml.safe_load(path.read_text())["version"] for path in (ROOT / "wafers").glob("*.yaml")],
            "Benchmark results": [json.loads(results)["version"], column_of(self.waferloom(*bench, "--csv").output)],
            "Benchmark counters": [column_of((self.folder / "counters.csv").read_text())],
            "A placement's figures": [json.loads(placed)["version"]],
            "A loop's rates": [json_of(f"run/**/{name}.json")["version"] for name in ("performance", "metadata")],
        }

    def test_the_versions_are_those_of_the_files(self):
        rows = re.findall(r"(?m)^\| \[(.*?)\][^|]*\| ([\d.]+) \|", (ROOT / "docs" / "formats.md").read_text())
        written = {name: set(map(str, versions)) for name, versions in self.written_versions().items()}
        self.assertEqual({name: {version} for name, version in rows}, written)
