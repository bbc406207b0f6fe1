"""One fit as a user's whole program would do it. It imports nothing that would add to its cost."""

import io
import re
import resource
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any


def fit_svc(X: Any, y: Any, params: dict[str, float]) -> int:
    """Fit, and return the process's peak resident memory in bytes."""
    from dualfit import SVC

    SVC(**params).fit(X, y)
    return peak_memory()


def run_command(arguments: list[str]) -> int:
    """Run `dualfit` silently, and return the process's peak resident memory in bytes."""
    from dualfit.cli import main

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        try:
            main(arguments)
        except SystemExit as ending:
            if ending.code:
                raise RuntimeError(messages.getvalue()) from None
    return peak_memory()


def peak_memory() -> int:
    if sys.platform == "linux":  # there, getrusage carries the parent's peak over into the child
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
