"""The multi-task classes and paths, against Clarabel and scikit-learn."""

import warnings
from fractions import Fraction

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from elastic_net_oracle import cone_optimum, generated
from judge import assert_brackets
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

import dualfit
from dualfit import MultiTaskElasticNet, MultiTaskLasso, MultiTaskLassoCV, lasso_path, verify

pytestmark = pytest.mark.filterwarnings("error")

TIGHT = {"tol": 1e-12, "max_iter": 10**5}


def tasks(seed, *shape, density=1.0):
    X, y, weights = generated(seed, *shape, density=density)
    noise = np.random.default_rng(seed).normal(size=(len(y), 3))
    return X, np.column_stack([y, X[:, 5] - y / 2, 10 + X[:, 0]]) + noise, weights


def objective(model, X, Y, weights, B, b):
    r, rho = Y - X @ B - np.ones((len(Y), 1)) @ b, model.l1_ratio
    loss = cp.sum_squares(cp.multiply(np.sqrt(weights / weights.sum())[:, None], r)) / 2
    penalty = rho * cp.sum(cp.norm(B, axis=1)) + (1 - rho) * cp.sum_squares(B) / 2
    return loss + model.alpha * penalty


@pytest.mark.parametrize(
    "model",
    [
        MultiTaskLasso(0.05),
        MultiTaskLasso(0.05, fit_intercept=False),
        MultiTaskElasticNet(0.05),
        MultiTaskElasticNet(0.05, l1_ratio=0),
    ],
    ids=str,
)
@pytest.mark.parametrize(("shape", "density"), [((40, 12), 1), ((15, 40), 1), ((20, 200), 0.1)])
def test_certificates_bracket_the_optimum_even_when_cut_short(model, shape, density):
    (X, Y, weights), model = tasks(0, *shape, density=density), clone(model)
    variables = cp.Variable((shape[1], 3)), cp.Variable((1, 3)) * int(model.fit_intercept)
    best = cone_optimum(cp.Minimize(objective(model, X, Y, weights, *variables)))
    stored = X if density == 1 else sparse.csr_array(X)
    for max_iter in (0, 1, 3, None):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            own = model.set_params(max_iter=max_iter).fit(stored, Y, weights).certificate_
        fresh = verify(model, stored, Y, weights)
        value = objective(model, X, Y, weights, model.coef_.T, np.zeros((1, 3)) + model.intercept_)
        for certificate in (own, fresh):
            assert_brackets(certificate, best)
            assert certificate.primal == pytest.approx(value.value, rel=1e-9)
    assert own.status == fresh.status == "optimal"


def test_without_a_penalty_it_is_least_squares():
    X, Y, weights = tasks(1)
    model = MultiTaskLasso(0).fit(X, Y, weights)
    plain = linear_model.LinearRegression().fit(X, Y, weights)
    assert_allclose(model.predict(X), plain.predict(X))
    assert verify(model, X, Y, weights).status == "optimal"
    assert not model.certificate_.parts
    model.coef_[1, 1] += 0.01
    assert verify(model, X, Y, weights).status == "unverified"
    _, coefs, _ = lasso_path(X, Y, alphas=[0, 0.1])
    assert_allclose(coefs[..., 1].T, np.linalg.lstsq(X, Y)[0])


def test_the_value_is_that_of_the_stored_intercepts_far_from_zero():
    X, Y, _ = tasks(2, 20, 6)
    X, Y = X + 1e11, Y + 1e9
    model, exact = MultiTaskLasso(0.1).fit(X, Y), np.vectorize(Fraction, [object])
    r = exact(Y) - exact(X) @ exact(model.coef_.T) - exact(model.intercept_)
    value = float((r * r).sum()) / 40 + 0.1 * np.linalg.norm(model.coef_, axis=0).sum()
    for certificate in (model.certificate_, verify(model, X, Y)):
        assert certificate.primal == pytest.approx(value, rel=1e-13)


@pytest.mark.parametrize("targets", [1, 3])
def test_a_threshold_near_the_rounding_of_a_huge_column_needs_the_refined_dual_point(targets):
    X, Y, _ = tasks(3, 100, 8)
    X, Y = X * np.geomspace(1e-6, 1e9, 8), Y[:, :targets]
    assert verify(MultiTaskLasso(1e-4).fit(X, Y), X, Y).status == "optimal"


