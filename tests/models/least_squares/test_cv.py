import numpy as np
import pytest
from linear_oracle import exact, exact_fit, plain_data
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dualfit import Ridge, RidgeCV, verify
from dualfit.models.base.linear import factors
from dualfit.models.least_squares.solvers import ridge_path

pytestmark = pytest.mark.filterwarnings("error")

ALPHAS = [10.0, 0.01, 300.0, 1.0]


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(ridge_path, "_MOST_ROWS", 7)


@pytest.mark.parametrize(
    "params",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "fit_intercept": False},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"cv": 3},
        {"cv": 3, "scoring": "neg_mean_squared_error"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("width", "targets"), [(5, None), (5, 1), (5, 3), (40, None), (40, 3)])
def test_attributes_match_scikit_learn(width, targets, params):
    X, y, w = plain_data(0, 25, width, targets)
    theirs = linear_model.RidgeCV(ALPHAS, **params).fit(X, y, w)
    ours = RidgeCV(ALPHAS, **params).fit(sparse.csr_array(X), y, w)
    for key in (key for key in vars(theirs) if key.endswith("_")):
        assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key)), key
        assert_allclose(getattr(ours, key), getattr(theirs, key), 1e-7, 1e-9, err_msg=key)
    assert verify(ours, X, y, w).status == verify(theirs, X, y, w).status == "optimal"


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_an_alpha_for_each_target(scoring):
    X, y, w = plain_data(0, targets=3)
    y[:, 1] = np.random.default_rng(0).normal(size=len(y))
    params = {"alphas": ALPHAS, "scoring": scoring, "alpha_per_target": True}
    ours, theirs = (kind(**params).fit(X, y, w) for kind in (RidgeCV, linear_model.RidgeCV))
    assert np.ptp(ours.alpha_)
    for key in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, key), getattr(theirs, key), err_msg=key)
    assert verify(ours, X, y, w).status == "optimal"


@pytest.mark.parametrize("shape", [(12, 4), (6, 5), (6, 8)], ids=str)
def test_leave_one_out_is_exact_for_columns_of_any_size(shape):
    X, y, w = plain_data(1, *shape)
    X = X * np.geomspace(1e-4, 1e7, shape[1])
    X[:, 0] += 1e3
    alphas = [1e-9, 1e-2, 1e12]
    found = RidgeCV(alphas, store_cv_results=True).fit(X, y, w).cv_results_
    for (row, k), error in np.ndenumerate(found):
        terms = exact_fit(X, y, w * (np.arange(len(y)) != row), alphas[k])
        residual = float(exact(y[row]) - terms[0] - exact(X[row]) @ terms[1:])
        assert error == pytest.approx(w[row] * residual**2, rel=1e-6)


def test_rows_of_weight_zero_take_no_part():
    X, y, w = plain_data(2)
    w[::4], y[::4] = 0, 1e6
    model = RidgeCV(ALPHAS, store_cv_results=True).fit(X, y, w)
    without = RidgeCV(ALPHAS, store_cv_results=True).fit(X[w > 0], y[w > 0], w[w > 0])
    assert_allclose(model.cv_results_[w > 0], without.cv_results_)
    assert model.best_score_ == pytest.approx(-model.cv_results_.mean(axis=0).min())


def test_one_standard_error_rule():
    X, y, _ = plain_data(3)
    alphas = np.geomspace(0.01, 100, 60)
    model = RidgeCV(alphas, rule="one_se", store_cv_results=True).fit(X, y)
    errors = model.cv_results_
    best = errors.mean(axis=0).argmin()
    limit = errors[:, best].mean() + errors[:, best].std(ddof=1) / np.sqrt(len(y))
    assert model.alpha_ == alphas[errors.mean(axis=0) <= limit].max() > alphas[best]
    assert model.best_params_ == {"alpha": model.alpha_}


@pytest.mark.parametrize("cv", [None, GroupKFold(3)], ids=str)
def test_the_preprocessor_is_fitted_inside_each_fold(cv):
    X, y, _ = plain_data(4, 15)
    groups, scoring = cv and np.arange(15) % 5, "neg_mean_squared_error"
    model = RidgeCV(ALPHAS, cv=cv, scoring=scoring, preprocessor=StandardScaler())
    model.fit(X, y, groups=groups)
    pipeline, grid = make_pipeline(StandardScaler(), linear_model.Ridge()), {"ridge__alpha": ALPHAS}
    search = GridSearchCV(pipeline, grid, cv=cv or LeaveOneOut(), scoring=scoring)
    search.fit(X, y, groups=groups)
    assert model.best_score_ == pytest.approx(search.best_score_)
    assert_allclose(model.predict(X), search.predict(X))
    assert verify(model, X, y).status == "optimal"


@pytest.mark.parametrize("most", [0, 4000])
def test_folds_with_no_penalty_or_no_factor(monkeypatch, most):
    X, y, _ = plain_data(5, 60, 20)
    X[np.abs(X) < 2] = 0
    expected = GridSearchCV(Ridge(), {"alpha": [0.0, *ALPHAS]}, cv=3).fit(X, y)
    monkeypatch.setattr(factors, "MAX_FACTORED_COLUMNS", most)
    model = RidgeCV([0.0, *ALPHAS], cv=3, tol=1e-14).fit(sparse.csr_array(X), y)
    assert model.solver_ == ("direct" if most else "lsmr")
    assert model.best_params_ == expected.best_params_
    assert model.best_score_ == pytest.approx(expected.best_score_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alphas": [1, 0]}, r"alphas\[1\] must be"),
        ({"alphas": []}, "alphas must be"),
        ({"cv": 3, "store_cv_results": True}, "incompatible"),
        ({"cv": 3, "alpha_per_target": True}, "incompatible"),
        ({"scoring": "r2", "rule": "one_se"}, "needs cv"),
        ({"scoring": "best"}, "scoring must be"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**params).fit(*plain_data(6))


def test_leave_one_out_on_wide_data_ends_with_a_direct_solve():
    rng = np.random.default_rng(0)
    model = RidgeCV().fit(rng.normal(size=(10, 5000)), rng.normal(size=10))
    assert (model.solver_, model.certificate_.status) == ("direct", "optimal")
