"""LIBSVM's command lines: options first, each followed by its values, and then file names.

`argparse` cannot read them, because of `-w-1 5`, `-h 0` and `-y -1e3 1e3`.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from dualfit.cli.exit_status import ExitStatus
from dualfit.core.parameters import require_integer, require_number
from dualfit.report.wording import showable_lines


class Arguments:
    """`arity` gives each option's number of values. In `-w`, the name goes on with a label."""

    def __init__(
        self, words: Sequence[str], usage: str, arity: Mapping[str, int], files: range
    ) -> None:
        if not words or words[0] == "--help":
            print(usage, end="")
            sys.exit(ExitStatus.DONE if words else ExitStatus.BAD_INPUT)
        self.options: list[tuple[str, list[str]]] = []
        words, form = list(words), usage.splitlines()[0]
        while words and words[0].startswith("-"):
            option = words.pop(0)
            count = arity.get("-w" if option.startswith("-w") else option)
            if count is None:
                raise ValueError(f"unknown option {option}; --help lists the options")
            if len(words) < count:
                raise ValueError(f"{option} needs {count} value{'s' * (count > 1)}. {form}")
            self.options.append((option, words[:count]))
            del words[:count]
        if len(words) not in files:
            found = ", ".join(map(repr, words)) or "nothing"
            raise ValueError(f"after the options comes {found}. {form}")
        self.files, self._last = words, dict(self.options)

    def __contains__(self, option: str) -> bool:
        return option in self._last

    def text(self, option: str) -> str | None:
        return self._last[option][0] if option in self else None

    def number(self, option: str, default: float = 0.0, place: int = 0, **limits: Any) -> float:
        if option not in self:
            return default
        return require_number(option, number_or_word(self._last[option][place]), **limits)

    def integer(self, option: str, default: int, at_least: int = 0) -> int:
        if option not in self:
            return default
        return require_integer(option, number_or_word(self._last[option][0]), at_least=at_least)

    def choice(self, option: str, default: int, count: int) -> int:
        if (value := self.integer(option, default)) >= count:
            raise ValueError(f"{option} must be from 0 to {count - 1}; got {value}.")
        return value


def warn(message: str) -> None:
    print(f"WARNING: {showable_lines(message)}", file=sys.stderr)


def number_or_word(word: str) -> float | str:
    """An `int` if it is whole. A word that is no number is left for the check to name."""
    try:
        number = float(word)
    except ValueError:
        return word
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
