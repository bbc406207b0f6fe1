"""Decorators for functions that Numba compiles. Importing or calling them needs no Numba.

A call links the version for its arguments from a file, and compiles only if there is none.
"""

from __future__ import annotations

import ctypes
import os
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from dualfit.core.stopping import clocks_paused
from dualfit.operators.simd.native import objects, versions
from dualfit.operators.simd.native.objects import Linked
from dualfit.operators.simd.native.versions import Record

Function = TypeVar("Function", bound=Callable[..., Any])

# A 0 to pass on in compiled code. For the literal one, Numba compiles each callee once more.
ZERO: Any = np.intp(0)

# NumPy's flags for C order, Fortran order, aligned and writable.
_FLAGS = 0x503
# ctypes releases the GIL for the call.
_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child could never take a lock that another thread held.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Deferred:
    """Stands for a Numba function, or for the intrinsic of that name, until Numba looks at it."""

    def __init__(self, source: Any, **options: Any) -> None:
        self.py_func, self.targetoptions = source, options  # Numba's inliner reads these two.

    @property
    def _numba_type_(self) -> Any:
        from dualfit.operators.simd.native import compiler

        return compiler.type_of(compiler.twin(self.py_func, **self.targetoptions))

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"only compiled code can call {self.py_func}")


class Compiled(Deferred):
    every: ClassVar[list[Compiled]] = []

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.__module__, self.__doc__ = function.__module__, function.__doc__
        # Now, because the file may be edited while this process runs the old source.
        self._digest = objects.source_digest(Path(function.__globals__["__file__"]))
        self._linked: dict[Record, Linked] = {}
        self._callers: dict[tuple[Any, ...], Callable[[list[Any]], Any]] = {}
        self.every.append(self)

    def __call__(self, *arguments: Any) -> Any:
        types: list[Any] = []
        cells: list[Any] = []
        _flatten(arguments, types, cells)
        if (caller := self._callers.get(key := tuple(types))) is None:
            version = self.version(arguments)
            caller = self._callers[key] = _caller(version, self.linked(version))
        return caller(cells)

    def version(self, arguments: tuple[Any, ...]) -> Record:
        return versions.record_of(arguments, versions.annotations_of(self.py_func))

    def file_name(self, version: Record) -> str:
        # The last is the size of an object's header, after which the entry reads an array.
        return objects.file_name(self.py_func.__name__, self._digest, version, object.__basicsize__)

    def linked(self, version: Record) -> Linked:
        with _lock, clocks_paused():
            if version not in self._linked:
                self._log_if_undeclared(version)
                self._linked[version] = self._link_or_compile(version)
            return self._linked[version]

    def _link_or_compile(self, version: Record) -> Linked:
        name = self.file_name(version)
        cached = objects.cache_paths(name)
        for path in objects.built_paths(name) + cached:
            if linked := objects.link(path):
                return linked
        from dualfit.operators.simd.native.compiler import compile_version

        code, linked = compile_version(self.py_func, version)
        objects.keep(code, cached)
        return linked

    def _log_if_undeclared(self, version: Record) -> None:
        """The tests name a log, and fail if anything is written to it."""
        log = os.environ.get("DUALFIT_UNDECLARED")
        if log and version not in (known := versions.declared(self.py_func)):
            nearest = min((list(versions.differences(version, each)) for each in known), key=len)
            with Path(log).open("a") as file:
                print(f"{self.__module__}.{self.py_func.__name__}:", *nearest, file=file)


def _flatten(values: tuple[Any, ...], types: list[Any], cells: list[Any]) -> None:
    """Collect what decides the version, more cheaply than `versions.kind_of`, and what to pass."""
    for value in values:
        if isinstance(value, np.ndarray):
            types += (value.dtype, value.ndim, value.flags.num & _FLAGS)
            cells.append(id(value))
        elif isinstance(value, tuple):
            types += (type(value), len(value))
            _flatten(value, types, cells)
        else:
            types.append(type(value))
            if value is not None:
                cells.append(value)


def _caller(version: Record, linked: Linked) -> Callable[[list[Any]], Any]:
    given, result = struct.Struct("=" + versions.cell_format(version)), struct.Struct(linked.result)
    memory = ctypes.c_int64 * (max(given.size, result.size) // 8 + 1)
    entry, loop, count = _Entry(linked.entry), linked.loop, len(linked.result)

    def call(cells: list[Any]) -> Any:
        given.pack_into(buffer := memory(), 0, *cells)
        if entry(loop, buffer):
            raise IndexError("a compiled loop failed a check of an index, a shape or a step")
        values = result.unpack_from(buffer)
        return values if count > 1 else values[0] if count else None

    return call


def compiled(function: Function) -> Function:
    """For a function that Python calls, with arguments by position: serial, and free of the GIL.

    It returns nothing, a number or several. Its annotations declare its `versions`.
    """
    return cast(Function, Compiled(function))


def inlined(function: Function) -> Function:
    """For a function that only compiled code calls."""
    return cast(Function, Deferred(function, forceinline=True))


def pasted(function: Function) -> Function:
    """As `inlined`, for one that calls large functions: each level would optimise them again."""
    return cast(Function, Deferred(function, inline="always"))


def address_of(function: Callable[..., None], *arguments: Any) -> int:
    """Where the machine code of a `compiled` function for such arguments lies, for `call_at`."""
    loop = cast(Compiled, function)
    return loop.linked(loop.version(arguments)).loop


call_at = Deferred("call_at")
