"""The variance of a prediction, bracketed by a duality gap.

Kernel ridge regression is the mean of a Gaussian process. With `A = diag(α/w)`, `M = K + A` and
`k = k(X, x)`, its variance at `x` is `v = k(x, x) − kᵀM⁻¹k`. Any `z`, with `r = k − Mz`, gives

    v̄ = k(x, x) − 2kᵀz + zᵀMz,        v̄ − rᵀA⁻¹r ≤ v ≤ v̄

since `v̄ − v = rᵀM⁻¹r`. With an intercept, `Σz = 1`, and `r` is less its weighted mean in the gap.
Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006), 2.2 and 2.7.

Both ends are widened by the worst case of rounding, which rows that nearly repeat come close to:
Higham, "Accuracy and stability of numerical algorithms" (2002), 3.1 and 10.1.
Every matrix has a column for each `x`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot
from dualfit.linalg.conjugate_gradients import column_dots
from dualfit.operators.gram.protocol import Gram

# BLAS adds up the products of a tiled factor in runs of no more than this.
_LONGEST_SUM = 512


class Variances(NamedTuple):
    """The covariance of two points is their kernel value less `leftᵀright`."""

    lower: Floats
    upper: Floats
    left: Floats
    right: Floats


class Brackets(NamedTuple):
    """`gap` is `rᵀA⁻¹r` as computed, and `rounding_bound` is what rounding alone may leave of it.

    The last axis of each array goes by point.
    """

    z: Floats
    r: Floats
    lower: Floats
    upper: Floats
    gap: Floats
    rounding_bound: Floats


@dataclass(frozen=True)
class VarianceProblem:
    """`prior` is `k(x, x)`. `value_rounding` is `rounding_bound` of the `Gram`s of `K` and `k`."""

    gram: Gram
    rows: Indices
    weights: Floats
    alpha: float
    fit_intercept: bool
    k: Floats
    prior: Floats
    value_rounding: float

    def take(self, points: Indices) -> VarianceProblem:
        """`points` ascend."""
        if len(points) == len(self.prior):
            return self
        return replace(self, k=self.k[:, points], prior=self.prior[points])

    def at_start(self) -> Brackets:
        """From the `z` that predicts 0, or with an intercept the weighted mean."""
        z = self.weights[:, None] / self.weights.sum() * self.fit_intercept
        if not self.fit_intercept:
            return self.brackets(np.zeros(self.k.shape), z)  # Its memory is not yet used.
        values = self.gram.product(self.rows, self.rows, z)
        return self.brackets(np.repeat(z, len(self.prior), axis=1), values)

    @property
    def backward_error(self) -> float:
        """How far rounding in a Cholesky factor of `M` can move a variance, as a share of it."""
        squares = self.weights * np.abs(self.gram.diagonal[self.rows]) / self.alpha + 1
        sums = 1.5 * (2 + min(len(squares), _LONGEST_SUM))
        return 2 * EPS * (self.value_rounding + sums) * float(squares.sum())

    def from_factor(self, y: Floats) -> Variances:
        """From `y = L⁻¹k` with `LLᵀ = M`, without an intercept and for a small `backward_error`.

        The gap is then 0 for a kernel that rounding has changed. That changes `v̄` at any `z` by no
        more than in `brackets`, and `zᵀAz ≤ v̄` bounds the terms of `z`, so `z` is never needed.
        """
        value, share = self.prior - column_dots(y, y), self.backward_error
        sums = 2 + len(y)
        allowance = 2 * EPS * (self.value_rounding + sums) * np.abs(self.prior)
        lower, upper = (value - allowance) / (1 + share), (value + allowance) / (1 - share)
        return Variances(np.maximum(lower, 0.0), np.maximum(upper, 0.0), y, y)

    def brackets(self, z: Floats, values: Floats | None = None) -> Brackets:
        """`values` is `Kz`."""
        w, noise = self.weights, self.alpha / self.weights[:, None]
        values = self.gram.product(self.rows, self.rows, z) if values is None else values
        r = self.k - values
        r -= noise * z
        upper = self.prior - column_dots(z, self.k) - column_dots(z, r)
        mean = w @ r / w.sum() if self.fit_intercept else np.zeros(len(upper))
        centred = r - mean if self.fit_intercept else r
        gap = np.einsum("i,ij,ij->j", w, centred, centred) / self.alpha

        # `k(·, x) − Σ zᵢ k(·, xᵢ)` has terms of these lengths. Each error is in their proportion.
        lengths = np.sqrt(np.abs(self.gram.diagonal[self.rows]))
        own, terms, sums = np.sqrt(np.abs(self.prior)), np.abs(z), 2 + len(w)
        total = own + lengths @ terms
        per_row = EPS * (self.value_rounding + sums) * total
        of_noise = np.einsum("i,ij,ij->j", noise[:, 0], z, z)
        allowance = per_row * total + EPS * sums * of_noise
        if self.fit_intercept:  # Σz is 1 only to rounding.
            allowance += (
                2 * np.abs(mean) * (abs(z.sum(axis=0) - 1) + EPS * sums * terms.sum(axis=0))
            )
        unsure = per_row * math.sqrt(dot(w * lengths, lengths) / self.alpha)
        unsure += EPS * sums * (np.sqrt(of_noise) + np.sqrt(gap))
        lower = upper - allowance - (np.sqrt(gap) + unsure) ** 2
        upper = np.maximum(upper + allowance, 0.0)
        return Brackets(z, r, np.fmax(lower, 0.0), upper, gap, unsure * unsure)
