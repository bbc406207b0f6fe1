"""Runs a function in a fresh interpreter, so that contestants share no threads or memory."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

NO_COPY_PROTOCOL = 5  # arrays are read straight into place, so loading leaves no peak in memory


class TooSlowError(Exception):
    """An isolated call ran past its ``deadline``."""


def isolated(function: Callable[..., T], *args: Any, env: Mapping[str, str] | None = None) -> T:
    """``function(*args)`` in a new process, with ``env`` added to its environment.

    The process imports the modules that define the function and its arguments, and no others.
    """
    with tempfile.TemporaryDirectory() as folder:
        mailbox = Path(folder) / "call.pickle"
        mailbox.write_bytes(pickle.dumps((function, args), protocol=NO_COPY_PROTOCOL))
        process = subprocess.run(
            [sys.executable, "-m", "benchmarks.isolation", mailbox],
            cwd=Path(__file__).resolve().parents[1],
            env={**os.environ, **(env or {})},
            check=False,
        )
        if process.returncode == -signal.SIGALRM:
            raise TooSlowError
        process.check_returncode()
        return pickle.loads(mailbox.read_bytes())


@contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    """Inside an isolated call: end the process, even in compiled code, after ``seconds``."""
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _serve(mailbox: Path) -> None:
    with mailbox.open("rb") as file:
        function, args = pickle.load(file)
    mailbox.write_bytes(pickle.dumps(function(*args)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
