"""Residuals and their products with a design, in float64 or with twice its digits.

Every array has a column for each target.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dualfit.core.arrays import EPS, Floats
from dualfit.linalg import double_double as precise
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.basis import uncentred_norms
from dualfit.operators.design.protocol import Design

# Rounding errors of a product stay below this many units of roundoff times the norms of its terms.
_GROWTH = 4
# With this many targets, a look at a few rows costs less than a second pass over all.
_MANY_TARGETS, _SAMPLED_ROWS = 32, 16
_NONE = np.zeros(())


class Arithmetic:
    """Float64, in which only the `high` part of a pair counts."""

    roundoff = EPS
    is_final = False

    def __init__(self, design: Design) -> None:
        self.design = design
        self._w, self._weight = design.weights[:, None], design.weights.sum()
        self._unweighted = design.weights.min() == design.weights.max() == 1

    def pair(self, values: Floats) -> DoubleDouble:
        return DoubleDouble(values, _NONE)

    def add(self, a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
        return DoubleDouble(a.high + b.high, _NONE)

    def subtract(self, v: DoubleDouble, coef: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        """`v − Xβ − b` and `b`, where the intercept `b`, if there is one, is the best for `β`."""
        design, r = self.design, v.high
        if np.count_nonzero(coef.high):
            r = design.product(-coef.high)
            r += v.high
        if not design.centred:
            return self.pair(r), DoubleDouble.of(np.zeros(coef.high.shape[1]))
        mean = self._mean(r)
        if r is v.high:
            r = r - mean
        else:
            r -= mean
        rest: Floats = np.zeros(len(mean))
        if self._may_have_cancelled(r, mean):
            rest = self._mean(r)
            r -= rest
        return self.pair(r), DoubleDouble(mean, rest).plus(-design.means @ coef.high)

    def _may_have_cancelled(self, r: Floats, mean: Floats) -> bool:
        """Not if each column still has an entry as large as the `mean` that it lost."""
        if not (self._unweighted and isinstance(r, np.ndarray) and len(mean) >= _MANY_TARGETS):
            return True
        return not (np.abs(mean) <= np.abs(r[:_SAMPLED_ROWS]).max(axis=0)).all()

    def _mean(self, r: Floats) -> Floats:
        return np.asarray(np.einsum("i,ij->j", self.design.weights, r) / self._weight)

    def weighted(self, v: Floats) -> Floats:
        """`wv`, which may be `v` itself."""
        return v if self._unweighted else self._w * v

    def adjoint(self, v: DoubleDouble) -> DoubleDouble:
        """`Zᵀwv`, for a `v` that `subtract` gave."""
        return self.pair(self.design.adjoint(self.weighted(v.high)))

    def descent(self, v: DoubleDouble, coef: DoubleDouble, alpha: float) -> Floats:
        """`Zᵀwv − αβ`"""
        g = self.design.adjoint(self.weighted(v.high))
        return g - alpha * coef.high if alpha else g

    def lengths(self, v: Floats) -> Floats:
        """`√Σwv²`"""
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", self.weighted(v), v)))

    @property
    def errors(self) -> Floats:
        """For each column, the error of a product with it, relative to the other factor's size."""
        return _GROWTH * EPS * self.design.norms


class PreciseArithmetic(Arithmetic):
    roundoff = EPS * precise.GAIN
    is_final = True

    def pair(self, values: Floats) -> DoubleDouble:
        return DoubleDouble.of(values)

    def add(self, a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
        return a.plus(b)

    def subtract(self, v: DoubleDouble, coef: DoubleDouble) -> tuple[DoubleDouble, DoubleDouble]:
        r = v.minus(self.design.precise_product(coef)) if coef.high.any() else v
        intercept = DoubleDouble.of(np.zeros(coef.high.shape[1]))
        for _ in range(2 * self.design.centred):
            mean = r.times(self._w).total().over(self._total)
            r, intercept = r.minus(mean), intercept.plus(mean)
        return r, intercept

    @cached_property
    def _total(self) -> DoubleDouble:
        return DoubleDouble.of(self._w).total()

    def adjoint(self, v: DoubleDouble) -> DoubleDouble:
        return self.design.precise_adjoint(v.times(self._w))

    def descent(self, v: DoubleDouble, coef: DoubleDouble, alpha: float) -> Floats:
        g = self.adjoint(v)
        return (g.minus(coef.times(alpha)) if alpha else g).high

    @property
    def errors(self) -> Floats:
        return _GROWTH * self.roundoff * uncentred_norms(self.design)
