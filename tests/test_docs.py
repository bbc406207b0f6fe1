"""The Python blocks of a page run in order, and their assertions hold. Links lead somewhere."""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
# These show calls on a model that the reader brings.
FRAGMENTS = ("libsvm.md", "migration.md", "model-files.md")


def blocks(page):
    """Blank lines in front of each make a traceback point at the page's own line."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def name(page):
    return page.relative_to(CHECKOUT).as_posix()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page.name not in FRAGMENTS], ids=name
)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for source in blocks(page):
        exec(compile(source, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_to_other_files_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
