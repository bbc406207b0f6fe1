"""Sphinx's settings for `make docs`. The sources are the checkout's own Markdown pages."""

import sys
from pathlib import Path

import dualfit

sys.path.insert(0, str(Path(__file__).parent))

project = "dualfit"
release = dualfit.__version__
extensions = ["myst_parser", "navigation", "reference"]

root_doc = "README"
include_patterns = ["README.md", "docs/**.md", "examples/README.md"]
exclude_patterns = [".*", "build"]
highlight_language = "none"
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 4  # So that GitHub's links to headings work here too.
smartquotes = False  # They would turn a flag's two hyphens into a dash.
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "dualfit"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # Summaries need a server, and the site is read from disk too.
