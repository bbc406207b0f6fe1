"""The compiled measures of a point against their plain twins in `BoxQP`."""

from dataclasses import replace

import numpy as np
import pytest

from dualfit.kernels import RBF
from dualfit.models.kernel_svm.solvers.kkt_violations import Group, intercepts, possible_violators
from dualfit.models.kernel_svm.solvers.working_set import KKTViolations
from dualfit.operators.gram.protocol import PlainGram
from dualfit.problems import BoxQP


def point(size, kind):
    rng = np.random.default_rng(size)
    y, costs, gradient = rng.choice([-1.0, 1.0], size), rng.random(size), rng.normal(size=size)
    a = y * costs * rng.choice([0, 0.3, 1], size)
    if kind == "ties":
        gradient = gradient.round()
    if kind == "huge cost":
        costs[a == 0] *= 1e30
    if kind == "optimal":
        a, gradient = 0 * a, -y * np.abs(gradient)
    problem = BoxQP.classifier(PlainGram(RBF(), np.zeros((size, 1))), np.arange(size), y, costs)
    return replace(problem, ends=(size // 3, size), totals=(0.0, 0.0)), a, gradient


@pytest.mark.parametrize("size", [1, 2, 50, 4000])
@pytest.mark.parametrize("kind", ["smooth", "ties", "huge cost", "optimal"])
def test_the_intercepts_and_the_gap_are_the_plain_ones(size, kind):
    problem, a, gradient = point(size, kind)
    b = intercepts(problem, a, gradient)
    np.testing.assert_array_equal(b, problem.intercepts(a, gradient))
    gap = problem.gap(a, problem.residuals(gradient, b))
    assert KKTViolations.of(problem, a, gradient, b).gap == pytest.approx(gap, rel=1e-12)


def test_a_variable_may_violate_unless_its_whole_range_of_gradients_is_harmless():
    #                     safe  near  exact  safe  near  free  unknown  not a number
    gradient = np.array([-0.3, -0.1, +0.50, +0.3, +0.1, -9.0, -9.0, np.nan])
    error_bounds = np.array([0.2, 0.2, 0.0, 0.2, 0.2, 0.2, np.inf, 0.2])
    upper, a = np.array([1.0, 1, 1, 0, 0, 1, 1, 1]), np.array([0, 0, 0, 0, 0, 0.5, 0, 0])
    found = np.empty(8, np.intp)
    count = possible_violators(Group(a, upper - 1, upper, gradient + 5), 5.0, error_bounds, found)
    assert found[:count].tolist() == [1, 4, 5, 6, 7]
