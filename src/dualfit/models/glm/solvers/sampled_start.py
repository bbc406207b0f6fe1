"""A start for a fit of many rows: the rough fit of a sample, which saves the first few steps.

Sparse data gains nothing by it, because a sample misses the rare columns.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.stopping import StoppingRule
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.glm.hessian import sampled
from dualfit.models.glm.losses import row_sums
from dualfit.models.glm.problem import GLMProblem
from dualfit.models.glm.solvers.newton import newton
from dualfit.models.glm.solvers.points import starting_at
from dualfit.operators.design.protocol import has_local_access

# The sample has the most of these: in all, for each column, and for each class.
_ROWS, _PER_COLUMN, _PER_CLASS = 2500, 15, 100
# It pays only as at most this share of the rows.
_SHARE = 0.2
_TOL, _STEPS = 0.01, 10


def sampled_start(
    problem: GLMProblem, pose: Callable[[Indices, Floats], GLMProblem], rule: StoppingRule
) -> Floats | None:
    """`pose` gives the same problem for some rows with new weights."""
    (rows, width), loss = problem.design.shape, problem.loss
    size = max(_ROWS, _PER_COLUMN * width, _PER_CLASS * math.prod(loss.outputs))
    smooth = not (problem.penalty.l1_ratio and problem.penalised.any())
    dense = has_local_access(problem.design) and not problem.design.is_sparse
    if not (size <= _SHARE * rows and smooth and loss.convex and dense):
        return None
    with np.errstate(all="ignore"):
        # Rows that a constant fits badly, such as those of a rare class, tell the most.
        sizes = row_sums(np.abs(starting_at(problem, problem.origin()).u))
        sizes += problem.weights * (sizes.sum() / 4)
        weights = sampled(sizes, np.random.default_rng(1).random(rows), size)
        if not (math.isfinite(weights.sum()) and len(kept := np.flatnonzero(weights > 0))):
            return None
        few = pose(kept, problem.weights[kept] * weights[kept] / sizes[kept])
        # Fewer rows need a stronger penalty, and without any they might be separated.
        factors = problem.penalty.factors
        factors = np.where(factors < math.inf, factors * (problem.alpha * rows / size), math.inf)
        factors += 0.01 / size * problem.column_rms**2
        few = replace(few, alpha=1.0, penalty=Penalty(0.0, factors))
        rule = replace(rule, tol=_TOL, max_iter=min(_STEPS, rule.max_iter), bar=None)
        model = few.uncentred(newton(few.at(few.origin()), rule, polish=False).point.theta)
        return problem.theta(model[:-1], model[-1])
