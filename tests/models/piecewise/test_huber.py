import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from dualfit import HuberRegressor, LinearRegression, QuantileRegressor, verify

pytestmark = pytest.mark.filterwarnings("error")


def data(seed=0, rows=60, width=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    fitted = X @ rng.normal(size=width) + 1
    return X, fitted, fitted + rng.standard_t(1.5, rows), rng.uniform(0.2, 3, rows)


def optimum(model, X, y, w):
    """Clarabel's, with each residual split into a squared part and an absolute one."""
    import cvxpy as cp

    beta, b, scale, far = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(), cp.Variable(len(y))
    near = cp.multiply(np.sqrt(w), y - X @ beta - model.fit_intercept * b - far)
    loss = w.sum() * scale + cp.quad_over_lin(near, scale) + 2 * model.epsilon * w @ cp.abs(far)
    problem = cp.Problem(cp.Minimize(loss + model.alpha * cp.sum_squares(beta)))
    return problem.solve(cp.CLARABEL)


def objective(model, X, y, w):
    r, edge = np.abs(y - model.predict(X)), model.epsilon * model.scale_
    near = r < edge
    loss = 2 * model.epsilon * r - model.epsilon * edge
    loss[near] = r[near] ** 2 / model.scale_
    return w @ (model.scale_ + loss) + model.alpha * model.coef_ @ model.coef_


@pytest.mark.parametrize("shape", [(60, 4), (20, 14), (12, 40)])
@pytest.mark.parametrize(
    "params",
    [
        {"alpha": 0.1},
        {"alpha": 0, "epsilon": 2.0},
        {"alpha": 0, "epsilon": 1.0},
        {"alpha": 30.0, "epsilon": 1.02, "fit_intercept": False},
    ],
)
def test_the_bounds_hold_clarabels_optimum(shape, params):
    X, _, y, w = data(1, *shape)
    model = HuberRegressor(**params).fit(X, y, w)
    best = optimum(model, X, y, w)
    assert model.certificate_.status == verify(model, X, y, w).status == "optimal"
    for value in (model.certificate_.primal, objective(model, X, y, w)):
        assert value == pytest.approx(best, rel=2e-6, abs=1e-7)
    model.set_params(max_iter=0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        short = model.fit(X, y, w).certificate_
    assert short.dual - 1e-7 <= best < short.primal == pytest.approx(objective(model, X, y, w))


def test_no_dual_point_gives_a_bound_above_the_optimum():
    X, _, y, w = data(2)
    rng = np.random.default_rng(0)
    for alpha in (0, 5.0):
        model = HuberRegressor(alpha=alpha).fit(X, y, w)
        best, u = optimum(model, X, y, w), model.dual_point_
        for wrong in (1.1 * u, u + 0.01, 9 * np.sign(u), u + 0.1 * rng.normal(size=60), u * np.nan):
            other = copy.copy(model)
            other.dual_point_ = wrong
            assert verify(other, X, y, w).dual <= best * (1 + 1e-8)
        model.scale_ *= 1.05
        assert verify(model, X, y, w).status == "unverified"


def test_agrees_with_scikit_learn_where_that_converges():
    X, _, y, w = data(3, 200)
    ours, theirs = HuberRegressor().fit(X, y, w), linear_model.HuberRegressor().fit(X, y, w)
    for name in ("coef_", "intercept_", "scale_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-3)
    assert_array_equal(ours.outliers_, theirs.outliers_)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_units_change_no_prediction(store):
    X, _, y, w = data(4, 300, 30)
    expected = HuberRegressor(alpha=0).fit(X, y, w).predict(X)
    raw = store(np.c_[X, X[:, 0]] * np.geomspace(1e-6, 1e6, 31) + 1e3 * (np.arange(31) > 20))
    model = HuberRegressor(alpha=0).fit(raw, 1e5 * y, w)
    assert_allclose(model.predict(raw), 1e5 * expected, atol=0.1)
    assert HuberRegressor().fit(raw, 1e5 * y, w).certificate_.status == "optimal"


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("size", "alpha"), [(1e15, 1e-4), (1, 1e-40)])
def test_a_penalty_below_rounding_is_certified_as_none(store, size, alpha):
    X, _, y, w = data(8)
    model = HuberRegressor(alpha=alpha).fit(store(size * X), y, w)
    assert_allclose(size * model.coef_, HuberRegressor(alpha=0).fit(X, y, w).coef_, 1e-7)


@pytest.mark.parametrize("alpha", [0, 1e-4])
@pytest.mark.parametrize("wrong", [0, 12])
def test_the_scale_is_zero_if_most_rows_lie_on_a_plane(alpha, wrong):
    X, fitted, y, _ = data(5)
    outliers = np.arange(60) < wrong
    model = HuberRegressor(alpha=alpha).fit(X, np.where(outliers, y, fitted))
    assert model.scale_ < 1e-8
    assert_allclose(model.predict(X), fitted, atol=1e-8)
    assert_array_equal(model.outliers_, outliers)


def test_the_ends_of_epsilon_are_absolute_and_squared_errors():
    X, _, y, w = data(6)
    for epsilon, other in [(1, QuantileRegressor(alpha=0)), (1e300, LinearRegression())]:
        model = HuberRegressor(alpha=0, epsilon=epsilon).fit(X, y, w)
        assert_allclose(model.predict(X), other.fit(X, y, w).predict(X), atol=1e-6)


def test_nearly_dependent_columns():
    """Powers of x and Legendre's polynomials span the same functions."""
    x = np.linspace(-1, 1, 60)
    y, model = data(9)[2], HuberRegressor(alpha=0, max_iter=300)
    expected = model.fit(np.polynomial.legendre.legvander(x, 8)[:, 1:], y).certificate_.primal
    powers = (x[:, None] + 3) ** np.arange(1, 9)
    assert model.fit(powers, y).certificate_.primal == pytest.approx(expected, rel=1e-6)


def test_nists_polynomial_of_degree_ten(data_dir):
    y, x = np.loadtxt(data_dir / "nist" / "Filip.dat", skiprows=60).T
    model = HuberRegressor(alpha=0, max_iter=300).fit(x[:, None] ** np.arange(1, 11), y)
    best = optimum(model, np.polynomial.legendre.legvander((x + 6) / 3, 10)[:, 1:], y, 0 * y + 1)
    assert model.certificate_.primal == pytest.approx(best, rel=2e-6)


def test_a_fit_that_must_follow_gross_outliers():
    X, fitted, _, _ = data(7, 20, 17)
    model = HuberRegressor(alpha=0, epsilon=1.1).fit(X, y := fitted + 1e8 * (np.arange(20) < 4))
    assert model.certificate_.primal / 1e8 == pytest.approx(
        optimum(model, X, y / 1e8, np.ones(20)), rel=1e-6
    )


@pytest.mark.parametrize("y", [[0.0] * 3, [5.0] * 3, [1.0, 1.0, 9.0]])
def test_constant_columns_and_targets(y):
    model = HuberRegressor().fit(np.ones((3, 2)), y)
    assert_allclose(model.predict([[1, 1]]), y[0], atol=1e-5)


@pytest.mark.parametrize("params", [{"epsilon": 0.9}, {"epsilon": np.inf}, {"alpha": -1}])
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        HuberRegressor(**params).fit(*data()[:2])
