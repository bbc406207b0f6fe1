"""Every way to predict, from one row to many, against the formula and scikit-learn's votes."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.multiclass import _ovr_decision_function

from dualfit import SVC, KernelRidge, OneClassSVM, Ridge, verify
from dualfit.core.arrays import dense, inner_products, squared_norms
from dualfit.core.workers import Workers
from dualfit.models.kernel_svm import prediction
from dualfit.operators.gram.precomputed import PrecomputedGram


def classes(count, each=12):
    rng = np.random.default_rng(count)
    y = np.repeat(np.arange(count), each)
    X = rng.normal(size=(count, 20))[y] + rng.normal(size=(len(y), 20))
    return X * (rng.random(X.shape) < 0.25), y


@pytest.mark.parametrize("products", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_pairs_and_votes_follow_the_formula(monkeypatch, kernel, storage, products):
    monkeypatch.setattr(prediction, "_PART_VALUES", 1)
    monkeypatch.setattr(prediction, "_PRODUCT_VALUES", 0 if products else 10**9)
    X, y = classes(7)
    K = pairwise_kernels(X, metric="linear") if kernel == "linear" else None
    K = pairwise_kernels(X, metric="rbf", gamma=0.1) if K is None else K
    rows = storage(K if kernel == "precomputed" else X)
    model = SVC(kernel=kernel, gamma=0.1, tol=1e-9).fit(rows, y)
    a, own = dense(model.dual_coef_), y[model.support_]
    pairs = [a[j - 1] * (own == i) + a[i] * (own == j) for i, j in combinations(range(7), 2)]
    expected = K[:, model.support_] @ np.transpose(pairs) + model.intercept_
    for count in (1, 2, 5, len(y)):
        values = model.set_params(decision_function_shape="ovo").decision_function(rows[:count])
        assert_allclose(values, expected[:count], atol=1e-6)
        scores = model.set_params(decision_function_shape="ovr").decision_function(rows[:count])
        assert_allclose(scores, _ovr_decision_function(values < 0, -values, 7), atol=1e-12)
        assert model.predict(rows[:count]).tolist() == scores.round().argmax(axis=1).tolist()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_memory_does_not_grow_with_rows_times_pairs(kernel):
    X, y = classes(40, 3)
    model, rows = SVC(kernel=kernel).fit(X, y), np.tile(X, (100, 1))
    model.predict(X)
    tracemalloc.start()
    model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * len(model.intercept_) / 4


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "laplacian"])
def test_one_row_far_from_the_origin_gets_the_value_that_it_has_among_many(kernel):
    X, y = classes(3, 40)
    X += 1e4 * (kernel in ("rbf", "laplacian"))
    model = KernelRidge(kernel=kernel).fit(X, np.c_[y, -y])
    assert_allclose(model.predict(X[5:6]), model.predict(X)[5:6], atol=1e-9)


def test_products_of_sparse_rows_with_empty_ones_among_them():
    X = sparse.random(9, 5000, 0.001, "csr", random_state=0).toarray()
    X[[0, 4, 8]], X[1:3, 7] = 0, 2
    S = sparse.csr_array(X)
    assert_allclose(inner_products(S, S[:3]), X @ X[:3].T)
    assert_allclose(squared_norms(S), (X**2).sum(axis=1))
    assert not squared_norms(S[[0]]).any()


def test_a_precomputed_matrix_is_read_as_it_is():
    rng = np.random.default_rng(0)
    K, rows, columns = rng.normal(size=(30, 40)), rng.integers(30, size=9), rng.permutation(40)[:7]
    gram, block = PrecomputedGram(K, Workers()), K[np.ix_(rows, columns)]
    assert_allclose(gram.block(rows, columns), block)
    for a in (rng.normal(size=7), rng.normal(size=(7, 3))):
        assert_allclose(gram.product(rows, columns, a), block @ a)


def test_plain_rows_are_still_checked():
    X, y = classes(2)
    with pytest.raises(ValueError, match="expecting 20 features"):
        Ridge().fit(X, y).predict(X[:, :5])
    with pytest.raises(ValueError, match="NaN"):
        Ridge().fit(X, y).predict(sparse.csr_matrix(X * np.nan))
    with pytest.warns(UserWarning, match="valid feature names"):
        Ridge().fit(pd.DataFrame(X).add_prefix("x"), y).predict(X)


@pytest.mark.parametrize("count", [0, 3, 70, 200])
def test_a_symmetric_matrix_gives_the_same_products_by_rows(count, monkeypatch):
    monkeypatch.setattr("dualfit.operators.gram.precomputed._TASK_VALUES", 100)
    rng = np.random.default_rng(count)
    K = pairwise_kernels(rng.normal(size=(150, 4)), metric="rbf")
    rows, columns, a = rng.permutation(150)[:140], rng.integers(150, size=count), rng.random(count)
    with Workers(2) as workers:
        found = PrecomputedGram(K, workers).as_symmetric().product(rows, columns, a)
    assert_allclose(found, K[np.ix_(rows, columns)] @ a)


def test_the_certificate_reads_a_slightly_asymmetric_matrix_as_prediction_does():
    rng = np.random.default_rng(0)
    K = pairwise_kernels(rng.normal(size=(1100, 8)), metric="rbf")
    K += 1e-7 * np.triu(rng.random(K.shape))
    model = OneClassSVM(kernel="precomputed", tol=1e-11).fit(K)
    assert model.certificate_.status == verify(model, K).status == "optimal"


@pytest.mark.parametrize("count", [2, 3])
def test_a_precomputed_model_with_too_short_a_support_is_refused(count):
    X, y = classes(count)
    model = SVC(kernel="precomputed").fit(K := X @ X.T, y)
    model.support_ = model.support_[:-1]
    with pytest.raises(ValueError, match="altered"):
        model.predict(K)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
@pytest.mark.parametrize("estimator", [SVC, KernelRidge])
def test_misaligned_rows_need_no_other_version_of_a_loop(estimator, kernel):
    X, y = classes(3, each=20)
    X = X @ X.T
    shifted = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    expected = estimator(kernel=kernel).fit(X, y).predict(X)
    assert_allclose(estimator(kernel=kernel).fit(shifted, y).predict(shifted), expected)
