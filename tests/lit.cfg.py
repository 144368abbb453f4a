# ruff: noqa: F821 (lit provides `config` and `lit_config`)
"""Runs the .mlir and .test files, which check the IR, the passes and the command line."""

import os
import sys
from pathlib import Path

import lit.formats

build = Path(lit_config.params["build"]).resolve()

config.name = "waferloom"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".mlir", ".test"]
config.test_source_root = Path(__file__).parent.as_posix()
config.test_exec_root = (build / "tests" / "lit").as_posix()
config.environment["OMP_NUM_THREADS"] = "1"
# conda keeps FileCheck and split-file off the PATH.
tools = [build / "bin", Path(sys.prefix) / "libexec" / "llvm", config.environment["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, tools))
config.substitutions += [
    ("%exits", f"bash '{config.test_source_root}/helpers/exits.sh'"),
    ("%root", Path(__file__).parent.parent.as_posix()),
]
