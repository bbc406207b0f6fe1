"""Decorators that compile a function with Numba, the same way everywhere."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code works in arrays that its caller allocates. Doing without Numba's reference counts
# halves the compile time and keeps atomic operations out of inner loops.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

# A 0 to pass on in compiled code. For the literal one, Numba compiles each callee once more.
ZERO: Any = np.intp(0)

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


def pasted(function: Function) -> Function:
    """As `inlined`, for one that calls large functions: each level would optimise them again."""
    return cast(Function, _njit(function, inline="always", **_OPTIONS))


def address_of(function: Callable[..., None], *arguments: Any) -> int:
    """Where the machine code of a `compiled` function for such arguments lies, for `call_at`."""
    kinds = tuple(map(numba.typeof, arguments))
    function.compile(kinds)  # type: ignore[attr-defined]
    version = function.overloads[kinds]  # type: ignore[attr-defined]
    return int(version.library.get_pointer_to_function(version.fndesc.llvm_func_name))


def _call_at(_: Any, address: Any, tuples: Any) -> Any:
    """Call the function there with the contents of some tuples, which must be of its types.

    A call by name would copy the callee into its caller, and compile both for each of its versions.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, kinds = context.call_conv, [kind for part in tuples for kind in part]
        kind = convention.get_function_type(numba.none, kinds)
        callee = builder.inttoptr(values[0], kind.as_pointer())
        parts = cgutils.unpack_tuple(builder, values[1])
        passed = [value for part in parts for value in cgutils.unpack_tuple(builder, part)]
        status, _ = convention.call_function(builder, callee, numba.none, kinds, passed)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)

    return numba.none(address, tuples), emit


call_at: Callable[..., None] = intrinsic(_call_at)


@cache
def _digest(name: str) -> str:
    """A hash of a module's source and that of the dualfit modules it imports from."""
    module = sys.modules[name]
    homes = {
        value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
        for value in vars(module).values()
    }
    own = sorted(home for home in homes - {name} if home.startswith("dualfit."))
    imported = [home for home in own if not hasattr(sys.modules.get(home, np), "__path__")]
    source = Path(module.__file__ or "").read_bytes()
    return hashlib.sha256(source + "".join(map(_digest, imported)).encode()).hexdigest()
