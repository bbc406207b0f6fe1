"""`-p NAME=VALUE ...` as an estimator's parameters."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

_CONSTANTS = {"true": True, "false": False, "none": None}


def checked_settings(model_name: str, known: list[str], settings: Iterable[str]) -> dict[str, Any]:
    values = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not (name and equals and text):
            raise ValueError(f"-p {setting}: expected NAME=VALUE, as in -p C=10")
        if name not in known:
            hint = _hint(name, known)
            raise ValueError(f"-p {setting}: {model_name} has no parameter {name!r}; {hint}")
        try:
            values[name] = parse_value(text)
        except (SyntaxError, TypeError, ValueError):
            raise ValueError(
                f"-p {setting}: the value is not a Python literal such as {{1: 5, -1: 1}}"
            ) from None
    return values


def parse_value(text: str) -> Any:
    """A number, a constant, or a Python literal in brackets or quotes; otherwise the text."""
    with suppress(ValueError):
        if abs(whole := int(text)) < 2**63:  # NumPy has no larger integers.
            return whole
    with suppress(ValueError):
        return float(text)
    if text.startswith(("{", "[", "(", "'", '"')):
        return ast.literal_eval(text)
    return _CONSTANTS.get(text.lower(), text)


def _hint(name: str, known: list[str]) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"its parameters are {', '.join(known)}"
