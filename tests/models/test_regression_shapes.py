"""The paths for many targets, empty columns, and wide or large sparse data, against plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge, linear_model
from sklearn.base import clone

from dualfit import (
    ElasticNet,
    KernelRidge,
    Lasso,
    LassoCV,
    LinearRegression,
    Ridge,
    RidgeCV,
    verify,
)
from dualfit.models.base.linear.basis import Basis


def unlike_targets(rows=120, columns=8, targets=40):
    """Among them a constant one, an exact one, a tiny one, and one far from 0."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + 1
    Y = X @ rng.normal(size=(columns, targets)) + rng.normal(size=(rows, targets))
    Y[:, 1], Y[:, 2], Y[:, 3], Y[:, 4] = 3.0, 1e6 * X[:, 0], 1e-9 * Y[:, 3], 1e11 + Y[:, 4]
    return X, Y, rng.uniform(0.5, 2, rows)


def texts(rows, columns, density):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=density, format="csr", random_state=rng)
    return X, X @ rng.normal(size=(columns, 3)) + rng.normal(size=(rows, 3))


def scattered(X, width):
    places = np.sort(np.random.default_rng(1).choice(width, X.shape[1], replace=False))
    return sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], width)), places


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(),
        Lasso(0.05),
        ElasticNet(0.05, positive=True),
        Lasso(0.05, fit_intercept=False, penalty_factor=[np.inf, 2, 1, 1, 1, 1, 1, 1]),
        KernelRidge(kernel="rbf", fit_intercept=True),
        KernelRidge(),
    ],
    ids=repr,
)
def test_targets_together_are_as_each_alone(model):
    X, Y, w = unlike_targets()
    together = clone(model).fit(X, Y, w)
    assert verify(together, X, Y, w).status == together.certificate_.status == "optimal"
    for k, part in enumerate(together.certificate_.parts[:7]):
        alone = clone(model).fit(X, Y[:, k], w)
        size = np.abs(Y[:, k]).max()
        assert_allclose(together.predict(X)[:, k], alone.predict(X), atol=1e-9 * size)
        assert part.primal == pytest.approx(
            alone.certificate_.primal, rel=1e-9, abs=1e-18 * size**2
        )
        assert part.dual <= alone.certificate_.primal * (1 + 1e-12) + 1e-24 * size**2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_lassos_that_are_cut_short_have_true_bounds_and_go_on():
    X, Y, _ = unlike_targets(columns=30, targets=8)
    best, model = Lasso(0.01).fit(X, Y), Lasso(0.01, max_iter=1, warm_start=True).fit(X, Y)
    assert model.certificate_.status == "max_iter"
    for own, true in zip(model.certificate_.parts, best.certificate_.parts, strict=True):
        assert own.dual <= true.primal * (1 + 1e-12)
    assert_allclose(model.set_params(max_iter=None).fit(X, Y).coef_, best.coef_, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [LinearRegression(), Ridge(), RidgeCV(), RidgeCV(cv=3), Lasso(1e-3), LassoCV()],
    ids=repr,
)
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_empty_columns_change_nothing(model, layout):
    X, Y = texts(80, 20, 0.3)
    wide, places = scattered(X, 9000)
    plain, hashed = clone(model).fit(X, Y[:, 0]), clone(model).fit(wide.asformat(layout), Y[:, 0])
    assert_allclose(hashed.coef_[places], plain.coef_, atol=1e-9)
    assert not np.delete(hashed.coef_, places).any()
    assert verify(hashed, wide, Y[:, 0]).status == "optimal"


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), RidgeCV(), Lasso(), LassoCV()])
def test_a_message_names_the_column_among_the_empty_ones(model):
    X, Y = texts(30, 5, 0.5)
    X.data[X.indices == 3] = 1e150
    wide, places = scattered(X, 9000)
    with pytest.raises(ValueError, match=rf"X\[:, {places[3]}\]"):
        model.fit(wide, Y[:, 0])


@pytest.mark.parametrize("targets", [0, slice(None)])
def test_sparse_ridge_iterates_to_the_answer_of_the_factor(targets):
    X, Y = texts(1100, 1000, 0.004)
    y, w = Y[:, targets], np.linspace(0.5, 1.5, len(Y))
    model, direct = Ridge(3.0).fit(X, y, w), Ridge(3.0).fit(X.toarray(), y, w)
    assert (model.solver_, direct.solver_) == ("cg", "direct")
    assert model.certificate_.relative_gap <= 1e-10
    assert 3.0 * np.sum((model.coef_ - direct.coef_) ** 2) <= model.certificate_.gap


@pytest.mark.parametrize("alphas", [1, 2])
@pytest.mark.parametrize("level", [0.0, 1e9])
def test_targets_in_batches_keep_their_order_and_their_digits(alphas, level):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(500, 4)), level + rng.normal(size=(500, 1200))
    alpha = 1.0 + np.arange(1200) % alphas
    model, peer = Ridge(alpha).fit(X, Y), linear_model.Ridge(alpha).fit(X, Y - level)
    assert_allclose(model.coef_, peer.coef_, atol=1e-14)
    assert_allclose(model.intercept_, peer.intercept_ + level, rtol=1e-15, atol=1e-14)
    assert model.certificate_.status == "optimal"


def test_sparse_ridge_that_converges_slowly_is_factored():
    X, Y = texts(1000, 1000, 0.004)
    model = Ridge(1e-7).fit(X, Y[:, 0])
    assert (model.solver_, model.certificate_.status) == ("direct", "optimal")


@pytest.mark.parametrize("flaw", ["none", "equal rows", "equal first columns", "constant column"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_data_are_described_as_by_pivoting_among_all(flaw, fit_intercept, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 80)), rng.normal(size=12)
    if flaw == "equal rows":
        X[5] = X[2]
    elif flaw == "equal first columns":
        X[:, :30] = X[:, :1]
    elif flaw == "constant column":
        X[:, 3] = 0.0
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    monkeypatch.setattr(Basis, "from_leading_columns", lambda *_: None)
    plain = clone(model).fit(X, y)
    assert model.rank_ == plain.rank_
    assert_array_equal(model.aliased_, plain.aliased_)
    assert_allclose(model.singular_, plain.singular_, atol=1e-12)
    assert_allclose(model.coef_, plain.coef_, atol=1e-12)


@pytest.mark.parametrize(("rows", "columns"), [(400, 10), (90, 1200)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_low_rank_and_stored_kernels_keep_every_digit(rows, columns, kernel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=rows)
    X[:, 0] *= 1e-2  # The penalty would hide it from a preconditioner.
    model, peer = KernelRidge(kernel=kernel), kernel_ridge.KernelRidge(kernel=kernel)
    assert_allclose(model.fit(X, y).dual_coef_, peer.fit(X, y).dual_coef_, atol=1e-10)
    assert model.n_iter_ == 1
