"""The duality gaps of many elastic nets at once, by the formula in `models/elastic_net/problem.py`.

A gap needs `g = Zᵀu` of each column that might reach its threshold. `evaluate` takes it from a
product with all columns, `between` only with those that other models cannot rule out, and `by_gram`
from the Gram matrix.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices
from dualfit.core.certificate import Bounds
from dualfit.linalg.double_double import TRUSTED
from dualfit.models.elastic_net.penalty import Candidates, Models
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.operators.design.protocol import FAR_FROM_ZERO

# The rounding error of `zᵀu`, relative to `‖z‖‖u‖`. Every bound allows for it, because a solver
# can tune its answer to the errors of its own products.
PRODUCT_NOISE = 2 * EPS
# A bound that rules a column out is raised by this share, which is far above its rounding errors.
_SAFETY = 1e-6
_TINIEST = math.ulp(0.0)


class Proof(NamedTuple):
    """A model's bounds, and the intercept for which they hold."""

    bounds: Bounds
    intercept: float


class DualPoints(NamedTuple):
    """`u = wv/W` for each column of `v`. It meets the constraints of `free` within `errors`."""

    v: Floats
    free: Indices
    errors: Floats

    @classmethod
    def of(cls, v: Floats) -> DualPoints:
        """Where no column is free."""
        return cls(v, np.empty(0, np.intp), np.zeros(v.shape[1]))


class Evaluation(NamedTuple):
    """For each model: its proof, a column of `residuals`, and a column of `Zᵀu` in `gradients`."""

    proofs: list[Proof]
    residuals: Floats
    gradients: Floats


def evaluate(data: ElasticNetData, models: Models, intercept: float | None = None) -> Evaluation:
    """The bounds, from the data, of models with this intercept or else their best one."""
    count, free = len(models.alphas), data.free_columns(models.alphas[0])
    if count > 1 and not len(free) and (models.coefs == models.coefs[0]).all():
        # A path that is out of time repeats its last model, and one pass serves them all.
        r = data.residuals_of(models.row(0))
        r, g = np.tile(r, count), np.tile(data.gradient(r[:, 0])[:, None], count)
        return evaluate_at(data, models, intercept, r, DualPoints.of(r), (g, PRODUCT_NOISE))
    r = data.residuals_of(models)
    if not len(free):
        return evaluate_at(data, models, intercept, r, DualPoints.of(r))
    pairs = [data.feasible(r[:, i], free, models.row(i)) for i in range(count)]
    v, errors = zip(*pairs, strict=True)
    points = DualPoints(np.column_stack(v), free, np.array(errors))
    return evaluate_at(data, models, intercept, r, points)


def evaluate_at(
    data: ElasticNetData,
    models: Models,
    intercept: float | None,
    r: Floats,
    points: DualPoints,
    known: tuple[Floats, float] | None = None,
) -> Evaluation:
    """`known` is the points' `g` with its relative error, if the caller has it."""
    penalty, alphas, u = data.penalty, models.alphas, data.normalized_weights[:, None] * points.v
    g, product_noise = known or (data.design.adjoint(u), PRODUCT_NOISE)
    vv = np.einsum("ij,ij->j", u, points.v)
    if alphas[0] == 0:
        candidates = Candidates(np.ones((1, len(vv))), np.zeros((1, len(vv))))
    else:
        near, noises = models, product_noise * np.sqrt(vv)
        if len(models.columns) < len(g):
            reach = penalty.steepest(g, alphas) + (noises / alphas).max() * data.column_rms
            near = penalty.widened(models, reach)
        slopes, noise = g[near.columns].T, noises[:, None] * data.column_rms[near.columns]
        if len(points.free):
            projected = np.isin(near.columns, points.free)
            slopes[:, projected] = noise[:, projected] = 0.0
        candidates = penalty.candidates(near, slopes, noise)
    return Evaluation(_proofs(data, models, intercept, r, points, vv, candidates), r, g)


