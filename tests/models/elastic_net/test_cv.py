"""`LassoCV` and `ElasticNetCV`."""

import numpy as np
import pandas as pd
import pytest
from elastic_net_oracle import generated, optimum
from judge import assert_brackets
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dualfit
from dualfit import ElasticNet, ElasticNetCV, Lasso, LassoCV, verify

pytestmark = pytest.mark.filterwarnings("error")

# Tall data is reduced to its moments, and wide data is not.
SHAPES = [(200, 12), (30, 40)]
ALPHAS = np.geomspace(1, 0.01, 6)


def errors_by_hand(model, X, y, weights, folds):
    """The held-out error of a separate fit for each of `ALPHAS` and each fold."""

    def error(alpha, train, test):
        model.set_params(alpha=alpha).fit(X[train], y[train], weights[train])
        return np.average((model.predict(X[test]) - y[test]) ** 2, weights=weights[test])

    return [[error(alpha, *fold) for fold in folds] for alpha in ALPHAS]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"fit_intercept": False, "positive": True}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 1]}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.7], "alphas": ALPHAS[::-1]}),
    ],
)
def test_agrees_with_scikit_learn(name, options, shape):
    X, y, weights = generated(0, *shape)
    options = {"alphas": 10, "eps": 0.01, "cv": 3, "tol": 1e-11, "max_iter": 10**6} | options
    ours, theirs = (getattr(p, name)(**options).fit(X, y, weights) for p in (dualfit, linear_model))
    assert theirs.get_params().keys() <= ours.get_params().keys()
    for attribute in ("alphas_", "mse_path_", "alpha_", "coef_", "intercept_"):
        assert_allclose(
            getattr(ours, attribute), getattr(theirs, attribute), 1e-5, 1e-6, strict=True
        )
    assert getattr(ours, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)
    assert verify(ours, X, y, weights).status == verify(theirs, X, y, weights).status == "optimal"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "cv",
    [KFold(3, shuffle=True, random_state=0), ShuffleSplit(2, random_state=0), TimeSeriesSplit(2)],
)
@pytest.mark.parametrize("first_factor", [0, 2])
def test_errors_are_those_of_separate_fits(shape, stored, cv, first_factor):
    X, y, weights = generated(1, *shape)
    weights[::7], y[::7] = 0, 1e15
    X[:, 5], X[:, 6] = 3.0, X[:, 6] + 1e6
    options = {"penalty_factor": np.append([first_factor, np.inf], np.ones(shape[1] - 2))}
    model = ElasticNetCV(alphas=ALPHAS, cv=cv, tol=1e-9, **options).fit(stored(X), y, weights)
    expected = errors_by_hand(ElasticNet(tol=1e-9, **options), X, y, weights, list(cv.split(X)))
    assert_allclose(model.mse_path_, expected, rtol=1e-6)


def test_moments_of_dependent_columns():
    X, y, weights = generated(2, 200)
    X[:, 7:] = X[:, :5]
    model = ElasticNetCV(alphas=ALPHAS, cv=3).fit(X, y, weights)
    expected = errors_by_hand(ElasticNet(), X, y, weights, list(KFold(3).split(X)))
    assert_allclose(model.mse_path_, expected, rtol=1e-6)


def test_moments_give_way_where_their_rounding_would_show():
    X, _, weights = generated(2, 200)
    y = 1e7 * X[:, 0] + np.random.default_rng(0).normal(size=200)
    model = LassoCV(alphas=ALPHAS, cv=3).fit(X, y, weights)
    expected = errors_by_hand(Lasso(), X, y, weights, list(KFold(3).split(X)))
    assert_allclose(model.mse_path_, expected, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_final_fit_brackets_the_optimum(shape):
    X, y, weights = generated(3, *shape)
    model = ElasticNetCV(l1_ratio=[0.5, 0.9], alphas=20).fit(X, y, weights)
    assert_brackets(model.certificate_, optimum(ElasticNet(**model.best_params_), X, y, weights))
    assert model.best_score_ == pytest.approx(-model.mse_path_.mean(axis=-1).min())


def test_the_one_standard_error_rule():
    X, y, _ = generated(4, 60, 30)
    best, simple = (LassoCV(rule=rule).fit(X, y) for rule in ("best", "one_se"))
    means = best.mse_path_.mean(axis=1)
    limit = means.min() + best.mse_path_[means.argmin()].std(ddof=1) / np.sqrt(5)
    assert simple.alpha_ == best.alphas_[means <= limit].max() > best.alpha_
    assert_allclose(simple.coef_, Lasso(simple.alpha_).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_scoring_groups_and_a_preprocessor_agree_with_a_grid_search(scoring):
    X, y, _ = generated(5, 45, 30)
    # Selection outside the folds would give better scores than these.
    steps = [("select", SelectKBest(f_regression, k=8)), ("scale", StandardScaler())]
    options, groups = {"cv": GroupKFold(3), "scoring": scoring}, np.arange(45) % 7
    model = LassoCV(alphas=ALPHAS, preprocessor=Pipeline(steps), **options).fit(X, y, groups=groups)
    search = GridSearchCV(
        Pipeline([*steps, ("lasso", Lasso())]), {"lasso__alpha": ALPHAS}, **options
    )
    search.fit(X, y, groups=groups)
    assert_allclose(model.score_path_.mean(axis=1), search.cv_results_["mean_test_score"])
    assert_allclose(model.predict(X), search.predict(X))
    assert verify(model, X, y).status == "optimal"


def test_a_preprocessor_may_read_text_and_vary_in_width():
    X, y, _ = generated(6)
    table = pd.DataFrame({"x": X[:, 0], "kind": ["rare", *"abc" * 13]})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder="passthrough"
    )
    model = LassoCV(alphas=5, preprocessor=encoder).fit(table, y)
    assert (model.n_features_in_, len(model.coef_)) == (2, 5)
    assert verify(model, table, y).status == "optimal"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_y_does_not_change_the_choice(shape, unit):
    X, y, _ = generated(7, *shape)
    plain, scaled = (LassoCV(alphas=20).fit(X, y * factor) for factor in (1, unit))
    assert_allclose(scaled.predict(X) / unit, plain.predict(X))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"time_limit": 0}])
def test_a_fold_that_stops_short_warns(shape, limit):
    with pytest.warns(ConvergenceWarning) as caught:
        LassoCV(alphas=ALPHAS, **limit).fit(*generated(8, *shape))
    assert f"A fold of LassoCV ended with status '{next(iter(limit))}'" in str(caught[0].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "worst"}, "rule must be"),
        ({"scoring": "goodness"}, "scoring must be"),
        ({"cv": 41}, "cv=41 cannot split"),
        ({"l1_ratio": []}, "l1_ratio must be"),
        ({"l1_ratio": [0.5, 0]}, "no natural grid"),
        ({"preprocessor": "scale"}, "preprocessor must be"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ElasticNetCV(**options).fit(*generated(0))
