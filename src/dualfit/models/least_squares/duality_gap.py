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
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, column_norms
from dualfit.core.bounds_table import BoundsTable
from dualfit.linalg.cholesky import SAFE_GRAM
from dualfit.linalg.double_double import DoubleDouble
from dualfit.linalg.lapack import cholesky_solve
from dualfit.models.base.linear.arithmetic import Arithmetic, PreciseArithmetic
from dualfit.models.base.linear.basis import Basis
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.linear.projection import Projection
from dualfit.models.base.linear.target_columns import checked_sizes
from dualfit.models.base.targets import exact_residual, exact_size
from dualfit.models.least_squares.aliased_columns import Aliases

# Least squares on this few terms takes milliseconds even with twice the digits, so it gets them.
_ALWAYS_PRECISE = 2**16
# Float64 serves while the residuals' errors are below this share of their size.
_TRUSTED_NOISE = 1e-10
# A refinement ends when its step is this many units of roundoff, or has stopped halving.
_SETTLED = 256
_MAX_STEPS = 40


class DualPoint(NamedTuple):
    """`v`, with `β*` and its intercept. Each has a column or an entry for each target.

    The rounding error in `Zᵀwv = αβ*` adds at most `rounding_bound` to the root of the gap.
    """

    v: DoubleDouble
    coef: DoubleDouble
    intercept: DoubleDouble
    rounding_bound: Floats
    infeasibility: Floats


class Residuals(NamedTuple):
    """Those of `coef` at its best `intercept`, and bounds on the errors of their two lengths."""

    coef: Floats
    r: DoubleDouble
    length: Floats
    intercept: DoubleDouble
    noise: Floats
    level_noise: Floats


