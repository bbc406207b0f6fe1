"""A better dual point for an elastic net whose own residuals cannot prove `tol`."""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.core.certificate import Bounds
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.arithmetic import PreciseArithmetic
from dualfit.models.base.linear.basis import Basis
from dualfit.models.base.linear.precise_dual import precise_dual, tightest
from dualfit.models.elastic_net.duality_gap import PRODUCT_NOISE, DualPoints, evaluate, evaluate_at
from dualfit.models.elastic_net.penalty import Models
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS

# A refined dual point keeps this many of the errors of a product inside each constraint.
_MARGIN = 16
# A margin above this share of its threshold can cost a gap of the size of `tol`.
_BLURRED = 1e-9
# Within so many of its errors, a product with twice the digits is 0 far beyond float64's own.
_MET = 1e4


def model_bounds(
    data: ElasticNetData, model: Models, intercept: float | None, tol: float
) -> Bounds:
    """From one model's residuals, or from a refined dual point if those miss `tol`."""
    bounds = evaluate(data, model, intercept).proofs[0].bounds
    return bounds if bounds.meets(tol) else refined_bounds(data, model, bounds, intercept)


def refined_bounds(
    data: ElasticNetData, model: Models, known: Bounds, intercept: float | None = None
) -> Bounds:
    """The better of `known` and the bounds from the residuals after a Newton step.

    The plain gap grows with the error in `g` relative to `t`, which rounding `β` alone can
    make too large when `α` is tiny or a column is huge. This gap grows with its square.
    """
    alpha, support = model.alphas[0], np.flatnonzero(model.coefs[0])
    columns, beta = model.columns[support], model.coefs[0, support]
    if not (0 < len(support) <= MAX_FACTORED_COLUMNS and alpha > 0):
        return known
    r = data.residuals_of(model)
    v, basis = r[:, 0], Basis.of(data.design, columns)
    margins = (
        _MARGIN * PRODUCT_NOISE * math.sqrt(dot(data.normalized_weights * v, v)) * data.column_rms
    )
    t, q = data.penalty.linearized(alpha, columns, beta)
    wanted = np.zeros(len(margins))
    wanted[columns] = np.sign(beta) * np.maximum(t - margins[columns], 0.0) + q * beta
    for _ in range(3 if len(basis) else 0):  # The later steps refine the first.
        error = data.gradient(v, basis.columns) - wanted[basis.columns]
        v = v - data.design.product(basis.solve(error * data.total_weight), basis.columns)
    v = v - (dot(data.normalized_weights, v) if data.design.centred else 0.0)
    # A threshold that is lost in rounding can be met only as an equality.
    lost, candidates = alpha * data.penalty.factors <= margins, [known]
    unused, negligible = lost & (wanted == 0), lost & (np.abs(wanted) <= margins)
    for faint in [unused] if np.array_equal(unused, negligible) else [unused, negligible]:
        free = np.union1d(np.flatnonzero(faint), data.penalty.free)
        projected, infeasibility = data.feasible(v, free, model)
        points = DualPoints(projected[:, None], free, np.array([infeasibility]))
        candidates.append(evaluate_at(data, model, intercept, r, points).proofs[0].bounds)
    slopes = t + q * np.abs(beta)
    blurred = np.any((margins[columns] > _BLURRED * slopes) & (slopes > 0))
    if blurred and (precise := _precisely(data, model, intercept, r, columns, beta)):
        candidates.append(precise)
    return tightest(candidates)


def _precisely(
    data: ElasticNetData,
    model: Models,
    intercept: float | None,
    r: Floats,
    columns: Indices,
    beta: Floats,
) -> Bounds | None:
    """The same step with twice the digits, for columns so large that `g` is mostly rounding."""
    design, total, free = data.task_design, data.total_weight, data.penalty.free
    t, q = data.penalty.linearized(model.alphas[0], columns, beta)
    own, task = np.divmod(columns, data.tasks)
    shared, first, places = np.unique(own, return_index=True, return_inverse=True)
    slopes, whole = np.full((len(shared), data.tasks), math.nan), np.zeros(data.design.shape[1])
    slopes[places, task], whole[columns] = total * (t * np.sign(beta) + q * beta), beta
    y = DoubleDouble.of(data.targets.reshape(design.shape[0], -1))
    arithmetic = PreciseArithmetic(design)
    start, _ = arithmetic.subtract(y, DoubleDouble.of(whole.reshape(-1, data.tasks)))
    v, g, errors = precise_dual(design, start, shared, slopes, total * q[first])
    free = free[data.column_rms[free] > 0]
    if not np.all(np.abs(g.ravel()[free]) <= _MET * errors.ravel()[free]):
        return None  # The step has not met the constraint of some free column.
    points = DualPoints(v if data.tasks == 1 else v.reshape(-1, 1), free, np.zeros(1))
    noise = np.max(arithmetic.errors / np.where(design.norms > 0, design.norms, math.inf))
    known = (g.reshape(-1, 1) / total, noise)
    return evaluate_at(data, model, intercept, r, points, known).proofs[0].bounds
