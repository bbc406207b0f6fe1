"""`SVC` and `SVR` with the linear kernel, by the linear solvers."""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.piecewise.solvers.dispatch import solve_piecewise
from dualfit.models.piecewise.solvers.iterate import Fit, PrimalDual
from dualfit.operators.design.fast import fast_design


def solve_linear_svm(
    X: Matrix,
    y: Floats,
    costs: Floats,
    rule: StoppingRule,
    epsilon: float | None,
    workers: Workers,
    start: Floats | None,
) -> Fit:
    """The hinge loss on `y = ±1`, or with `epsilon` a regression, with an intercept.

    `costs` are positive, and all infinite for the hard margin. `start` is any dual point.
    """
    hard = bool(np.isinf(costs).any())
    design = fast_design(X, None if hard else costs, True, workers)
    if epsilon is None:
        problem = PiecewiseProblem.classifier(design, y, math.inf if hard else 1.0)
    else:
        problem = PiecewiseProblem.regressor(design, y, 1.0, epsilon)
    return solve_piecewise(problem, rule, PrimalDual.from_dual(problem, start))
