"""The site's menu, from the tables of pages that the README and the benchmarks page already have.

A page that neither table names comes last in the menu, so none is ever left out.
"""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

BENCHMARKS, EXAMPLES = "docs/benchmarks/README", "examples/README"
_PAGE_LINK = re.compile(r"\]\(([\w./-]+)\.md\)")
_EXAMPLE = re.compile(r"^## \[(.+?)\]\((\w+\.py)\)$(.*?)(?=^## |\Z)", re.MULTILINE | re.DOTALL)


def _menu(pages: list[str], caption: str = "") -> str:
    options = ":hidden:\n" + (f":caption: {caption}\n" if caption else "")
    return "\n```{toctree}\n" + options + "".join(f"/{page}\n" for page in pages) + "```\n"


def _main_menu(readme: str, pages: set[str]) -> str:
    """A section for each row of the table under "Docs"."""
    left = {page for page in pages if Path(page).parent.name in ("docs", "tutorials")}
    left |= {BENCHMARKS, EXAMPLES}
    menu = ""
    for topic, links in re.findall(r"^\| (.+?) \| (.+) \|$", readme.split("## Docs")[1], re.M):
        if named := [page for page in _PAGE_LINK.findall(links) if page in left]:
            menu += _menu(named, topic)
            left -= set(named)
    return menu + (_menu(sorted(left), "More") if left else "")


def _benchmark_menu(text: str, pages: set[str]) -> str:
    folder = BENCHMARKS.removesuffix("README")
    own = {page for page in pages if page.startswith(folder)} - {BENCHMARKS}
    named = [folder + page for page in _PAGE_LINK.findall(text)]
    return _menu([page for page in dict.fromkeys([*named, *sorted(own)]) if page in own])


def _complete(app: Sphinx, page: str, source: list[str]) -> None:
    if page == app.config.root_doc:
        source[0] += _main_menu(source[0], app.env.found_docs)
    elif page == BENCHMARKS:
        source[0] += _benchmark_menu(source[0], app.env.found_docs)
    elif page == EXAMPLES:  # GitHub shows a script behind its link, and the site shows it in place.
        shown = "## \\1\\3\n```{literalinclude} \\2\n:language: python\n```\n\n"
        source[0] = _EXAMPLE.sub(shown, source[0])


def _add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    app.connect("source-read", _complete)
    app.connect("build-finished", _add_index)
