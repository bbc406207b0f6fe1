"""The allowance for rounding, against the errors that products really make."""

import numpy as np
import pytest

from dualfit.core.arrays import EPS
from dualfit.core.workers import Workers
from dualfit.kernels import RBF
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.gram.rounding import error_size

ROWS = 1200
LABELS = np.repeat(np.arange(8) % 2 * 2.0 - 1, ROWS // 8)


def clusters(blur):
    rng = np.random.default_rng(0)
    return rng.normal(size=(8, 2)).repeat(ROWS // 8, 0) + blur * rng.normal(size=(ROWS, 2))


def binary():
    return 1.0 * (np.random.default_rng(0).random((ROWS, 30)) < 0.2 + 0.1 * LABELS[:, None])


@pytest.mark.skipif(np.finfo(np.longdouble).eps == EPS, reason="no extended precision here")
@pytest.mark.parametrize("gamma", [1e-7, 1e-3])
@pytest.mark.parametrize("X", [clusters(1e-15), clusters(1e-4), clusters(1), binary()])
def test_the_allowance_has_the_size_of_the_errors(X, gamma):
    rows, long = np.random.default_rng(0).permutation(ROWS), X.astype(np.longdouble)
    squares = (long * long).sum(axis=1)
    truth = np.exp(-gamma * (squares[:, None] + squares - 2 * long @ long.T)) @ LABELS
    gram, a = fast_gram(RBF(gamma), X, X, Workers(1)), LABELS[rows]
    errors, size = gram.product(rows, rows, a) - truth[rows], error_size(gram, rows, a)
    assert np.sqrt(np.mean(errors**2)) < 2 * (2 * EPS * size)
    assert abs(a @ errors) / 2 < 2 * (2 * EPS * size**2)


@pytest.mark.parametrize(
    ("blur", "size"), [(0, np.sqrt(8) * ROWS / 8), (1, ROWS**0.75 - ROWS**0.5)]
)
def test_only_twins_add_up(blur, size):
    X = clusters(blur)
    gram = fast_gram(RBF(), X, X, Workers(1))
    assert error_size(gram, np.arange(ROWS), LABELS) == pytest.approx(size)
