"""The L1, elastic-net and group penalties of the smooth losses, against Clarabel."""

import numpy as np
import pytest
from glm_oracle import FAMILIES, estimator, optimum, sample
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import dualfit
from dualfit.models.glm.solvers import subproblems


def fitted(family, X, y, weights, offset, alpha, **params):
    """It is `optimal`, also by `verify`."""
    model = estimator(family, alpha, weights.sum(), **params)
    model.fit(X, y, sample_weight=weights, offset=offset)
    assert model.certificate_.status == "optimal"
    assert dualfit.verify(model, X, y, sample_weight=weights, offset=offset).status == "optimal"
    return model


def assert_brackets(certificate, best):
    assert certificate.dual <= best * (1 + 1e-8)
    assert certificate.primal == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("l1_ratio", "groups", "intercept"),
    [(1.0, None, True), (0.5, None, False), (1.0, np.array([0, 1, 1, 2, 1, 2, 3, 3]), True)],
    ids=["lasso", "net", "groups"],
)
def test_the_optimum_is_clarabels(family, l1_ratio, groups, intercept):
    data = sample(family, rows=60, columns=8)
    factors = np.array([0, 1, 1, 2, 1, 2, 0.5, 0.5])
    params = {"l1_ratio": l1_ratio, "fit_intercept": intercept}
    model = fitted(family, *data, 0.06, penalty_factor=factors, feature_groups=groups, **params)
    assert_brackets(
        model.certificate_, optimum(family, *data, 0.06, factors, groups=groups, **params)
    )


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
@pytest.mark.parametrize("groups", [None, np.arange(90) // 3], ids=["lasso", "groups"])
def test_wide_data_has_one_optimum_with_and_without_a_hessian(family, groups, monkeypatch):
    X, *rest = sample(family, rows=30, columns=90)
    X[np.abs(X) < 1] = 0
    best = optimum(family, X, *rest, 0.03, l1_ratio=1, groups=groups)
    for most in (4000, 0):
        monkeypatch.setattr(subproblems, "MAX_FACTORED_COLUMNS", most)
        model = fitted(family, sparse.csr_array(X), *rest, 0.03, l1_ratio=1, feature_groups=groups)
        assert_brackets(model.certificate_, best)
        assert 0 < np.atleast_2d(model.coef_).any(axis=0).sum() < 60


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [0.02, 3e-5])
def test_unscaled_columns_are_the_scaled_problem_with_other_factors(family, alpha):
    X, *rest = sample(family, seed=1, rows=200, columns=26)
    scales = np.tile(10.0 ** np.arange(-6, 7), 2)
    unscaled = fitted(family, X * scales, *rest, alpha, l1_ratio=1)
    scaled = fitted(family, X, *rest, alpha, l1_ratio=1, penalty_factor=1 / scales)
    assert unscaled.certificate_.primal == pytest.approx(scaled.certificate_.primal, rel=1e-9)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "gamma"])
def test_excluded_constant_and_repeated_columns_change_nothing(family):
    X, *rest = sample(family)
    factors = [0, 1, 1, 1, 1]
    plain = fitted(family, X, *rest, 0.02, l1_ratio=1, penalty_factor=factors)
    more = np.column_stack([X, X[:, :2], np.ones(len(X)), rest[0]])
    model = fitted(
        family, more, *rest, 0.02, l1_ratio=1, penalty_factor=[*factors, 0, 1, 1, np.inf]
    )
    assert model.certificate_.primal == pytest.approx(plain.certificate_.primal, rel=1e-9)
    assert not model.coef_[..., -2:].any()


def test_a_free_column_can_separate_beside_an_l1_penalty():
    X, y, *_ = sample("binomial")
    X[:, 0] = y * (X[:, 1] > 0)
    model = dualfit.LogisticRegression(l1_ratio=1, penalty_factor=[0, 1, 1, 1, 1])
    with pytest.warns(ConvergenceWarning, match="separated"):
        model.fit(X, y)
    assert np.flatnonzero(model.separating_direction_).tolist() == [0]


@pytest.mark.parametrize(
    ("limit", "status"), [("max_iter", "max_iter"), ("time_limit", "time_limit")]
)
def test_a_stopped_fit_has_true_bounds_and_goes_on(limit, status):
    X, y, *_ = sample("binomial", rows=60, columns=100)
    model = dualfit.LogisticRegression(C=5, l1_ratio=1, warm_start=True)
    with pytest.warns(ConvergenceWarning, match=status):
        stopped = model.set_params(**{limit: int(limit == "max_iter")}).fit(X, y).certificate_
    best = model.set_params(**{limit: None}).fit(X, y).certificate_
    assert stopped.dual <= best.dual <= best.primal < stopped.primal
    assert model.fit(X, y).n_iter_ <= 2


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_dask_rows_give_the_same_model(family):
    array = pytest.importorskip("dask.array")
    X, y, weights, offset = sample(family, columns=50)
    params = {"l1_ratio": 1, "feature_groups": np.arange(50) // 2 if family == "poisson" else None}
    local = fitted(family, X, y, weights, offset, 0.04, **params)
    sharded = fitted(family, array.from_array(X, (75, 50)), y, weights, offset, 0.04, **params)
    np.testing.assert_allclose(sharded.coef_, local.coef_, atol=1e-5)


@pytest.mark.parametrize("max_iter", [1, 5, 50])
def test_a_weak_penalty_on_wide_data_takes_few_steps(max_iter, recwarn):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 1500))
    y = X[:, :3].sum(axis=1) + rng.normal(size=60) > 0
    X *= 10 ** rng.uniform(-6, 6, 1500)
    groups = np.arange(1500) // 5
    model = dualfit.LogisticRegression(l1_ratio=1, feature_groups=groups, max_iter=max_iter)
    assert model.fit(X, y).n_iter_ <= max_iter
    assert model.certificate_.status == ("optimal" if max_iter == 50 else "max_iter")
    assert (dualfit.verify(model, X, y).status == "optimal") == (max_iter == 50)


@pytest.mark.parametrize("correlated", [False, True])
def test_many_classes_on_few_rows_get_a_hessian_only_if_gradient_steps_crawl(
    correlated, monkeypatch
):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 40
    X = rng.normal(size=(40, 20))[y] + rng.normal(size=(120, 20))
    X += 100 * correlated * X[:, :1]
    sizes, make = [0], subproblems.OnHessian
    monkeypatch.setattr(subproblems, "OnHessian", lambda w, *a: sizes.append(w.size) or make(w, *a))
    model = dualfit.LogisticRegression(l1_ratio=0.5).fit(X, y)
    assert model.certificate_.status == dualfit.verify(model, X, y).status == "optimal"
    assert (max(sizes) > 600) == correlated
