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
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.stopping import StoppingRule
from dualfit.models.glm.losses import by_row
from dualfit.models.glm.problem import Point
from dualfit.models.glm.solvers.line_search import line_search
from dualfit.models.glm.solvers.points import damped, stepped
from dualfit.models.glm.solvers.subproblems import ProximalGradient, Subproblem, subproblem
from dualfit.models.glm.solvers.working_set import WorkingSet

# The caller looks at the gap after this many steps, converged or not.
_MOST_STEPS = 30
# Steps that converge slowly below this relative gap chase rounding errors, or a separation.
_RUNNING_OFF = 1e-12
# An inexact subproblem is solved to this relative gap at first.
_ROUGH = 0.03
# A step needs no line search while it keeps shrinking a relative gap that is below this.
_SAFE = 1e-3


class Iterate(NamedTuple):
    """A model on the working set, with its `η`, its dual point `u` and the steps that it took."""

    theta: Floats
    eta: Floats
    dual: Floats
    steps: int


class ProximalNewton:
    """Keeps its subproblem from one call to the next, while that serves.

    Its points have only the working set's rows of `theta`, and a penalty only in a line search.
    """

    def __init__(self, working: WorkingSet, rule: StoppingRule) -> None:
        self.working, self._rule = working, rule
        self._subproblem: Subproblem | None = None
        self.size = 0.0  # The penalty of a recent model at `α = 1`. Along a path it only grows.
        self._crawled = False
        self._wasted = 0  # Steps beyond the first of a call, since the subproblem was made.

    def renew(self) -> None:
        self._subproblem = None

    def at(self, theta: Floats, eta: Floats, step: Floats, t: float = 1.0) -> Point:
        """The model `theta`, whose predictor is `eta + t·step`."""
        return stepped(self.working.problem, theta, eta, step, t, 0.0, often=True)

    def minimise(
        self, alpha: float, here: Point, known: Floats, target: float, accuracy: float, limit: float
    ) -> Iterate:
        """From `here`, which is `known`, the last solution for some `α`, or a prediction from it.

        `target` is for the loss's part of the gap and `accuracy` for the subproblem's, both
        relative to the objective.
        """
        working, rule, last, steps = self.working, self._rule, math.inf, 0
        asked, wild = _ROUGH if here.theta is known else accuracy, False
        while steps < min(limit, _MOST_STEPS) and not rule.out_of_time:
            if fresh := self._subproblem is None:
                at = replace(here).knowing(u=here.u, curvature=damped(here)) if wild else here
                self._subproblem, self._wasted = subproblem(working, at, known, self._crawled), 0
            model, steps, asked = self._subproblem, steps + 1, max(asked, accuracy)
            assert model is not None
            known, final = model.solve(alpha, here, asked, rule), model.exact or asked == accuracy
            self._crawled |= isinstance(model, ProximalGradient) and model.crawled
            image = working.unknowns.image(known - here.theta)
            change, there = model.curvature.times(image), self.at(known, here.eta, image)
            # Beside the loss after a wild step, any mismatch would look small.
            size = min(there.loss, here.loss) + alpha * self.size
            error = _mismatch(there, there.u - here.u + change) / (size or 1.0)
            settled = error <= target or (fresh and last / 10 < error <= _RUNNING_OFF)
            if settled and final and there.loss < math.inf:
                return Iterate(known, there.eta, here.u - change, steps)

            whole, was_wild, wild = there, wild, False
            if model.exact and error < min(last / 4, _SAFE):
                here = there
            else:
                start, whole = self._with_penalty(alpha, here), self._with_penalty(alpha, there)
                slope = float((start.u * image).sum()) + start.penalty - whole.penalty
                here = self._searched(alpha, start, whole, image, slope)
                wild = not slope <= 4 * start.primal and bool(working.problem.loss.unit)
                if here is start and fresh and final and wild <= was_wild:
                    break
            self._wasted += 1
            if here is not whole or self._wasted + _steps_left(error, last, target) > model.cost:
                self.renew()
            last, asked = error, min(asked / 10, error if error > 0 else 0.0)
        return Iterate(here.theta, here.eta, here.u, steps)

    def _with_penalty(self, alpha: float, point: Point) -> Point:
        penalty = self.working.penalty_value(alpha, point.theta)
        return replace(point, penalty=penalty).knowing(**vars(point) | {"penalty": penalty})

    def _searched(
        self, alpha: float, start: Point, whole: Point, image: Floats, slope: float
    ) -> Point:
        def moved(t: float) -> Point:
            if t == 1:
                return whole
            theta = start.theta + t * (whole.theta - start.theta)
            return self._with_penalty(alpha, self.at(theta, start.eta, image, t))

        return line_search(start, moved, max(slope, 0.0), lambda: float(np.abs(image).max()))


def masses(point: Point) -> Floats:
    """What a change of the dual point is divided by, for a step in `η` that brings it about."""
    factors, probabilities = point.curvature
    return factors if probabilities is None else by_row(factors, probabilities)


def _mismatch(point: Point, apart: Floats) -> float:
    """About the Fenchel–Young term of a dual point that is so far from the point's own.

    Beyond the quadratic's range, that term grows little faster than linearly.
    """
    sizes = np.abs(apart)
    return float((sizes * (sizes / (masses(point) + sizes / 40 + 1e-300))).sum()) / 2


def _steps_left(error: float, last: float, target: float) -> float:
    """At the rate of the last one."""
    if last == math.inf or error <= target:
        return 0.0
    return math.log(target / error) / math.log(error / last) if error < last else math.inf
