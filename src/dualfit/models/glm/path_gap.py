"""The certificates of many models of a path at once, by the formula in `problem.py`.

One matrix product then serves them all, and on small data so does each of NumPy's calls. It covers
the common case, a loss of one output without unpenalised columns, and `duality_gap.py` the rest.
"""

from __future__ import annotations

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from dualfit.core.arrays import EPS, Floats, spans
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds
from dualfit.models.elastic_net.duality_gap import PRODUCT_NOISE
from dualfit.models.elastic_net.penalty import Models
from dualfit.models.glm.duality_gap import underflow
from dualfit.models.glm.losses import Loss
from dualfit.models.glm.problem import GLMProblem
from dualfit.operators.design.protocol import CACHED_VALUES, has_local_access

# A step may take this share of a mass, which leaves room for the intercept's step after it.
_MOST_DEPLETED = 0.9


def has_joint_bounds(problem: GLMProblem) -> bool:
    simple = not (problem.loss.outputs or len(problem.unpenalised))
    return simple and has_local_access(problem.design)


def joint_bounds(
    problem: GLMProblem, models: Models, intercepts: Floats, duals: Floats
) -> tuple[list[Bounds], Floats]:
    """The bounds of models with positive alphas, and a column of `Zᵀu` for each.

    `intercepts` are the centred ones. `duals` has a row of `u` for each model, which may be any.
    """
    design, penalty, alphas = problem.design, problem.penalty, models.alphas
    used = np.flatnonzero(models.coefs.any(axis=0))
    used = used if len(used) else np.arange(1)
    eta = design.product(models.coefs.T[used], models.columns[used])
    eta = np.add(eta.T, intercepts[:, None], order="C")
    if problem.offset is not None:
        eta += problem.offset
    u, table = np.array(duals), np.empty((5, len(alphas)))
    for span in spans(len(alphas), max(CACHED_VALUES // 4 // design.shape[0], 1)):
        table[:, span] = _row_terms(problem, eta[span], u[span])
    losses, divergences, steepest, lengths, infeasibility = table

    g, noises = design.adjoint(u.T), PRODUCT_NOISE * lengths
    reach = penalty.steepest(g, alphas) + (noises / alphas).max() * problem.column_rms
    near = penalty.widened(models, reach)
    noise = noises[:, None] * problem.column_rms[near.columns]
    scales, terms = penalty.candidates(near, g[near.columns].T, noise)

    # The rounding errors of `η` enter the gap as their square.
    sizes = np.abs(models.coefs) @ (problem.column_rms + np.abs(design.means))[models.columns]
    offset = 0.0 if problem.offset is None else np.abs(problem.offset).max()
    blur = 2 * EPS * (sizes + np.abs(intercepts) + offset + problem.loss.unit) * np.sqrt(steepest)
    # A row's term is convex in its dual value, and is the loss at 0.
    rows = scales * divergences + (1 - scales) * losses
    gaps = np.fmin.reduce((np.sqrt(rows) + blur) ** 2 + terms) + (unseen := underflow(problem))
    primal = np.where(np.isnan(losses), math.inf, losses + penalty.value(models) + unseen)
    proved = (gaps < primal) & (infeasibility <= MAX_INFEASIBILITY)
    found = np.array([primal, np.where(proved, gaps, primal), np.where(proved, infeasibility, 0)])
    return [Bounds(p, p - d if p < math.inf else 0.0, d, e) for p, d, e in found.T.tolist()], g


def _row_terms(problem: GLMProblem, eta: Floats, u: Floats) -> tuple[Floats, ...]:
    """Makes each row of `u` feasible. Returns the losses, their Fenchel–Young terms, the greatest
    curvatures, the root mean squares of `v`, and what rounding leaves of `Σu = 0`.

    If no mass loses more than a share `δ ≤ 1`, a row's term is at most `(1 + δ)ℓ″Δ²/2`.
    """
    w, expansion = problem.weights, _repeated(problem.loss, len(eta)).at(eta.ravel())
    residuals, h = (a.reshape(u.shape) for a in (expansion.residuals, expansion.curvature.factors))
    step = (residuals - u / w) / (h + 1e-300)
    depletion = expansion.depletion(step.ravel()).reshape(u.shape)
    if depletion.max() > _MOST_DEPLETED:
        step /= np.maximum(depletion / _MOST_DEPLETED, 1.0)
    most = np.clip(depletion.max(axis=1), 0.0, _MOST_DEPLETED)
    v = residuals - (change := h * step)
    infeasibility = np.zeros(len(u))
    if problem.design.centred:
        shifts = (v @ w) / (h @ w)
        step += shifts[:, None]
        v = residuals - (change := h * step)
        most += np.abs(shifts)  # No mass changes faster than `exp(η)`.
        infeasibility = np.where(most <= 1, np.abs(v @ w) / (np.abs(v) @ w), math.inf)
    np.multiply(v, w, out=u)
    losses, lengths = expansion.values.reshape(u.shape) @ w, np.sqrt(np.vecdot(u, v))
    return losses, (1 + most) * ((change * step) @ w) / 2, h.max(axis=1), lengths, infeasibility


def _repeated(loss: Any, count: int) -> Loss:
    """Of so many copies of its rows."""
    values = {field.name: getattr(loss, field.name) for field in fields(loss)}
    tiled = {k: np.tile(v, count) for k, v in values.items() if isinstance(v, np.ndarray)}
    repeated: Loss = loss if count == 1 else replace(loss, **tiled)
    return repeated
