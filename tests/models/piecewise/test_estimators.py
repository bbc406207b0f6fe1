"""What `LinearSVC`, `LinearSVR` and `QuantileRegressor` have in common."""

import signal

import numpy as np
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose
from piecewise_oracle import optimum, sample, value
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from dualfit import LinearSVC, LinearSVR, QuantileRegressor, verify
from dualfit.models.piecewise.solvers import newton_system

MODELS = {
    "hinge": LinearSVC(loss="hinge", C=2, dual=False),
    "hinge-dual": LinearSVC(loss="hinge", C=2, dual=True),
    "squared-hinge": LinearSVC(C=0.5, dual=False),
    "squared-hinge-dual": LinearSVC(C=0.5, dual=True),
    "l1": LinearSVC(penalty="l1", C=0.5),
    "tube": LinearSVR(epsilon=0.3, dual=False),
    "tube-dual": LinearSVR(epsilon=0.3, dual=True),
    "squared-tube": LinearSVR(epsilon=0.3, loss="squared_epsilon_insensitive"),
    "median": QuantileRegressor(alpha=0),
    "quantile": QuantileRegressor(quantile=0.8, alpha=0.05),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def assert_proven(model, X, y, weights=None):
    assert model.certificate_.status == verify(model, X, y, weights).status == "optimal"


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(60, 5), (25, 40)], ids=["tall", "wide"])
def test_the_certificate_brackets_clarabels_optimum(model, shape, fit_intercept):
    X, y, w = sample(model, 1, *shape)
    best = optimum(model.set_params(fit_intercept=fit_intercept), X, y, w)
    model.fit(X, y, w)
    assert_proven(model, X, y, w)
    assert_brackets(model.certificate_, best)
    assert model.certificate_.primal == pytest.approx(value(model, X, y, w), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ({"max_iter": 1}, "max_iter"),
        ({"max_iter": 2}, "max_iter"),
        ({"time_limit": 0}, "time_limit"),
    ],
)
def test_a_fit_cut_short_warns_and_still_brackets_the_optimum(model, limit, status):
    X, y, w = sample(model, 2)
    with pytest.warns(ConvergenceWarning, match=status):
        model.set_params(tol=1e-10, **limit).fit(X, y, w)
    assert model.certificate_.status == status
    assert model.n_iter_ == limit.get("max_iter", 0)
    assert_brackets(model.certificate_, optimum(model, X, y, w))
    assert model.certificate_.primal == pytest.approx(value(model, X, y, w), rel=1e-10)
    assert verify(model, X, y, w).status == "unverified"


@pytest.mark.slow
def test_a_design_large_enough_to_stop_at_tol(model):
    X, y, w = sample(model, 3, 1100, 20)
    assert_brackets(model.fit(X, y, w).certificate_, optimum(model, X, y, w))
    assert_proven(model, X, y, w)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_conjugate_gradients_stand_in_for_a_factor(model, storage, monkeypatch):
    X, y, w = sample(model, 4, 200, 12)
    expected = clone(model).fit(X, y, w).certificate_.primal
    monkeypatch.setattr(newton_system, "MAX_ORDER", 1)
    assert_proven(model.fit(storage(X), y, w), X, y, w)
    assert_brackets(model.certificate_, expected)


@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.csc_matrix])
def test_empty_columns_change_nothing(model, storage):
    X, y, w = sample(model, 3)
    places, wide = [3, 40, 41, 700, 999], np.zeros((len(X), 1000))
    wide[:, places] = X
    narrow, wide = clone(model).fit(storage(X), y, w), storage(wide)
    for warm_start in (False, True):
        model.set_params(warm_start=warm_start).fit(wide, y, w)
        assert_proven(model, wide, y, w)
        assert_allclose(model.coef_[..., places], narrow.coef_, atol=1e-7)
        assert not np.delete(model.coef_, places, axis=-1).any()


