"""The `python` blocks of a page run in order, and their assertions hold. Links lead somewhere.

A block marked `py` is not run: it needs a GPU or a cluster that the reader brings. With
DUALFIT_REDRAW set, as by `make pictures`, the pictures that a page draws replace those it shows.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import dualfit

CHECKOUT = Path(__file__).resolve().parents[1]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
PICTURES = CHECKOUT / "docs" / "tutorials" / "pictures"


def blocks(page):
    """Blank lines in front of each make a traceback point at the page's own line."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def name(page):
    return page.relative_to(CHECKOUT).as_posix()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch, request):
    if any("DUALFIT_DATA" in source for source in blocks(page)):
        monkeypatch.setenv("DUALFIT_DATA", str(request.getfixturevalue("data_dir")))
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    request.addfinalizer(lambda: pyplot.close("all"))
    names = {}
    for source in blocks(page):
        exec(compile(source, page, "exec"), names)
    for drawn in tmp_path.glob("*.png"):
        assert f"pictures/{drawn.name})" in page.read_text(encoding="utf-8")
        if os.environ.get("DUALFIT_REDRAW"):
            shutil.copy(drawn, PICTURES)
        shown = pyplot.imread(PICTURES / drawn.name)
        assert pyplot.imread(drawn).shape == pytest.approx(shown.shape, rel=0.05)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_to_other_files_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_public_name_with_its_file():
    text = (CHECKOUT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^- \[`(.+)`\]\(\.\./src/(.+?)(?:/__init__)?\.py\)$", text, re.M))
    modules = (dualfit, dualfit.kernels, dualfit.problems)
    assert set(listed) == {f"{each.__name__}.{name}" for each in modules for name in each.__all__}
    for public, path in listed.items():
        file = CHECKOUT / "src" / f"{path}.py"
        source = (file if file.exists() else file.with_suffix("") / "__init__.py").read_text(
            "utf-8"
        )
        assert re.search(rf"^(class|def) {public.rpartition('.')[2]}\b", source, re.M), public


def test_the_architecture_page_names_real_files_and_every_folder():
    source = CHECKOUT / "src" / "dualfit"
    text = (CHECKOUT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = {source / path for path in re.findall(r"`([\w/]+(?:/|\.py))`", text)}
    assert [path for path in named if not path.exists()] == []
    assert {path.parent for path in source.glob("*/__init__.py")} <= named
