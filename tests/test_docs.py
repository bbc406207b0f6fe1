"""The Python blocks of these pages run in order, and their assertions hold."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[1] / "docs"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", ["theory.md", "kernels.md", "kernel-ridge.md", "splines.md"])
def test_the_code_on_a_page_runs(page):
    text, names = (DOCS / page).read_text(encoding="utf-8"), {}
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert blocks
    for block in blocks:
        # Blank lines in front make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, DOCS / page, "exec"), names)
