"""`lasso_path` and `enet_path`."""

import warnings

import numpy as np
import pandas as pd
import pytest
from elastic_net_oracle import generated, objective, optimum, plain_relative_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import dualfit
from dualfit import ElasticNet, enet_path, lasso_path

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.slow
def test_the_diabetes_order_of_entry(data_dir):
    """Efron, Hastie, Johnstone and Tibshirani, "Least angle regression" (2004)."""
    table = pd.read_csv(data_dir / "tables" / "diabetes.csv")
    table -= table.mean()
    X, y = table.iloc[:, :10] / np.linalg.norm(table.iloc[:, :10], axis=0), table["Y"]
    _, coefs, _ = lasso_path(X, y, eps=1e-4, alphas=2000)
    active = coefs != 0
    assert (np.argsort(active.argmax(axis=1)) + 1).tolist() == [3, 9, 4, 7, 2, 10, 5, 8, 6, 1]
    # Variable 7 leaves, and comes back.
    assert np.diff(active).sum(axis=1).tolist() == [1, 1, 1, 1, 1, 1, 3, 1, 1, 1]
    assert round(np.abs(lasso_path(X, y, alphas=[1, 0])[1][:, 1]).sum(), 2) == 3459.98


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("column", [False, True])
def test_agrees_with_scikit_learn(name, positive, column):
    X, y, _ = generated(0)
    options = {"eps": 0.01, "positive": positive, "tol": 1e-12, "max_iter": 10**5}
    theirs = getattr(linear_model, name)(X, y, **options)
    ours = getattr(dualfit, name)(X, y[:, None] if column else y, **options)
    assert_allclose(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1][None] if column else theirs[1], atol=1e-7, strict=True)
    assert ours[2].shape == theirs[2].shape


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "density", "correlation"),
    [
        ((600, 30), 1, 0.99),
        ((40, 2000), 1, 0.5),
        ((40, 2000), 1, 0.999),
        ((1500, 1200), 1, 0.2),
        ((1500, 3000), 0.005, 0),
    ],
)
def test_every_point_of_a_path_has_a_small_textbook_gap(shape, density, correlation):
    X, y, _ = generated(1, *shape, density, correlation)
    X = sparse.csc_array(X) if density < 1 else X
    alphas, coefs, _ = lasso_path(X, y)
    assert plain_relative_gaps(X, y, alphas, coefs).max() <= 1e-6
    assert not coefs[:, 0].any()
    assert coefs[:, 1].any()


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize("shape", [(200, 12), (15, 40)])
@pytest.mark.parametrize("first_factor", [0, 2])
def test_gaps_bound_the_distance_to_the_optimum_even_when_cut_short(l1_ratio, shape, first_factor):
    X, y, weights = generated(2, *shape)
    factors = np.append([first_factor, np.inf], np.ones(shape[1] - 2))
    options = {"l1_ratio": l1_ratio, "penalty_factor": factors}
    for max_iter in (1, None):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            path = enet_path(X, y, alphas=4, sample_weight=weights, max_iter=max_iter, **options)
        for alpha, coef, gap in zip(path[0], path[1].T, path[2], strict=True):
            model = ElasticNet(alpha, fit_intercept=False, **options)
            model.coef_, model.intercept_ = coef, 0.0
            primal = objective(model, X, y, weights)
            assert primal - gap <= optimum(model, X, y, weights) * (1 + 1e-8)
            assert max_iter or gap <= 1e-6 * primal
    assert np.abs(path[1][factors > 0, 0]).max() < 1e-12


def test_given_alphas_are_sorted_and_may_repeat_or_be_zero():
    X, y, _ = generated(3)
    alphas, coefs, _, passes = lasso_path(X, y, alphas=[0.1, 0, 1e3, 0.1], return_n_iter=True)
    assert_array_equal(alphas, [1e3, 0.1, 0.1, 0])
    assert_allclose(coefs[:, 1], coefs[:, 2], atol=1e-12)
    assert_allclose(coefs[:, 3], np.linalg.lstsq(X, y)[0])
    assert len(passes) == 4


def test_any_start_leads_to_the_same_path():
    X, y, _ = generated(4, 15, 40)
    found = lasso_path(X, y, alphas=5, coef_init=np.linspace(-100, 100, 40))
    assert_allclose(found[1], lasso_path(X, y, alphas=5)[1], atol=1e-6)


def test_targets_of_zero_have_a_path_of_zeros():
    _, coefs, gaps = lasso_path(generated(0)[0], np.zeros(40), alphas=3)
    assert not coefs.any()
    assert not gaps.any()


def test_a_time_limit_leaves_true_gaps():
    X, y, _ = generated(5)
    with pytest.warns(ConvergenceWarning, match="lasso_path ended with status 'time_limit'"):
        alphas, coefs, gaps = lasso_path(X, y, time_limit=0)
    expected = plain_relative_gaps(X, y, alphas, coefs) * np.mean(y * y) / 2
    assert_allclose(gaps, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1, -1]}, r"alphas\[1\] must be"),
        ({"alphas": []}, "alphas must be a flat list"),
        ({"alphas": 0}, "alphas must be an integer of at least 1"),
        ({"eps": 0}, "eps must be"),
        ({"l1_ratio": 0}, "no natural grid"),
        ({"coef_init": [1.0]}, "coef_init has 1 entries"),
    ],
)
def test_bad_arguments_are_named(options, message):
    X, y, _ = generated(0)
    with pytest.raises(ValueError, match=message):
        enet_path(**{"X": X, "y": y} | options)
