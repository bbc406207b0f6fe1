"""Where float64 runs out, a fit still tells the truth, ends, or refuses its input."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from dualfit import (
    SVR,
    ElasticNet,
    KernelRidge,
    Lasso,
    LassoCV,
    LinearRegression,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    QuantileRegressor,
    RidgeCV,
    verify,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
exact = np.vectorize(Fraction, otypes=[object])


def plane(seed, offset=0.0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 4))
    y = X @ rng.normal(size=4) + noise * rng.normal(size=12)
    return X + offset * rng.normal(size=4), y


def exact_objective(model, X, y):
    beta = exact(model.coef_)
    r = exact(y) - exact(X) @ beta - Fraction(np.sum(model.intercept_))
    if isinstance(model, LinearSVR):
        return beta @ beta / 2 + Fraction(model.C) * np.abs(r).sum()
    loss = r @ r if isinstance(model, Lasso) else np.abs(r).sum()
    return loss / (2 * len(y)) + Fraction(model.alpha) * np.abs(beta).sum()


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        Lasso(1e-9),
        Lasso(0),
        QuantileRegressor(alpha=1e-7),
        QuantileRegressor(alpha=0),
        LinearSVR(C=1e6),
    ],
    ids=str,
)
def test_the_gap_counts_the_rounding_of_an_intercept_far_from_zero(model, storage):
    for seed in range(8):
        X, y = plane(seed, offset=10.0 ** (6 + seed / 2), noise=1e-4)
        fitted = model.fit(storage(X), y).certificate_
        checked = verify(model, storage(X), y)
        truth = float(exact_objective(model, X, y))
        assert fitted.primal == pytest.approx(truth, rel=1e-9, abs=0)
        assert checked.primal == pytest.approx(truth, rel=1e-9, abs=0)
        assert (fitted.status == "optimal") == (checked.status == "optimal")


@pytest.mark.parametrize("unit", [1e-170, 1e170, 1e300])
@pytest.mark.parametrize(
    "model",
    [ElasticNet(0), LassoCV(), RidgeCV(), LinearSVR(), SVR(), SVR(kernel="linear"), NuSVR()],
    ids=str,
)
def test_targets_whose_squares_leave_float64_are_refused(model, unit):
    X, y = plane(0)
    with pytest.raises(ValueError, match="size of y"):
        model.fit(X, y * unit)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_lasso_refuses_a_column_whose_squares_leave_float64(unit):
    X, y = plane(0)
    with pytest.raises(ValueError, match=r"X\[:, 2\]"):
        Lasso(1e-200).fit(X * [1, 1, unit, 1], y)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_one_class_fit_ends_where_its_optimum_is_zero(kernel):
    X = np.array([[-2, -1], [-1, -1], [-1, -2], [1, 1], [1, 2], [2, 1]])
    model = OneClassSVM(kernel=kernel, gamma=1, max_iter=20_000).fit(X)
    assert model.certificate_.status in ("optimal", "stalled")
    assert abs(model.certificate_.primal) < 1e-9


@pytest.mark.parametrize("C", [1e-320, 1e308])
def test_a_cost_at_the_ends_of_float64_is_refused(C):
    with pytest.raises(ValueError, match="C times the largest weight"):
        LinearSVR(C=C).fit(*plane(0))


@pytest.mark.parametrize("power", range(-80, -39, 5))
def test_a_kernel_that_alpha_drowns_is_still_convex(power):
    for seed in range(3):
        X, y = plane(seed)
        assert KernelRidge().fit(X * 10.0**power, y).certificate_.status == "optimal"


@pytest.mark.parametrize(
    ("model", "noise"),
    [(LinearRegression(), 1e-6), (Lasso(1e-14), 1e-6), (QuantileRegressor(alpha=0), 1e-2)],
    ids=str,
)
def test_coefficients_give_way_to_an_intercept_that_float64_cannot_hold(model, noise):
    for seed in range(4):
        X, y = plane(seed, offset=1e9, noise=0.0)
        y = (X - X[0]) @ [1.0, -2, 3, 0.5] + noise * np.sin(np.arange(12))
        assert model.fit(X, y).certificate_.status == "optimal"
        assert verify(model, X, y).status == "optimal"


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [NuSVC, NuSVR])
def test_a_linear_nu_svm_does_not_depend_on_the_origin(kind, storage):
    X, y = plane(1)
    X, y = (X * 64).round() / 64, (y > np.median(y)) * 1
    near, far = kind(kernel="linear").fit(X, y), kind(kernel="linear").fit(storage(X + 1e9), y)
    assert far.certificate_.status == verify(far, storage(X + 1e9), y).status == "optimal"
    assert far.certificate_.primal == pytest.approx(near.certificate_.primal, rel=2e-4)
    assert far.predict(storage(X + 1e9)) == pytest.approx(near.predict(X), abs=1e-3)
    far.intercept_ += 0.5
    assert verify(far, storage(X + 1e9), y).status == "unverified"
