"""The LLVM instructions behind each operation of `vectors`, and behind `call_at`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from dualfit.operators.simd.native.processor import LEVEL
from dualfit.operators.simd.vectors import CACHE_LINE, SQUARE, STRIP_BYTES, VECTOR_BYTES

# Numba's own settings can forbid what the level allows.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_AVX512 = "avx512dq" in LEVEL.features and "+avx512dq" in _FEATURES
# Makes AVX-512's `reduce` give `x − ⌊x⌋`.
_ROUND_DOWN = 9


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int = VECTOR_BYTES) -> None:
        self.dtype, self.bits = dtype, dtype.bitwidth
        self.count = size * 8 // self.bits
        element = ir.FloatType() if self.bits == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(element, self.count)
        self.integers = ir.VectorType(ir.IntType(self.bits), self.count)
        super().__init__(name=f"Vector({dtype} x {self.count})")


register_model(Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm))


class _Emitter:
    """Writes the instructions for one operation on one vector type."""

    def __init__(self, context: Any, builder: Any, vector: Vector) -> None:
        self.context, self.builder, self.vector = context, builder, vector

    def operand(self, value: Any, kind: Any) -> Any:
        if isinstance(kind, Vector):
            return value
        scalar = self.context.cast(self.builder, value, kind, self.vector.dtype)
        blank = ir.Constant(self.vector.llvm, ir.Undefined)
        first = self.builder.insert_element(blank, scalar, cgutils.int32_t(0))
        zeros = ir.Constant(ir.VectorType(cgutils.int32_t, self.vector.count), None)
        return self.builder.shuffle_vector(first, blank, zeros)

    def constant(self, value: float) -> Any:
        kind = self.vector.integers if isinstance(value, int) else self.vector.llvm
        return ir.Constant(kind, [ir.Constant(kind.element, value)] * self.vector.count)

    def call(self, name: str, *operands: Any) -> Any:
        kind = self.vector.llvm
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(kind, [kind] * len(operands)),
            f"llvm.{name}.v{kind.count}f{self.vector.bits}",
        )
        return self.builder.call(function, operands)

    def avx512(self, name: str, a: Any, b: Any) -> Any:
        """That instruction on each register of `a`, and of `b` unless it is an integer."""
        build, count, index = self.builder, 512 // self.vector.bits, cgutils.int32_t
        suffix = "ps" if self.vector.bits == 32 else "pd"

        def lanes_of(first: Any, second: Any, span: range) -> Any:
            return build.shuffle_vector(first, second, ir.VectorType(index, len(span))(list(span)))

        parts = []
        for start in range(0, self.vector.count, count):
            span = range(start, start + count)
            own, other = (
                lanes_of(a, a, span),
                index(b) if isinstance(b, int) else lanes_of(b, b, span),
            )
            # The rest say: all lanes, and the usual rounding.
            operands = [own, other, own, ir.IntType(count)(-1), index(4)]
            kind = ir.FunctionType(own.type, [operand.type for operand in operands])
            full_name = f"llvm.x86.avx512.mask.{name}.{suffix}.512"
            parts.append(
                build.call(cgutils.get_or_insert_function(build.module, kind, full_name), operands)
            )
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [lanes_of(parts[k], parts[k + 1], both) for k in range(0, len(parts), 2)]
        return parts[0]

    def if_greater(self, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", a, b), then, otherwise)

    def alternate_lanes(self, value: Any) -> list[Any]:
        """The even lanes, and the odd ones."""
        kind = ir.VectorType(cgutils.int32_t, value.type.count // 2)
        masks = (kind(list(range(first, value.type.count, 2))) for first in (0, 1))
        return [self.builder.shuffle_vector(value, value, mask) for mask in masks]

    def fold(self, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine a vector's halves until one lane is left."""
        while (half := value.type.count // 2) > 0:
            masks = (list(range(start, start + half)) for start in (0, half))
            kind = ir.VectorType(cgutils.int32_t, half)
            value = combine(*(self.builder.shuffle_vector(value, value, kind(m)) for m in masks))
        return self.builder.extract_element(value, cgutils.int32_t(0))


def _vector_among(kinds: Any) -> Vector | None:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define(name: Any, arity: int, emit: Callable[..., Any], scalar: bool = False) -> None:
    """Teach Numba `name(...)` for arguments of which at least one is a vector."""

    def result(*kinds: Any) -> Any:
        vector = _vector_among(kinds)
        return vector.dtype if scalar and vector else vector

    typers: dict[int, Callable[..., Any]] = {
        1: lambda a: result(a),
        2: lambda a, b: result(a, b),
        3: lambda a, b, c: result(a, b, c),
        4: lambda a, b, c, d: result(a, b, c, d),
    }
    type_callable(name)(lambda _: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector_among(signature.args)
        assert vector is not None
        emitter = _Emitter(context, builder, vector)
        return emit(emitter, *map(emitter.operand, values, signature.args))

    for first in range(arity):
        rest = [types.Any] * (arity - first - 1)
        lower_builtin(name, *[types.Number] * first, Vector, *rest)(lower)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    _define(emit, emit.__code__.co_argcount - 1, emit)
    return emit


def _across_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    _define(emit, 1, emit, scalar=True)
    return emit


_define(operator.add, 2, lambda e, a, b: e.builder.fadd(a, b))
_define(operator.sub, 2, lambda e, a, b: e.builder.fsub(a, b))
_define(operator.mul, 2, lambda e, a, b: e.builder.fmul(a, b))
_define(operator.truediv, 2, lambda e, a, b: e.builder.fdiv(a, b))
_define(abs, 1, lambda e, a: e.call("fabs", a))


@_lanewise
def fma(e: _Emitter, a: Any, b: Any, c: Any) -> Any:
    """`a·b + c`"""
    return e.call("fmuladd", a, b, c)


@_lanewise
def sqrt(e: _Emitter, a: Any) -> Any:
    return e.call("sqrt", a)


@_lanewise
def if_greater(e: _Emitter, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return e.if_greater(a, b, then, otherwise)


@_lanewise
def maximum(e: _Emitter, a: Any, b: Any) -> Any:
    return e.if_greater(a, b, a, b)


@_lanewise
def minimum(e: _Emitter, a: Any, b: Any) -> Any:
    return e.if_greater(b, a, a, b)


@_lanewise
def rough_reciprocal(e: _Emitter, a: Any) -> Any:
    """`1/a` within 13% for `a > 0`, by negating the exponent field: one integer subtraction."""
    twice_one = 0x7F00_0000 if e.vector.bits == 32 else 0x7FE0_0000_0000_0000
    bits = e.builder.sub(e.constant(twice_one), e.builder.bitcast(a, e.vector.integers))
    return e.builder.bitcast(bits, e.vector.llvm)


@_lanewise
def exp2(e: _Emitter, x: Any) -> Any:
    """`2^x` for `x` up to 100, to about an ulp: a polynomial in the fraction, times a power of 2.

    Results stop at 2^-60 (2^-500 in float64), because subnormal products are very slow.
    """
    mantissa, degree, floor = (23, 5, -60.0) if e.vector.bits == 32 else (52, 11, -500.0)
    build = e.builder
    x = e.if_greater(e.constant(floor), x, e.constant(floor), x)

    def power_of(fraction: Any, low: float) -> Any:
        # The polynomial is 1 + f·q(f), so that whole numbers are exact.
        taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 22)])
        q = taylor.convert(domain=[low, low + 1], kind=Chebyshev).truncate(degree)
        coefficients: list[Any] = [1.0, *q.convert(kind=Polynomial).coef.tolist()]
        power = e.constant(coefficients.pop())
        for coefficient in reversed(coefficients):
            power = e.call("fmuladd", power, fraction, e.constant(coefficient))
        return power

    if _AVX512:  # Two instructions do the work of the five below.
        return e.avx512("scalef", power_of(e.avx512("reduce", x, _ROUND_DOWN), 0.0), x)
    # Adding this rounds x to an integer, and leaves that integer in the low bits.
    shifter = e.constant(1.5 * 2.0**mantissa)
    shifted = build.fadd(x, shifter)
    power = power_of(build.fsub(x, build.fsub(shifted, shifter)), -0.5)
    exponent = build.shl(build.bitcast(shifted, e.vector.integers), e.constant(mantissa))
    bits = build.add(build.bitcast(power, e.vector.integers), exponent)
    return build.bitcast(bits, e.vector.llvm)


