"""The subproblem of a proximal Newton step: a quadratic model of the loss, plus the penalty.

    minimise   dᵀAᵀCAd/2 − gᵀd + penalty(θ + d),      A = [Z[:, columns], 1]

for a fixed curvature `C`, and whichever `θ`, `g` and `α` a step brings.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from dualfit.core.arrays import EPS, Floats, quick_dot
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.lapack import cholesky_solve
from dualfit.models.elastic_net.penalty import GroupPenalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers.group_lasso import solve_on_gram
from dualfit.models.elastic_net.solvers.lasso_active_set import GramActiveSet, ridged_cholesky
from dualfit.models.elastic_net.solvers.path import solve_path
from dualfit.models.glm.hessian import Hessian
from dualfit.models.glm.losses import Curvature, by_row
from dualfit.models.glm.problem import Point
from dualfit.models.glm.solvers.working_set import WorkingSet
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, has_cheap_passes

# A Hessian is formed if it has no more rows than this, or no more entries than so many for each
# stored value of its columns.
_SMALL_HESSIAN, _ENTRIES_PER_VALUE = 600, 4
# A weight below this share of its row's residual would give the row a huge target.
_LEAST_WEIGHT = 1e-4
_MOST_GRADIENT_STEPS = 500


class Subproblem(Protocol):
    """Making a new one costs as much as `cost` steps. One that is `exact` needs no `accuracy`."""

    curvature: Curvature
    cost: float
    exact: bool

    def solve(self, alpha: float, at: Point, accuracy: float, rule: StoppingRule) -> Floats:
        """`θ + d`, with `θ` and `g` from that point, to a relative gap of about `accuracy`."""


def subproblem(working: WorkingSet, at: Point, start: Floats, crawled: bool) -> Subproblem:
    """`start` is near the solution, and has few coefficients.

    Many classes on few rows take gradient steps, until those have `crawled`.
    """
    size, local = working.size, working.matrix is not None
    cheap = size <= _SMALL_HESSIAN or size**2 <= _ENTRIES_PER_VALUE * working.stored_values
    if size <= MAX_FACTORED_COLUMNS and (cheap or crawled or not local):
        return OnHessian(working, at, start)
    if local and working.classes == 1:
        return LeastSquares(working, at)
    return ProximalGradient(working, at)


class OnHessian:
    """The unpenalised block is eliminated, and the elastic net's solvers get what is left."""

    def __init__(self, working: WorkingSet, at: Point, start: Floats) -> None:
        self._working, self.curvature, self.cost = working, at.curvature, _hessian_cost(working)
        problem, cut = working.problem, working.cut
        hessian = Hessian(working.unknowns, at.curvature)
        H, end = hessian.matrix(), working.size + working.classes * problem.design.centred
        # Even where every row's curvature has underflowed, a step must be finite.
        sizes = np.maximum(H.diagonal(), EPS**2 * hessian.typical.ravel() + 1e-300)
        H.flat[:: len(H) + 1] = sizes
        self._free, self._gram = slice(cut, end), np.array(H[:cut, :cut], order="C")
        if end > cut:
            R = ridged_cholesky(H[cut:end, cut:end].copy())
            solved = cholesky_solve(R, np.hstack([H[cut:end, :cut], np.eye(end - cut)]))
            self._coupling, self._inverse = solved[:, :cut].copy(), solved[:, cut:].copy()
            self._gram -= H[:cut, cut:end] @ self._coupling
            self._gram.flat[:: cut + 1] = np.maximum(self._gram.diagonal(), EPS * sizes[:cut])
        pearson = by_row(1 / problem.weights, at.u * at.u).sum(axis=0)
        squares = float((pearson / hessian.diagonal.sum(axis=0)).max())
        self._level = math.sqrt(squares) if squares < math.inf else 0.0
        self.exact = not isinstance(working.penalty, GroupPenalty)
        if self.exact:
            self._active_set = GramActiveSet(working.penalty)
            self._active_set.use(working.entries, self._gram, np.sqrt(sizes[:cut]))
            self._active_set.move_to(start.ravel()[:cut], np.zeros(cut), self._level)

    def solve(self, alpha: float, at: Point, accuracy: float, rule: StoppingRule) -> Floats:
        working, free, cut = self._working, self._free, self._working.cut
        descent, new = working.unknowns.adjoint(at.u).ravel(), at.theta.flatten()
        beta, gradient = new[:cut], descent[:cut]
        if free.stop > cut:
            gradient = gradient - descent[free] @ self._coupling
        if isinstance(penalty := working.penalty, GroupPenalty):
            given = (working.entries, self._gram, gradient, beta, self._level, accuracy)
            found, _ = solve_on_gram(penalty, alpha, *given, rule)
        else:
            self._active_set.move_anchor(beta, gradient, self._level)
            found, _ = self._active_set.solve(alpha, accuracy, math.inf, rule)
        if free.stop > cut:
            new[free] += self._inverse @ descent[free] - self._coupling @ (found - beta)
        new[:cut] = found
        return new.reshape(at.theta.shape)


