"""Optional dependencies, which are imported only when a call needs them."""

from __future__ import annotations

import importlib
from typing import Any


def how_to_install(extra: str) -> str:
    return f"run pip install '.[{extra}]' in dualfit's checkout"


def optional(module: str, extra: str, purpose: str) -> Any:
    """`module`, or an error that names the command which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}: {how_to_install(extra)}"
        ) from error
