"""Classifiers solved in batches, beside the general solver and `verify`."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from dualfit import SVC, NuSVC, verify
from dualfit.models.kernel_svm.probability import fit_sigmoids
from dualfit.models.kernel_svm.solvers import batched_pairs
from dualfit.models.kernel_svm.trainer import Trainer


def classes(count):
    """Of uneven sizes, with repeated rows, and weights."""
    rng = np.random.default_rng(count)
    y = np.repeat(np.arange(count), rng.integers(15, 40, count))
    X = rng.normal(size=(len(y), 8)) + rng.normal(size=(count, 8))[y]
    X[1:10:2] = X[0:10:2]
    return X, y, rng.choice([0, 1, 2.5], len(y), p=[0.05, 0.75, 0.2])


STORAGES = {
    "rbf": ("rbf", np.asarray),
    "linear": ("linear", np.asarray),
    "offset": ("linear", lambda X: X + 30),
    "hashed": ("linear", lambda X: sparse.csr_matrix(np.kron(X, np.eye(1, 50)))),
    "precomputed": ("precomputed", rbf_kernel),
    "fortran": ("precomputed", lambda X: np.asfortranarray(rbf_kernel(X))),
    "callable": (rbf_kernel, np.asarray),
}


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("model", [SVC(C=0.1), NuSVC(nu=0.4)], ids=["SVC", "NuSVC"])
def test_a_batch_gives_the_general_solvers_model(model, storage, count, monkeypatch):
    (X, y, weights), (kernel, stored) = classes(count), STORAGES[storage]
    X, model = stored(X), clone(model).set_params(kernel=kernel, probability=True)
    with monkeypatch.context() as patch:
        if count > 2:
            patch.delattr(Trainer, "_train")
        batched = clone(model).fit(X, y, weights)
    monkeypatch.setattr(Trainer, "_train_small", lambda *_: None)
    general = model.set_params(tol=1e-8).fit(X, y, weights)
    fresh = verify(batched, X, y, weights)
    assert fresh.status == batched.certificate_.status == "optimal"
    assert batched.certificate_.dual == pytest.approx(fresh.dual, rel=1e-8)
    assert_allclose(batched.decision_function(X), general.decision_function(X), atol=1e-4)
    assert_allclose(batched.predict_proba(X), general.predict_proba(X), atol=0.02)


def test_only_the_pairs_with_negative_curvature_are_nonconvex():
    X, y, _ = classes(4)
    K = rbf_kernel(X)
    K[-1, -2] = K[-2, -1] = 1.5
    with pytest.warns(ConvergenceWarning, match="nonconvex"):
        parts = SVC(kernel="precomputed").fit(K, y).certificate_.parts
    assert [part.status == "nonconvex" for part in parts] == [0, 0, 1, 0, 1, 1]


@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.3)], ids=str)
def test_warm_starts_stay_in_the_batch(model, monkeypatch):
    monkeypatch.delattr(Trainer, "_train")
    X, y, weights = classes(5)
    model = clone(model).set_params(warm_start=True)
    cold = model.fit(X, y, weights).n_iter_.sum()
    assert model.fit(X, y, weights).n_iter_.sum() < cold / 10
    assert verify(model.fit(X, y, weights / 3), X, y, weights / 3).status == "optimal"


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), NuSVC(probability=True)], ids=str)
def test_pairs_past_the_deadline_take_no_steps_and_have_true_gaps(model, monkeypatch):
    monkeypatch.delattr(Trainer, "_train")
    X, y, _ = classes(4)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        late = clone(model).set_params(time_limit=1e-9).fit(X, y)
    assert_array_equal(late.n_iter_, 0)
    best = clone(model).fit(X, y).certificate_
    assert late.certificate_.dual < best.dual <= best.primal < late.certificate_.primal
    assert late.certificate_.primal == pytest.approx(verify(late, X, y).primal)


def test_each_sigmoid_is_the_likeliest_for_its_own_values():
    rng, sizes = np.random.default_rng(0), np.array([2, 50, 9, 300])
    y, weights = np.resize([1.0, -1.0], sizes.sum()), rng.uniform(0.5, 2, sizes.sum())
    values = y + rng.normal(size=len(y)) * np.repeat([0, 1, 0.01, 2], sizes)
    runs = np.split(np.array([values, y, weights]), np.cumsum(sizes)[:-1], axis=1)
    for found, (x, signs, w) in zip(fit_sigmoids(values, y, weights, sizes), runs, strict=True):
        ones, others = w[signs > 0].sum(), w[signs < 0].sum()
        targets = np.where(signs > 0, (ones + 1) / (ones + 2), 1 / (others + 2))

        def loss(line, x=x, w=w, targets=targets):
            z = line[0] * x + line[1]
            return w @ (np.logaddexp(0, z) - (1 - targets) * z)

        assert_allclose(found, minimize(loss, [0, 0], tol=1e-9).x, atol=1e-5)


def test_a_function_that_is_no_kernel_is_not_called_again_from_the_threads(monkeypatch):
    monkeypatch.setattr(batched_pairs, "WORK_PER_BATCH", 1e5)
    (X, y, _), calls = classes(5), []

    def kernel(A, B):
        calls.append((threading.get_ident(), len(A)))
        return np.tanh(0.1 * A @ B.T)

    with pytest.warns(ConvergenceWarning, match="nonconvex"):
        SVC(kernel=kernel, n_jobs=2).fit(X, y)
    assert {thread for thread, _ in calls} == {threading.get_ident()}
    assert sum(rows for _, rows in calls) == 2 * len(X)  # The diagonal, and the whole matrix.
