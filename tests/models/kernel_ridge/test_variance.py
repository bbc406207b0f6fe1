"""The standard errors of `KernelRidge`, against dense algebra and scikit-learn."""

import copy
import gc
import pickle
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import gaussian_process
from sklearn.preprocessing import StandardScaler

import dualfit
from dualfit import KernelRidge, KernelRidgeCV
from dualfit.kernels import RBF, Linear, Matern
from dualfit.models.kernel_ridge import posterior
from dualfit.models.kernel_ridge.solvers import plan

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def data(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, 5 + np.sin(X[:, 0] * X[:, 1]) + rng.normal(0, 0.1, rows), rng.normal(0, 1.5, (25, 3))


def dense_std(kernel, X, y, w, alpha, intercept, new):
    """From the bordered system of universal kriging."""
    M, k = kernel(X) + np.diag(alpha / w), kernel(X, new)
    if intercept:
        M = np.block([[M, np.ones((len(y), 1))], [np.ones((1, len(y))), np.zeros((1, 1))]])
        k, y = np.vstack([k, np.ones(len(new))]), np.append(y, 0)
    solved = np.linalg.solve(M, np.column_stack([y, k]))
    scale = y @ solved[:, 0] / (w.sum() - intercept)
    return np.sqrt(scale * (np.diag(kernel(new)) - (k * solved[:, 1:]).sum(axis=0))), scale


@pytest.mark.parametrize(
    "kernel", [RBF(0.3), Linear(), Matern([1, 2, 3], 0.8) + Linear()], ids=repr
)
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_errors_and_intervals_are_those_of_dense_algebra(kernel, intercept, store):
    X, y, new = data(270 if kernel == Linear() else 80)  # Then its factor has low rank.
    X[7], new[0], w = X[3], X[5], np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = KernelRidge(0.05, kernel=kernel, fit_intercept=intercept).fit(store(X), y, w)
    expected, scale = dense_std(kernel, X, y, w, 0.05, intercept, new)
    mean, std = model.predict(store(new), return_std=True)
    assert_array_equal(mean, model.predict(store(new)))
    assert_allclose([std, *model.std_bounds(new)], [expected] * 3, rtol=1e-7)
    reach = 1.959963984540054 * np.sqrt(expected**2 + scale * 0.05)
    assert_allclose(model.predict_interval(new, 0.95), [mean - reach, mean + reach], rtol=1e-7)


def test_it_is_scikit_learns_gaussian_process_at_the_likeliest_scale():
    X, y, new = data()
    model = KernelRidge(0.05, kernel="rbf", gamma=0.5).fit(X, y)

    def peer(scale):
        kernel = scale * gaussian_process.kernels.RBF(1.0)
        kind = gaussian_process.GaussianProcessRegressor
        return kind(kernel, alpha=0.05 * scale, optimizer=None).fit(X, y)

    below, best, above = (peer(model.variance_scale_ * factor) for factor in (0.99, 1, 1.01))
    assert_allclose(model.predict(new, True), best.predict(new, True), atol=1e-8, rtol=0)
    assert max(m.log_marginal_likelihood() for m in (below, above)) < best.log_marginal_likelihood()


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "intercept"), [(0.1, False), (0.1, True), (1e-5, True)])
def test_without_room_for_a_factor_the_brackets_are_narrow_and_hold(alpha, intercept):
    X, y, new = data(1500)
    model = KernelRidge(alpha, kernel="rbf", gamma=0.1, fit_intercept=intercept, cache_size=6)
    model.fit(X, y)
    tracemalloc.start()
    lower, upper = model.set_params(n_jobs=1).std_bounds(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected, scale = dense_std(RBF(0.1), X, y, np.ones(len(y)), alpha, intercept, new)
    expected *= np.sqrt(model.variance_scale_ / scale)
    assert (lower <= expected).all()
    assert (expected <= upper).all()
    assert (lower**2 >= 0.99 * upper**2).all()
    assert peak < 12 * 2**20  # The matrix would take 17 MB.
    assert_array_equal(model.set_params(n_jobs=2).std_bounds(new), (lower, upper))


def test_each_target_has_its_own_alpha_and_scale():
    X, y, new = data()
    Y, alphas = np.c_[y, 100 * y, y], [0.1, 0.1, 2.0]
    model = KernelRidge(alphas, kernel="rbf").fit(X, Y)
    for k, alpha in enumerate(alphas):
        alone = KernelRidge(alpha, kernel="rbf").fit(X, Y[:, k])
        assert_allclose(np.array(model.predict_interval(new))[..., k], alone.predict_interval(new))


def test_a_weight_is_a_number_of_copies():
    X, y, new = data()
    w = np.arange(len(y)) % 3
    weighted, repeated = (KernelRidge(0.1, kernel="rbf", fit_intercept=True) for _ in range(2))
    weighted.fit(np.where(w[:, None] > 0, X, 1e30), y, w)
    repeated.fit(X.repeat(w, axis=0), y.repeat(w))
    assert_allclose(weighted.predict_interval(new), repeated.predict_interval(new), rtol=1e-9)


def test_without_noise_the_error_vanishes_at_the_rows_and_only_the_upper_end_is_proved():
    X, y, new = data(20)
    model = KernelRidge(0, kernel="laplacian").fit(X, y)
    expected = dense_std(model.kernel_, X, y, np.ones(20), 0, False, new)[0]
    lower, upper = model.std_bounds(np.r_[new, X])
    assert_allclose(upper, np.r_[expected, np.zeros(20)], atol=2e-6)
    assert not lower.any()


def test_the_factor_is_built_once_and_no_copy_holds_it(tmp_path):
    X, y, new = data(400)
    model = KernelRidge(0.1, kernel="rbf").fit(X, y)
    size = len(pickle.dumps(model))
    with mock.patch.object(plan, "TiledCholesky", wraps=plan.TiledCholesky) as built:
        expected = model.std_bounds(new)
        model.std_bounds(X)
    assert built.call_count == 1
    assert len(pickle.dumps(model)) == size < 30_000
    dualfit.save(model, tmp_path / "model")
    for again in (dualfit.load(tmp_path / "model"), copy.deepcopy(model)):
        assert_array_equal(again.std_bounds(new), expected)
    fresh = KernelRidge(0.1, kernel="rbf").fit(X[:50], y[:50])
    assert_array_equal(model.fit(X[:50], y[:50]).std_bounds(new), fresh.std_bounds(new))
    gc.collect()
    kept = len(posterior._KEPT)
    del model
    assert len(posterior._KEPT) == kept - 1


def test_a_search_gives_the_errors_of_its_winner():
    X, y, new = data()
    search = KernelRidgeCV(alphas=[0.1], gammas=[0.3], cv=2, preprocessor=StandardScaler())
    best, scaled = search.fit(X, y).best_estimator_, search.preprocessor_.transform(new)
    assert_array_equal(search.predict(new, return_std=True), best.predict(scaled, True))
    assert_array_equal(search.std_bounds(new), best.std_bounds(scaled))
    assert_array_equal(search.predict_interval(new, 0.5), best.predict_interval(scaled, 0.5))


def test_a_model_without_errors_says_why():
    X, y, _ = data(20)
    old = dualfit.load(Path(__file__).parents[2] / "io/samples/format-1/kernel-ridge.zip")
    with pytest.warns(UserWarning, match="nonconvex"):
        indefinite = KernelRidge(kernel="sigmoid").fit(X, y)
    for model, rows, message in [
        (old, X, "saved by dualfit 0.1.0.*Fit it again"),
        (KernelRidge(kernel="precomputed").fit(X @ X.T, y), X @ X.T, "precomputed kernel"),
        (indefinite, X, "not positive semidefinite"),
        (KernelRidge(fit_intercept=True).fit(X, y, 0.01), X, "weights sum to 1 or less"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows, return_std=True)
    with pytest.raises(ValueError, match="coverage must be a finite number above 0 and below 1"):
        KernelRidge().fit(X, y).predict_interval(X, 95)
