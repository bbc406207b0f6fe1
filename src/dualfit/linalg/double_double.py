"""Sums and matrix products with about twice the digits of float64, from ordinary operations.

Sums follow Dekker, "A floating-point technique for extending the available precision" (1971). For a
product, both factors are cut into slices so short that BLAS multiplies them without rounding:
Ozaki, Ogita, Oishi and Rump, "Error-free transformations of matrix multiplication" (2012).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import matmul
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualfit.core.arrays import Floats, Matrix
from dualfit.operators.dask import reduced

_DIGITS = 53
# A product's error is `eps` times this share of an ordinary one's, for up to 2¹⁷ terms.
GAIN = 2.0**-34
# Residuals need twice the digits where their rounding could move an objective by this share.
TRUSTED = 1e-11


class DoubleDouble(NamedTuple):
    """The unevaluated sum `high + low`, where `high` is that sum rounded."""

    high: Floats
    low: Floats

    @classmethod
    def of(cls, values: Floats) -> DoubleDouble:
        return cls(values, np.zeros_like(values))

    def plus(self, other: DoubleDouble | Floats) -> DoubleDouble:
        high, low = other if isinstance(other, DoubleDouble) else (other, 0.0)
        total = _sum(self.high, high)
        return _sum(total.high, total.low + (self.low + low))

    def minus(self, other: DoubleDouble) -> DoubleDouble:
        return self.plus(DoubleDouble(-other.high, -other.low))

    def times(self, factors: Floats | float) -> DoubleDouble:
        product = self.high * factors
        (a, b), (c, d) = _halves(self.high), _halves(factors)
        return _sum(product, ((a * c - product) + a * d + b * c) + b * d + self.low * factors)

    def over(self, divisor: DoubleDouble) -> DoubleDouble:
        quotient = self.high / divisor.high
        return _sum(quotient, self.minus(divisor.times(quotient)).high / divisor.high)

    def total(self) -> DoubleDouble:
        """The sum along the first axis."""
        return reduced(DoubleDouble.plus, DoubleDouble._total, self)

    def _total(self) -> DoubleDouble:
        columns = DoubleDouble(*(part.reshape(len(part), -1) for part in self))
        sums = product(np.ones((1, len(self.high))), columns)
        return DoubleDouble(*(part.reshape(self.high.shape[1:]) for part in sums))


def product(
    A: Matrix, B: DoubleDouble, times: Callable[[Matrix, Floats], Floats] = matmul
) -> DoubleDouble:
    """`A @ B` for matrices, where no entry of `A`, dense or sparse, is larger than 1.

    `times` is the ordinary product, for an `A` that NumPy cannot multiply.
    """

    def products(factor: Matrix, *operands: Floats) -> list[Floats]:
        joined, width = times(factor, np.concatenate(operands, axis=1)), B.high.shape[1]
        return [joined[:, k * width : (k + 1) * width] for k in range(len(operands))]

    bits = exact_bits(A.shape[1])
    units = power_above(np.abs(B.high).max(axis=0, initial=0.0))
    B1, B2, B3 = _slices(B.high / units, bits)
    B3 += B.low / units
    if sparse.issparse(A):
        A1, A2, A3 = (type(A)((v, A.indices, A.indptr), A.shape) for v in _slices(A.data, bits))
    else:
        A1, A2, A3 = _slices(A, bits)
    first, second, rest = products(A1, B1, B2, B3)
    third, more = products(A2, B1, B2 + B3)
    high, low = _sum(first, second + third).plus(rest + more + times(A3, B.high / units))
    return DoubleDouble(high * units, low * units)


def power_above(sizes: Floats) -> Floats:
    """The next power of 2, by which one can scale without rounding."""
    return np.asarray(np.ldexp(1.0, np.minimum(np.maximum(np.frexp(sizes)[1], -1000), 1023)))


def exact_bits(terms: int) -> int:
    """Factors of so many bits leave no rounding error in a sum of so many products."""
    return (_DIGITS - math.ceil(math.log2(terms + 1))) // 2


def rounded(values: Floats, bits: int, units: Floats | float = 1.0) -> Floats:
    """To multiples of `2^−bits·units`, where `units` are powers of 2 above the values."""
    shifter = 1.5 * 2.0 ** (_DIGITS - 1 - bits) * units
    result = values + shifter
    result -= shifter
    return result


def _slices(values: Floats, bits: int) -> list[Floats]:
    """Multiples of `2^−bits`, multiples of `4^−bits`, and the rest."""
    slices = []
    for level in (1, 2):
        slices.append(rounded(values, level * bits))
        values = values - slices[-1]
    return [*slices, values]


def _sum(a: Floats, b: Floats) -> DoubleDouble:
    total = a + b
    part = total - a
    return DoubleDouble(total, (a - (total - part)) + (b - part))


def _halves(values: Any) -> DoubleDouble:
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return DoubleDouble(high, values - high)
