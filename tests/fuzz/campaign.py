"""Fuzzes the file readers. The corpus, the logs and any findings stay in the build folder."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

# Sound files never need this much.
LIMITS = ["-timeout=10", "-rss_limit_mb=3072", "-malloc_limit_mb=1280"]
# libtorch's own code is not instrumented, and keeps what it allocates for the life of the process.
# Recording where each block came from takes a third of the time; `fuzz-readers FINDING` shows that afterwards.
# libhdf5 asks for whatever a damaged file claims, and copes when it does not get it.
SANITIZERS = {
    "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:quarantine_size_mb=32:malloc_context_size=0"
    ":allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def prepare(reader, folder):
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for number, seed in enumerate(seeds.MAKERS[reader](Path(scratch))):
            (folder / "corpus" / f"seed-{number}").write_bytes(seed)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in seeds.words(reader)))


def fuzz(reader, folder, program, seconds):
    flags = [f"-max_total_time={seconds}", f"-dict={folder}/words", f"-artifact_prefix={folder}/", *LIMITS]
    environment = os.environ | SANITIZERS | {"WAFERLOOM_READER": reader, "OMP_NUM_THREADS": "1"}
    # Each input becomes a file, so a folder in memory is many times faster.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, (folder / "log").open("w") as log:
        command = [program, folder / "corpus", *flags]
        status = subprocess.run(command, cwd=scratch, env=environment, stderr=log, check=False).returncode
    text = (folder / "log").read_text(errors="replace")
    inputs, edges = (re.findall(r"#(\d+)\s+\w+\s+cov: (\d+)", text) or [(0, 0)])[-1]
    verdict = "nothing found" if status == 0 else f"FAILED, see {folder / 'log'}"
    print(f"{reader:<12} {int(inputs):>11,} inputs {int(edges):>7,} edges  {verdict}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("readers", nargs="*", choices=seeds.MAKERS, help="default: all")
    parser.add_argument("--seconds", type=int, default=300, help="for each reader (default: 300)")
    parser.add_argument("--jobs", type=int, default=1, help="readers at once")
    arguments = parser.parse_intermixed_args()
    folders = {reader: arguments.build / "fuzz" / reader for reader in arguments.readers or seeds.MAKERS}
    for reader, folder in folders.items():
        prepare(reader, folder)
    program = arguments.build / "bin" / "fuzz-readers"
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passes = list(pool.map(lambda reader: fuzz(reader, folders[reader], program, arguments.seconds), folders))
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
