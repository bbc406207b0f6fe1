"""From an optimal model of an L1-penalised linear program to one with independent columns.

Newton's method divides a coefficient among tied columns, where the simplex method gives it to one.
A step along a null vector of the nonzero columns keeps the residuals and, at the optimum, `‖β‖₁`.
"""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import dot
from dualfit.models.base.linear.basis import Basis
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.models.piecewise.solvers.newton_system import MAX_ORDER

# Less than this share of a value is taken for its rounding error.
_NOISE = 1e-7


def at_vertex(problem: PiecewiseProblem, point: PrimalDual) -> PrimalDual | None:
    """`None` if the nonzero columns are independent already, or too many to factor."""
    design, loss, support = problem.design, problem.loss, np.flatnonzero(point.coef)
    if not problem.alpha or loss.is_squared or not 1 < len(support) < MAX_ORDER:
        return None
    # The few rows that the model passes through nearly always show the columns to be independent.
    a, norms = (1 + 1e-4) * point.a, design.norms[support]
    free = design.weights * ((loss.lower < a) & (a < loss.upper))
    basis = Basis.from_gram(design.gram(support, weights=free), _NOISE * norms, support)
    if basis is None or len(basis.dependent):
        basis = Basis.of(design, support)
    if not len(basis.dependent):
        return None
    null = np.vstack([basis.coefficients(basis.beyond), -np.eye(len(basis.dependent))])
    null = null[np.argsort(np.append(basis.columns, basis.dependent))].T * norms
    beta, coef = point.coef[support] * norms, point.coef.copy()
    for k, v in enumerate(null):
        v[np.abs(v) < _NOISE * np.abs(v).max()] = 0.0
        last = np.flatnonzero(v)[-1]  # It shrinks, so that a tie goes to the earlier column.
        shrinking = np.flatnonzero((v != 0) & (np.sign(v[last] * beta[last]) * v * beta >= 0))
        j = shrinking[np.argmin(np.abs(beta[shrinking] / v[shrinking]))]
        moved = beta - beta[j] / v[j] * v
        beta = np.where(np.abs(moved) > _NOISE * np.abs(beta), moved, 0.0)
        null[k + 1 :] -= np.outer(null[k + 1 :, j], v / v[j])
    coef[support] = beta / norms
    return PrimalDual(coef, point.intercept + dot(design.means, point.coef - coef), point.a)
