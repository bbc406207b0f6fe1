"""Solves a `GLMProblem`: chooses the start and the solver, and then looks for separation."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.models.glm.duality_gap import best_bounds
from dualfit.models.glm.problem import GLMProblem, Point, rows_of
from dualfit.models.glm.separation import separating_direction
from dualfit.models.glm.solvers.newton import newton
from dualfit.models.glm.solvers.points import starting_at
from dualfit.models.glm.solvers.sparse_path import sparse_fit

# With no more terms in a product than this, two more steps take too little time to notice.
_SMALL_TERMS = 2**15
# The identity link may end with a mean of 0. This far back from it, rounding leaves it positive.
_EDGE = 1e-10
# A complete separation is sought among at most so many leading columns.
_FEW_COLUMNS = (1, 2, 4, 8)
# A fit that stalls above this relative gap starts again.
_LOST = 1e-3


class GLMFit(NamedTuple):
    """A `theta`, and the separating direction if there is one."""

    theta: Floats
    direction: Floats | None = None


def solve_glm(
    problem: GLMProblem, rule: StoppingRule, start: Floats | None = None
) -> Solution[GLMFit]:
    """From the model `start`, if that is better than the one without coefficients."""
    with np.errstate(all="ignore"):
        found = _fitted(first := first_point(problem, start), rule, careful=False)
        # A long step or a poor start can leave each row's loss flat or straight, and Newton blind.
        lost = found.ended is Status.STALLED and found.bounds.relative_gap > max(rule.tol, _LOST)
        if not (lost and (_has_l1(problem) or not np.array_equal(first.theta, problem.origin()))):
            return found
        left = replace(rule, max_iter=rule.max_iter - found.iterations)
        again = _fitted(first_point(problem, None), left, careful=True)
    better = again.ended is Status.SEPARATED or again.bounds.gap < found.bounds.gap
    steps = found.iterations + again.iterations
    return replace(again if better else found, ended=again.ended, iterations=steps)


def _fitted(first: Point, rule: StoppingRule, careful: bool) -> Solution[GLMFit]:
    problem, found = first.problem, _minimised(first, rule, careful)
    point, bounds, ended = found.point, found.bounds, found.ended
    if not problem.loss.convex:
        ended = Status.NONCONVEX
        if not problem.loss.unit and point.eta.min() < _EDGE * point.eta.max():
            point = problem.at(point.theta + _EDGE * (problem.origin() - point.theta))
            bounds = best_bounds(point, rule.tol)
    unproven = rule.out_of_time and not bounds.meets(rule.tol)
    direction = None if unproven else separating_direction(point, bounds)
    if direction is not None:
        direction, ended = _fewest_columns(point, direction, rule), Status.SEPARATED
    theta = point.theta
    if (shortest := _least_norm(problem, theta)) is not None:
        other = best_bounds(problem.at(shortest), rule.tol)
        if other.meets(rule.tol) or (direction is not None and other.primal < 1.01 * bounds.primal):
            theta, bounds = shortest, other
    return Solution(GLMFit(theta, direction), bounds, ended, found.iterations)


def _has_l1(problem: GLMProblem) -> bool:
    return bool(problem.penalty.l1_ratio and problem.penalised.any())


def _minimised(point: Point, rule: StoppingRule, careful: bool) -> Solution[Point]:
    problem = point.problem
    # A small gap can leave an unpenalised coefficient far off, and can hide a separation.
    polish = bool(len(problem.unpenalised)) or not problem.loss.convex
    polish |= problem.design.stored_values * math.prod(problem.loss.outputs) <= _SMALL_TERMS
    if _has_l1(problem):
        return sparse_fit(point, rule, polish, careful)
    return newton(point, rule, polish)


def first_point(problem: GLMProblem, start: Floats | None) -> Point:
    point = starting_at(problem, problem.origin())
    if start is not None:
        if (shortest := _on_basis(problem, start)) is not None:
            start = shortest
        theta, rows = np.zeros(start.shape), rows_of(problem.smooth)
        theta[rows] = problem.smooth.allowed(start[rows])
        theta[-1] *= problem.design.centred
        point = min(point, starting_at(problem, theta), key=lambda each: each.primal)
    if not math.isfinite(point.primal):
        raise ValueError(
            "The loss is not finite even without coefficients. An offset is added to the linear "
            "predictor, so with the log link it must be a logarithm, such as log(exposure). The "
            "identity link with a power other than 0 needs a positive start: keep the intercept."
        )
    return point


def _spanning(problem: GLMProblem) -> tuple[Indices, Floats] | None:
    """The unpenalised columns, and each of them in terms of the basis, if some are dependent."""
    if (basis := problem.free.basis) is None or not (len(basis.dependent) and len(basis)):
        return None
    terms = np.hstack([np.eye(len(basis)), basis.coefficients(basis.beyond)])
    return np.append(basis.columns, basis.dependent), terms


def _on_basis(problem: GLMProblem, theta: Floats) -> Floats | None:
    """The same model without coefficients on dependent columns."""
    if (spanning := _spanning(problem)) is None:
        return None
    (columns, terms), theta = spanning, theta.copy()
    theta[columns[: len(terms)]] = terms @ theta[columns]
    return theta


def _least_norm(problem: GLMProblem, theta: Floats) -> Floats | None:
    """The same model with the shortest coefficients, as least squares gives it."""
    if (spanning := _spanning(problem)) is None:
        return None
    (columns, terms), theta = spanning, theta.copy()
    theta[columns] = np.linalg.lstsq(terms, theta[columns[: len(terms)]])[0]
    return theta


def _fewest_columns(point: Point, direction: Floats, rule: StoppingRule) -> Floats:
    """A complete separation leaves room for every column, so try the leading ones alone."""
    problem = point.problem
    terms = problem.column_rms * np.abs(direction[:-1]).reshape(len(direction) - 1, -1).max(axis=1)
    if point.primal > 1e-6:
        return direction
    for count in (count for count in _FEW_COLUMNS if count < np.count_nonzero(terms)):
        factors = np.full(len(terms), math.inf)
        factors[np.argsort(terms)[-count:]] = 0.0
        penalty = replace(problem.penalty, factors=factors)
        fewer = replace(problem, alpha=0.0, penalty=penalty, offset=None)
        found = newton(fewer.at(fewer.origin()), replace(rule, max_iter=50, bar=None), polish=True)
        if found.bounds.primal < 1e-6:
            shorter = separating_direction(found.point, found.bounds)
            return direction if shorter is None else shorter
    return direction