def between(data: ElasticNetData, models: Models, alphas: Floats, known: Evaluation) -> list[Proof]:
    """As `evaluate`, given that of other models at falling `alphas`. No column may be free.

    For any weights `λ ≥ 0` that sum to 1, write `r/α = Σ λₖrₖ/αₖ + e`. By Cauchy and Schwarz,

        |gⱼ|/α ≤ maxₖ |gⱼₖ|/αₖ + ‖zⱼ‖‖e‖

    A lasso's `r/α` is piecewise linear in `1/α`, so interpolating leaves a small `e`, and few
    columns that remain.
    """
    design, penalty, places = data.design, data.penalty, np.arange(len(alphas))
    r = data.residuals_of(models)
    u = data.normalized_weights[:, None] * r
    vv = np.einsum("ij,ij->j", u, r)
    positions = np.interp(1 / models.alphas, 1 / alphas, places)
    weights = np.maximum(1 - np.abs(positions - places[:, None]), 0.0)
    e = r - known.residuals @ (weights * models.alphas / alphas[:, None])
    radius = (
        (np.sqrt(data.normalized_weights @ (e * e)) + _SAFETY * np.sqrt(vv)) / models.alphas
    ).max()
    reach = penalty.steepest(known.gradients, alphas) + radius * data.column_rms
    near = penalty.widened(models, (1 + _SAFETY) * reach)
    few = 3 * len(near.columns) < len(reach)  # Gathering more would cost more than it saves.
    g = design.adjoint(u, near.columns) if few else design.adjoint(u)[near.columns]
    noise = PRODUCT_NOISE * np.sqrt(vv)[:, None] * data.column_rms[near.columns]
    candidates = penalty.candidates(near, g.T, noise)
    return _proofs(data, models, None, r, DualPoints.of(r), vv, candidates)


def by_gram(data: ElasticNetData, models: Models, gram: Floats) -> list[Proof]:
    """From `ZᵀwZ / W` of the models' columns, at a cost that is free of the rows.

    Every other column must be constant or excluded, and none may be free. Sums that cancel
    replace the residuals, so the gaps allow for the worst case of their rounding errors.
    """
    primal, gap = gram_gaps(data, models, gram, data.slope[models.columns], data.y_rms)
    best = data.intercepts(models, primal)
    rows = zip(primal.tolist(), (gap + best.low**2 / 2).tolist(), best.high.tolist(), strict=True)
    return [Proof(Bounds(p, p - d, d), b) for p, d, b in rows]


def gram_gaps(
    data: ElasticNetData, models: Models, gram: Floats, slope: Floats, y_rms: Floats | float
) -> tuple[Floats, Floats]:
    """The primal values and gaps of `by_gram`. Each model may have a target of its own, with a
    row of `slope` and an entry of `y_rms`."""
    coefs, column_rms = models.coefs, data.column_rms[models.columns]
    g = slope - coefs @ gram
    rr = y_rms**2 - (coefs * (slope + g)).sum(axis=1)
    level = y_rms + np.abs(coefs) @ column_rms
    noises = EPS * (sum(data.design.shape) + 8) * level
    if data.design.centred:  # The means may have been subtracted after the products.
        noises *= 1 + FAR_FROM_ZERO**2
    primal = rr / 2 + data.penalty.value(models)
    scales, terms = data.penalty.candidates(models, g, noises[:, None] * column_rms)
    gap = np.fmin(primal, np.fmin.reduce((1 - scales) ** 2 * rr / 2 + terms))
    return primal, gap + noises * level


def _proofs(
    data: ElasticNetData,
    models: Models,
    intercept: float | None,
    r: Floats,
    points: DualPoints,
    vv: Floats,
    candidates: Candidates,
) -> list[Proof]:
    """Add the loss's part of the gap to the penalty's. `vv` is `Σ w v² / W`."""
    w, (v, _, errors), (scales, terms) = data.normalized_weights, points, candidates
    rr, apart = vv, (1 - scales) * np.sqrt(vv)
    if v is not r:
        d = r - v
        rr, dd, dv = (w @ products for products in (r * r, d * d, d * v))
        apart = np.sqrt(np.maximum(dd + 2 * (1 - scales) * dv + apart * apart, 0.0))
    penalties = data.penalty.value(models)
    primal = rr / 2 + penalties
    # The residuals' rounding enters the gap as its square, but both values in full.
    blur = EPS * (data.y_rms + np.abs(models.coefs) @ data.column_rms[models.columns])
    apart += blur
    for k in np.flatnonzero(blur * np.sqrt(rr) > TRUSTED * primal).tolist():
        primal[k] = data.precise_loss(models.row(k)) + penalties[k]
    # The primal value is the gap of u = 0.
    gap = np.fmin(primal, np.fmin.reduce(apart * apart / 2 + terms))
    intercepts, offsets = best = data.intercepts(models, primal)
    if intercept is not None:
        intercepts, offsets = np.full(len(vv), intercept), best.plus(np.array(-intercept)).high
    if data.design.centred:
        errors = np.maximum(errors, np.abs(w @ v) / np.maximum(w @ np.abs(v), _TINIEST))
    table = np.array([primal, gap, offsets, errors, intercepts]).T.tolist()
    return [
        Proof(Bounds(p + c * c / 2, p - d, d + c * c / 2, error, data.exact_below), b)
        for p, d, c, error, b in table
    ]
