"""The certificate of a model exactly as it is stored, where rounding blurs the usual one.

Beside columns that are far from 0 or nearly dependent, the terms of `η` cancel. The usual bounds
allow for the worst that this can do. These take `η` with twice the digits instead. A *model* here
is laid out like `theta`, but has the intercept of the uncentred columns.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, Matrix
from dualfit.core.certificate import Bounds, Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.intercepts import nudged
from dualfit.models.base.linear.precise_dual import is_affordable, precise_dual, tightest
from dualfit.models.glm.duality_gap import best_bounds, bounds_at, rounding
from dualfit.models.glm.problem import GLMProblem, Point
from dualfit.models.glm.separation import separating_direction
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import CACHED_VALUES, has_local_access

# On large data, rounding that takes less than this share of `tol` is not worth a second look.
_NEGLIGIBLE = 1e-4
# The least curvature, for rows whose own has underflowed.
_TINY = 1e-290


def stored_bounds(point: Point, model: Floats, known: Bounds, tol: float) -> Bounds:
    """The `known` bounds of a `point`, or better ones of the `model` that it stands for."""
    with np.errstate(all="ignore"):
        if not _is_blurred(point, known, tol):
            return known
        return tightest([known, _bounds(point.problem, model, StoppingRule(tol))])


def storable(problem: GLMProblem, found: Solution[Floats], rule: StoppingRule) -> Solution[Floats]:
    """The model to store for a solver's `theta`, with bounds that hold for it."""
    theta, found = found.point, replace(found, point=problem.uncentred(found.point))
    if found.ended is not Status.STALLED or found.bounds.meets(rule.tol):
        return found
    with np.errstate(all="ignore"):
        if not _is_blurred(problem.at(theta), found.bounds, rule.tol):
            return found
        for model in _roundings(problem, found.point):
            bounds = _bounds(problem, model, rule)
            if bounds.meets(rule.tol) or tightest([found.bounds, bounds]) is bounds:
                found = replace(found, point=model, bounds=bounds)
            if bounds.meets(rule.tol):
                break
    return found


def _roundings(problem: GLMProblem, model: Floats) -> list[Floats]:
    """With the float nearest to the best intercept, and then with coefficients that suit one."""
    if model.ndim > 1 or not problem.design.centred:
        return [model]
    point = _precisely(problem, model)
    shift = point.u.sum() / point.curvature.factors.sum()
    if not np.isfinite(shift):
        return [model]
    best = DoubleDouble.of(np.array(model[-1])).plus(shift)
    moved = nudged(model[:-1], best, problem.design.means, problem.column_rms)
    return [np.append(model[:-1], best.high), np.append(*moved)]


def _bounds(problem: GLMProblem, model: Floats, rule: StoppingRule) -> Bounds:
    point = _precisely(problem, model)
    bounds = best_bounds(point, rule.tol, None, lambda: rule.out_of_time)
    unproven = not bounds.meets(rule.tol) and np.isfinite(bounds.primal) and not rule.out_of_time
    if unproven and model.ndim == 1 and isinstance(problem.design, PlainDesign):
        used = problem.penalised & ((model[:-1] != 0) | (not problem.penalty.l1_ratio))
        columns = np.union1d(problem.free.columns, np.flatnonzero(used))
        if used.any() and is_affordable(len(point.eta), len(columns)):
            precise = _with_precise_dual(point, problem.design.uncentred, columns)
            bounds = tightest([bounds, precise])
    if bounds.meets(rule.tol) and separating_direction(point, bounds) is not None:
        return Bounds(bounds.primal, 0.0, bounds.primal)  # The blurred gap had hidden it.
    return bounds


def _with_precise_dual(point: Point, X: Matrix, columns: Indices) -> Bounds:
    """Newton's step on the `columns` is a least squares fit, weighted by the curvature."""
    problem, beta, h = point.problem, point.theta[columns], point.curvature.factors
    weights = np.maximum(h, EPS**2 * np.abs(point.u) + _TINY)  # So that `u / h` is finite.
    design = PlainDesign(X, weights, problem.design.centred)
    t, q = problem.penalty.linearized(problem.alpha, columns, beta)
    start, slopes = point.u / weights, t * np.sign(beta) + q * beta
    found = precise_dual(design, DoubleDouble.of(start[:, None]), columns, slopes[:, None], q)
    v, g, errors = (part[:, 0] for part in found)
    step = start - v
    if not np.all((weights - h) * np.abs(step) <= EPS * np.abs(point.u) + _TINY**0.5):
        return bounds_at(point)  # The step rests on curvature that is not there.
    return bounds_at(point, step, None, (g, errors))


def _precisely(problem: GLMProblem, model: Floats) -> Point:
    eta, low = problem.precise_predictor(model[:-1], model[-1], centred=False)
    return replace(problem.at(problem.theta(model[:-1], model[-1]), eta), fresh=True, eta_low=low)


def _is_blurred(point: Point, bounds: Bounds, tol: float) -> bool:
    design = point.problem.design
    if bounds.meets(tol) or not (np.isfinite(bounds.primal) and has_local_access(design)):
        return False
    small = design.stored_values <= CACHED_VALUES
    return small or rounding(point)[1] ** 2 > _NEGLIGIBLE * tol * bounds.primal
