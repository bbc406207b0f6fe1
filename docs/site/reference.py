"""The API reference: each name that docs/api.md lists becomes its signature and its docstring.

Sphinx's autodoc reads reStructuredText, and these docstrings are Markdown.
"""

import inspect
import re
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from sphinx.application import Sphinx

from dualfit.kernels import Kernel

_LISTED = re.compile(r"^- \[`(dualfit\.[\w.]+)`\]\(.+\)$", re.MULTILINE)
_SECTION = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_ITEM = re.compile(r"^([\w*]+(?:, \w+)*)(?: : (.*))?((?:\n {4}.*)+)", re.MULTILINE)


def _item(found: re.Match[str]) -> str:
    names = ", ".join(f"**`{name}`**" for name in found[1].split(", "))
    kind = f" (*{found[2]}*)" if found[2] else ""
    return f"- {names}{kind}: {' '.join(found[3].split())}"


def _markdown(docstring: str) -> str:
    """A section such as "Parameters" becomes a list, and an example a block of code."""
    text = _SECTION.sub("```{rubric} \\1\n```\n\n", inspect.cleandoc(docstring))
    text, *examples = re.split(r"^(?=>>> )", text, maxsplit=1, flags=re.MULTILINE)
    return _ITEM.sub(_item, text) + "".join(f"```pycon\n{code}\n```\n" for code in examples)


def _signature(function: Any) -> str:
    """Without annotations, most of which say `Any` for whatever NumPy takes as an array."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def _members(kind: type) -> Iterator[str]:
    """Those written here: not scikit-learn's, nor the ones that it generates for each class."""
    if Kernel in kind.__mro__[1:]:
        return  # Every kernel has the same ones.
    for name in dir(kind):
        member = inspect.getattr_static(kind, name)
        is_property = isinstance(member, property | cached_property)
        wrapped = getattr(member, "fget", None) or getattr(member, "func", None) or member
        function = inspect.unwrap(wrapped)
        if name.startswith("_") or not inspect.isfunction(function):
            continue
        if function.__module__.startswith("dualfit."):
            text = _markdown(function.__doc__ or "")
            role = "property" if is_property else "method"
            signature = "" if is_property else _signature(getattr(kind, name))
            yield f"````{{py:{role}}} {name}{signature}\n:no-contents-entry:\n\n{text}\n````\n"


def _entry(found: re.Match[str]) -> str:
    module, _, name = found[1].rpartition(".")
    value = resolve_name(f"{module}:{name}")
    role, text, signature = "function", _markdown(value.__doc__), _signature(value)
    if inspect.isclass(value):
        role, text = "class", "\n\n".join([text, *_members(value)])
        if issubclass(value, Enum) or getattr(value, "_is_protocol", False):
            signature = ""
    return f"`````{{py:{role}}} {name}{signature}\n:module: {module}\n\n{text}\n`````\n"


def _with_index(page: str) -> str:
    """Every name as a link at the top, since the theme hides its contents in most windows."""
    opening, *sections = page.split("\n## ")
    for section in sections:
        links = ", ".join(f"{{py:obj}}`~{name}`" for name in _LISTED.findall(section))
        opening += f"\n**{section.splitlines()[0]}:** {links}\n"
    return "\n## ".join([opening, *sections])


def _expand(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "docs/api":
        source[0] = _LISTED.sub(_entry, _with_index(source[0]))


def setup(app: Sphinx) -> None:
    app.connect("source-read", _expand)
