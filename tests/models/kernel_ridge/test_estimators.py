import copy
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import threadpoolctl
from judge import assert_brackets, clarabel_optimum
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from storages import DENSE, SPARSE

import dualfit
from dualfit import KernelRidge, SmoothingSpline, verify
from dualfit.kernels import RBF, Laplacian, Linear, Matern, Min, Polynomial
from dualfit.problems import KernelRidgeProblem, PlainGram

pytestmark = pytest.mark.filterwarnings("error")

INTERCEPT = pytest.mark.parametrize("fit_intercept", [False, True])
# Too little for the factor of a thousand rows, so that conjugate gradients do the work.
SMALL_CACHE = 1


def surface(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 2, (rows, 3))
    y = 2 + np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=rows)
    return X, y, rng.uniform(0.5, 2, rows)


def dense_solution(K, y, w, alpha, fit_intercept=False):
    """`a`, `b` and the optimum, from the whole bordered system."""
    n = len(y)
    system = np.block([[K + np.diag(alpha / w), np.ones((n, 1))], [np.ones(n), 0]])
    size = n + fit_intercept
    found = np.append(np.linalg.solve(system[:size, :size], np.append(y, 0)[:size]), 0)
    a, b = found[:n], found[n]
    return a, b, w @ (y - K @ a - b) ** 2 + alpha * a @ K @ a


@INTERCEPT
@pytest.mark.parametrize("kernel", [Linear(), RBF(0.7), Min(), 2 * Matern(1, 0.8) + Polynomial(2)])
def test_the_certificate_brackets_clarabels_optimum(kernel, fit_intercept):
    X, y, w = surface(40)
    features = dualfit.RKHS(kernel).feature_map(X)
    beta, b = cp.Variable(features.shape[1]), cp.Variable() if fit_intercept else 0
    loss = w @ cp.square(y - features @ beta - b) + 0.3 * cp.sum_squares(beta)
    model = KernelRidge(0.3, kernel=kernel, fit_intercept=fit_intercept, tol=1e-10).fit(X, y, w)
    optimum = clarabel_optimum(cp.Minimize(loss))
    for certificate in (model.certificate_, verify(model, X, y, w)):
        assert certificate.status == "optimal"
        assert_brackets(certificate, optimum)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "poly", "degree": 2.0, "gamma": 0.3, "coef0": 2},
        {"kernel": "laplacian", "gamma": 0.5},
        {"kernel": "chi2", "gamma": 0.5},
        {"kernel": "cosine"},
        {"kernel": lambda x, z, c: (x @ z + c) ** 2, "kernel_params": {"c": 2}},
        {"kernel": "rbf", "alpha": [0.01, 3]},
    ],
)
def test_it_is_scikit_learns_model(params):
    X, y, w = surface(40)
    X[5:9], Y = X[0], np.column_stack([y, -1e3 * y**2])
    ours = KernelRidge(**params).fit(X, Y, w)
    theirs = kernel_ridge.KernelRidge(**params).fit(X, Y, w)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, rtol=1e-7)
    assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), rtol=1e-9)
    assert len(ours.certificate_.parts) == 2
    checked = verify(theirs, X, Y, w)
    assert checked.status == "optimal"
    assert checked.primal == pytest.approx(ours.certificate_.primal, rel=1e-9)


@pytest.mark.slow
@INTERCEPT
@pytest.mark.parametrize(
    ("kernel", "alpha", "tol"),
    [
        (RBF(2.0), 0.01, 1e-6),
        (RBF(2.0), 0.01, 1e-11),
        (RBF(0.1), 1e-6, 1e-6),
        (Laplacian(1.0), 0.1, 1e-8),
        (RBF(1.0) * Min() + Linear(), 0.1, 1e-8),
        (Polynomial(3), 0.1, 1e-6),
        (Linear(), 1e-3, 1e-8),
    ],
)
def test_conjugate_gradients_solve_the_exact_problem(kernel, alpha, tol, fit_intercept):
    X, y, w = surface(1000)
    params = {"kernel": kernel, "fit_intercept": fit_intercept, "tol": tol}
    model = KernelRidge(alpha, cache_size=SMALL_CACHE, **params).fit(X, y, w)
    K = kernel(X)
    a, b, optimum = dense_solution(K, y, w, alpha, fit_intercept)
    if kernel == Linear():  # A singular K costs the dense solution some digits.
        ridge = Ridge(alpha, fit_intercept=fit_intercept).fit(X, y, w)
        optimum = w @ (y - ridge.predict(X)) ** 2 + alpha * ridge.coef_ @ ridge.coef_
    assert model.certificate_.dual <= optimum * (1 + 1e-13)
    assert optimum * (1 - 1e-13) <= model.certificate_.primal <= optimum * (1 + 1.01 * tol)
    # The objective's excess is at least the squared error of the fitted values.
    assert w @ (model.predict(X) - K @ a - b) ** 2 <= tol * optimum
    assert verify(model, X, y, w).status == "optimal"


