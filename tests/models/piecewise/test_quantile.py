"""What is particular to `QuantileRegressor`."""

from itertools import combinations

import numpy as np
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose, assert_array_equal
from piecewise_oracle import optimum, sample
from scipy import sparse
from sklearn import linear_model

from dualfit import QuantileRegressor, verify

X, Y, W = sample(QuantileRegressor(), 0, 201)


def test_least_absolute_errors_is_the_best_line_through_two_points():
    x, y = np.random.default_rng(0).normal(size=(2, 15))
    lines = [np.polyfit(x[[i, j]], y[[i, j]], 1) for i, j in combinations(range(15), 2)]
    best = min(lines, key=lambda line: np.abs(y - np.polyval(line, x)).sum())
    model = QuantileRegressor(alpha=0).fit(x[:, None], y)
    assert_allclose([model.coef_[0], model.intercept_], best, atol=1e-10)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_the_model_is_scikit_learns_with_the_same_zeros(quantile, alpha):
    ours = QuantileRegressor(quantile=quantile, alpha=alpha).fit(X, Y, W)
    theirs = linear_model.QuantileRegressor(quantile=quantile, alpha=alpha).fit(X, Y, W)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    r = Y - ours.predict(X)
    assert W[r < -1e-8].sum() <= quantile * W.sum() <= W[r < 1e-8].sum()
    assert_allclose(ours.dual_point_[r > 1e-8], quantile * W[r > 1e-8] / W.sum(), atol=1e-12)


def test_a_strong_penalty_leaves_the_sample_quantile():
    model = QuantileRegressor(quantile=0.3, alpha=100).fit(X, Y)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(np.sort(Y)[60])


@pytest.mark.parametrize("unit", [1e-12, 1e-3, 1e12])
@pytest.mark.parametrize("alpha", [0, 0.05])
def test_the_units_of_y_change_nothing(alpha, unit):
    expected = QuantileRegressor(alpha=alpha).fit(X, Y).predict(X)
    model = QuantileRegressor(alpha=alpha).fit(X, unit * Y)
    assert model.certificate_.status == "optimal"
    assert_allclose(model.predict(X) / unit, expected, atol=1e-8)


@pytest.mark.parametrize("storage", [np.array, sparse.csc_array])
def test_without_a_penalty_the_units_of_a_column_change_nothing(storage):
    expected = QuantileRegressor(alpha=0).fit(X, Y).predict(X)
    rescaled = storage(X * [1e-12, 1e12, 1, 1e-5, -1e7])
    model = QuantileRegressor(alpha=0).fit(rescaled, Y)
    assert model.certificate_.status == verify(model, rescaled, Y).status == "optimal"
    assert_allclose(model.predict(rescaled), expected, atol=1e-8)


@pytest.mark.parametrize("size", [1e3, 1e9])
def test_the_size_of_an_outlier_does_not_matter(size):
    y = X @ np.arange(5.0) + 3
    y[:20] += size
    model = QuantileRegressor(alpha=0).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert_allclose([*model.coef_, model.intercept_], [0, 1, 2, 3, 4, 3], atol=1e-6)


@pytest.mark.parametrize("y", [np.full(len(X), 4.2), X @ np.arange(5.0)], ids=["flat", "linear"])
def test_an_exact_fit_is_optimal(y):
    model = QuantileRegressor(alpha=0).fit(X, y)
    assert model.certificate_.status == verify(model, X, y).status == "optimal"
    assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("quantile", [0.25, 0.5])
def test_ties_and_a_full_set_of_indicators(quantile):
    rng = np.random.default_rng(0)
    groups = rng.integers(6, size=400)
    indicators, y = np.eye(6)[groups], (groups + rng.integers(4, size=400)).astype(float)
    model = QuantileRegressor(quantile=quantile, alpha=0).fit(indicators, y)
    assert model.certificate_.status == "optimal"
    assert_brackets(model.certificate_, optimum(model, indicators, y, np.ones(400)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_tied_columns_do_not_divide_a_coefficient(storage, fit_intercept):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 101))
    two, four = random.integers(2, size=101), random.integers(4, size=101)
    tied = np.column_stack([np.eye(2)[two], x, -x, x, np.eye(4)[four]])
    y = 10 * two + 3 * x + 4 * four + noise
    options = {"alpha": 0.01, "fit_intercept": fit_intercept}
    ours = QuantileRegressor(**options).fit(storage(tied), y)
    used = np.column_stack([tied[:, ours.coef_ != 0], np.ones((101, int(fit_intercept)))])
    assert np.linalg.matrix_rank(used) == used.shape[1]
    assert verify(ours, tied, y).status == "optimal"
    theirs = linear_model.QuantileRegressor(**options).fit(tied, y)
    assert_allclose(ours.coef_[2:5], [theirs.coef_[2:5] @ [1, -1, 1], 0, 0])