@_lanewise
def add_pairs(e: _Emitter, x: Any, z: Any, sums: Any) -> Any:
    """The bits of `x` and `z` are int16, and those of `sums` int32: each gains two products."""
    build, count = e.builder, e.vector.count * e.vector.bits // 32
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * count) for bits in (16, 32))
    products = build.mul(*(build.sext(build.bitcast(v, halves), wide) for v in (x, z)))
    pairs = build.add(*e.alternate_lanes(products))
    return build.bitcast(build.add(build.bitcast(sums, pairs.type), pairs), e.vector.llvm)


@_lanewise
def pair_totals(e: _Emitter, sums: Any) -> Any:
    """The value of each lane of `add_pairs`, which in float64 holds two sums."""
    build, count = e.builder, e.vector.count * e.vector.bits // 32
    wholes = build.bitcast(sums, ir.VectorType(cgutils.int32_t, count))
    if e.vector.bits == 32:
        return build.sitofp(wholes, e.vector.llvm)
    return build.fadd(*(build.sitofp(half, e.vector.llvm) for half in e.alternate_lanes(wholes)))


@_lanewise
def lane_numbers(e: _Emitter, like: Any) -> Any:
    """0, 1, 2, … in a vector of the same type."""
    return ir.Constant(e.vector.llvm, [float(lane) for lane in range(e.vector.count)])


