"""A vector type for Numba, with the few operations that the hot loops need.

LLVM's auto-vectoriser leaves `exp` and arg-max scalar. These operations emit portable LLVM vector
instructions instead. A vector spans several registers, so that one statement keeps several
independent chains in flight. Vectors support `+ - * /` and `abs`, and scalars are broadcast.
Offsets count elements from the start of a contiguous array, whatever its shape.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from dualfit.core.arrays import Floats
from dualfit.operators.simd.jit import Deferred
from dualfit.operators.simd.native.processor import LEVEL

VECTOR_BYTES = 4 * LEVEL.register_bytes
# A strip is the widest part of a vector of which six accumulators and one operand fit in registers.
STRIP_BYTES = LEVEL.registers // 8 * LEVEL.register_bytes
STRIPS = VECTOR_BYTES // STRIP_BYTES
# Whether `add_pairs` takes one or two instructions.
FAST_PAIRS = "avx2" in LEVEL.features
CACHE_LINE = 64
# The side of what `transpose` turns at once. No vector has fewer lanes.
SQUARE = 8

# Each is defined, and described, in `native/intrinsics.py`.
add_pairs = Deferred("add_pairs")
add_to = Deferred("add_to")
exp2 = Deferred("exp2")
fma = Deferred("fma")
if_greater = Deferred("if_greater")
item = Deferred("item")
lane_numbers = Deferred("lane_numbers")
lanes = Deferred("lanes")
largest = Deferred("largest")
load = Deferred("load")
load_square = Deferred("load_square")
load_strip = Deferred("load_strip")
maximum = Deferred("maximum")
minimum = Deferred("minimum")
pair_totals = Deferred("pair_totals")
prefetch = Deferred("prefetch")
rough_reciprocal = Deferred("rough_reciprocal")
splat = Deferred("splat")
sqrt = Deferred("sqrt")
store = Deferred("store")
stream = Deferred("stream")
total = Deferred("total")
transpose = Deferred("transpose")
zero_strip = Deferred("zero_strip")


def lane_count(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def padded(length: int, dtype: DTypeLike) -> int:
    """`length`, rounded up to whole vectors."""
    return length + -length % lane_count(dtype)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """An uninitialised array that starts on a cache line, so that no load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.__array_interface__["data"][0] % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)
