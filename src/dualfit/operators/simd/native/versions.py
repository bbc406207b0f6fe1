"""A loop has a *version* for each combination of argument types. Its annotations declare them.

An array is one-dimensional, contiguous and writable, and holds float64 (`Floats`), `np.intp`
(`Indices`) or bool (`Mask`), unless `Annotated` says otherwise, as in `dualfit.core.arrays`:

- "2d", "read-only", or the name of a dtype;
- "working": float32 in one version and float64 in another, the same for all arrays so marked;
- "refining": float64 beside a working precision of float32, and `None` beside float64.

`X | None` gives two versions. The fields of a named tuple are declared in its class.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask

# An `Array`, a `Record`, `None`, or one of `SCALARS`.
Kind = Any
# How `struct` packs each into 8 bytes.
SCALARS = {float: "d", int: "q", bool: "?7x"}
_DTYPES = {Floats: "float64", Indices: np.dtype(np.intp).name, Mask: "bool"}


class Array(NamedTuple):
    dtype: str
    ndim: int = 1
    layout: Literal["C", "F", "A"] = "C"
    readonly: bool = False
    aligned: bool = True


class Record(NamedTuple):
    """A tuple, named or not. A version is the `Record` of its arguments."""

    cls: type
    parts: tuple[Kind, ...]


@cache
def annotations_of(owner: Any) -> tuple[Any, ...]:
    """Those of a function's parameters, or of a named tuple's fields."""
    hints = get_type_hints(owner, include_extras=True)
    return tuple(hint for name, hint in hints.items() if name != "return")


def declared(function: Any) -> list[Record]:
    both = (_records(tuple, annotations_of(function), each) for each in ("float32", "float64"))
    return list(dict.fromkeys(version for versions in both for version in versions))


def _records(cls: type, hints: Iterable[Any], working: str) -> list[Record]:
    return [Record(cls, parts) for parts in product(*(_kinds(hint, working) for hint in hints))]


def _kinds(hint: Any, working: str) -> list[Kind]:
    hint, *tags = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if "refining" in tags:
        return [kind for kind in _kinds(hint, "float64") if bool(kind) == (working == "float32")]
    if get_origin(hint) in (Union, UnionType):
        return [kind for option in get_args(hint) for kind in _kinds(option, working)]
    if hint is NoneType or hint in SCALARS:
        return [None if hint is NoneType else hint]
    if hint in _DTYPES:
        names = [_DTYPES[hint], *(tag for tag in tags if tag not in ("2d", "read-only"))]
        dtype = np.dtype(working if names[-1] == "working" else names[-1])
        return [Array(str(dtype), 2 if "2d" in tags else 1, readonly="read-only" in tags)]
    if get_origin(hint) is tuple:
        return _records(tuple, get_args(hint), working)
    if hasattr(hint, "_fields"):
        return _records(hint, annotations_of(hint), working)
    raise TypeError(f"{hint} does not say what a compiled loop takes")


def kind_of(value: Any, hint: Any) -> Kind:
    """What an argument is. A number becomes what its annotation says, so it adds no version."""
    if value is None:
        return None
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout: Any = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return Array(str(value.dtype), value.ndim, layout, not flags.writeable, flags.aligned)
    if isinstance(value, tuple):
        hints = get_args(hint) if type(value) is tuple else annotations_of(type(value))
        return record_of(value, hints)
    if isinstance(value, int | float | np.number | np.bool_):
        for option in (hint, *get_args(hint)):
            if option in SCALARS:
                return option
    raise TypeError(f"a compiled loop takes {hint}, not {type(value).__name__}")


def record_of(values: tuple[Any, ...], hints: Iterable[Any]) -> Record:
    return Record(type(values), tuple(kind_of(*pair) for pair in zip(values, hints, strict=True)))


def cell_format(kind: Kind) -> str:
    """For `struct`: 8 bytes for each number, and for each array its `id`."""
    if isinstance(kind, Record):
        return "".join(map(cell_format, kind.parts))
    return "" if kind is None else "Q" if isinstance(kind, Array) else SCALARS[kind]


def differences(given: Kind, wanted: Kind) -> Iterator[str]:
    if isinstance(given, Record) and isinstance(wanted, Record) and given.cls is wanted.cls:
        names = getattr(given.cls, "_fields", range(len(given.parts)))
        for name, *pair in zip(names, given.parts, wanted.parts, strict=True):
            yield from (f"[{name}]{rest}" for rest in differences(*pair))
    elif given != wanted:
        yield f" is {given}, but is declared as {wanted}."
