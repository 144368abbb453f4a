"""With another PyTorch than the one it was built for, the binding would fail on some mangled name, or crash.

The command's launcher runs this file by itself, so it imports nothing of the package.
"""

import re
from pathlib import Path


def require(found: str | None) -> None:
    needed = Path(__file__).with_name("torch_version.txt").read_text(encoding="utf-8").strip()
    if found is None or not re.fullmatch(re.escape(needed) + r"(\.post\d+)?(\+.*)?", found):
        raise ImportError(
            f"waferloom was built for PyTorch {needed}, and this Python has {found or 'none'}. Use the environment "
            f"of waferloom's environment.yml, or install conda-forge's pytorch={needed} into this one"
        )
