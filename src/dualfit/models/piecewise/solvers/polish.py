"""Repairs for a solution of a `PiecewiseProblem` whose gap is all rounding error."""

from __future__ import annotations

import numpy as np

from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear.intercepts import nudged
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import BLOCK_VALUES, Design, has_local_access


def with_storable_intercept(problem: PiecewiseProblem, point: PrimalDual) -> PrimalDual:
    loss = problem.loss
    if not problem.design.centred or loss.is_hard:
        return point
    r = problem.trusted_residuals(point.coef, point.intercept)
    if loss.is_squared:  # A Newton step, on the rows that have a loss.
        a = loss.slopes(r)
        shift = a.sum() / (np.sum((a != 0) / loss.softness) or 1.0)
    else:
        shift = loss.best_shift(r)
    best = DoubleDouble.of(np.array(point.intercept)).plus(np.array(shift))
    return PrimalDual(*nudged(point.coef, best, problem.design.means, problem.column_rms), point.a)


def without_intercept(design: Design) -> Design | None:
    """For a fit around an intercept that is already rounded, if the data is small.

    Columns can make up for much of that rounding, even where they are not far from 0.
    """
    if not (design.centred and isinstance(design, PlainDesign)):
        return None
    small = design.stored_values <= BLOCK_VALUES
    return PlainDesign(design.uncentred, design.weights, centred=False) if small else None


def with_aligned_multipliers(problem: PiecewiseProblem, point: PrimalDual) -> PrimalDual:
    """The free multipliers, moved as little as makes `Zᵀa` the slope of the penalty.

    Newton's method finds them as residuals times a huge `σ`, and huge columns magnify that noise.
    """
    design, loss, (beta, _, a) = problem.design, problem.loss, point
    if not has_local_access(design):  # The free rows would have to travel.
        return point
    free = np.flatnonzero((loss.lower < a) & (a < loss.upper) & ((a != 0) | (not loss.epsilon)))
    columns = np.flatnonzero(design.norms if problem.alpha is None else beta)
    if not (0 < len(free) * len(columns) <= BLOCK_VALUES // 8 and np.isfinite(beta).all()):
        return point
    slope = beta[columns] if problem.alpha is None else problem.alpha * np.sign(beta[columns])
    A, a = design.block(free, columns).T, a.copy()
    # The gap counts an L2 penalty's errors as they are, and the others' in their own units.
    units = np.ones(len(columns)) if problem.alpha is None else problem.column_rms[columns]
    A = A / units[:, None]
    if design.centred:  # Keep `Σa`.
        A -= A.mean(axis=1, keepdims=True)
    inverse = np.linalg.pinv(A)
    for _ in range(2):  # The second step refines the first.
        a[free] += inverse @ ((slope - design.adjoint(a, columns)) / units)
    return point._replace(a=a)
