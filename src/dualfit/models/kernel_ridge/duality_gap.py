"""The duality gaps of many targets at once, by the formula in `models/kernel_ridge/problem.py`.

Every matrix has a column for each target.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, dot
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import MAX_INFEASIBILITY
from dualfit.linalg.conjugate_gradients import column_dots
from dualfit.models.base.linear.target_columns import centred_columns
from dualfit.operators.gram.protocol import Gram
from dualfit.operators.gram.rounding import error_lengths, error_size

# Where the worst case of the rounding errors is this share of `tol`, no closer estimate is made.
_NEGLIGIBLE = 1e-3
# From this share of the objective the lower bound gets more room, which a polynomial kernel needs.
_DECISIVE = 1e-6


class Models(NamedTuple):
    """With `values = Ka`, and their bounds. The last axis of each array goes by target."""

    a: Floats
    b: Floats
    values: Floats
    bounds: BoundsTable

    def take(self, targets: Indices) -> Models:
        """`targets` ascend."""
        if len(targets) == len(self.b):
            return self
        bounds = BoundsTable(*(part[targets] for part in self.bounds))
        return Models(self.a[:, targets], self.b[targets], self.values[:, targets], bounds)

    def replaced(self, targets: Indices, others: Models) -> Models:
        """With `others` in the ascending places `targets`."""
        if len(targets) == len(self.b):
            return others
        a, b, values, bounds = arrays = [np.array(part) for part in self]
        for array, other in zip(arrays, others, strict=True):
            array[..., targets] = np.asarray(other)
        return Models(a, b, values, BoundsTable(*bounds))


@dataclass(frozen=True)
class RidgeTargets:
    """`KernelRidgeProblem` for each column of `Y`. `exact` is the residual of an exact fit."""

    gram: Gram
    rows: Indices
    Y: Floats
    weights: Floats
    alpha: float
    fit_intercept: bool
    within: Floats
    exact: Floats
    tol: float = 0.0

    def take(self, targets: Indices) -> RidgeTargets:
        """`targets` ascend."""
        if len(targets) == len(self.within):
            return self
        Y, within, exact = (part[..., targets] for part in (self.Y, self.within, self.exact))
        return replace(self, Y=Y, within=within, exact=exact)

    def values(self, a: Floats) -> Floats:
        return np.asfortranarray(self.gram.product(self.rows, self.rows, a))

    def feasible(self, u: Floats) -> Floats:
        if not self.fit_intercept:
            return u
        w = self.weights[:, None]
        return w * centred_columns(u / w, self.weights)[0]

    def residuals(self, a: Floats, b: Floats, values: Floats) -> Floats:
        """Of the linear system."""
        return self._errors(b, values) - a * (self.alpha / self.weights[:, None])

    def at_zero(self) -> Models:
        """The models with `a = 0`, whose dual point is 0."""
        zeros, none = np.zeros(self.Y.shape, order="F"), np.zeros(len(self.within))
        b = centred_columns(self.Y, self.weights)[1] if self.fit_intercept else none
        gap = self._squares(self.Y - b if self.fit_intercept else self.Y)
        bounds = BoundsTable(self.within + gap, self.within, gap, none, self._exact_below(gap))
        return Models(zeros, b, zeros, bounds)

    def evaluated(self, a: Floats, values: Floats | None = None, b: Floats | None = None) -> Models:
        """By default at the best intercepts.

        Both bounds are moved apart by the noise in `values`. A solver can tune `a` to the rounding
        errors of its own products, and with a tiny α those errors decide the gap. The allowance
        keeps that from passing.
        """
        a, w, alpha = np.asfortranarray(a), self.weights, self.alpha
        values = self.values(a) if values is None else values
        if b is None:
            b = np.zeros(a.shape[1])
            b = centred_columns(self.Y - values, w)[1] if self.fit_intercept else b
        c, its_values, gap = a, values, np.zeros(len(b))
        if (unbalanced := self._infeasibility(a) > MAX_INFEASIBILITY).any():
            c = np.where(unbalanced, self.feasible(a), a)
            change = self.values(c - a)
            its_values, gap = values + change, alpha * np.abs(_dots(c - a, change))
        r = self._errors(b, values)
        primal = self.within + self._squares(r) + alpha * _dots(a, values)
        r -= c * (alpha / w[:, None])
        size = np.sqrt(self._squares(r))
        allowance, shared = self._rounding(a, size, primal)
        gap += size * size + allowance + shared
        primal += allowance
        # Near the optimum the difference keeps more digits than the formula, which cancels.
        dual = primal - gap
        if not (near := gap < primal / 2).all():
            dual = np.where(near, dual, self.dual(c, its_values) - shared)
        exact = self._exact_below(gap)
        return Models(a, b, values, BoundsTable(primal, dual, gap, self._infeasibility(c), exact))

    def dual(self, c: Floats, values: Floats) -> Floats:
        """At `u = αc`, where `values = Kc`."""
        Y = centred_columns(self.Y, self.weights)[0] if self.fit_intercept else self.Y
        slopes = 2 * Y - self.alpha * c / self.weights[:, None] - values
        return self.within + self.alpha * _dots(c, slopes)

    def _rounding(self, a: Floats, size: Floats, primal: Floats) -> tuple[Floats, Floats]:
        """The allowance for the noise in `Ka`, and that which the dual value needs besides."""
        lengths = error_lengths(self.gram, self.rows)
        spread = math.sqrt(dot(self.weights * lengths, lengths))

        def allowances(terms: Floats) -> tuple[Floats, Floats]:
            # The noise enters the residuals, whose length is `size`, and also α aᵀKa.
            noise, shared = 2 * EPS * terms * spread, 2 * EPS * self.alpha * terms * terms
            return noise * (2 * size + noise) + shared, shared

        terms = np.einsum("i,ij->j", lengths, np.abs(a))
        for k in np.flatnonzero(~(allowances(terms)[0] < _NEGLIGIBLE * self.tol * primal)):
            terms[k] = error_size(self.gram, self.rows, a[:, k] * lengths)
        allowance, shared = allowances(terms)
        return allowance, np.where(shared > _DECISIVE * primal, 4 * shared, shared)

    def _exact_below(self, gap: Floats) -> Floats:
        exact = self.weights.sum() * np.square(self.exact)
        # Rounding can make aᵀKa negative, and that must not pass for an exact fit.
        return np.where(gap <= 4 * exact, exact, -math.inf)

    def _errors(self, b: Floats, values: Floats) -> Floats:
        return (self.Y - b if b.any() else self.Y) - values

    def _squares(self, r: Floats) -> Floats:
        weighted = r if (self.weights == 1).all() else self.weights[:, None] * r
        return column_dots(weighted, r)

    def _infeasibility(self, c: Floats) -> Floats:
        if not (self.fit_intercept and self.alpha):
            return np.zeros(c.shape[1])
        sizes = np.abs(c).sum(axis=0)
        return np.asarray(np.abs(c.sum(axis=0)) / np.where(sizes == 0, 1.0, sizes))


def _dots(u: Floats, v: Floats) -> Floats:
    """Along contiguous columns NumPy adds in pairs, which rounds least."""
    return np.asarray(np.multiply(u, v, order="F").sum(axis=0))
