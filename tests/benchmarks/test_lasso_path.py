"""How the path benchmark scores answers and picks the peers' tolerances."""

import math

import numpy as np
import pytest

from benchmarks.path_peers import PathProblem
from benchmarks.path_trials import next_digits
from benchmarks.suites import lasso_path

pytestmark = pytest.mark.slow


def test_the_two_values_meet_only_at_the_optimum():
    problem = PathProblem(np.array([[1.0], [-1.0]]), np.array([3.0, -3.0]), np.array([1.0, 1.0]))
    primal, dual = lasso_path.objectives(problem, np.array([[2.0, 2.5]]))
    assert primal.tolist() == [2.5, 2.625]
    assert dual.tolist() == [2.5, 1.375]


@pytest.mark.parametrize(
    ("trials", "following"),
    [
        ({6: (1.0, 1e-5)}, 7),
        ({6: (1.0, 1e-7)}, 5),
        ({6: (math.inf, 0.0)}, 5),
        ({5: (1.0, 1e-5), 6: (1.0, 1e-7)}, None),
    ],
)
def test_the_sweep_ends_at_the_loosest_accurate_tolerance(trials, following):
    assert next_digits(trials) == following
