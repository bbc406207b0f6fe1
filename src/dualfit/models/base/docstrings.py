"""Completes numpydoc docstrings, so that `help` shows everything and the source says it once.

A docstring describes only what is its own. Any other parameter of the signature, and any
attribute that is named without a description, is copied from a base class, from an object given
as `like`, or from the glossary.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar

from dualfit.models.base.glossary import GLOSSARY, RETURNS

Documented = TypeVar("Documented")
Entries: TypeAlias = dict[str, tuple[str, str]]  # By name, a type and an indented description.

_ORDER = ("Parameters", "Attributes", "Returns", "Raises", "Notes", "Examples")
_HEADING = re.compile(r"\n\n(\w+)\n-{3,}\n")
_ENTRY = re.compile(r"^(\w+(?:, \w+)*)(?: : (.*))?((?:\n {4}.*)*)", re.MULTILINE)
_DEFAULT = re.compile(r", (optional|default=.*)$")


def documented(*like: Any) -> Callable[[Documented], Documented]:
    """For a public function, or a class with its public methods."""

    def complete(value: Any) -> Any:
        if value.__doc__ is None:  # `python -OO`
            return value
        bases = [base for base in getattr(value, "__mro__", ()) if _is_ours(base)]
        texts = [source.__doc__ or "" for source in (*like, *bases[1:])]
        value.__doc__ = _completed(value.__doc__, value.__init__ if bases else value, texts)
        for base in bases:
            _complete_methods(base)
        return value

    return complete


def _is_ours(value: Any) -> bool:
    return bool(value.__module__.partition(".")[0] == "dualfit")


@cache
def _complete_methods(owner: type) -> None:
    for name, member in vars(owner).items():
        method = getattr(member, "fn", member)  # scikit-learn's `available_if` wraps it.
        if not name.startswith("_") and inspect.isfunction(method) and method.__doc__:
            method.__doc__ = _completed(method.__doc__, method, [], RETURNS.get(name))


def _completed(text: str, function: Any, others: list[str], returns: str | None = None) -> str:
    summary, sections = _split(text)
    sources = [_entries(source) for source in (text, *others, GLOSSARY)]

    def entry(name: str, default: Any = inspect.Parameter.empty) -> str:
        """What no source describes stays bare, which the tests of the docstrings report."""
        found = [source[name] for source in sources if name in source]
        kind = next((kind for kind, _ in found if kind), "")
        if default is not inspect.Parameter.empty:
            value = repr(default).replace("'", '"').replace("e-0", "e-")
            stated = ", optional" if default is None else f", default={value}"
            kind = _DEFAULT.sub("", kind) + stated
        return f"{name} : {kind}" + next((words for _, words in found if words), "")

    def attribute(found: re.Match[str]) -> str:
        return found[0] if found[3] else "\n".join(map(entry, found[1].split(", ")))

    parameters = inspect.signature(function).parameters
    described = [
        entry(name, each.default).replace(name, f"**{name}", each.kind is each.VAR_KEYWORD)
        for name, each in parameters.items()
        if name != "self"
    ]
    if returns and "return_std" in parameters:
        returns += "\nstd"
    sections = {"Returns": returns or "", **sections, "Parameters": "\n".join(described)}
    for title in sections.keys() & {"Attributes", "Returns"}:
        sections[title] = _ENTRY.sub(attribute, sections[title])
    titles = sorted(filter(sections.get, sections), key=_ORDER.index)
    return "\n\n".join([summary, *(f"{t}\n{'-' * len(t)}\n{sections[t]}" for t in titles)]) + "\n"


def _split(text: str) -> tuple[str, dict[str, str]]:
    summary, *rest = _HEADING.split(inspect.cleandoc(text).rstrip())
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))


@cache
def _entries(text: str) -> Entries:
    sections = _split(text)[1]
    listed = "\n".join(sections.get(title, "") for title in ("Returns", "Attributes", "Parameters"))
    return {
        name: (kind, words)
        for names, kind, words in _ENTRY.findall(listed)
        for name in names.split(", ")
    }
