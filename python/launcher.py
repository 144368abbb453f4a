#!/usr/bin/env python
"""The `waferloom` command that pip installs. It becomes the program inside the package, if that can be loaded."""

import importlib.metadata
import importlib.util
import os
import runpy
import signal
import sys
from pathlib import Path


def main() -> int:
    # Importing the package would import PyTorch, which takes seconds.
    spec = importlib.util.find_spec("waferloom")
    if spec is None or spec.origin is None:
        sys.exit("error: the waferloom package is missing; install it again")
    package = Path(spec.origin).parent
    torch = next(iter(importlib.metadata.distributions(name="torch")), None)
    try:
        runpy.run_path(str(package / "_torch_version.py"))["require"](torch.version if torch else None)
    except ImportError as error:
        print(f"error: {error}", file=sys.stderr)
        return 3
    # Python ignores these, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(package / "bin" / "waferloom", sys.argv)


if __name__ == "__main__":
    sys.exit(main())
