"""Least squares and ridge regression from products alone, for data too large to factor.

LSMR runs on `[√w Z; √α·I]` with scaled columns, and starts again from the true residual whenever
its own has drifted.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.certificate import MAX_INFEASIBILITY, Status
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.lsmr import length, lsmr
from dualfit.models.base.linear.fits import Fits
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.problem import certify

# Without a penalty the residuals are the dual point, so they must be this nearly feasible.
_FEASIBLE = MAX_INFEASIBILITY / 100
# Steps between two looks at the true residual, which costs about two steps.
_FEWEST_STEPS, _MOST_STEPS = 8, 64
# The recurrence has drifted once its gradient is below this share of the true one.
_DRIFTED = 0.1
# Scaling picks another of an underdetermined problem's solutions than the shortest, so it starts
# only after this many steps.
_UNSCALED_STEPS = 2000
# In wide data, only a column this many times the median is scaled at first.
_OUTSIZED = 100
# Exact arithmetic ends within as many steps as the rank. Rounding may delay that by this factor.
_DELAY = 20


class _State(NamedTuple):
    """`rest` is the residual of the stacked system, and `slope` is `Zᵀwr − αβ`."""

    coef: Floats
    intercept: Floats
    rest: Floats
    slope: Floats
    distance: float
    done: bool


def solve_by_lsmr(loss: SquaredLoss, rule: StoppingRule, start: Floats) -> Fits:
    """For one target. `start` has one column."""
    rows, width = loss.design.shape
    norms = np.hypot(loss.design.norms, math.sqrt(loss.alpha))
    scales = 1 / np.where(loss.design.norms > loss.factors.noise, norms, math.inf)
    run = _Run(loss, rule, np.where(scales > 0, start[:, 0], 0.0))
    most = _DELAY * (min(rows, width) + _MOST_STEPS)
    if rows <= width and scales.any():
        # Scaling would spread the eigenvalue α of all the directions that no row sees.
        floor = _OUTSIZED * np.median(norms[scales > 0]) if loss.alpha else norms.max()
        run.restart_until_stalled(
            np.minimum(scales, 1 / floor), most if loss.alpha else _UNSCALED_STEPS
        )
    run.restart_until_stalled(scales, run.steps + most)
    state, limit = run.state, rule.limit_reached(run.steps) or Status.STALLED
    # Whether the residuals can serve as a dual point.
    usable = state.done or (not loss.alpha and state.distance <= MAX_INFEASIBILITY)
    factored = limit is Status.STALLED and loss.factors.affords(min(rows, width))
    hurried = not (usable or factored)
    coef, ended = state.coef[:, None], Status.STALLED if usable else limit
    bounds = certify(loss, coef, state.intercept, rule.tol, hurried=hurried)
    return Fits.of(bounds, coef, state.intercept, "lsmr", ended, run.steps)


class _Run:
    def __init__(self, loss: SquaredLoss, rule: StoppingRule, start: Floats) -> None:
        self._loss, self._rule, self._design = loss, rule, loss.design
        self._roots, self._root = np.sqrt(loss.design.weights), math.sqrt(loss.alpha)
        self.state, self.steps = self._measure(start), 0

    def restart_until_stalled(self, scales: Floats, most: int) -> None:
        while not self._over(most):
            before = length(scales * self.state.slope), length(self.state.rest)
            self._descend(scales, most)
            after = length(scales * self.state.slope), length(self.state.rest)
            if not (after[0] < before[0] / 2 or after[1] < before[1] / 2):
                return

    def _over(self, most: int) -> bool:
        return self.state.done or self.steps >= most or bool(self._rule.limit_reached(self.steps))

    def _descend(self, scales: Floats, most: int) -> None:
        rows, start, due = len(self._roots), self.state.coef, self.steps + _FEWEST_STEPS

        def forward(x: Floats) -> Floats:
            coef = scales * x
            return self._stacked(self._design.product(coef), coef)

        def backward(u: Floats) -> Floats:
            g = self._design.adjoint(self._roots * u[:rows])
            return scales * (g + self._root * u[rows:] if self._root else g)

        for x, slope in lsmr(forward, backward, self.state.rest):
            self.steps += 1
            if self.steps >= due or not slope or self._over(most):
                self.state = self._measure(start + scales * x)
                if self._over(most) or slope <= _DRIFTED * length(scales * self.state.slope):
                    return
                due = self.steps + min(max(self.steps // 8, _FEWEST_STEPS), _MOST_STEPS)

    def _stacked(self, r: Floats, coef: Floats) -> Floats:
        return np.append(self._roots * r, self._root * coef) if self._root else self._roots * r

    def _measure(self, coef: Floats) -> _State:
        loss, arithmetic = self._loss, self._loss.plain
        model = loss.residuals(arithmetic, coef[:, None])
        rest = self._stacked(model.r.high[:, 0], -coef)
        slope = arithmetic.adjoint(model.r).high[:, 0] - loss.alpha * coef
        primal = dot(rest, rest)
        # Each aim leaves a margin for the rounding errors that the certificate adds.
        if primal <= loss.exact_below[0] / 4:
            distance, aim = 0.0, 0.0
        elif loss.alpha:
            distance, aim = dot(slope, slope) / loss.alpha / primal, self._rule.tol / 2
        else:
            sizes = np.where(loss.factors.sizes > 0, loss.factors.sizes, 1.0)
            distance, aim = float(np.max(np.abs(slope) / sizes)) / math.sqrt(primal), _FEASIBLE
        self._rule.show(distance if loss.alpha else distance**2)
        return _State(coef, model.intercept.high, rest, slope, distance, distance <= aim)
