"""`dualfit-svm-train`, `dualfit-svm-predict` and `dualfit-svm-scale`: LIBSVM's tools.

Scripts start these many times over, so they import neither scikit-learn, pandas nor Typer.
"""

from __future__ import annotations

import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from dualfit.cli import reporting_errors


def train() -> None:
    _as_process("train")


def predict() -> None:
    _as_process("predict")


def scale() -> None:
    _as_process("scale")


def run(tool: str, arguments: Sequence[str]) -> None:
    """Run one of the three and exit."""
    with reporting_errors("WARNING"):
        sys.exit(import_module(f"{__name__}.{tool}_tool").main(arguments))


def _as_process(tool: str) -> None:
    if hasattr(signal, "SIGPIPE"):  # End in silence under `| head`, as a C program does.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # The imports make a few hundred thousand lasting objects. At its usual pace, and again on
    # the way out, the cycle collector would spend a quarter of a short run looking through them.
    gc.set_threshold(200_000)
    try:
        run(tool, sys.argv[1:])
    finally:
        gc.freeze()
