"""Finds out quickly if the best function of a ν-SVM is 0, for a kernel of low rank.

That is so if some feasible `a` has `Xᵀa = 0`. Such points are many and the dual is flat among them,
so its solvers wander. This looks for the one nearest to even multipliers, by Newton's method with
an unknown for each column and group.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualfit.core.arrays import EPS, Floats, Indices, Matrix, dense, dot
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.programs import ZERO_SHARE, cancellation

_MOST_STEPS, _MOST_HALVINGS = 30, 40
# Columns that depend on each other make the Hessian singular.
_RIDGE = 1e-12
# A step costs the cube of the columns. Beyond the first figure, rows must be many to justify that.
_FEW_COLUMNS, _MOST_COLUMNS = 100, 2000
# Rows times squared columns that take a millisecond or so.
_QUICK_SVD = 1e6


def vanishing_point(problem: BoxQP, X: Matrix, rule: StoppingRule) -> tuple[Floats | None, int]:
    """Such an `a`, if one is found, and the steps taken. `X` has a row for each variable."""
    room, totals = problem.upper - problem.lower, np.array(problem.totals)
    groups = np.zeros((len(room), len(totals)))
    for k, group in enumerate(problem.groups):
        groups[group, k] = 1.0
    even = a = unclipped = room * (groups @ (totals / (room @ groups)))
    width, Z, rows = X.shape[1], None, X
    direction = -(X.T @ a)
    for steps in range(_MOST_STEPS):
        # Well inside the limit, so that it also holds in another order of summation.
        if cancellation(X, a)[0] <= ZERO_SHARE / 2:
            found = problem.feasible(a)
            if cancellation(X, found)[0] <= ZERO_SHARE / 2:
                return found, steps
        if _separates(problem, even, rows @ direction):
            break
        if rule.limit_reached(steps) or width > min(max(_FEW_COLUMNS, len(a) / 4), _MOST_COLUMNS):
            break
        if Z is None:
            rows = _orthonormal(dense(X)) if len(a) * width**2 <= _QUICK_SVD else X
            stack, width = sparse.hstack if sparse.issparse(rows) else np.hstack, rows.shape[1]
            Z, direction = stack([rows, groups]), np.zeros(width)
            Z = sparse.csr_array(Z) if sparse.issparse(Z) else Z
        residual = Z.T @ a - np.append(np.zeros(width), totals)
        step = _newton_step(Z, room, np.flatnonzero(a == unclipped), residual)
        change, slope = Z @ step, dot(step, residual)
        for _ in range(_MOST_HALVINGS):
            moved = (unclipped - room * change).clip(problem.lower, problem.upper)
            if dot(change, a - moved) <= 1.5 * slope:  # Not far beyond the minimum on this line.
                break
            step, change, slope = step / 2, change / 2, slope / 2
        else:
            break
        a, unclipped, direction = moved, unclipped - room * change, direction - step[:width]
    return None, steps


def low_rank_rows(problem: BoxQP) -> Floats:
    """Rows on which the linear kernel gives this problem's, to rounding."""
    from dualfit.linalg.lapack import pivoted_cholesky  # LIBSVM's tools start faster without it.

    K = problem.gram.block(problem.rows, problem.rows)
    R, order, rank = pivoted_cholesky(K, 16 * EPS * float(K.diagonal().max()))
    return np.triu(R[:rank]).T[np.argsort(order)]


def _orthonormal(X: Floats) -> Floats:
    """Columns with the same span. Of nearly equal ones, the Hessian would lose the difference."""
    sizes = np.abs(X).max(axis=0)
    U, values, _ = np.linalg.svd(X / np.where(sizes > 0, sizes, 1.0), full_matrices=False)
    return U[:, values > ZERO_SHARE / 100 * values[0]]


def _newton_step(Z: Matrix, room: Floats, free: Indices, residual: Floats) -> Floats:
    rows = Z[free] * np.sqrt(room[free, None])
    units = np.sqrt((Z * Z).T @ room)
    units[units == 0] = 1.0
    hessian = dense(rows.T @ rows) / units / units[:, None] + _RIDGE * np.eye(len(units))
    return np.asarray(np.linalg.solve(hessian, residual / units) / units)


def _separates(problem: BoxQP, a: Floats, values: Floats) -> bool:
    """Whether `aᵀvalues` is clearly negative at every feasible point, of which `a` is one."""
    r = problem.residuals(values, problem.intercepts(a, values))
    return not dot(a, values) + problem.gap(a, r) >= -1e-9 * dot(np.abs(a), np.abs(values))
