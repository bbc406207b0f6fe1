"""`predict_interval` of least squares and of the smoothing spline."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

from dualfit import LinearRegression, SmoothingSpline

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(30, 3)) + np.array([0, 100, 0]), RNG.normal(size=(5, 3))
Y, WEIGHTS = X @ RNG.normal(size=(3, 2)) + RNG.normal(size=(30, 2)), RNG.uniform(0.5, 2, 30)


def by_statsmodels(y, intercept=True):
    old, new = (sm.add_constant(A) if intercept else A for A in (X, NEW))
    return sm.WLS(y, old, WEIGHTS).fit().get_prediction(new, weights=1.0).conf_int(True, 0.2).T


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_has_statsmodels_intervals(intercept):
    expected = np.stack([by_statsmodels(y, intercept) for y in Y.T], axis=-1)
    model = LinearRegression(fit_intercept=intercept)
    assert_allclose(model.fit(X, Y, WEIGHTS).predict_interval(NEW, 0.8), expected, rtol=1e-9)
    model.fit(X[:10], Y[:10, 0], WEIGHTS[:10]).partial_fit(X[10:], Y[10:, 0], WEIGHTS[10:])
    assert_allclose(model.predict_interval(sparse.csr_array(NEW), 0.8), expected[..., 0], rtol=1e-9)


def test_a_repeated_column_changes_nothing_unless_a_row_breaks_the_repetition():
    model = LinearRegression().fit(X[:, [0, 1, 2, 0]], Y[:, 0], WEIGHTS)
    found = model.predict_interval(NEW[:, [0, 1, 2, 0]], 0.8)
    assert_allclose(found, by_statsmodels(Y[:, 0]), rtol=1e-9)
    assert np.isnan(model.predict_interval(NEW[:, [0, 1, 2, 1]])).all()


@pytest.mark.parametrize(
    ("params", "rows", "coverage", "message"),
    [
        ({"positive": True}, 30, 0.9, "positive=True"),
        ({"solver": "lsmr"}, 30, 0.9, "kept no factor"),
        ({}, 4, 0.9, "no residual"),
        ({}, 30, 90, "coverage must be"),
    ],
)
def test_least_squares_says_why_it_has_none(params, rows, coverage, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression(**params).fit(X[:rows], Y[:rows, 0]).predict_interval(NEW, coverage)


def test_a_splines_intervals_cover_new_observations():
    rng, covered = np.random.default_rng(0), []
    for _ in range(20):
        x = rng.uniform(0, 6, (2, 200))
        y = np.sin(x) + 0.3 * rng.normal(size=x.shape)
        lower, upper = SmoothingSpline().fit(x[0], y[0]).predict_interval(x[1], 0.95)
        covered.append((lower < y[1]) & (y[1] < upper))
    assert 0.93 < np.mean(covered) < 0.97