class LeastSquares:
    """For one output, it is a weighted elastic net, which needs no Hessian."""

    cost, exact = 0.0, False

    def __init__(self, working: WorkingSet, at: Point) -> None:
        h, problem = at.curvature.factors, working.problem
        h = np.maximum(h, _LEAST_WEIGHT * np.abs(at.u) + 1e-12 * h.sum() * problem.weights + 1e-300)
        self._working, self.curvature = working, Curvature(h)
        self._weight = float(h.sum())
        weights = h / self._weight
        self._design = fast_design(working.matrix, weights, problem.design.centred, Workers(1))

    def solve(self, alpha: float, at: Point, accuracy: float, rule: StoppingRule) -> Floats:
        working, design, problem = self._working, self._design, self._working.problem
        unknowns, theta, residuals = working.unknowns, at.theta, at.u / self.curvature.factors
        penalty = working.penalty_value(alpha, theta)
        own = self._weight * quick_dot(design.weights * residuals, residuals) / 2 + penalty
        tol = accuracy * (at.loss + penalty) / (own or 1.0)
        targets = unknowns.image(theta) + residuals
        data = ElasticNetData(design, targets, problem.penalty.on(working.columns))
        inner = replace(rule, tol=min(tol, 0.1), max_iter=math.inf, bar=None)
        (fit,) = solve_path(data, np.array([alpha / self._weight]), inner, theta[:-1])
        coef = fit.point.dense(len(theta) - 1)
        return np.append(coef, fit.point.intercept + quick_dot(unknowns.design.means, coef))


class ProximalGradient:
    """For the rest. Beck and Teboulle, "A fast iterative shrinkage-thresholding algorithm" (2009),
    with the restarts of O'Donoghue and Candès (2015), and a step for each column's scale."""

    cost, exact, crawled = 0.0, False, False

    def __init__(self, working: WorkingSet, at: Point) -> None:
        self._working, self.curvature = working, at.curvature
        typical = Hessian(working.unknowns, at.curvature).typical
        sizes = typical.reshape(len(typical), -1).max(axis=1).repeat(working.classes)
        penalty, cut = working.penalty, working.cut
        if isinstance(penalty, GroupPenalty):  # A group's proximal step takes one scale.
            blocks = penalty.blocks(working.entries)
            sizes[:cut] = blocks.spread(blocks.sums(sizes[:cut]) / blocks.sizes)
        self._sizes = np.where(sizes > 0, sizes, 1.0)
        self._penalty = replace(penalty, factors=penalty.factors / self._sizes[:cut])

    def solve(self, alpha: float, at: Point, accuracy: float, rule: StoppingRule) -> Floats:
        working, sizes, cut = self._working, self._sizes, self._working.cut
        unknowns, t = working.unknowns, working.penalty.strengths(alpha, working.entries)[0]
        slack = accuracy * np.append(t, np.sqrt(sizes[cut:]) * (t / np.sqrt(sizes[:cut])).min())
        x = y = at.theta.ravel()
        g = ahead = unknowns.adjoint(at.u).ravel()
        step, run = 1.0, 0
        for _ in range(_MOST_GRADIENT_STEPS):
            new = y + step * ahead / sizes
            new[:cut] = self._penalty.proximal(new[:cut], step, alpha, working.entries)
            d = new - y
            image = unknowns.image(d.reshape(at.theta.shape))
            change, scaled = unknowns.adjoint(self.curvature.times(image)).ravel(), sizes * d / step
            if (excess := quick_dot(d, change) / (quick_dot(d, scaled) or 1.0)) > 1:
                step /= max(excess, 1.5)
                continue
            run = 0 if quick_dot(scaled, new - x) < 0 else run + 1
            momentum, fresh = run / (run + 3), ahead - change
            y, ahead = new + momentum * (new - x), fresh + momentum * (fresh - g)
            x, g, step = new, fresh, 1.02 * step
            if np.all(np.abs(scaled - change) <= slack) or rule.out_of_time:
                break
        else:
            self.crawled = True
        return x.reshape(at.theta.shape)


def _hessian_cost(working: WorkingSet) -> float:
    """In steps, from rough times in nanoseconds."""
    design, size, values = working.unknowns.design, working.size, working.stored_values
    if not has_cheap_passes(design):
        return 0.0
    rows = design.shape[0]
    gram = rows * size * (3 + size / 60)
    if design.is_sparse and working.classes == 1:
        gram = min(gram, values * (15 + values / rows))
    step = 60_000 + rows * working.classes * 25 + values * (1 + working.classes / 3) + size**2
    return (150_000 + gram + size**2 * (10 + size / 200)) / step
