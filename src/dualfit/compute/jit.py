"""Two decorators that compile a function with Numba, the same way everywhere."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code works in arrays that its caller allocates. Doing without Numba's reference counts
# halves the compile time and keeps atomic operations out of inner loops.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# Numba's annotations leave out some of the options that it takes.
_njit: Callable[..., Any] = numba.njit


def compiled(function: Function) -> Function:
    """For a function that Python calls: serial, free of the GIL, and cached on disk if possible."""
    # Numba names a cache file after the function, and watches only the function's own source
    # file. A digest in the name makes it notice a change to a callee or to bounds checking.
    digest = _digest(function.__module__)[:12]
    function.__qualname__ += f"_{digest}_{int(bool(numba.config.BOUNDSCHECK))}"  # type: ignore[attr-defined]
    try:
        return cast(Function, _njit(function, nogil=True, cache=True, **_OPTIONS))
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return cast(Function, _njit(function, nogil=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """For a function that only compiled code calls."""
    return cast(Function, _njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))


@cache
def _digest(name: str) -> str:
    """A hash of a module's source and that of the dualfit modules it imports from."""
    module = sys.modules[name]
    homes = {
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in vars(module).values()
    }
    imported = sorted(home for home in homes - {name} if home.startswith("dualfit."))
    source = Path(module.__file__ or "").read_bytes()
    return hashlib.sha256(source + "".join(map(_digest, imported)).encode()).hexdigest()
