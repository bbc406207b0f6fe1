"""A slice of `make sweep-brackets`, and evidence that its judge can fail a model."""

import numpy as np
import pytest
from sweep import brackets
from sweep.problems import Problem

import dualfit
from dualfit.kernels import RBF

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(40))
def test_a_slice_of_the_sweep(seed):
    verdict = brackets.attempt(*brackets.problem(seed))
    assert verdict.outcome in brackets.SOUND, verdict.detail


def tame(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13, 2))
    return Problem(model, X[:10], X[:10, 0], np.ones(10), np.array, float, 1, 0), X[10:]


@pytest.mark.parametrize("factor", [1 - 1e-9, 1 + 1e-9])
@pytest.mark.parametrize("kind", [dualfit.KernelRidge, dualfit.GaussianProcessRegressor])
def test_the_judge_catches_a_bracket_that_is_off_in_the_ninth_digit(kind, factor):
    class Off(kind):
        def std_bounds(self, X):
            return factor * np.array(super().std_bounds(X))

    assert brackets.attempt(*tame(kind(kernel=RBF(), alpha=0.1))).outcome == "narrow"
    assert brackets.attempt(*tame(Off(kernel=RBF(), alpha=0.1))).outcome == "missed"


def test_the_judge_catches_a_wrong_mean():
    class Off(dualfit.GaussianProcessRegressor):
        def fit(self, *arguments):
            super().fit(*arguments).alpha_ *= 1.01

    assert brackets.attempt(*tame(Off(RBF(), alpha=0.1))).outcome == "false"
