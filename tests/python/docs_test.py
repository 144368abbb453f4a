"""The guides' programs run as they are printed."""

import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "printed"), [("python.md", "CPU and CSX agree"), ("python-loops.md", "192 Divides the width.")]
)
def test_the_programs_of_a_page(page, printed, capsys):
    programs = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    Path("guide.py").write_text("\n".join(program for program in programs if "model_fn" not in program))
    runpy.run_path("guide.py", run_name="guide")
    assert printed in capsys.readouterr().out
