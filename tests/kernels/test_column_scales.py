"""A `gamma` or `length_scale` for each column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.base import clone

import dualfit
from dualfit.core.workers import Workers
from dualfit.kernels import RBF, Chi2, Laplacian, Linear, Matern, Polynomial
from dualfit.operators.gram.fused import FusedGram, fast_gram

GAMMA = np.array([0.3, 0.0, 2.0, 0.01])
SCALES = np.array([0.7, 30.0, 1.0, 4.0])


def rows(count=70, seed=0):
    rng = np.random.default_rng(seed)
    return rng.exponential(size=(count, 4)) * (rng.random((count, 4)) < 0.8)


def differences(X, Z):
    return X[:, None].astype(np.longdouble) - Z


def matern(X, Z):
    z = np.sqrt(3 * ((differences(X, Z) / SCALES) ** 2).sum(axis=2))
    return (1 + z) * np.exp(-z)


FORMULAS = {
    RBF(GAMMA): lambda X, Z: np.exp(-(differences(X, Z) ** 2) @ GAMMA),
    Laplacian(GAMMA): lambda X, Z: np.exp(-abs(differences(X, Z)) @ GAMMA),
    Chi2(GAMMA): lambda X, Z: np.exp(-(differences(X, Z) ** 2 / (X[:, None] + Z + 1e-300)) @ GAMMA),
    Matern(SCALES): matern,
    2.0 * Matern(SCALES) + Polynomial(0): lambda X, Z: 2 * matern(X, Z) + 1,
}


def values(kernel, X, Z):
    gram = fast_gram(kernel, X, Z, Workers(1))
    return gram, gram.block(np.arange(X.shape[0]), np.arange(Z.shape[0]))


@pytest.mark.parametrize("kernel", FORMULAS, ids=repr)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_formula_and_the_compiled_loop_weigh_each_column(kernel, store):
    X, Z = rows(), rows(30, 1)
    gram, K = values(kernel, store(X), store(Z))
    assert type(gram) is FusedGram
    for found in (K, kernel(store(X), store(Z))):
        assert_allclose(found, FORMULAS[kernel](X, Z).astype(float), atol=2e-14, rtol=0)


@pytest.mark.parametrize("kernel", FORMULAS, ids=repr)
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X + 1e9,
        lambda X: X + np.arange(len(X))[:, None] // 10 * np.array([1e8, 0, 0, 0]),
        lambda X: X + np.arange(len(X))[:, None] // 10 * 1e8,
    ],
    ids=["far from 0", "one column of far clusters", "far clusters"],
)
def test_rescaling_costs_no_digits(kernel, change):
    X = change(rows())
    expected = FORMULAS[kernel](X, X).astype(float)
    assert_allclose(values(kernel, X, X)[1], expected, atol=1e-13, rtol=0)


def test_parts_with_different_scales_keep_their_own():
    X = rows()
    expected = FORMULAS[RBF(GAMMA)](X, X) * matern(X, X) + X @ X.T
    found = values(RBF(GAMMA) * Matern(SCALES) + Linear(), X, X)[1]
    assert_allclose(found, expected.astype(float), atol=1e-13)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_an_svm_is_that_of_the_rescaled_columns(name, store, tmp_path):
    X, new = rows(), rows(9, 1)
    y = (X[:, 0] > X[:, 2]).astype(float)
    model = clone(getattr(dualfit, name)(gamma=GAMMA, tol=1e-9)).fit(store(X), y)
    peer = getattr(svm, name)(gamma=1.0, tol=1e-9).fit(X * GAMMA**0.5, y)
    method = "decision_function" if hasattr(peer, "decision_function") else "predict"
    dualfit.save(model, tmp_path / "model")
    for each in (model, dualfit.load(tmp_path / "model")):
        assert each.kernel_ == RBF(GAMMA)
        assert dualfit.verify(each, X, y).status == "optimal"
        for some in (new, new[:1]):
            expected = getattr(peer, method)(some * GAMMA**0.5)
            assert_allclose(getattr(each, method)(store(some)), expected, atol=1e-3)
    with pytest.raises(ValueError, match="cannot hold a gamma for each column"):
        dualfit.save(model, tmp_path / "model", format="libsvm")


def test_the_name_matern_turns_each_gamma_into_a_length_scale():
    model = dualfit.KernelRidge(kernel="matern", gamma=[0.5, 2, 0.125, 8]).fit(rows(), rows()[:, 0])
    assert model.kernel_ == Matern([1.0, 0.5, 2.0, 0.25])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"gamma": [1, 2]}, "gamma has 2 values, but X has 4"),
        ({"kernel": Matern([1, 2], nu=0.7)}, "length_scale has 2 values, but X has 4"),
        ({"gamma": [1, 2, -1, 1]}, "each gamma must be a finite number of at least 0"),
        ({"gamma": [1, 2, "3", 1]}, "each gamma must be"),
        ({"gamma": [[1, 2, 3, 4]]}, "gamma must be a finite number"),
        ({"gamma": []}, "gamma must be a finite number"),
        ({"kernel": "poly", "gamma": GAMMA}, "gamma must be one number for kernel='poly'"),
    ],
)
@pytest.mark.parametrize("kind", [dualfit.SVR, dualfit.KernelRidge])
def test_bad_scales_are_named(kind, params, message):
    with pytest.raises(ValueError, match=message):
        kind(**{"kernel": "rbf"} | params).fit(rows(), rows()[:, 0])