def test_targets_of_any_size_are_each_solved_to_tol():
    X, y, w = surface(1000)
    Y = np.column_stack([y, 1e-200 * y, 1e100 * X[:, 0], 0 * y, 0 * y + 7])
    params = {"kernel": "rbf", "fit_intercept": True, "cache_size": SMALL_CACHE, "tol": 1e-10}
    model = KernelRidge([0.1, 0.1, 1, 0.1, 0.1], **params).fit(X, Y, w)
    fitted = model.predict(X)
    assert_allclose(1e200 * fitted[:, 1], fitted[:, 0], atol=1e-4)
    assert_array_equal(fitted[:, 3:], Y[:, 3:])
    assert [part.status for part in verify(model, X, Y, w).parts] == ["optimal"] * 5
    assert not hasattr(model, "function_")


@pytest.mark.slow
def test_memory_stays_within_the_budget():
    X, y, _ = surface(6000)
    model = KernelRidge(0.1, kernel="rbf", cache_size=4).fit(X[:1500], y[:1500])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # The kernel matrix would take 288 MB.


@pytest.mark.parametrize("cache_size", [SMALL_CACHE, None])
def test_threads_change_nothing_and_blas_is_left_as_found(cache_size):
    X, y, w = surface(1500)
    before = threadpoolctl.threadpool_info()

    def fit(n_jobs):
        return KernelRidge(0.01, kernel="rbf", cache_size=cache_size, n_jobs=n_jobs).fit(X, y, w)

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(fit, [1, 2, 3])
    for other in others:
        assert_array_equal(other.dual_coef_, first.dual_coef_)
    assert all(library in threadpoolctl.threadpool_info() for library in before)


def test_three_routes_to_the_min_kernel_spline_agree():
    rng = np.random.default_rng(1)
    x, alpha = np.sort(rng.uniform(0, 3, 200)), 0.05
    y = np.sin(3 * x) + 0.3 * rng.normal(size=200)
    # Euler–Lagrange: α f(xⱼ) = Σᵢ (yᵢ − f(xᵢ)) min(xᵢ, xⱼ)
    K = np.minimum.outer(x, x)
    f = np.linalg.solve(alpha * np.eye(200) + K, K @ y)
    ridge = KernelRidge(alpha, kernel="min").fit(x[:, None], y)
    spline = SmoothingSpline(order=1, alpha=alpha, origin=0.0).fit(x, y)
    at = np.concatenate([x, np.linspace(0, 4, 50)])
    wanted = np.interp(at, [0, *x], [0, *f])
    assert_allclose(ridge.predict(at[:, None]), wanted, rtol=0, atol=1e-9)
    assert_allclose(spline.predict(at), wanted, rtol=0, atol=1e-9)
    roughness = np.sum(np.diff(f, prepend=0) ** 2 / np.diff(x, prepend=0))
    assert ridge.function_.norm() ** 2 == pytest.approx(roughness, rel=1e-9)
    assert ridge.certificate_.primal == pytest.approx(spline.certificate_.primal, rel=1e-9)


@INTERCEPT
@pytest.mark.parametrize("alpha", [0, 1e-12, 0.1])
def test_a_weight_is_a_count_and_equal_rows_are_their_mean(alpha, fit_intercept):
    X, y, _ = surface(30)
    counts = np.arange(30) % 3 * 2
    model = KernelRidge(alpha, kernel="rbf", gamma=3, fit_intercept=fit_intercept, tol=1e-10)
    wanted = model.fit(X, y, counts).predict(X + 0.1)
    assert not model.dual_coef_[counts == 0].any()
    optimum, repeated = model.certificate_.primal + counts.sum(), np.repeat(X, counts, axis=0)
    scattered = np.repeat(y, counts) + np.resize([1, -1], counts.sum())
    assert_allclose(model.fit(repeated, scattered).predict(X + 0.1), wanted, atol=1e-9)
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-12)
    assert verify(model, repeated, scattered).status == "optimal"


