"""A better dual point for an elastic net whose own residuals cannot prove `tol`."""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.core.certificate import Bounds
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.arithmetic import PreciseArithmetic
from dualfit.models.base.linear.basis import Basis, rounding_errors
from dualfit.models.elastic_net.duality_gap import PRODUCT_NOISE, DualPoints, evaluate, evaluate_at
from dualfit.models.elastic_net.penalty import Models
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS

# A refined dual point keeps this many of the errors of a product inside each constraint.
_MARGIN = 16
# A margin above this share of its threshold can cost a gap of the size of `tol`.
_BLURRED = 1e-9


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
    faint = np.flatnonzero((alpha * data.penalty.factors <= margins) & (wanted == 0))
    free = np.union1d(faint, data.penalty.free)
    v, infeasibility = data.feasible(v, free, model)
    points = DualPoints(v[:, None], free, np.array([infeasibility]))
    found = evaluate_at(data, model, intercept, r, points)
    candidates = [known, found.proofs[0].bounds]
    blurred = np.any(margins[columns] > _BLURRED * (t + q * np.abs(beta)))
    if blurred and data.design is data.task_design and not len(data.penalty.free):
        candidates.append(_precisely(data, model, intercept, r, columns, beta))
    return min(candidates, key=lambda bounds: (not bounds.is_feasible, bounds.gap))


def _precisely(
    data: ElasticNetData,
    model: Models,
    intercept: float | None,
    r: Floats,
    columns: Indices,
    beta: Floats,
) -> Bounds:
    """The same step with twice the digits, for columns so large that `g` is mostly rounding."""
    design, total = data.design, data.design.weights.sum()
    arithmetic, step = PreciseArithmetic(design), np.zeros((design.shape[1], 1))
    t, q = np.zeros((2, len(step)))
    t[columns], q[columns] = data.penalty.linearized(model.alphas[0], columns, beta)
    R = np.vstack([design.triangle(columns), np.diag(np.sqrt(total * q[columns]))])
    basis = Basis.from_triangle(R, rounding_errors(design, stored=False)[columns], columns)
    step[columns, 0] = beta
    v, wanted, kept = DoubleDouble.of(data.targets[:, None]), t * np.sign(step[:, 0]), basis.columns
    for _ in range(5):  # The first takes the model's own residuals.
        v, _ = arithmetic.subtract(v, DoubleDouble.of(step))
        g, wanted = arithmetic.adjoint(v).high / total, wanted + q * step[:, 0]
        step[:] = 0.0
        if len(kept):
            step[kept, 0] = basis.solve(total * (g[kept, 0] - wanted[kept]))
    noise = np.max(arithmetic.errors / np.where(design.norms > 0, design.norms, math.inf))
    points = DualPoints.of(v.high)
    return evaluate_at(data, model, intercept, r, points, (g, noise)).proofs[0].bounds
