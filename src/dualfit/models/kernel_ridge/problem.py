"""Kernel ridge regression, and its duality gap.

    primal   P(a, b) = Σ w r² + α aᵀKa,      r = y − Ka − b
    dual     D(u) = 2uᵀy − Σ u²/w − uᵀKu/α,    with Σu = 0 if there is an intercept

For `u = αc`, the gap is a sum of non-negative terms:

    P − D = Σ w (r − αc/w)² + α (a − c)ᵀK(a − c)

With `c = a` it is the weighted squared residual of the linear system `(K + α/w) a + b = y`.
Saunders, Gammerman and Vovk, "Ridge regression learning algorithm in dual variables" (1998).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.core.spec import public
from dualfit.models.base.targets import centred, exact_residual
from dualfit.operators.gram.protocol import Gram
from dualfit.operators.gram.rounding import error_size


@public("dualfit.problems")
@dataclass(frozen=True)
class KernelRidgeProblem:
    """One target on the `rows` of `gram`, whose weights are all positive.

    Equal rows may be pooled into one, with their total weight and mean target. Then `within` is
    their squared error about those means, which no model can change.
    """

    gram: Gram
    rows: Indices
    y: Floats
    weights: Floats
    alpha: float
    fit_intercept: bool = False
    within: float = 0.0

    def values(self, a: Floats) -> Floats:
        """`Ka`, computed afresh from the data."""
        return self.gram.product(self.rows, self.rows, a)

    def intercept(self, values: Floats) -> float:
        """The best `b` for a function with these `values`."""
        return centred(self.y - values, self.weights)[1] if self.fit_intercept else 0.0

    def primal(self, a: Floats, b: float = 0.0, values: Floats | None = None) -> float:
        values = self.values(a) if values is None else values
        r = self.y - b - values
        return self.within + dot(self.weights * r, r) + self.alpha * dot(a, values)

    def gradient(self, a: Floats, b: float = 0.0) -> Floats:
        """Of the primal, with respect to `a`."""
        return -2 * self.values(self.weights * self.residuals(a, b, self.values(a)))

    def hessian(self) -> Floats:
        """Of the primal, with respect to `a`: `2 (KWK + αK)`, as a whole matrix."""
        K = self.gram.block(self.rows, self.rows)
        return np.asarray(2 * (K * self.weights @ K + self.alpha * K))

    def dual(self, u: Floats) -> float:
        """The lower bound at a feasible `u`."""
        if self.alpha == 0:
            return -math.inf if u.any() else self.within
        c = u / self.alpha
        return self._dual(c, self.values(c))

    def feasible(self, u: Floats) -> Floats:
        """The feasible point nearest to `u` in `Σ u²/w`."""
        if not self.fit_intercept:
            return u
        return self.weights * centred(u / self.weights, self.weights)[0]

    def residuals(self, a: Floats, b: float, values: Floats) -> Floats:
        """Of the linear system."""
        return self.y - b - values - self.alpha * a / self.weights

    def bounds(self, a: Floats, b: float = 0.0, values: Floats | None = None) -> Bounds:
        """Both values at a model, moved apart by the noise in `values = Ka`.

        A solver can tune `a` to the rounding errors of its own products, and with a tiny α those
        errors decide the gap. The allowance keeps that from passing.
        """
        values = self.values(a) if values is None else values
        c, its_values, gap = a, values, 0.0
        if self._infeasibility(a) > MAX_INFEASIBILITY:
            c = self.feasible(a)
            change = self.values(c - a)
            its_values, gap = values + change, self.alpha * abs(dot(c - a, change))
        residuals = self.residuals(c, b, values)
        lengths = np.sqrt(np.abs(self.gram.diagonal[self.rows]))
        terms = error_size(self.gram, self.rows, a * lengths)
        errors = 2 * EPS * terms * lengths
        size, noise = (math.sqrt(dot(self.weights * v, v)) for v in (residuals, errors))
        # The noise enters the residuals, and also α aᵀKa, which both values hold.
        shared = 2 * EPS * self.alpha * terms * terms
        allowance = noise * (2 * size + noise) + shared
        gap += size * size + allowance + shared
        primal = self.primal(a, b, values) + allowance
        # Near the optimum the difference keeps more digits than the formula, which cancels.
        dual = primal - gap if gap < primal / 2 else self._dual(c, its_values) - shared
        exact = self.weights.sum() * np.square(exact_residual(self.y, self.weights))
        # Rounding can make aᵀKa negative, and that must not pass for an exact fit.
        exact_below = float(exact) if gap <= 4 * exact else -math.inf
        return Bounds(primal, dual, gap, self._infeasibility(c), exact_below)

    def _dual(self, c: Floats, values: Floats) -> float:
        y = centred(self.y, self.weights)[0] if self.fit_intercept else self.y
        return self.within + self.alpha * dot(c, 2 * y - self.alpha * c / self.weights - values)

    def _infeasibility(self, c: Floats) -> float:
        if not (self.fit_intercept and self.alpha and c.any()):
            return 0.0
        return float(abs(c.sum()) / np.abs(c).sum())
