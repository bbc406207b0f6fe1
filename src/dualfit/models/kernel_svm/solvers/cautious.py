"""A second solution of a kernel SVM whose gap is all rounding error.

At the optimum a free row lies exactly on its margin, and rounding puts it on either side. Outside
it costs all that is left of its box, which a huge `C` or a small ν makes far more than its
multiplier. So the margins are moved by the size of those errors, and the problem is solved again.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, dot
from dualfit.core.certificate import Bounds
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.programs import Program, SVMModel, Tube
from dualfit.models.kernel_svm.solvers import decomposition


def cautious_model(
    program: Program, a: Floats, intercept: float, known: Bounds, rule: StoppingRule, block: int
) -> tuple[SVMModel | None, int]:
    """One with a smaller gap than `known`, if it is found near `a`, and the steps taken."""
    problem = program.problem
    shifts = 2 * problem.noise(a) + math.ulp(intercept) * isinstance(program, Tube)
    least = dot(np.minimum(problem.upper - a, a - problem.lower), shifts)
    if not least < known.gap / 2 < math.inf:
        return None, 0
    moved = problem.cautious(a, shifts)
    found = decomposition.solve(moved, a, rule, block)
    gradient = found.point.gradient - (moved.targets - problem.targets)
    model = program.model(found.point.a, gradient, found.point.b, rule.tol)
    bounds = program.point(model).bounds()
    return model if bounds.is_feasible and bounds.gap < known.gap else None, found.iterations