@pytest.mark.parametrize("cache_size", [SMALL_CACHE, None])
def test_weights_may_span_many_decades(cache_size):
    X, y, _ = surface(1000)
    w = 10 ** np.linspace(-6, 4, 1000)
    model = KernelRidge(kernel=RBF(30.0), cache_size=cache_size).fit(X, y, w)
    optimum = dense_solution(RBF(30.0)(X), y, w, 1.0)[2]
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("scale", [1, 1e2, 1e4, 1e5, 1e6, 1e7, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_rounding_never_breaks_the_bracket(scale, seed):
    """With one column the optimum is a fraction, and a large scale drowns `Ka` in rounding."""
    X, y, _ = surface(50, seed)
    x = scale * X[:, :1]
    xs, ys = ([Fraction(v) for v in values] for values in (x[:, 0], y))
    optimum = np.dot(ys, ys) - np.dot(xs, ys) ** 2 / (np.dot(xs, xs) + 1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = KernelRidge(kernel=Polynomial(1, 1.0, 0.0)).fit(x, y)
    certificate = model.certificate_
    assert certificate.dual <= optimum * (1 + 1e-14)
    assert optimum * (1 - 1e-14) <= certificate.primal <= optimum * 1.001
    a = np.dot(xs, [Fraction(v) for v in model.dual_coef_])
    truth = sum((v - a * u) ** 2 for u, v in zip(xs, ys, strict=True)) + a * a
    assert certificate.status == "stalled" or truth <= optimum * (1 + 1e-6)
    assert certificate.status == "optimal" or scale > 1e2


@pytest.mark.parametrize("rows", [60, 1000])
@pytest.mark.parametrize("alpha", [0, 1e-18])
def test_a_singular_kernel_without_a_penalty_gives_least_squares(rows, alpha):
    X, y, _ = surface(rows)
    with pytest.warns(ConvergenceWarning, match="stalled.*raise alpha"):
        model = KernelRidge(alpha, cache_size=SMALL_CACHE).fit(X, y)
    assert_allclose(model.predict(X), X @ np.linalg.lstsq(X, y)[0], atol=1e-4)


def test_no_penalty_interpolates():
    X, y, _ = surface()
    model = KernelRidge(0, kernel="laplacian").fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-11)
    assert model.certificate_.relative_gap == 0


@INTERCEPT
@pytest.mark.parametrize("rows", [60, 600])
@pytest.mark.parametrize("precomputed", [False, True])
def test_an_indefinite_kernel_gives_a_stationary_point(rows, precomputed, fit_intercept):
    X, y, w = surface(rows)
    K = np.tanh(X @ X.T / 3 + 1)
    data, kernel = (K, "precomputed") if precomputed else (X, "sigmoid")
    model = KernelRidge(0.01, kernel=kernel, fit_intercept=fit_intercept, tol=1e-12)
    with pytest.warns(ConvergenceWarning, match="nonconvex"):
        model.set_params(cache_size=SMALL_CACHE).fit(data, y, w)
    a, b, _ = dense_solution(K, y, w, 0.01, fit_intercept)
    assert_allclose(model.predict(data), K @ a + b, atol=1e-3)
    assert verify(model, data, y, w).status == "nonconvex"


@pytest.mark.parametrize("cache_size", [SMALL_CACHE, None])
def test_negative_curvature_is_found_outside_the_sample(cache_size):
    X, y, _ = surface(1100)
    K = RBF(1.0)(X)
    K[1, 2] = K[2, 1] = 5.0
    with pytest.warns(ConvergenceWarning, match="nonconvex"):
        model = KernelRidge(kernel="precomputed", cache_size=cache_size).fit(K, y)
    assert verify(model, K, y).status == "nonconvex"


@pytest.mark.parametrize("storage", ["float32", "fortran", "csr", "csc-matrix"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_a_model_file_keeps_the_rows_or_the_kernel_matrix_as_stored(storage, kernel, tmp_path):
    X, y, w = surface()
    X = np.round(8 * X) * (X > 1.6) / 8
    X = X @ X.T if kernel == "precomputed" else X
    model = KernelRidge(kernel=kernel, fit_intercept=True)
    wanted, stored = model.fit(X, y, w).predict(X), (DENSE | SPARSE)[storage](X)
    dualfit.save(model.fit(stored, y, w), tmp_path / "model")
    loaded = dualfit.load(tmp_path / "model")
    assert sparse.issparse(loaded.X_fit_) == sparse.issparse(stored)
    assert_allclose(loaded.predict(stored), wanted, rtol=1e-10)
    assert verify(loaded, stored, y, w).status == "optimal"


def test_limits_give_a_true_gap_and_a_warm_start_goes_on():
    X, y, w = surface(1000)
    model = KernelRidge(0.01, kernel="laplacian", cache_size=SMALL_CACHE, warm_start=True)
    cold = copy.copy(model).fit(X, y, w)
    for limit, status in [({"time_limit": 0}, "time_limit"), ({"max_iter": 10}, "max_iter")]:
        with pytest.warns(ConvergenceWarning, match=status):
            model.set_params(**{"time_limit": None} | limit).fit(X, y, w)
        assert model.certificate_.dual < cold.certificate_.dual < model.certificate_.primal
        assert verify(model, X, y, w).gap == pytest.approx(model.certificate_.gap)
    assert model.n_iter_ == 10
    assert 0 < model.set_params(max_iter=None).fit(X, y, w).n_iter_ < cold.n_iter_
    assert model.fit(X, y, w).n_iter_ == 0
    assert model.fit(X[:50], y[:50]).certificate_.status == "optimal"


@pytest.mark.parametrize("cache_size", [SMALL_CACHE, None])
def test_time_that_runs_out_within_a_factor_leaves_a_model(cache_size, monkeypatch):
    X, y, _ = surface(1000)
    clock = iter(range(10**6))
    monkeypatch.setattr(
        "dualfit.core.stopping.time", type("Clock", (), {"monotonic": clock.__next__})
    )
    model = KernelRidge([1, 2], kernel="laplacian", cache_size=cache_size, time_limit=8)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model.fit(X, np.column_stack([y, y]))
    assert model.certificate_.dual < model.certificate_.primal


def test_an_unreachable_tol_stalls(capsys):
    X, y, _ = surface(600)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = KernelRidge(kernel="rbf", tol=0, cache_size=SMALL_CACHE, verbose=True).fit(X, y)
    assert model.certificate_.relative_gap < 1e-12
    assert "relative gap" in capsys.readouterr().err


@INTERCEPT
def test_verify_notices_any_change(fit_intercept):
    X, y, w = surface()
    model = KernelRidge(0.1, kernel="rbf", fit_intercept=fit_intercept).fit(X, y, w)
    for scale in (0.01, 100):
        changed = copy.deepcopy(model)
        changed.dual_coef_[3] += scale
        found = verify(changed, X, y, w)
        assert found.status == "unverified"
        assert found.dual < model.certificate_.primal < found.primal
        assert found.primal - found.dual == pytest.approx(found.gap)
    assert verify(model, X, y[::-1], w).status == "unverified"
    assert verify(model, X, y).status == "unverified"
    assert verify(copy.copy(model).set_params(alpha=0.2), X, y, w).status == "unverified"
    with pytest.raises(ValueError, match="X_fit_ is not X"):
        verify(model, X + 1, y, w)
    with pytest.raises(ValueError, match="no weight"):
        verify(model, X, y, w * (y > 2))
    model.intercept_ += 0.01
    if fit_intercept:
        assert verify(model, X, y, w).status == "unverified"
    else:
        with pytest.raises(ValueError, match="fit_intercept is False"):
            verify(model, X, y, w)


@INTERCEPT
def test_the_problem_object_has_its_derivatives_and_duality(fit_intercept):
    X, y, w = surface(20)
    problem = KernelRidgeProblem(PlainGram(RBF(), X), np.arange(20), y, w, 0.3, fit_intercept)
    a, b, optimum = dense_solution(RBF()(X), y, w, 0.3, fit_intercept)
    assert [problem.primal(a, b), problem.dual(0.3 * a)] == pytest.approx([optimum] * 2)
    start, step = np.random.default_rng(0).normal(size=(2, 20))
    taylor = problem.gradient(start, b) @ step + step @ problem.hessian() @ step / 2
    assert problem.primal(start + step, b) - problem.primal(start, b) == pytest.approx(taylor)
    assert problem.dual(problem.feasible(0.3 * a + 1e-3 * step)) < optimum


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"alpha": "1"}, "alpha must be"),
        ({"alpha": [1, 2]}, "alpha has 2 values, but y has 1"),
        ({"kernel": "gaussian"}, "kernel must be one of"),
        ({"kernel": "min"}, "min kernel needs input that is not negative"),
        ({"kernel": "precomputed"}, "square matrix"),
        ({"kernel": "poly", "gamma": 1e100}, "overflows at row"),
        ({"kernel_params": 3}, "kernel_params must be"),
        ({"cache_size": 0}, "cache_size must be"),
        ({"n_jobs": "all"}, "n_jobs must be"),
        ({"fit_intercept": "yes"}, "fit_intercept must be"),
    ],
)
def test_bad_input_is_named(params, message):
    X, y, _ = surface()
    with pytest.raises(ValueError, match=message):
        KernelRidge(**params).fit(X - 1, y)


def test_a_grid_search_slices_a_precomputed_matrix():
    X, y, _ = surface()
    scores = [
        GridSearchCV(KernelRidge(kernel=kernel), {"alpha": [0.01, 1]}).fit(data, y).best_score_
        for kernel, data in [(RBF(), X), ("precomputed", RBF()(X))]
    ]
    assert scores[0] == pytest.approx(scores[1])
