"""Rows on an even grid, whose products the fused loop takes in whole numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from dualfit import SVC, verify
from dualfit.core.workers import Workers
from dualfit.kernels import RBF, Laplacian, Linear, Matern
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.simd.int16_encoding import on_grid
from dualfit.operators.simd.recipes import recipe
from dualfit.operators.simd.vectors import FAST_PAIRS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FAST_PAIRS, reason="this processor keeps rows as floats"),
]


def pixels(rows, width, levels=256, seed=0):
    return np.random.default_rng(seed).integers(levels, size=(rows, width)) / (levels - 1)


def is_whole(kernel, *parts):
    return on_grid(recipe(kernel), list(parts)) is not None


def assert_values(gamma, X, Z):
    K, rows, columns = (
        np.exp(-gamma * cdist(X, Z, "sqeuclidean")),
        *map(np.arange, (len(X), len(Z))),
    )
    with Workers(1) as workers:
        double = fast_gram(RBF(gamma), X, Z, workers)
        single = double.in_float32()
        assert_allclose(double.block(rows, columns), K, 0, 1e-14)
        assert_allclose(double.product(rows, columns, K[0]), K @ K[0], 1e-13)
        bounds = single.value_errors[:, None] + single.value_errors if Z is X else 1e-5
        assert (np.abs(single.block(rows, columns) - K) <= bounds).all()


@pytest.mark.parametrize("width", [*range(96, 129, 3), 255, 256, 257, 511, 512, 513, 1030])
def test_every_remainder_of_features(width):
    X, Z = pixels(70, width), pixels(53, width, seed=1)
    assert is_whole(RBF(4 / width), X, Z)
    assert_values(4 / width, X, Z)
    assert_values(4 / width, X, X)


@pytest.mark.parametrize(("scale", "shift"), [(255, 0), (2, -1), (255, 1e9), (1e-30, 0)])
def test_a_grid_may_have_any_spacing_and_origin(scale, shift):
    X, gamma = pixels(100, 100) * scale + shift, 0.04 / scale**2
    assert is_whole(RBF(gamma), X)
    assert_values(gamma, X, X)


@pytest.mark.parametrize(("farthest", "whole"), [(2896, True), (2897, False), (20_000, False)])
def test_sums_of_the_largest_whole_numbers_do_not_overflow(farthest, whole):
    X = np.tile([[0.0], [0.0], [1.0], [0.0], [-1.0], [0.0]], (20, 1100))
    X[1], X[3] = farthest, -farthest  # The sample skips these rows.
    gamma = 1 / 1100 / farthest**2
    assert is_whole(RBF(gamma), X) == whole
    assert_values(gamma, X, X)


@pytest.mark.parametrize("change", [1e-14, 1e-3, 1e100])
def test_one_value_off_the_grid_keeps_all_rows_as_floats(change):
    X = pixels(200, 100)
    moved = X.copy()
    moved[199, 99] += change
    assert not is_whole(RBF(0.04), moved)
    assert not is_whole(RBF(0.04), moved, X)


def test_only_kernels_that_expand_a_distance_take_whole_numbers():
    X, every = pixels(50, 100), np.arange(50)
    for kernel in (Linear(), Laplacian(0.1), RBF(0.0), RBF(100.0), RBF(0.1) + Linear()):
        assert not is_whole(kernel, X)
    assert not is_whole(RBF(), np.ones((5, 100)))
    kernel = Matern(4.0, 2.5)
    assert is_whole(kernel, X)
    assert_allclose(fast_gram(kernel, X, X, Workers(1)).block(every, every), kernel(X), 0, 1e-13)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_fit_is_optimal_for_the_floats_it_was_given(classes):
    X = pixels(1800, 100, levels=17)
    y = (X[:, :5].mean(axis=1) * classes).astype(int)
    assert verify(SVC(C=10).fit(X, y), X, y).status == "optimal"
