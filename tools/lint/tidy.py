"""Runs clang-tidy on every translation unit of a build, skipping those whose inputs have passed before."""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / ".clang-tidy"
QUOTED_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str


def own_inputs(source: Path, build: Path) -> list[Path]:
    """The file and, transitively, all that it includes in quotes. The rest is pinned by the environment."""
    found = [source]
    for path in found:
        for name in QUOTED_INCLUDE.findall(path.read_text(encoding="utf-8")):
            candidates = (ROOT / name, build / "generated" / name)
            found += [header for header in candidates if header.is_file() and header not in found]
    return found


def fingerprint(unit: Unit, build: Path) -> str:
    """The same in any checkout, so that a fresh clone need not start over."""
    inputs = [CONFIG, ROOT / "environment-lint.yml", Path(__file__), *own_inputs(unit.source, build)]
    text = "\0".join([unit.command, *(path.read_text(encoding="utf-8") for path in inputs)])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit, build: Path, cache: Path) -> bool:
    name = unit.source.relative_to(build).as_posix().split("/Unity/")[0].split("/")[-1].removesuffix(".dir")
    passed_before = cache / fingerprint(unit, build)
    if passed_before.exists():
        print(f"{name}: unchanged", flush=True)
        return True
    # clang must read the standard library that the build's compiler does.
    toolchain = Path(shlex.split(unit.command)[0]).parents[1]
    sysroot = next(toolchain.glob("*-conda-linux-gnu/sysroot"))
    flags = [f"--gcc-toolchain={toolchain}", f"--sysroot={sysroot}", f"--target={sysroot.parent.name}"]
    result = subprocess.run(
        ["clang-tidy", "--quiet", f"--config-file={CONFIG}", f"-p={build}", str(unit.source)]
        + [f"--extra-arg={flag}" for flag in flags],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(f"{name}: FAILED\n{result.stdout}{result.stderr}", flush=True)
        return False
    passed_before.touch()
    print(f"{name}: passed", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    arguments.cache.mkdir(parents=True, exist_ok=True)

    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    # All written code is in unity units. Any other unit is generated.
    units = [Unit(Path(entry["file"]), entry["command"]) for entry in entries if "/Unity/" in entry["file"]]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda unit: check(unit, build, arguments.cache), units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
