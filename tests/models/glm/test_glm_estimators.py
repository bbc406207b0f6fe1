"""The generalised linear models beside scikit-learn's, on Dask, and on bad input."""

import dask.array as da
import numpy as np
import pytest
from glm_oracle import FAMILIES, estimator, sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

import dualfit
from dualfit import verify


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize(
    "params", [{}, {"C": 0.01, "class_weight": "balanced"}, {"fit_intercept": False}, {"C": np.inf}]
)
@pytest.mark.filterwarnings("ignore:Setting penalty=None")
def test_logistic_regression_is_scikit_learns(family, params):
    X, y, w, _ = sample(family)
    y = np.array(["b", "c", "a"])[y]
    ours = dualfit.LogisticRegression(**params).fit(X, y, w)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **params).fit(X, y, w)
    for name in ("coef_", "intercept_"):
        assert getattr(ours, name).shape == getattr(theirs, name).shape
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.score(X, y, w) == theirs.score(X, y, w)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("power", "link"),
    [
        (0, "auto"),
        (1, "auto"),
        (1.3, "log"),
        (2, "auto"),
        (3, "auto"),
        (0, "log"),
        (-1, "log"),
        (1, "identity"),
        (0.5, "auto"),
    ],
)
def test_tweedie_regression_is_scikit_learns(power, link):
    X, y, w, _ = sample("gamma")
    y, params = y + 3, {"power": power, "link": link, "alpha": 0.3}
    ours = dualfit.TweedieRegressor(**params).fit(X, y, w)
    theirs = linear_model.TweedieRegressor(tol=1e-12, max_iter=1000, **params).fit(X, y, w)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert ours.score(X, y, w) == pytest.approx(theirs.score(X, y, w), abs=1e-6)
    convex = (1 <= power <= 2 and link != "identity") or (power, link) == (0, "auto")
    status = "optimal" if convex else "nonconvex"
    assert ours.certificate_.status == verify(ours, X, y, w).status == status


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_the_identity_link_keeps_its_means_positive(seed):
    X, y, _, _ = sample("poisson", seed)
    model = dualfit.TweedieRegressor(power=1, link="identity", alpha=0).fit(X, y)
    assert model.predict(X).min() > 0
    assert verify(model, X, y).primal == pytest.approx(model.certificate_.primal)
    assert 0 < model.score(X, y) < 1


def test_a_nonconvex_fit_warns():
    X, y, _, _ = sample("gamma")
    with pytest.warns(ConvergenceWarning, match="log link with a power from 1 to 2"):
        dualfit.TweedieRegressor(power=3).fit(X, y)


def test_the_older_penalty_argument_decides():
    X, y, _, _ = sample("binomial")
    free = dualfit.LogisticRegression(C=np.inf).fit(X, y)
    assert_array_equal(dualfit.LogisticRegression(None).fit(X, y).coef_, free.coef_)
    with pytest.warns(UserWarning, match=r"penalty='l2' ignores l1_ratio=0\.5"):
        ridge = dualfit.LogisticRegression("l2", l1_ratio=0.5).fit(X, y)
    assert_array_equal(ridge.coef_, dualfit.LogisticRegression(l1_ratio=None).fit(X, y).coef_)


