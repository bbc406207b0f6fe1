"""The certificate of a smooth loss, by the formula in `problem.py`.

The dual point is `u = −w(ℓ′ + ℓ″Δ)/W`, where `Δ` is a step in `η`. Any step will do, and Newton's
is the best: it meets the constraints, and its gap is close to the model's true excess. What it
leaves of them is removed by a Newton step of the unpenalised block alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, quick_dot
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.linalg.double_double import GAIN
from dualfit.models.base.targets import exact_size
from dualfit.models.elastic_net.duality_gap import PRODUCT_NOISE
from dualfit.models.elastic_net.penalty import Candidates
from dualfit.models.glm.losses import by_row
from dualfit.models.glm.newton_system import NewtonSystem, Step
from dualfit.models.glm.problem import FreeBlock, GLMProblem, Point, rows_of
from dualfit.operators.design.protocol import subtracted_means

_PROJECTIONS = 6
# Terms of the gap that are smaller than this may have been rounded to 0.
_UNDERFLOW = 1e-300
# If no mass loses more than a share δ, a row's term is at most `(1 + δ)Δᵀℓ″Δ/2`. Up to this share,
# that is nearly as tight as the logarithms.
_SHALLOW = 0.05
# Rounding moves both values alike. It is corrected where it could exceed this share of them.
_TRUSTED = 1e-10
_SETTLED = MAX_INFEASIBILITY / 30


class _DualPoint(NamedTuple):
    """`length` is the root mean square of `v`, and `errors` what is left of the constraints.

    `change` is the step's part of `−u`, and `depletion` the most that it takes of any mass.
    """

    step: Floats
    change: Floats
    depletion: float
    u: Floats
    length: float
    errors: Floats
    infeasibility: float


def bounds_at(
    point: Point,
    step: Floats | None = None,
    free: FreeBlock | None = None,
    products: tuple[Floats, Floats] | None = None,
) -> Bounds:
    """With the dual point of a step in `η`, made normal to the `free` block.

    `products` are that point's `Zᵀu` and their possible errors, if the caller has them.
    """
    problem = point.problem
    with np.errstate(all="ignore"):
        point = point if point.fresh else problem.at(point.theta)
        primal = point.primal
        if not math.isfinite(primal):
            return Bounds(math.inf, 0.0, math.inf)
        free = free or problem.free
        free = free.whitened if point.precise else free
        dual = _feasible(point, np.zeros_like(point.eta) if step is None else step, free)
        gap, infeasibility, (noise, blur) = math.inf, dual.infeasibility, rounding(point)
        if infeasibility <= MAX_INFEASIBILITY:
            terms = _penalty_candidates(point, dual, free, products if dual.step is step else None)
            gap = _gap(point, dual, terms, blur) + primal * _leftover(problem, dual, free)
        gap += _UNDERFLOW
        if gap < primal < noise * float(np.abs(point.u).sum()) / _TRUSTED:
            primal += _lost_to_rounding(point)
        if not gap < primal:  # The primal value is the gap of u = 0.
            gap = primal = primal + blur * (2 * math.sqrt(primal) + blur) + underflow(problem)
            infeasibility = 0.0
        return Bounds(primal, primal - gap, gap, infeasibility, _exact_below(point))


def best_bounds(
    point: Point,
    tol: float,
    step: Floats | None = None,
    out_of_time: Callable[[], bool] = lambda: False,
) -> Bounds:
    """As `bounds_at`, but costlier dual points are tried until one meets `tol`."""
    problem = point.problem
    with np.errstate(all="ignore"):
        point = point if point.fresh else problem.at(point.theta)
        best = bounds_at(point, step)
        if best.meets(tol) or not (problem.penalised.any() and math.isfinite(best.primal)):
            return best
        step = _newton_step(point, tol, out_of_time)
        best = min(best, bounds_at(point, step), key=lambda bounds: bounds.gap)
        if not best.meets(tol) and len(weak := _weakly_penalised(point, tol)):
            free = FreeBlock.of(problem, np.union1d(problem.unpenalised, weak))
            if problem.penalty.l1_ratio:  # The other columns' thresholds must outlast that change.
                factors = problem.penalty.factors.copy()
                factors[weak] = 0.0
                freed = replace(problem, penalty=replace(problem.penalty, factors=factors))
                step = _newton_step(replace(point, problem=freed), tol, out_of_time)
            best = min(best, bounds_at(point, step, free), key=lambda bounds: bounds.gap)
        return best


def _feasible(point: Point, step: Floats, free: FreeBlock) -> _DualPoint:
    unknowns, reciprocals = free.unknowns, 1 / point.problem.weights
    system, rms = NewtonSystem(unknowns), np.sqrt(unknowns.squares)
    for count in range(2 * _PROJECTIONS):
        u = point.u - (change := point.curvature.times(step))
        length = math.sqrt(float(np.einsum("i...,i...,i->...", u, u, reciprocals).sum()))
        errors = unknowns.allowed(unknowns.adjoint(u))
        sizes = rms * length
        sizes[-1] = np.abs(u).sum()
        worst = np.abs(errors).reshape(len(sizes), -1).max(axis=1)
        infeasibility = float((worst / np.where(worst > 0, sizes, 1.0)).max())
        if not math.isfinite(length):
            break
        if infeasibility > _SETTLED and count < _PROJECTIONS:
            step = step + system.step(point.curvature, errors, _to_rounding).image
            continue
        # No depletion exceeds the range of the step.
        depletion: Any = np.float64(max(step.max(), 0.0) - min(step.min(), 0.0))
        if depletion > _SHALLOW:
            depletion = point.expansion.depletion(step)
        if (most := float(depletion.max())) <= 1:
            return _DualPoint(step, change, most, u, length, errors, infeasibility)
        step = by_row((1 - 4 * EPS) / np.maximum(depletion, 1 - 4 * EPS), step)
    return _DualPoint(step, change, math.inf, u, length, errors, math.inf)


def _to_rounding(step: Step, left: float) -> bool:
    return left <= 1e-20 * step.gain


def rounding(point: Point) -> tuple[float, float]:
    """The size of the rounding errors in `η`, and what they can add to the root of the gap."""
    problem, theta = point.problem, point.theta
    sizes = (problem.column_rms + np.abs(subtracted_means(problem.design))) @ np.abs(theta[:-1])
    offset = 0.0 if problem.offset is None else np.abs(problem.offset).max()
    noise = float(2 * EPS * (np.max(sizes + np.abs(theta[-1])) + offset + problem.loss.unit))
    h = point.expansion.curvature.factors if point.eta.ndim == 1 else 1.0
    if not point.precise:
        return noise, noise * math.sqrt(h if isinstance(h, float) else float(h.max()))
    # A product with twice the digits errs by a share of the largest row's terms.
    rest = 2 * EPS * problem.loss.unit + noise * GAIN / math.sqrt(problem.weights.min())
    errors = 2 * EPS * np.abs(point.eta).reshape(len(point.eta), -1).max(axis=1) + rest
    return float(errors.max()), math.sqrt(quick_dot(problem.weights * h, errors * errors))


def underflow(problem: GLMProblem) -> float:
    """What a loss that is computed as 0 may be in truth, if it can only approach 0."""
    return _UNDERFLOW if problem.loss.separable else 0.0


def _lost_to_rounding(point: Point) -> float:
    """The true loss less the computed one, to first order, from `η` with twice the digits."""
    if point.eta_low is not None:
        return -float((point.u * point.eta_low).sum())
    eta = point.problem.precise_predictor(point.theta[:-1], point.theta[-1], centred=True)
    return float((point.u * ((point.eta - eta.high) - eta.low)).sum())


def _gap(point: Point, dual: _DualPoint, candidates: Candidates, blur: float) -> float:
    problem, gap, (scales, terms) = point.problem, math.inf, candidates
    for k in np.argsort(terms[:, 0]).tolist():
        if terms[k, 0] < gap:
            scale = float(scales[k, 0])
            if scale == 1 and dual.depletion <= _SHALLOW:
                rows = (1 + dual.depletion) * abs(float((dual.step * dual.change).sum())) / 2
            else:
                rows = quick_dot(problem.weights, point.expansion.divergence(dual.step, scale))
            if not math.isfinite(rows):  # The term is convex in the dual point, and `ℓ` at 0.
                rows = quick_dot(problem.weights, point.expansion.divergence(dual.step, 1.0))
                rows = scale * rows + (1 - scale) * point.loss
            gap = min(gap, (math.sqrt(rows) + blur) ** 2 + float(terms[k, 0]))
    return gap


def _penalty_candidates(
    point: Point, dual: _DualPoint, free: FreeBlock, products: tuple[Floats, Floats] | None
) -> Candidates:
    problem = point.problem
    if not problem.penalised.any():
        return Candidates(np.ones((1, 1)), np.full((1, 1), point.penalty))
    g, errors = products or (
        problem.design.adjoint(dual.u),
        PRODUCT_NOISE * dual.length * problem.column_rms,
    )
    normal = free.columns if free.basis is None else np.append(free.columns, free.basis.dependent)
    g[normal] = errors[normal] = 0.0
    penalty, g = problem.entry_penalty, g.ravel()
    noise = np.repeat(errors, len(g) // len(errors))
    if penalty.l1_ratio:
        near = penalty.widened(problem.models(point.theta), (np.abs(g) + noise) / problem.alpha)
    else:
        near = problem.models(point.theta, penalty.allowed)
    return penalty.candidates(near, g[None, near.columns], noise[None, near.columns])


def _leftover(problem: GLMProblem, dual: _DualPoint, free: FreeBlock) -> float:
    """The share of `v` that lies in the span of the free columns, which matters where they are so
    nearly dependent that each constraint by itself looks met."""
    if free.basis is None or not len(free.basis) or not dual.length:
        return 0.0
    errors = dual.errors[free.columns.searchsorted(free.basis.columns)]
    found = np.linalg.norm(free.basis.coordinates(errors)) * math.sqrt(problem.design.weights.sum())
    return max(float(found) / dual.length - _SETTLED, 0.0)


def _exact_below(point: Point) -> float:
    """As for least squares. With a logarithm for a link, errors in `η` are relative already."""
    eta, weights, spread = point.eta, point.problem.weights, point.problem.loss.unit
    if point.problem.loss.separable:  # No class is ever certain, and no mean is 0.
        return -math.inf
    if not spread:
        deviations = eta - quick_dot(weights, eta)
        spread = math.sqrt(quick_dot(weights * deviations, deviations))
    errors = exact_size(spread, np.abs(eta))
    return quick_dot(point.curvature.factors * errors, errors) / 2


def _newton_step(point: Point, tol: float, out_of_time: Callable[[], bool]) -> Floats:
    """Of the coefficients that are not held at 0 by an L1 penalty, with their signs fixed."""
    problem, theta = point.problem, point.theta
    unknowns, sparse = problem.smooth, problem.penalty.l1_ratio > 0
    if sparse:
        moving = problem.penalised & theta[:-1].reshape(len(theta) - 1, -1).any(axis=1)
        unknowns = problem.unknowns(np.union1d(problem.free.columns, np.flatnonzero(moving)))
    own = theta[rows_of(unknowns)]
    descent = unknowns.adjoint(point.u) - unknowns.ridge * own
    if sparse:
        entries = np.arange(theta.size).reshape(theta.shape)[rows_of(unknowns)][:-1].ravel()
        t = problem.entry_penalty.linearized(problem.alpha, entries, own[:-1].ravel())[0]
        t = np.append(t, np.zeros(own[-1].size)).reshape(own.shape)
        descent -= t * np.sign(own)
        unknowns = replace(unknowns, held=(t > 0) & (own == 0))
    reach = 0.01 * tol * point.primal

    def done(step: Step, left: float) -> bool:
        return _to_rounding(step, left) or (
            not sparse and ridge_excess(unknowns.ridge, step.residual) + left < reach
        )

    return NewtonSystem(unknowns).step(point.curvature, descent, done, out_of_time).image


def ridge_excess(ridge: Floats, residual: Floats) -> float:
    """What the residual of an inexact step adds to the gap of a ridge penalty."""
    ratios = np.divide(residual, ridge, out=np.zeros(ridge.shape), where=ridge > 0)
    return quick_dot(ratios.ravel(), residual.ravel()) / 2


def _weakly_penalised(point: Point, tol: float) -> Indices:
    """The columns whose penalty is lost in the rounding errors of their products."""
    problem = point.problem
    columns = np.flatnonzero(problem.penalised)
    t, q = problem.penalty.strengths(problem.alpha, columns)
    length = math.sqrt(float((point.u * point.expansion.residuals).sum()))
    noise = 100 * PRODUCT_NOISE * length * problem.column_rms[columns]
    return columns[(noise > tol * t) & (noise * noise > tol * point.primal * q)]
