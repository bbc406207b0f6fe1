import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dualfit import RidgeClassifier, RidgeClassifierCV, load, save, verify

pytestmark = pytest.mark.filterwarnings("error")

ALPHAS = [1000.0, 30.0, 0.1]
KINDS = ["two", "three", "labels"]


def data(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(45, 4)) * [1, 3, 0.3, 1]
    scores = X[:, :3] + rng.normal(size=(45, 3))
    y = {
        "two": np.where(scores[:, 0] > 0.4, "no", "yes"),
        "three": np.array([7, 2, 4])[scores.argmax(axis=1)],
        "labels": (scores[:, :2] > 0.4).astype(int),
    }[kind]
    return X, y, rng.uniform(0.5, 2, 45)


def assert_same_model(ours, theirs, X):
    for name in ("coef_", "intercept_"):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("params", [{}, {"fit_intercept": False}, {"class_weight": "balanced"}])
def test_agrees_with_scikit_learn_whose_model_it_verifies(kind, params, tmp_path):
    X, y, w = data(kind)
    w = None if "class_weight" in params else w  # scikit-learn balances rows, not their weights.
    ours = RidgeClassifier(2.0, **params).fit(sparse.csr_array(X), y, w)
    theirs = linear_model.RidgeClassifier(2.0, **params).fit(X, y, w)
    save(ours, tmp_path / "model")
    assert_same_model(load(tmp_path / "model"), theirs, X)
    assert verify(ours, X, y, w).status == verify(theirs, X, y, w).status == "optimal"
    theirs.coef_ *= 1.05
    assert verify(theirs, X, y, w).status == "unverified"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "params", [{"store_cv_results": True}, {"cv": 3}, {"cv": 3, "scoring": "f1_macro"}]
)
@pytest.mark.slow
def test_the_search_agrees_with_scikit_learn(kind, params):
    X, y, w = data(kind)
    w = None if "cv" in params else w  # Older versions do not weight a fold's score.
    ours = RidgeClassifierCV(ALPHAS, **params).fit(X, y, w)
    theirs = linear_model.RidgeClassifierCV(ALPHAS, **params).fit(X, y, w)
    assert (ours.alpha_, ours.best_score_) == pytest.approx((theirs.alpha_, theirs.best_score_))
    assert_same_model(ours, theirs, X)
    if "cv" not in params:
        assert_allclose(ours.cv_results_, theirs.cv_results_, strict=True)
    assert verify(theirs, X, y, w).status == "optimal"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_scorer_judges_the_classes_of_the_rows_left_out(kind):
    X, y, _ = data(kind)
    models = [linear_model.RidgeClassifier(alpha) for alpha in ALPHAS]
    found = [cross_val_predict(model, X, y, cv=LeaveOneOut()) for model in models]
    right = [(each == y).reshape(len(y), -1).all(axis=1).mean() for each in found]
    for scoring in ("accuracy", get_scorer("accuracy"), lambda model, X, y: model.score(X, y)):
        ours = RidgeClassifierCV(ALPHAS, scoring=scoring).fit(X, y)
        assert (ours.alpha_, ours.best_score_) == (ALPHAS[np.argmax(right)], max(right))


def test_a_scorer_of_ranks_sees_the_scores_left_out():
    X, y, _ = data("two")
    model = linear_model.RidgeClassifier(3.0)
    scores = cross_val_predict(model, X, y, cv=LeaveOneOut(), method="decision_function")
    ours = RidgeClassifierCV([3.0], scoring="roc_auc").fit(X, y)
    assert ours.best_score_ == pytest.approx(roc_auc_score(y, scores))


@pytest.mark.parametrize("kind", ["two", "three"])
def test_a_preprocessor_is_fitted_in_each_fold(kind):
    X, y, _ = data(kind)
    ours = RidgeClassifierCV(ALPHAS, cv=3, preprocessor=StandardScaler()).fit(X, y)
    steps = make_pipeline(StandardScaler(), linear_model.RidgeClassifier())
    theirs = GridSearchCV(steps, {"ridgeclassifier__alpha": ALPHAS}, cv=3).fit(X, y)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    assert verify(ours, X, y).status == "optimal"


@pytest.mark.parametrize("model", [RidgeClassifier(), RidgeClassifierCV()])
def test_a_class_weight_is_a_weight_on_its_rows(model):
    X, y, w = data("three")
    by_class = clone(model).set_params(class_weight={7: 3.0, 2: 0.0}).fit(X, y, w)
    by_row = clone(model).fit(X[y != 2], y[y != 2], (w * np.where(y == 7, 3, 1))[y != 2])
    assert_same_model(by_class, by_row, X)


def test_three_classes_in_shards():
    import dask.array as da

    X, y, w = data("three")
    lazy = [da.from_array(a, ((20, 25), *a.shape[1:])) for a in (X, y, w)]
    model = RidgeClassifier(class_weight="balanced")
    expected = clone(model).fit(X, y, w)
    assert_same_model(model.fit(*lazy), expected, X)
    assert_array_equal(model.predict(lazy[0]).compute(), expected.predict(X))
    assert verify(model, *lazy).status == "optimal"
    with pytest.raises(ValueError, match="one class for each row"):
        model.fit(lazy[0], data("labels")[1])


@pytest.mark.parametrize("model", [RidgeClassifier(), RidgeClassifierCV()])
def test_bad_targets(model):
    X, y, _ = data("labels")
    for params, bad, message in [
        ({}, X[:, 0], "Unknown label type"),
        ({}, 0 * y[:, 0], "at least 2 classes"),
        ({}, np.arange(90).reshape(45, 2) % 3, "1d array"),
        ({}, y[1:], "inconsistent numbers"),
        ({"class_weight": {0: 2}}, y, "multilabel y, class_weight must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(model).set_params(**params).fit(X, bad)
    with pytest.raises(ValueError, match="y has the classes"):
        verify(clone(model).fit(X, y[:, 0]), X, y[:, 0] + 1)