@_across_lanes
def largest(e: _Emitter, a: Any) -> Any:
    return e.fold(a, lambda x, y: e.if_greater(x, y, x, y))


@_across_lanes
def total(e: _Emitter, a: Any) -> Any:
    return e.fold(a, e.builder.fadd)


def _address(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> Any:
    """A pointer to a `kind` at `array[offset]`, checked when Numba checks bounds."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(getattr(kind, "count", 1) - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset], inbounds=True), kind.as_pointer())


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    primitive: Callable[..., Any] = intrinsic(definition)
    return primitive


@_primitive
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's elements a vector holds."""
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@_primitive
def splat(_: Any, array: Any, value: Any) -> Any:
    """`value` in every lane of a vector of the array's precision."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _Emitter(context, builder, vector).operand(values[1], signature.args[1])

    return vector(array, value), emit


@_primitive
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that `array[offset]` costs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_address(context, builder, signature, values, kind))

    return array.dtype(array, offset), emit


def _loading(array: Any, offset: Any, vector: Vector) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, vector.llvm), align=4)

    return vector(array, offset), emit


@_primitive
def load(_: Any, array: Any, offset: Any) -> Any:
    return _loading(array, offset, Vector(array.dtype))


@_primitive
def load_strip(_: Any, array: Any, offset: Any) -> Any:
    return _loading(array, offset, Vector(array.dtype, STRIP_BYTES))


@_primitive
def load_square(_: Any, array: Any, offset: Any) -> Any:
    """`SQUARE` elements, which in float64 are one cache line."""
    return _loading(array, offset, Vector(array.dtype, SQUARE * array.dtype.bitwidth // 8))


@_primitive
def zero_strip(_: Any, array: Any) -> Any:
    strip = Vector(array.dtype, STRIP_BYTES)
    return strip(array), lambda *_: ir.Constant(strip.llvm, None)


@_primitive
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector, or one element, of the array's own type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, values[2].type), 4)

    fits = getattr(value, "dtype", value) == array.dtype
    return (types.void(array, offset, value), emit) if fits else None


@_primitive
def stream(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """`store` past the caches, at the start of a line. It saves reading that line first."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.llvm)
        hint = builder.module.add_metadata([cgutils.int32_t(1)])
        builder.store(values[2], address, CACHE_LINE).set_metadata("nontemporal", hint)

    return (types.void(array, offset, vector), emit) if vector.dtype == array.dtype else None


@_primitive
def add_to(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add a vector of either precision to as many elements of a float64 array."""
    wide = ir.VectorType(ir.DoubleType(), vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, wide)
        term = builder.fpext(values[2], wide) if vector.bits == 32 else values[2]
        builder.store(builder.fadd(builder.load(address, align=8), term), address, 8)

    return (types.void(array, offset, vector), emit) if array.dtype == types.float64 else None


@_primitive
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring the line of `array[offset]`, which need not exist, into the second cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])

    return types.void(array, types.intp), emit


@_primitive
def transpose(_: Any, array: Any, offset: Any, source: Any, starts: Any, skip: Any) -> Any:
    """For `i` and `k` below `SQUARE`, copy `source[starts[i] + skip + k]` to lane `i` of the `k`th
    vector from `array[offset]`."""
    line = Vector(array.dtype, SQUARE * array.dtype.bitwidth // 8).llvm
    width, half = Vector(array.dtype).count, SQUARE // 2
    zips = [
        [lane // 2 + start + lane % 2 * SQUARE for lane in range(SQUARE)] for start in (0, half)
    ]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(which: int, at: Any, kind: Any) -> Any:
            pair = types.void(signature.args[which], types.intp)
            return _address(context, builder, pair, (values[which], at), kind)

        lines = []
        for i in range(SQUARE):
            start = builder.load(address(3, cgutils.intp_t(i), cgutils.intp_t))
            lines.append(builder.load(address(2, builder.add(start, values[4]), line), align=4))
        masks = [ir.VectorType(cgutils.int32_t, SQUARE)(lanes) for lanes in zips]
        for _ in range(SQUARE.bit_length() - 1):  # Each round of zips moves one bit of the index.
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        for k, result in enumerate(lines):
            at = builder.add(values[1], cgutils.intp_t(k * width))
            builder.store(result, address(0, at, line), 4)

    return types.void(array, types.intp, source, starts, types.intp), emit


@_primitive
def call_at(_: Any, address: Any, tuples: Any) -> Any:
    """Call the function there with the contents of some tuples, which must be of its types.

    A call by name would copy the callee into its caller, and compile both for each of its versions.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, kinds = context.call_conv, [kind for part in tuples for kind in part]
        kind = convention.get_function_type(types.none, kinds)
        callee = builder.inttoptr(values[0], kind.as_pointer())
        parts = cgutils.unpack_tuple(builder, values[1])
        passed = [value for part in parts for value in cgutils.unpack_tuple(builder, part)]
        status, _ = convention.call_function(builder, callee, types.none, kinds, passed)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)

    return types.none(address, tuples), emit
