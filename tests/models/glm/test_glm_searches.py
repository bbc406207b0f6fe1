"""The searches beside scikit-learn's, and beside single fits to each fold."""

import numpy as np
import pandas as pd
import pytest
from glm_oracle import sample
from numpy.testing import assert_allclose
from shared_names import HAS_LAYOUTS
from sklearn import linear_model, metrics
from sklearn.model_selection import GroupKFold, KFold

import dualfit
from dualfit import LogisticRegressionCV, TweedieRegressorCV, verify

FOLDS = list(KFold(3).split(np.zeros(150)))


@pytest.mark.slow
@pytest.mark.skipif(not HAS_LAYOUTS, reason="scikit-learn 1.7 scores each class by itself")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize(
    "params",
    [
        {"use_legacy_attributes": True, "class_weight": "balanced"},
        {"use_legacy_attributes": False, "scoring": "neg_log_loss", "fit_intercept": False},
        {"use_legacy_attributes": True, "l1_ratios": [0.2, 1], "scoring": "neg_brier_score"},
        {"use_legacy_attributes": False, "l1_ratios": np.array([0.2, 0.9]), "refit": False},
    ],
    ids=["legacy", "new", "ratios", "averaged"],
)
def test_the_attributes_are_scikit_learns(family, params):
    X, y, weights, _ = sample(family)
    y, solver = np.array([0, 1, -5])[y], "saga" if "l1_ratios" in params else "newton-cg"
    params = params | {"Cs": [0.1, 0.3, 3], "cv": 3, "tol": 1e-10, "max_iter": 10**5}
    ours = LogisticRegressionCV(**params).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(solver=solver, **params).fit(X, y, weights)
    for name, expected in vars(theirs).items():
        found = getattr(ours, name)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
        assert np.shape(found) == np.shape(expected), name
        if name.endswith("_") and np.asarray(expected).dtype.kind == "f":
            assert_allclose(found, expected, atol=1e-4, err_msg=name)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)
    assert ours.certificate_.status == ("optimal" if ours.refit else "unverified")
    assert verify(ours, X, y, weights).primal == pytest.approx(ours.certificate_.primal)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.4), ("gamma", 2)])
def test_weights_and_offsets_follow_their_rows_into_the_folds(family, power, scoring):
    X, y, w, offset = sample(family)
    params = {"power": power, "tol": 1e-12}
    search = TweedieRegressorCV(l1_ratio=[0, 1], alphas=4, cv=FOLDS, scoring=scoring, **params)
    search.fit(X, y, w, offset)
    for ratio, place, fold in [(0, 1, 0), (1, 1, 2), (1, 3, 1)]:
        (train, test), alpha = FOLDS[fold], search.alphas_[ratio, place]
        model = dualfit.TweedieRegressor(alpha=alpha, l1_ratio=ratio, **params)
        model.fit(X[train], y[train], w[train], offset[train])
        pair = y[test], model.predict(X[test], offset[test])
        error = metrics.mean_tweedie_deviance(*pair, sample_weight=w[test], power=power)
        error = metrics.mean_absolute_error(*pair, sample_weight=w[test]) if scoring else error
        assert search.score_path_[ratio, place, fold] == pytest.approx(-error, rel=1e-5)
    assert search.best_score_ == search.score_path_.mean(axis=2).max()
    final = dualfit.TweedieRegressor(**params, **search.best_params_).fit(X, y, w, offset)
    assert_allclose(search.predict(X, offset), final.predict(X, offset), rtol=1e-8)
    assert verify(search, X, y, w, offset=offset).status == "optimal"


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_every_kind_of_scorer_sees_a_classifiers_offset(family):
    X, y, _, offset = sample(family)
    (train, test), Cs = FOLDS[0], [3.0, 0.1]
    model = dualfit.LogisticRegression(C=0.1).fit(X[train], y[train], offset=offset[train])
    expected = -metrics.log_loss(y[test], model.predict_proba(X[test], offset[test]))
    for scoring in ("neg_log_loss", metrics.get_scorer("neg_log_loss")):
        search = LogisticRegressionCV(Cs=Cs, cv=FOLDS, scoring=scoring, tol=1e-12)
        assert search.fit(X, y, offset=offset).scores_[1][0, 1] == pytest.approx(expected, 1e-5)
        own = metrics.log_loss(y, search.predict_proba(X, offset))
        assert search.score(X, y, offset=offset) == pytest.approx(-own)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_preprocessor_is_fitted_in_each_fold_and_its_columns_are_named(family):
    X, y, *_ = sample(family)
    table = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b"), "z": X[:, 2]})
    table.loc[0, "kind"] = "rare"
    params = {"preprocessor": dualfit.TableEncoder(), "penalty_factor": {"z": np.inf}, "cv": FOLDS}
    search = (
        LogisticRegressionCV(Cs=3, l1_ratios=[1], **params)
        if family == "binomial"
        else TweedieRegressorCV(power=1, alphas=3, l1_ratio=1, **params)
    ).fit(table, y)
    coef = dict(zip(search.preprocessor_.get_feature_names_out(), search.coef_.flat, strict=True))
    assert coef["z"] == 0 != coef["size"]
    assert search.predict(table).shape == y.shape
    assert verify(search, table, y).status == "optimal"
    assert verify(search, table, y[::-1]).status == "unverified"


def test_one_standard_error_chooses_a_stronger_penalty_and_groups_reach_the_splitter():
    X, y, *_ = sample("binomial", columns=30)
    search = LogisticRegressionCV(Cs=40, penalty="l1", scoring="neg_log_loss", cv=GroupKFold(5))
    best = search.fit(X, y, groups=np.arange(150) // 10).C_[0]
    scores = search.scores_[1]
    error = scores[:, scores.mean(axis=0).argmax()].std(ddof=1) / 5**0.5
    close = search.Cs_[scores.mean(axis=0) >= scores.mean(axis=0).max() - error]
    search.set_params(rule="one_se").fit(X, y, groups=np.arange(150) // 10)
    assert search.C_[0] == close.min() < best
    assert verify(search, X, y).status == "optimal"


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_fold_may_lack_a_class(l1_ratio):
    X, y, *_ = sample("multinomial")
    y[50:][y[50:] == 2] = 0
    search = LogisticRegressionCV(Cs=2, l1_ratios=[l1_ratio], cv=FOLDS, scoring="neg_log_loss")
    assert np.isfinite(search.fit(X, y).scores_[2]).all()
    assert search.certificate_.status == "optimal"


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (LogisticRegressionCV(Cs=[1, 0]), "Cs must be"),
        (LogisticRegressionCV(Cs=0.5), "Cs must be"),
        (LogisticRegressionCV(penalty="elasticnet"), "l1_ratios must be"),
        (LogisticRegressionCV(l1_ratios=[2]), "l1_ratios must be"),
        (LogisticRegressionCV(scoring="luck"), "scoring must be"),
        (LogisticRegressionCV(Cs=2, refit=False, rule="one_se"), "refit=False"),
        (TweedieRegressorCV(l1_ratio=[]), "l1_ratio must be"),
        (TweedieRegressorCV(power=2), "needs targets that are positive"),
        (TweedieRegressorCV(power=1, cv=FOLDS), "training rows of a fold: y has no positive"),
    ],
)
def test_bad_input_is_named(search, message):
    with pytest.raises(ValueError, match=message):
        search.fit(sample("binomial")[0], np.arange(150) // 120)
