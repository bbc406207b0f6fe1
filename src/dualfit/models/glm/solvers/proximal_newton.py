"""Proximal Newton steps on a working set of columns, for the L1 and the group penalty.

Lee, Sun and Saunders, "Proximal Newton-type methods for minimizing composite functions" (2014).

A step solves the subproblem for any curvature `C`, and changes `η` by `Δ`. Then `v = −ℓ′ − CΔ` is a
feasible dual point for the new model, and leaves no gap in the penalty. The rest of the gap is how
far `v` is from the new residuals, which falls as the fourth power of `Δ` for the true curvature,
and as its square for an old one. So along a path one step is mostly enough, and one Hessian serves
many alphas.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, quick_dot
from dualfit.core.stopping import StoppingRule
from dualfit.models.glm.losses import Expansion, row_sums
from dualfit.models.glm.problem import Point
from dualfit.models.glm.solvers.line_search import line_search
from dualfit.models.glm.solvers.subproblems import Subproblem, subproblem
from dualfit.models.glm.solvers.working_set import WorkingSet

# The caller looks at the gap after this many steps, converged or not.
_MOST_STEPS = 30
# Steps that converge slowly below this relative gap chase rounding errors, or a separation.
_RUNNING_OFF = 1e-12
# An inexact subproblem is solved to this relative gap at first.
_ROUGH = 0.03


class Iterate(NamedTuple):
    """A model on the working set, its dual point `v`, and the steps that it took."""

    theta: Floats
    dual: Floats
    steps: int


class ProximalNewton:
    """Keeps its subproblem from one call to the next, while that serves."""

    def __init__(self, working: WorkingSet, rule: StoppingRule) -> None:
        self.working, self._rule, self._weights = working, rule, working.problem.weights
        self._subproblem: Subproblem | None = None
        self._wasted = 0  # Steps beyond the first of a call, since the subproblem was made.

    def renew(self) -> None:
        self._subproblem = None

    def minimise(
        self, alpha: float, starts: list[Floats], target: float, accuracy: float, limit: float
    ) -> Iterate:
        """From the first of `starts` that has a finite loss. The last is a solution for some `α`.

        `target` is for the loss's part of the gap and `accuracy` for the subproblem's, both
        relative to the objective.
        """
        working, loss, rule = self.working, self.working.problem.loss, self._rule
        for theta in starts:
            here = loss.at(eta := working.predictor(theta))
            if len(starts) == 1 or math.isfinite(quick_dot(self._weights, here.values)):
                break
        solved, last, steps = starts[-1], math.inf, 0
        asked = _ROUGH if len(starts) == 1 else accuracy
        while steps < min(limit, _MOST_STEPS) and not rule.out_of_time:
            if fresh := self._subproblem is None:
                self._subproblem, self._wasted = subproblem(working, here, solved), 0
            model, steps = self._subproblem, steps + 1
            assert model is not None
            solved = model.solve(alpha, theta, here, asked := max(asked, accuracy), rule)
            image = working.unknowns.image(solved - theta)
            change, there = model.curvature.times(image), loss.at(eta + image)
            value = quick_dot(self._weights, there.values)
            error = self._mismatch(there, there.residuals - here.residuals + change) / (value or 1)
            settled = error <= target or (fresh and last / 10 < error <= _RUNNING_OFF)
            if settled and value < math.inf and (model.exact or asked == accuracy):
                return Iterate(solved, here.residuals - change, steps)

            start = self._point(alpha, theta, eta, here)
            whole = self._point(alpha, solved, eta + image, there)
            point = self._searched(alpha, start, whole, image)
            if point is start and fresh and (model.exact or asked == accuracy):
                break
            self._wasted += 1
            if point is not whole or self._wasted + _steps_left(error, last, target) > model.cost:
                self.renew()
            theta, eta, here = point.theta, point.eta, point.expansion
            last, asked = error, min(asked / 10, error if error > 0 else 0.0)
        return Iterate(theta, here.residuals, steps)

    def _mismatch(self, at: Expansion, apart: Floats) -> float:
        """About the Fenchel–Young term of a dual point that is so far from the residuals."""
        factors, probabilities = at.curvature
        h = factors if probabilities is None else probabilities
        # The term grows little faster than linearly, once it leaves the quadratic's range.
        terms = apart * apart / (2 * h + (np.abs(apart) / 20 + 1e-300))
        return quick_dot(self._weights, row_sums(terms))

    def _point(self, alpha: float, theta: Floats, eta: Floats, at: Expansion) -> Point:
        """For the line search alone: its `theta` has only the working set's rows."""
        penalty = self.working.penalty_value(alpha, theta)
        return Point(self.working.problem, theta, eta, penalty, False).knowing(expansion=at)

    def _searched(self, alpha: float, start: Point, whole: Point, image: Floats) -> Point:
        def moved(t: float) -> Point:
            if t == 1:
                return whole
            theta, eta = start.theta + t * (whole.theta - start.theta), start.eta + t * image
            return self._point(alpha, theta, eta, start.problem.loss.at(eta))

        slope = float((start.u * image).sum()) + start.penalty - whole.penalty
        return line_search(start, moved, max(slope, 0.0), partial(_largest, image))


def _steps_left(error: float, last: float, target: float) -> float:
    """At the rate of the last one."""
    if last == math.inf or error <= target:
        return 0.0
    return math.log(target / error) / math.log(error / last) if error < last else math.inf


def _largest(values: Floats) -> float:
    return float(np.abs(values).max())