@pytest.mark.parametrize(("rows", "targets"), [(40, 1), (40, 3), (200, 3)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MultiTaskLasso", {"alpha": 0.3}),
        ("MultiTaskElasticNet", {"alpha": 0.3, "fit_intercept": False}),
        ("MultiTaskLassoCV", {"alphas": 6, "cv": 3}),
        ("MultiTaskElasticNetCV", {"alphas": 6, "cv": 3, "l1_ratio": [0.3, 0.9]}),
    ],
)
def test_the_attributes_are_scikit_learns_and_verify_takes_its_models(name, options, rows, targets):
    X, Y, _ = tasks(4, rows)
    Y = Y[:, :targets]
    theirs = getattr(linear_model, name)(**options, **TIGHT).fit(X, Y)
    ours = getattr(dualfit, name)(**options).fit(X, Y)
    assert theirs.get_params().keys() <= ours.get_params().keys()
    for key in (key for key in vars(theirs) if key.endswith("_")):
        assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key)), key
        if key not in ("n_iter_", "dual_gap_", "eps_"):
            assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-6, err_msg=key)
    assert verify(theirs, X, Y).status == "optimal"
    theirs.intercept_ = theirs.intercept_ + 0.01 * theirs.fit_intercept
    assert (verify(theirs, X, Y).status == "optimal") != theirs.fit_intercept
    with pytest.raises(ValueError, match=f"use {name.removeprefix('MultiTask')}\\."):
        ours.fit(X, Y[:, 0])


@pytest.mark.parametrize("shape", [(60, 12), (20, 150)])
def test_the_path_of_a_matrix_is_scikit_learns(shape):
    X, Y, _ = tasks(5, *shape)
    alphas, coefs, gaps = lasso_path(X, Y, alphas=20, eps=0.05, tol=1e-10)
    assert alphas[0] == pytest.approx(np.linalg.norm(X.T @ Y, axis=1).max() / len(Y))
    assert_allclose(coefs, linear_model.lasso_path(X, Y, alphas=alphas, **TIGHT)[1], atol=1e-6)
    assert gaps.shape == (20,)
    warm, cold = (
        lasso_path(X, Y, alphas=alphas[-1:], coef_init=start, return_n_iter=True)[3][0]
        for start in (coefs[..., -1], None)
    )
    assert warm < cold


def test_a_path_with_free_and_excluded_columns():
    X, Y, _ = tasks(6)
    factors = np.append([0, np.inf], np.ones(10))
    _, coefs, _ = lasso_path(X, Y, alphas=5, penalty_factor=factors, tol=1e-10)
    assert_allclose(coefs[:, 0, 0], X[:, 0] @ Y / (X[:, 0] @ X[:, 0]))
    assert np.abs(coefs[:, 1:, 0]).max() < 1e-9 < np.abs(coefs[:, 2:, 1]).max()
    assert not coefs[:, 1].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": True}, "positive=True is not allowed"),
        ({"feature_groups": [0] * 12}, "feature_groups is not allowed"),
        ({"coef_init": np.ones((12, 3))}, r"need \(3, 12\)"),
    ],
)
def test_what_a_multi_task_path_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        lasso_path(*tasks(0)[:2], **options)


def test_a_search_with_a_scorer_and_a_preprocessor():
    X, Y, weights = tasks(7)
    search = MultiTaskLassoCV(alphas=4, cv=3, preprocessor=StandardScaler())
    search.set_params(scoring="neg_mean_squared_error").fit(X, Y, weights)
    assert_allclose(search.score_path_, -search.mse_path_)
    assert search.predict(X).shape == Y.shape
    assert verify(search, X, Y, weights).status == "optimal"


def test_a_dask_array_is_gathered():
    X, Y, _ = tasks(8)
    lazy = [da.from_array(each, (15, -1)) for each in (X, Y)]
    model = MultiTaskLasso(0.1).fit(*lazy)
    assert_allclose(model.coef_, MultiTaskLasso(0.1).fit(X, Y).coef_)
    assert verify(model, *lazy).status == "optimal"