def test_the_intercept_is_not_penalised(model):
    X, y, _ = sample(model, 7)
    expected = scores(clone(model).fit(X, y), X)
    assert_allclose(scores(model.fit(X + 1e5, y), X + 1e5), expected, atol=1e-5)
    assert_proven(model, X + 1e5, y)


AWKWARD = {
    "mixed-units": lambda X: X * np.logspace(-4, 4, X.shape[1]),
    "tiny": lambda X: X * 1e-7,
    "huge": lambda X: X * 1e6,
    "repeated-and-constant": lambda X: np.column_stack([X, X[:, 0], np.full(len(X), 7.0)]),
    "nearly-collinear": lambda X: X[:, :1] + 1e-4 * X,
    "zero": lambda X: 0 * X,
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_columns_end_optimal(model, kind):
    X, y, w = sample(model, 8)
    X = AWKWARD[kind](X)
    assert_proven(model.fit(X, y, w), X, y, w)


def test_verify_refuses_fewer_rows_than_the_dual_point_has(model):
    X, y, w = sample(model, 9)
    with pytest.raises(ValueError, match="other data"):
        verify(model.fit(X, y, w), X[1:], y[1:], w[1:])


@pytest.mark.parametrize("forge", [lambda a: 1e3 * a, lambda a: a + 1, lambda a: a * np.nan])
def test_no_dual_point_proves_a_wrong_model(model, forge):
    X, y, w = sample(model, 9)
    best = model.fit(X, y, w).certificate_.primal
    name = "multipliers_" if isinstance(model, LinearSVC) else "dual_point_"
    setattr(model, name, forge(getattr(model, name)))
    model.coef_ = model.coef_ / 2
    forged = verify(model, X, y, w)
    assert forged.status == "unverified"
    assert_brackets(forged, best)


@pytest.mark.slow
def test_a_warm_start_saves_steps_on_a_design_large_enough_to_stop_at_tol(model):
    X, y, _ = sample(model, 11, 2500, 10)
    cold = model.set_params(warm_start=True).fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ < cold
    assert_proven(model, X, y)
    X, y, _ = sample(model, 12, 2500, 10)
    assert_proven(model.fit(100 * X, y), 100 * X, y)


def test_an_unreachable_tol_ends():
    model = LinearSVR(C=1e9, tol=0)
    X, y, w = sample(model, 13, 300)
    with pytest.warns(ConvergenceWarning, match="stalled.*lower C"):
        model.fit(X * 1e6, y, w)
    assert model.certificate_.relative_gap < 1e-4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(C=0), "C must"),
        (LinearSVC(C=np.nan), "C must"),
        (LinearSVC(loss="log"), "loss must"),
        (LinearSVC(penalty="l1", loss="hinge"), "needs loss='squared_hinge'"),
        (LinearSVC(penalty="l1", dual=True), "needs dual=False"),
        (LinearSVC(multi_class="crammer_singer"), "multi_class must"),
        (LinearSVC(dual="yes"), "dual must"),
        (LinearSVR(C=np.inf), "C must"),
        (LinearSVR(epsilon=-1), "epsilon must"),
        (QuantileRegressor(quantile=1), "quantile must"),
        (QuantileRegressor(alpha=-1), "alpha must"),
        (QuantileRegressor(solver="simplex"), "solver must"),
        (QuantileRegressor(solver_options=3), "solver_options must"),
    ],
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample(model))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hinge", "hinge-dual", "median"])
def test_ctrl_c_ends_a_fit_and_leaves_the_model_usable(name):
    model = clone(MODELS[name])
    small = sample(model)
    clone(model).fit(*small)  # The signal must not arrive while Numba compiles.
    X, y, _ = sample(model, 0, 4000, 500)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            model.set_params(tol=1e-12).fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert not hasattr(model, "coef_")
    assert_proven(model.set_params(tol=1e-6).fit(*small), *small)