class SquaredLoss:
    """`Y` has a column for each target. `exact_below` replaces the loss of an exact fit."""

    def __init__(
        self, factors: Factors, Y: Floats, alpha: float, exact_below: Floats | None = None
    ) -> None:
        self.factors, self.design, self.Y, self.alpha = factors, factors.design, Y, alpha
        self._root, self._total = math.sqrt(alpha), float(self.design.weights.sum())
        self.zeros: Floats = np.zeros((self.design.shape[1], Y.shape[1]))
        self.plain = plain = Arithmetic(self.design)
        self.largest = checked_sizes(Y) if exact_below is None else np.abs(Y).max(axis=0)
        # The best model without coefficients.
        self.deviations, self.levels = plain.subtract(plain.pair(Y), plain.pair(self.zeros))
        self.deviation_norms = plain.lengths(self.deviations.high)
        self.exact_below: Floats = self._exact_loss() if exact_below is None else exact_below

    def _exact_loss(self) -> Floats:
        w = self.design.weights
        if self.design.centred and w.min() > 0:
            sizes = exact_size(self.deviation_norms / math.sqrt(self._total), self.largest)
        else:
            sizes = np.array([exact_residual(y, w) for y in self.Y.T])
        return self._total * sizes**2

    def target(self, k: int) -> SquaredLoss:
        return SquaredLoss(self.factors, self.Y[:, [k]], self.alpha, self.exact_below[[k]])

    @cached_property
    def aliases(self) -> Aliases:
        """Of all columns, if they have a basis."""
        basis = self.factors.basis(self.alpha)
        assert basis is not None
        return Aliases(basis, self.factors.noise)

    @property
    def wants_every_digit(self) -> bool:
        return not self.alpha and self.design.stored_values * self.Y.shape[1] <= _ALWAYS_PRECISE

    def arithmetics(self, basis: Basis | None = None) -> Iterator[Arithmetic]:
        """Those worth trying, from the cheaper."""
        if not self.wants_every_digit and (basis is None or basis.smallest_eigenvalue > SAFE_GRAM):
            yield self.plain
        yield PreciseArithmetic(self.design)

    def residuals(self, arithmetic: Arithmetic, coef: Floats) -> Residuals:
        if arithmetic.is_final or not self.design.centred:
            r, intercept = arithmetic.subtract(arithmetic.pair(self.Y), arithmetic.pair(coef))
        else:  # `y − Xβ` would be rounded at the level of `y`, which may dwarf its spread.
            r, shift = arithmetic.subtract(self.deviations, arithmetic.pair(coef))
            intercept = self.levels.plus(shift)
        sizes = np.abs(coef)
        length = arithmetic.lengths(r.high)
        noise = arithmetic.errors @ sizes + EPS * length
        level = np.abs(intercept.high) + np.abs(self.design.means) @ sizes
        level_noise = 2 * arithmetic.roundoff * math.sqrt(self._total) * level
        return Residuals(coef, r, length, intercept, noise, level_noise)

    def bounds(self, model: Residuals, intercept: Floats, point: DualPoint) -> BoundsTable:
        offsets = np.abs((model.intercept.high - intercept) + model.intercept.low)
        offsets *= math.sqrt(self._total)
        primals = model.length**2 + offsets**2
        apart = model.noise
        if point.v is not model.r:
            difference = (model.r.high - point.v.high) + (model.r.low - point.v.low)
            apart = apart + self.plain.lengths(difference)
        if self.alpha:
            primals += self._norms(model.coef) ** 2
            apart = np.hypot(apart, self._norms((point.coef.high - model.coef) + point.coef.low))
        gaps = (apart + point.rounding_bound) ** 2 + (offsets + model.level_noise) ** 2
        useful = (gaps < primals) & (primals > self.exact_below)  # Else u = 0, exactly feasible.
        duals = np.subtract(primals, gaps, out=np.zeros(len(gaps)), where=useful)
        gaps, errors = np.where(useful, gaps, primals), np.where(useful, point.infeasibility, 0.0)
        return BoundsTable(primals, duals, gaps, errors, self.exact_below)

    def settles(self, model: Residuals, bounds: BoundsTable, tol: float) -> bool:
        """Whether these bounds meet `tol`, and more digits would not change them."""
        root = np.sqrt(bounds.primal)
        exact = (root + model.noise + model.level_noise) ** 2 <= bounds.exact_below
        sharp = (model.noise <= _TRUSTED_NOISE * root) & (bounds.primal > bounds.exact_below)
        return bool(((exact | sharp) & bounds.meets(tol)).all())

    def residual_point(
        self, arithmetic: Arithmetic, model: Residuals, positive: bool = False
    ) -> DualPoint:
        """The model's own residuals, which need no solve but bound nothing if `α = 0`."""
        coef = DoubleDouble.of(model.coef)
        e = arithmetic.descent(model.r, coef, self.alpha)
        if positive:
            e = np.where(model.coef > 0, e, np.maximum(e, 0.0))
        return self._point(arithmetic, model.r, coef, model.intercept, e)

    def projected_point(self, model: Residuals, columns: Indices | None = None) -> DualPoint:
        """For `α = 0` and columns too many to factor."""
        project, w = Projection(self.design, columns), self.design.weights
        points = [project(w * r) for r in model.r.high.T]
        v = np.column_stack(points) / np.where(w > 0, w, math.inf)[:, None]
        errors = np.array([project.infeasibility(u) for u in points])
        return DualPoint(
            DoubleDouble.of(v), DoubleDouble.of(model.coef), model.intercept, 0 * errors, errors
        )

    def first_guess(self, basis: Basis) -> tuple[Floats, Floats]:
        """The coefficients and intercepts from one solve in float64."""
        coef, g = self.zeros.copy(), self.plain.adjoint(self.deviations).high
        coef[basis.columns] = basis.solve(g[basis.columns])
        return coef, self.levels.high - self.design.means @ coef

    def primal_optimum(self, arithmetic: Arithmetic, basis: Basis, start: Residuals) -> DualPoint:
        """Newton's steps on the columns of `basis`. The other coefficients stay as they start."""
        coef, columns = arithmetic.pair(start.coef), basis.columns
        v, length, intercept = start.r, start.length, start.intercept
        fitted = arithmetic.roundoff * self.deviation_norms
        floor, limit = _SETTLED * arithmetic.roundoff, np.array(math.inf)
        for done in range(_MAX_STEPS + 1):
            e = arithmetic.descent(v, coef, self.alpha)
            coordinates = basis.coordinates(e[columns])
            size = column_norms(coordinates)
            if self.alpha:
                length = np.hypot(length, self._norms(coef.high))
            going = (size > floor * length) & (size < limit) & (length > fitted)
            if done == _MAX_STEPS or not np.count_nonzero(going):
                break
            step, limit = np.zeros(start.coef.shape), np.where(going, size / 2, 0.0)
            step[columns] = basis.coefficients(coordinates) * going
            change = arithmetic.pair(step)
            v, shift = arithmetic.subtract(v, change)
            coef, intercept = arithmetic.add(coef, change), arithmetic.add(intercept, shift)
            length = arithmetic.lengths(v.high)

        # The next step, which would remove the error, has the length `size`. It is doubled for the
        # errors of the factor, and those of `e` (from `Zᵀwv` and `αβ`) are added at their worst.
        relative = arithmetic.errors[columns] / np.hypot(self.design.norms[columns], self._root)
        worst = math.sqrt(relative @ relative) + arithmetic.roundoff
        rounding_bound = 2 * size + worst / math.sqrt(basis.smallest_eigenvalue) * length
        errors = self._imbalance(v)
        if len(held := basis.dependent if self.alpha else np.append(columns, basis.dependent)):
            terms = self.factors.sizes[held, None] * length
            errors = np.maximum(errors, _ratios(np.abs(e[held]), terms).max(axis=0))
        return DualPoint(v, coef, intercept, rounding_bound, errors)

    def dual_optimum(self, arithmetic: Arithmetic, R: Floats) -> DualPoint:
        """From `Factors.row_factor`: `β = Zᵀwa` and `v = αa`, where `(ZZᵀw + αI) a = y`."""
        roots, none = np.sqrt(self.design.weights)[:, None], DoubleDouble.of(self.zeros)
        rest, intercept = arithmetic.subtract(DoubleDouble.of(self.Y), none)
        v, coef = DoubleDouble.of(np.zeros_like(self.Y)), none
        last = size = arithmetic.lengths(rest.high)
        floor = _SETTLED * arithmetic.roundoff * size
        for _ in range(_MAX_STEPS):
            whitened = cholesky_solve(R, roots * rest.high)
            a, _ = arithmetic.subtract(
                DoubleDouble.of(whitened / np.where(roots > 0, roots, np.inf)), none
            )
            step, part = arithmetic.adjoint(a), a.times(self.alpha)
            rest, shift = arithmetic.subtract(rest.minus(part), step)
            v, coef, intercept = v.plus(part), coef.plus(step), intercept.plus(shift)
            last, size = size, arithmetic.lengths(rest.high)
            if not np.any((size > floor) & (size < last / 2)):
                break
        return self._point(arithmetic, v, coef, intercept, arithmetic.descent(v, coef, self.alpha))

    def _point(
        self,
        arithmetic: Arithmetic,
        v: DoubleDouble,
        coef: DoubleDouble,
        intercept: DoubleDouble,
        e: Floats,
    ) -> DualPoint:
        """Without a factor, the error `e` of `Zᵀwv = αβ*` is charged to the penalty alone."""
        noise = np.linalg.norm(arithmetic.errors) * arithmetic.lengths(v.high)
        rounding_bound = np.full_like(noise, math.inf)
        if self.alpha:
            rounding_bound = (np.hypot.reduce(e, axis=0) + noise) / self._root
            rounding_bound += arithmetic.roundoff * self._norms(coef.high)
        return DualPoint(v, coef, intercept, rounding_bound, self._imbalance(v))

    def _norms(self, coef: Floats) -> Floats:
        """`√α‖β‖`"""
        return column_norms(self._root * coef)

    def _imbalance(self, v: DoubleDouble) -> Floats:
        if not self.design.centred:
            return np.zeros(self.Y.shape[1])
        u = self.plain.weighted(v.high)
        return _ratios(np.abs(u.sum(axis=0)), np.abs(u).sum(axis=0))


def _ratios(parts: Floats, wholes: Floats) -> Floats:
    """Where a whole is 0, its part stands for itself."""
    return np.asarray(parts / np.where(wholes, wholes, 1.0))
