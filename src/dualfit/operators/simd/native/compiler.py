"""Compiles one version of a loop with Numba, and an entry to it that needs nothing of Numba's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from dualfit.operators.simd.native import intrinsics
from dualfit.operators.simd.native.objects import Code, Linked
from dualfit.operators.simd.native.versions import Array, Kind, Record

# Compiled code works in arrays that its caller allocates. Without reference counts it needs no
# runtime library, compiles in half the time, and has no atomic operations in its inner loops.
_OPTIONS = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,
}
_TUPLE: Any = types.BaseTuple
_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean, None: types.none}
# Where an array object keeps its data, shape and strides, in words. NumPy's C interface fixes them.
_HEADER = object.__basicsize__ // np.dtype(np.intp).itemsize
_DATA, _SHAPE, _STRIDES = _HEADER, _HEADER + 2, _HEADER + 3

# Numba's annotations leave out some of the options that it takes.
_njit: Callable[..., Any] = numba.njit


@cache
def twin(source: Callable[..., Any] | str, **options: Any) -> Any:
    """What Numba makes of a function, or the intrinsic of that name."""
    if isinstance(source, str):
        return getattr(intrinsics, source)
    return _njit(source, **_OPTIONS, **options)


def type_of(value: Any) -> Any:
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(value)


def numba_type(kind: Kind) -> Any:
    if isinstance(kind, Array):
        element = numba.from_dtype(np.dtype(kind.dtype))
        return types.Array(element, kind.ndim, kind.layout, kind.readonly, aligned=kind.aligned)
    if isinstance(kind, Record):
        return types.BaseTuple.from_types(list(map(numba_type, kind.parts)), kind.cls)
    return _SCALARS[kind]


def compile_version(function: Callable[..., Any], version: Record) -> tuple[Code, Linked]:
    """The objects are the very ones that Numba has linked into this process."""
    with global_compiler_lock:
        dispatcher, kinds = twin(function), tuple(map(numba_type, version.parts))
        dispatcher.compile(kinds)
        loop = dispatcher.overloads[kinds]
        name, returned = loop.fndesc.llvm_func_name, loop.signature.return_type
        entry = loop.target_context.codegen().create_library(f"{name}_entry")
        entry.enable_object_caching()
        entry.add_ir_module(_entry(loop.target_context, entry, loop.signature))
        addresses = (
            loop.library.get_pointer_to_function(name),
            entry.get_pointer_to_function(entry.name),
        )
        objects = (loop.library._get_compiled_object(), entry._get_compiled_object())
    result = _result_format(returned)
    return Code(objects, name, entry.name, result), Linked(*addresses, result, entry)


def _result_format(kind: Any) -> str:
    if isinstance(kind, _TUPLE):
        return "".join(map(_result_format, kind.types))
    return "" if kind == types.none else np.dtype(str(types.unliteral(kind))).char


def _entry(context: Any, library: Any, signature: Any) -> Any:
    """See `objects.Code`."""
    module, cell = library.create_ir_module(library.name), ir.IntType(64)
    loop = context.call_conv.get_function_type(signature.return_type, signature.args)
    kind = ir.FunctionType(cgutils.int32_t, [loop.as_pointer(), cell.as_pointer()])
    entry = ir.Function(module, kind, library.name)
    builder, (callee, cells) = ir.IRBuilder(entry.append_basic_block()), entry.args
    places = (builder.gep(cells, [cell(k)]) for k in count())
    values = [_unpacked(context, builder, part, places) for part in signature.args]
    status, result = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, values
    )
    result = context.get_value_as_data(builder, signature.return_type, result)
    builder.store(result, builder.bitcast(cells, result.type.as_pointer()))
    builder.ret(builder.zext(status.is_error, cgutils.int32_t))
    return module


def _unpacked(context: Any, builder: Any, kind: Any, places: Iterator[Any]) -> Any:
    def word(address: Any, k: int) -> Any:
        start = builder.inttoptr(address, cgutils.intp_t.as_pointer())
        return builder.load(builder.gep(start, [cgutils.intp_t(k)]))

    if kind == types.none:
        return context.get_dummy_value()
    if isinstance(kind, _TUPLE):
        parts = [_unpacked(context, builder, part, places) for part in kind.types]
        return context.make_tuple(builder, kind, parts)
    if not isinstance(kind, types.Array):
        pointer = builder.bitcast(next(places), context.get_data_type(kind).as_pointer())
        return context.unpack_value(builder, kind, pointer)
    given, array = builder.load(next(places)), context.make_array(kind)(context, builder)
    shape, strides = (
        [word(word(given, at), k) for k in range(kind.ndim)] for at in (_SHAPE, _STRIDES)
    )
    data = builder.inttoptr(word(given, _DATA), array.data.type)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()
