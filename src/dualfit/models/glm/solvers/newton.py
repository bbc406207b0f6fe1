"""Inexact Newton steps, for a ridge penalty or none.

Nocedal and Wright, "Numerical Optimization" (2006), 7.1. The step that would come next also gives
the dual point, so a certificate costs about one more step.
"""

from __future__ import annotations

import math
from functools import partial
from itertools import count

import numpy as np

from dualfit.core.arrays import Floats, quick_dot
from dualfit.core.certificate import Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.models.glm.duality_gap import best_bounds, bounds_at, ridge_excess
from dualfit.models.glm.hessian import Unknowns
from dualfit.models.glm.newton_system import NewtonSystem, Step
from dualfit.models.glm.problem import Point, rows_of
from dualfit.models.glm.solvers.line_search import line_search
from dualfit.models.glm.solvers.points import damped, stepped

# Below this relative gain, the next step would change nothing that a user could see.
_ROUNDING = 1e-22
# Along a separating direction each step gains a fixed share of the last. That is followed so far.
_RUNNING_OFF = 1e-12
# A fit whose free columns have brought the loss down by this factor may be completely separated.
_SEPARATED = 1e-7
# Rounding can keep steps at one small size for ever. So many that gain less than this share end it.
_CREEPING_STEPS, _CREEP = 50, 1e-3
# Conjugate gradients underrate what they leave along flat directions. Each Newton step that shows
# it, by converging slowly or by a failed certificate, multiplies their estimate, up to this factor.
_MOST_DOUBT = 1e6


def newton(
    point: Point, rule: StoppingRule, polish: bool, system: NewtonSystem | None = None
) -> Solution[Point]:
    """With `polish` it goes on past `tol`, to rounding. A path passes its `system` on."""
    problem = point.problem
    unknowns, progress = problem.smooth, StallDetector(patience=6)
    system, last, fell = system or NewtonSystem(unknowns), math.inf, math.inf
    system.unknowns = unknowns
    floor = _SEPARATED if polish and problem.loss.separable and not problem.penalised.any() else 0.0
    doubt, creep = 1.0, StallDetector(patience=_CREEPING_STEPS)
    for steps in count():
        primal, own = point.primal, point.theta[rows_of(unknowns)]
        target = 0.8 * (min(rule.tol, _ROUNDING) if polish else rule.tol) * primal
        descent = unknowns.adjoint(point.u) - unknowns.ridge * own
        close = not polish and ridge_excess(unknowns.ridge, descent) <= target / 2
        if close and (bounds := bounds_at(point)).meets(rule.tol):  # It needs no step.
            return Solution(point, bounds, Status.STALLED, steps)
        done = partial(_accurate, unknowns, primal, target, doubt)
        step = system.step(point.curvature, descent, done, lambda: rule.out_of_time)
        if not step.gain <= 2 * primal and problem.loss.unit:
            step = system.step(damped(point), descent, done, lambda: rule.out_of_time)
        share = step.gain / primal if primal else 0.0
        rule.show(share)
        ended = rule.limit_reached(steps)
        gain = min(step.gain, primal)
        creeps = creep.stalled_at(gain, fell * (fell > _CREEP * primal))
        if not share > 0 or progress.stalled_at(gain, fell) or creeps:
            ended = ended or Status.STALLED
        if primal < floor and problem.loss.gains(point.eta - _offset(point)).min() >= 0:
            ended = ended or Status.STALLED
        if polish:
            ready = share <= _ROUNDING or (share <= _RUNNING_OFF and step.gain > last / 10)
        else:
            ready = (
                step.gain <= target
                and step.gain + ridge_excess(unknowns.ridge, step.residual) <= target
            )
        if ended or ready:
            bounds = bounds_at(point, step.image)
            if ended is Status.STALLED and not bounds.meets(rule.tol):
                bounds = best_bounds(point, rule.tol, step.image, lambda: rule.out_of_time)
            if ended or bounds.meets(rule.tol):
                return Solution(point, bounds, ended or Status.STALLED, steps)
        if ready or step.gain > last / 2:
            doubt = min(4 * doubt, _MOST_DOUBT)
        slope, reach = quick_dot(step.d.ravel(), descent.ravel()), partial(_largest, step.image)
        point = line_search(point, partial(_moved, point, unknowns, step), slope, reach)
        fell, last = max(primal * (1 - 1e-14) - point.primal, 0.0), step.gain
    raise AssertionError


def _accurate(
    unknowns: Unknowns, primal: float, target: float, doubt: float, step: Step, left: float
) -> bool:
    """The error may be as large as what the quadratic model itself leaves, or half the target."""
    left *= doubt
    if step.gain + left <= target:
        if step.gain + left + ridge_excess(unknowns.ridge, step.residual) <= target:
            return True
        return left <= 1e-6 * step.gain
    return left <= max(step.gain * min(0.05, step.gain / (primal or 1.0)), 0.1 * target)


def _moved(point: Point, unknowns: Unknowns, step: Step, t: float) -> Point:
    theta, rows = point.theta.copy(), rows_of(unknowns)
    theta[rows] += t * step.d
    own = theta[rows].ravel()
    penalty = quick_dot(unknowns.ridge.ravel() * own, own) / 2
    return stepped(point.problem, theta, point.eta, step.image, t, penalty)


def _largest(values: Floats) -> float:
    return float(np.abs(values).max())


def _offset(point: Point) -> Floats | float:
    return 0.0 if point.problem.offset is None else point.problem.offset