def test_an_exposure_is_a_rate_with_weights():
    X, y, exposure, _ = sample("poisson")
    counts = dualfit.PoissonRegressor(alpha=0).fit(X, y, offset=np.log(exposure))
    rates = dualfit.PoissonRegressor(alpha=0).fit(X, y / exposure, exposure)
    assert_allclose(counts.predict(X, np.log(exposure)), exposure * rates.predict(X), rtol=1e-10)
    score = counts.score(X, y, offset=np.log(exposure))
    assert score == pytest.approx(rates.score(X, y / exposure, exposure))
    assert verify(counts, X, y).status == "unverified"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_shards_give_the_fit_in_memory(family, alpha):
    X, y, w, offset = sample(family)
    w[:20] = 0
    lazy = [da.from_array(a, ((20, 70, 60), *a.shape[1:])) for a in (X, y, w, offset)]
    expected = estimator(family, alpha, w.sum()).fit(X, y, w, offset)
    model = estimator(family, alpha, w.sum()).fit(*lazy)
    assert model.certificate_.status == verify(model, *lazy[:3], offset=lazy[3]).status == "optimal"
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    found = getattr(model, method)(lazy[0], lazy[3])
    assert_allclose(found.compute(), getattr(expected, method)(X, offset), rtol=1e-7)
    assert model.score(*lazy) == pytest.approx(expected.score(X, y, w, offset))


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_shards_show_a_separation(family):
    X, y, _, _ = sample(family)
    X = np.c_[X, (y == 1) & (X[:, 0] > 1)]
    with pytest.warns(ConvergenceWarning, match="The column 5 can predict"):
        dualfit.LogisticRegression(C=np.inf).fit(da.from_array(X, (60, 6)), da.from_array(y, 60))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("name", "y", "offset", "message"),
    [
        ("PoissonRegressor", [1, 0, 2, -1], None, r"0 or more, but y\[3\] is -1"),
        ("PoissonRegressor", [0, 0, 0, 0], None, "no positive value"),
        ("GammaRegressor", [1, 2, 0, 1], None, r"y\[2\] is 0\. For amounts that may be 0"),
        ("PoissonRegressor", [1, 0, 2, 1], [0, 0, 0], r"offset has shape \(3,\)"),
        ("PoissonRegressor", [1, 0, 2, 1], [0, 0, -np.inf, 0], r"offset\[2\] is -inf"),
        ("LogisticRegression", [1, 1, 1, 1], None, "at least 2 classes"),
        ("LogisticRegression", [0, 1, 2, 1], [0, 0, 0, 0], "each of 3 classes"),
    ],
)
def test_bad_input_is_named(name, y, offset, message, lazy):
    X = np.arange(4.0)[:, None]
    with pytest.raises(ValueError, match=message):
        getattr(dualfit, name)().fit(da.from_array(X, 2) if lazy else X, y, offset=offset)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("size", [30, 3000])
def test_huge_offsets_give_a_certified_fit_or_an_error(family, size):
    X, y, w, offset = sample(family)
    model = estimator(family, 0.01, w.sum())
    if family == "tweedie" and size == 3000:  # No model brings both exponentials into range.
        with pytest.raises(ValueError, match="must be a logarithm"):
            model.fit(X, y, w, 3 * size * offset)
    else:
        assert model.fit(X, y, w, size * offset).certificate_.status == "optimal"


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_loss_that_underflows_proves_nothing(l1_ratio):
    X, y, offset = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1], [-800.0, 900.0, -850.0, 950.0]
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = dualfit.LogisticRegression(l1_ratio=l1_ratio).fit(X, y, offset=offset)
    assert verify(model, X, y, offset=offset).status == "unverified"
    with pytest.warns(ConvergenceWarning, match="stalled"):
        dualfit.glm_path(X, y, family="binomial", l1_ratio=l1_ratio, alphas=[1, 0.1], offset=offset)


def test_a_prediction_beyond_float64_warns():
    model = dualfit.PoissonRegressor(alpha=0).fit([[0.0], [1.0]], [1, 3])
    with pytest.warns(RuntimeWarning, match="too large for float64"):
        assert model.predict([[1e4]]) == np.inf


def test_other_models_take_no_offset():
    X, y, _, offset = sample("gaussian")
    with pytest.raises(ValueError, match="takes none"):
        verify(dualfit.Ridge().fit(X, y), X, y, offset=offset)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_the_intercepts_of_several_classes_sum_to_zero_under_any_penalty(l1_ratio):
    rng = np.random.default_rng(0)
    X = 5 + rng.normal(size=(60, 3))
    y = (X * [1, 2, 3] - [5, 10, 15] + rng.normal(size=X.shape)).argmax(axis=1)
    model = dualfit.LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    assert model.intercept_.sum() == pytest.approx(0, abs=1e-12)
