"""The `dualfit` command.

Commands import NumPy, SciPy and scikit-learn only once they run, so that `--help` is instant.
"""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dualfit.cli.exit_status import ExitStatus
from dualfit.report.wording import showable_lines


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Like the files that dualfit writes. A locale's own encoding may lack a user's characters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with reporting_errors():
        from dualfit.cli.app import app

        app(arguments, prog_name="dualfit")


@contextmanager
def reporting_errors(warning: str = "warning") -> Iterator[None]:
    """What the user can put right gets a message, not a traceback or a line of source."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        print(f"{warning}: {showable_lines(str(message))}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
    except (ImportError, MemoryError, OSError, ValueError) as error:
        print(f"error: {showable_lines(_describe(error))}", file=sys.stderr)
        sys.exit(ExitStatus.BAD_INPUT)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}".strip()
    return str(error)
