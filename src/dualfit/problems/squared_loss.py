"""The gap of `Σ w r² + α‖β‖²` for `α ≥ 0` and several targets, and the dual points that close it.

Write a dual point as `u = wv`, and let `β*` be any coefficients with `Zᵀu = αβ*`. For a model whose
intercept is `c` from the best one, the gap is a sum of squares:

    P − D = Σ w (r − v)² + α‖β − β*‖² + Wc²

The best `v` is the projection of `(y, 0)` off the span of `[Z; √α·I]`. It is refined from the
semi-normal equations, with residuals in twice the digits where float64 is not enough: Björck,
"Stability analysis of the method of seminormal equations" (1987).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dualfit.arrays import EPS, Floats, Indices
from dualfit.certificate import Bounds
from dualfit.problems.arithmetic import Arithmetic, PreciseArithmetic
from dualfit.problems.basis import SAFE_GRAM, Basis
from dualfit.problems.factors import Factors
from dualfit.problems.precise import Pair
from dualfit.problems.projection import Projection
from dualfit.problems.targets import exact_residual, require_target_range

# Least squares on this few terms takes milliseconds even with twice the digits, so it gets them.
_ALWAYS_PRECISE = 2**16
# Float64 serves while the residuals' errors are below this share of their size.
_TRUSTED_NOISE = 1e-10
# A refinement ends when its step is this many units of roundoff, or has stopped halving.
_SETTLED = 256
_MAX_STEPS = 40


class DualPoint(NamedTuple):
    """`v`, with `β*` and its intercept. Each has a column or an entry for each target.

    Rounding leaves an error in `Zᵀwv = αβ*`, which adds at most `doubt` to the root of the gap.
    """

    v: Pair
    coef: Pair
    intercept: Pair
    doubt: Floats
    infeasibility: Floats


class Residuals(NamedTuple):
    """Those of `coef` at its best `intercept`, and bounds on the errors of their two lengths."""

    coef: Floats
    r: Pair
    intercept: Pair
    noise: Floats
    level_noise: Floats


class SquaredLoss:
    """`Y` has a column for each target. `exact_below` replaces the loss of an exact fit."""

    def __init__(
        self, factors: Factors, Y: Floats, alpha: float, exact_below: Floats | None = None
    ) -> None:
        self.factors, self.design, self.Y, self.alpha = factors, factors.design, Y, alpha
        self._root, w = math.sqrt(alpha), self.design.weights
        self._total = float(w.sum())
        if exact_below is None:
            require_target_range(Y)
            exact_below = self._total * np.square([exact_residual(y, w) for y in Y.T])
        self.exact_below: Floats = exact_below
        self.zeros: Floats = np.zeros((self.design.shape[1], Y.shape[1]))

    def target(self, k: int) -> SquaredLoss:
        return SquaredLoss(self.factors, self.Y[:, [k]], self.alpha, self.exact_below[[k]])

    def arithmetics(self, basis: Basis | None = None) -> Iterator[Arithmetic]:
        """Those worth trying, from the cheaper."""
        small = not self.alpha and self.design.stored_values * self.Y.shape[1] <= _ALWAYS_PRECISE
        if not small and (basis is None or basis.smallest_eigenvalue > SAFE_GRAM):
            yield Arithmetic(self.design)
        yield PreciseArithmetic(self.design)

    def residuals(self, arithmetic: Arithmetic, coef: Floats) -> Residuals:
        r, intercept = arithmetic.subtract(Pair.of(self.Y), Pair.of(coef))
        noise = arithmetic.errors @ np.abs(coef) + EPS * arithmetic.lengths(r.high)
        level = np.abs(intercept.high) + np.abs(self.design.means) @ np.abs(coef)
        level_noise = 2 * arithmetic.roundoff * level * math.sqrt(self._total)
        return Residuals(coef, r, intercept, noise, level_noise)

    def bounds(self, model: Residuals, intercept: Floats, point: DualPoint) -> list[Bounds]:
        lengths = Arithmetic(self.design).lengths
        offset = math.sqrt(self._total) * np.abs(model.intercept.plus(-intercept).high)
        primal = lengths(model.r.high) ** 2 + offset**2 + self._norms(model.coef) ** 2
        apart = lengths((model.r.high - point.v.high) + (model.r.low - point.v.low)) + model.noise
        apart = np.hypot(apart, self._norms(point.coef.plus(-model.coef).high)) + point.doubt
        gap = apart**2 + (offset + model.level_noise) ** 2
        # The other candidate is u = 0, which is exactly feasible.
        useful = (gap < primal) & (primal > self.exact_below)
        gap, errors = np.where(useful, gap, primal), np.where(useful, point.infeasibility, 0.0)
        rows = np.column_stack([primal, primal - gap, gap, errors, self.exact_below])
        return [Bounds(*row) for row in rows.tolist()]

    def settles(self, model: Residuals, bounds: list[Bounds], tol: float) -> bool:
        """Whether these bounds meet `tol`, and more digits would not change them."""
        root = np.sqrt([part.primal for part in bounds])
        exact = (root + model.noise + model.level_noise) ** 2 <= self.exact_below
        sharp = (model.noise <= _TRUSTED_NOISE * root) & (root**2 > self.exact_below)
        return bool(np.all(exact | sharp)) and all(part.meets(tol) for part in bounds)

    def residual_point(
        self, arithmetic: Arithmetic, model: Residuals, positive: bool = False
    ) -> DualPoint:
        """The model's own residuals, which need no solve but bound nothing if `α = 0`."""
        coef = Pair.of(model.coef)
        e = self._descent(arithmetic, model.r, coef)
        if positive:
            e = np.where(model.coef > 0, e, np.maximum(e, 0.0))
        return self._point(arithmetic, model.r, coef, model.intercept, e)

    def projected_point(self, model: Residuals, columns: Indices | None = None) -> DualPoint:
        """For `α = 0` and columns too many to factor."""
        project, w = Projection(self.design, columns), self.design.weights
        points = [project(w * r) for r in model.r.high.T]
        v = np.column_stack(points) / np.where(w > 0, w, math.inf)[:, None]
        errors = np.array([project.infeasibility(u) for u in points])
        return DualPoint(Pair.of(v), Pair.of(model.coef), model.intercept, 0 * errors, errors)

    def primal_optimum(self, arithmetic: Arithmetic, basis: Basis, start: Floats) -> DualPoint:
        """Newton's steps on the columns of `basis`. The other coefficients stay as they start."""
        coef = Pair.of(start)
        v, intercept = arithmetic.subtract(Pair.of(self.Y), coef)
        floor, last = _SETTLED * arithmetic.roundoff, np.full(self.Y.shape[1], math.inf)
        fitted = floor * arithmetic.lengths(v.high)
        for done in range(_MAX_STEPS + 1):
            e = self._descent(arithmetic, v, coef)
            coordinates = basis.coordinates(e[basis.columns])
            size = np.linalg.norm(coordinates, axis=0)
            length = np.hypot(arithmetic.lengths(v.high), self._norms(coef.high))
            going = (size > floor * length) & (size < last / 2) & (length > fitted / _SETTLED)
            if done == _MAX_STEPS or not going.any():
                break
            step, last = np.zeros_like(start), np.where(going, size, 0.0)
            step[basis.columns] = basis.coefficients(coordinates) * going
            v, shift = arithmetic.subtract(v, Pair.of(step))
            coef, intercept = coef.plus(step), intercept.plus(shift)

        # The next step, which would remove the error, has the length `size`. It is doubled for the
        # errors of the factor, and those of `e` are added at their worst.
        norms = np.hypot(self.design.norms, self._root)[basis.columns]
        worst = np.linalg.norm(arithmetic.errors[basis.columns] / norms)
        doubt = 2 * size + worst / math.sqrt(basis.smallest_eigenvalue) * length
        held = basis.dependent if self.alpha else np.union1d(basis.columns, basis.dependent)
        terms = np.outer(self.factors.sizes[held], length)
        errors = (np.abs(e[held]) / np.where(terms > 0, terms, 1.0)).max(axis=0, initial=0.0)
        return DualPoint(v, coef, intercept, doubt, np.maximum(errors, self._imbalance(v)))

    def dual_optimum(self, arithmetic: Arithmetic, R: Floats) -> DualPoint:
        """From `Factors.row_factor`: `β = Zᵀwa` and `v = αa`, where `(ZZᵀw + αI) a = y`."""
        roots, none = np.sqrt(self.design.weights)[:, None], Pair.of(self.zeros)
        rest, intercept = arithmetic.subtract(Pair.of(self.Y), none)
        v, coef = Pair.of(np.zeros_like(self.Y)), none
        last = size = arithmetic.lengths(rest.high)
        floor = _SETTLED * arithmetic.roundoff * size
        for _ in range(_MAX_STEPS):
            whitened = linalg.cho_solve((R, False), roots * rest.high, check_finite=False)
            a, _ = arithmetic.subtract(Pair.of(whitened / np.where(roots > 0, roots, np.inf)), none)
            step, part = arithmetic.adjoint(a), a.times(self.alpha)
            rest, shift = arithmetic.subtract(rest.minus(part), step)
            v, coef, intercept = v.plus(part), coef.plus(step), intercept.plus(shift)
            last, size = size, arithmetic.lengths(rest.high)
            if not np.any((size > floor) & (size < last / 2)):
                break
        return self._point(arithmetic, v, coef, intercept, self._descent(arithmetic, v, coef))

    def _point(
        self, arithmetic: Arithmetic, v: Pair, coef: Pair, intercept: Pair, e: Floats
    ) -> DualPoint:
        """Without a factor, the error `e` of `Zᵀwv = αβ*` is charged to the penalty alone."""
        noise = np.linalg.norm(arithmetic.errors) * arithmetic.lengths(v.high)
        doubt = np.full_like(noise, math.inf)
        if self.alpha:
            doubt = (np.hypot.reduce(e, axis=0) + noise) / self._root
        return DualPoint(v, coef, intercept, doubt, self._imbalance(v))

    def _descent(self, arithmetic: Arithmetic, v: Pair, coef: Pair) -> Floats:
        """`Zᵀwv − αβ`"""
        g = arithmetic.adjoint(v)
        return (g.minus(coef.times(self.alpha)) if self.alpha else g).high

    def _norms(self, coef: Floats) -> Floats:
        """`√α‖β‖`"""
        return np.asarray(np.linalg.norm(self._root * coef, axis=0))

    def _imbalance(self, v: Pair) -> Floats:
        u = self.design.weights[:, None] * v.high
        sizes = np.abs(u).sum(axis=0)
        return np.asarray(self.design.centred * np.abs(u.sum(axis=0)) / np.where(sizes, sizes, 1.0))
