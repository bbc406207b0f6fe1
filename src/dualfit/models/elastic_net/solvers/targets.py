"""The elastic net of several targets: each by itself at one `α`, or as the tasks of one problem.

Where the whole Gram matrix is cheap, one product gives every target's gradient, the active-set
method solves each without touching the data, and all are certified together. A target that this
does not prove is a path of its own.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.lapack import sparing_threads
from dualfit.models.base.linear.fits import Fits
from dualfit.models.base.linear.target_columns import centred_columns, checked_sizes
from dualfit.models.elastic_net.coefficients import CoefficientPath, SparseModel
from dualfit.models.elastic_net.duality_gap import gram_gaps
from dualfit.models.elastic_net.multi_task.problem import MultiTaskData
from dualfit.models.elastic_net.penalty import GroupPenalty, Models, Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData, holds_intercepts
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.lasso_active_set import LassoActiveSet
from dualfit.models.elastic_net.solvers.path import gram_is_cheap, solve_path
from dualfit.operators.design.protocol import Design, has_cheap_passes

_METHOD = "active_set"


def fitted_path(
    data: ElasticNetData,
    alphas: Floats,
    rule: StoppingRule,
    start: Floats | None = None,
    grams: GramCache | None = None,
) -> tuple[CoefficientPath, list[Solution[SparseModel]]]:
    """`solve_path` with its coefficients. For several tasks, `start` has a column for each."""
    if not isinstance(data, MultiTaskData):
        fits = solve_path(data, alphas, rule, start, grams)
        return CoefficientPath.of(fits), fits
    fits = solve_path(
        data, alphas[alphas > 0], rule, start if start is None else start.ravel(), grams
    )
    if zeros := len(alphas) - len(fits):  # Without a penalty, nothing ties the tasks together.
        apart = solve_targets(data.task_design, data.targets, data.task_penalty, 0.0, rule, start)
        whole, ended = apart.certificate(rule.tol), max(apart.ended, key=list(Status).index)
        point = SparseModel(np.arange(apart.coef.size), apart.coef.ravel(), 0.0)
        fits += [Solution(point, data.summed(whole), ended, int(apart.iterations.max()))] * zeros
    stacked, objectives = CoefficientPath.of(fits), np.array([fit.bounds.primal for fit in fits])
    best = data.task_intercepts(Models(alphas, stacked.columns, stacked.coefs), objectives)
    columns, table = data.stacked.unstacked(stacked.coefs.T, stacked.columns)
    return CoefficientPath(columns, table.T, best.high.T), fits


def solve_targets(
    design: Design,
    Y: Floats,
    penalty: Penalty,
    alpha: float,
    rule: StoppingRule,
    starts: Floats | None = None,
) -> Fits:
    """`Y` and `starts` have a column for each target."""
    grams, count, parts = GramCache(design), Y.shape[1], []
    proved = np.zeros(count, bool)
    suits = alpha > 0 and not len(penalty.free) and has_cheap_passes(design)
    suits = suits and not isinstance(penalty, GroupPenalty)
    if count > 1 and suits and gram_is_cheap(design, grams, count) and not rule.out_of_time:
        data = ElasticNetData(design, Y[:, 0].copy(), penalty)
        fits = _together(data, Y, alpha, rule, grams, starts)
        proved = fits.bounds.meets(rule.tol)
        parts.append(fits.take(np.flatnonzero(proved)))
    left = np.flatnonzero(~proved).tolist()
    for done, k in enumerate(left):
        data = ElasticNetData(design, Y[:, k].copy(), penalty)
        share = rule.with_time_share(1 / (len(left) - done))
        start = None if starts is None else starts[:, k]
        (fit,) = solve_path(data, np.array([alpha]), share, start, grams)
        model = fit.point.dense(design.shape[1])[:, None], np.array([fit.point.intercept])
        parts.append(
            Fits.of(BoundsTable.of([fit.bounds]), *model, _METHOD, fit.ended, fit.iterations)
        )
    fits = Fits.joined(parts)
    return fits.take(np.argsort(np.argsort(~proved, kind="stable"))) if len(parts) > 1 else fits


def _together(
    data: ElasticNetData,
    Y: Floats,
    alpha: float,
    rule: StoppingRule,
    grams: GramCache,
    starts: Floats | None,
) -> Fits:
    """Only the design and the penalty of `data` count."""
    design, penalty, count = data.design, data.penalty, Y.shape[1]
    checked_sizes(Y)
    Y, y_means = centred_columns(Y, design.weights) if design.centred else (Y, np.zeros(count))
    columns = np.flatnonzero((data.column_rms > 0) & (penalty.factors < math.inf))
    u = data.normalized_weights[:, None] * Y
    slopes, y_rms = design.adjoint(u)[columns].T, np.sqrt(np.einsum("ij,ij->j", u, Y))
    gram, coefs = grams.of(columns), np.zeros(slopes.shape)
    if starts is not None:
        coefs = np.maximum(starts[columns].T, 0.0 if penalty.positive else -math.inf)
    gradients, passes = slopes - coefs @ gram, np.zeros(count, int)

    solver = LassoActiveSet(data, grams)
    solver.restart(columns, coefs[0], gradients[0], data.y)
    with sparing_threads(*gram.shape, len(gram)):
        for k in range(count if len(columns) else 0):
            solver.move_to(coefs[k], gradients[k], float(y_rms[k]))
            coefs[k], passes[k] = solver.solve(alpha, 0.0, rule.max_iter, rule)

    models, means = Models(np.full(count, alpha), columns, coefs), design.means[columns]
    primal, gap = gram_gaps(data, models, gram, slopes, y_rms)
    gap[~holds_intercepts(coefs, means, y_means, primal)] = math.inf
    bounds = BoundsTable(primal, primal - gap, gap, np.zeros(count), np.full(count, -math.inf))
    rule.show(float(bounds.relative_gap.max()))
    coef = np.zeros((design.shape[1], count))
    coef[columns] = coefs.T
    return Fits.of(bounds, coef, y_means - coefs @ means, _METHOD)._replace(iterations=passes)
