"""Labelled parameters, the user's own kernel, and samples that miss a class."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.ensemble import BaggingClassifier
from sklearn.preprocessing import OneHotEncoder

import dualfit as df

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning")]


def frame():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)), columns=list("abc"))
    return X, X.sum(axis=1)


@pytest.mark.parametrize(
    "factors",
    [pd.Series({"c": np.inf, "a": 2, "b": 1}), {"c": np.inf, "a": 2}, {2: np.inf, 0: 2}],
    ids=["series", "names", "positions"],
)
def test_a_labelled_penalty_factor_goes_by_its_labels(factors, tmp_path):
    X, y = frame()
    listed = [2, 1, np.inf]
    for kind, options in ((df.Lasso, {"alpha": 0.1}), (df.ElasticNetCV, {"alphas": 5})):
        model = kind(penalty_factor=factors, **options).fit(X, y)
        assert_allclose(model.coef_, kind(penalty_factor=listed, **options).fit(X, y).coef_)
        df.save(model, tmp_path / "model")
        assert df.verify(df.load(tmp_path / "model"), X, y).status == "optimal"
    paths = [df.lasso_path(X, y, alphas=3, penalty_factor=f)[1] for f in (factors, listed)]
    assert_allclose(*paths)


def test_labels_name_a_preprocessors_columns_even_where_a_fold_lacks_one():
    X = pd.DataFrame({"k": ["rare", *"bc" * 20]})
    y = X.k.map({"rare": 9.0, "b": 1.0, "c": -1.0})
    encoder = OneHotEncoder(handle_unknown="ignore")
    search = df.LassoCV(preprocessor=encoder, penalty_factor={"k_rare": 0, "k_b": np.inf})
    assert search.fit(X, y).penalty_factor_.tolist() == [np.inf, 1, 0]
    assert search.coef_[0] == 0


def test_labels_that_name_no_column():
    X, y = frame()
    with pytest.raises(ValueError, match=r"\['d'\], which are not columns"):
        df.Lasso(penalty_factor={"a": 1, "d": 0}).fit(X, y)
    with pytest.raises(ValueError, match="have no names"):
        df.Lasso(penalty_factor={"a": 0}).fit(X.to_numpy(), y)
    with pytest.warns(UserWarning, match="its own order"):
        model = df.Lasso(0.1, penalty_factor=X.std() * [1, 1, np.inf]).fit(X.to_numpy(), y)
    assert model.coef_[2] == 0


COUNTS = np.c_[np.arange(12), 11 - np.arange(12)]
WORDS = ["a" * i + "b" * j for i, j in COUNTS]


def letters(words):
    return [[word.count("a"), word.count("b")] for word in words]


@pytest.mark.parametrize(
    ("X", "features"),
    [
        (pd.DataFrame({"text": WORDS, "n": 1}, index=range(12, 0, -1)), lambda A: letters(A.text)),
        (pd.Series(WORDS, index=range(12, 0, -1)), letters),
        (WORDS, letters),
        ([list(word) + [""] * k for k, word in enumerate(WORDS)], letters),
        (COUNTS, lambda A: np.arange(12)[A]),
        (COUNTS[:, :, None], lambda A: A[:, :, 0]),
        (np.c_[COUNTS, np.full(12, np.nan)], lambda A: A[:, :2]),
        (sparse.csr_matrix(COUNTS), lambda A: A.toarray()),
    ],
    ids=["frame", "series", "strings", "ragged", "integers", "3-d", "nan", "sparse"],
)
@pytest.mark.parametrize("model", [df.SVC(), df.SVR(), df.SVCCV(Cs=[1.0], cv=2)], ids=type)
def test_a_callable_kernel_gets_the_rows_in_their_own_type(model, X, features):
    def kernel(A, B):
        assert type(A) is type(B) is type(X)
        return np.array(features(A), float) @ np.array(features(B), float).T

    y = np.arange(12) > 5
    expected = model.set_params(kernel="linear").fit(COUNTS, y).predict(COUNTS)
    assert_allclose(model.set_params(kernel=kernel).fit(X, y).predict(X), expected, atol=1e-2)
    assert df.verify(model, X, y).status == "optimal"


def shared_letters(A, B):
    return np.array(letters(A)) @ np.array(letters(B)).T


def test_a_model_of_strings_pickles():
    model = df.SVC(kernel=shared_letters).fit(WORDS, np.arange(12) > 5)
    assert pickle.loads(pickle.dumps(model)).predict(["aaaaaaaaab", "abbbbbbbb"]).tolist() == [1, 0]


@pytest.mark.parametrize("kind", [df.SVC, df.LinearSVC])
@pytest.mark.parametrize("C", [1.0, math.inf])
@pytest.mark.parametrize("weighted", [0, 1, 2])
def test_one_weighted_class_is_predicted_everywhere(kind, C, weighted):
    X, y = frame()[0], np.arange(100) % 3
    model = kind(C=C).fit(X, y, y == weighted)
    assert set(model.predict(5 * X)) == {weighted}
    assert model.certificate_.status == df.verify(model, X, y, y == weighted).status == "optimal"


@pytest.mark.parametrize("model", [df.LinearSVC(), df.SVC(), df.SVC(probability=True)], ids=repr)
def test_a_bag_may_miss_the_rare_class(model):
    X, y = frame()[0].to_numpy().copy(), np.arange(100) < 2
    X[:2] += 6
    bags = BaggingClassifier(model, n_estimators=20, random_state=0).fit(X, y)
    assert any(not y[rows].any() for rows in bags.estimators_samples_)
    assert bags.score(X, y) == 1


@pytest.mark.parametrize("class_weight", [{0: 3, 2: 0.5}, "balanced"])
def test_a_class_weight_counts_only_in_its_own_problem_against_the_rest(class_weight):
    X, y = frame()[0], np.minimum(np.arange(100) % 5, 2)
    options = {"class_weight": class_weight, "fit_intercept": False, "tol": 1e-9}
    model = df.LinearSVC(**options).fit(X, y)
    assert_allclose(model.coef_, svm.LinearSVC(**options).fit(X, y).coef_, atol=1e-6)
    assert df.verify(model, X, y).status == "optimal"
