"""Fits that take short cuts to their certificate, judged by `verify`, which takes none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from dualfit import SVC, NuSVC, OneClassSVM, verify
from dualfit.models.kernel_svm.solvers import decomposition
from dualfit.operators.gram.fused import FusedGram

pytestmark = pytest.mark.slow


def blobs(sizes, columns=6, stored="dense"):
    """Classes that overlap a little, with repeated rows, and weights."""
    rng = np.random.default_rng(len(sizes))
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = (
        rng.normal(size=(len(y), columns))
        + 4 * rng.normal(size=(len(sizes), columns))[y] / columns**0.5
    )
    X[1:20:2] = X[0:20:2]
    if stored == "sparse":
        X = sparse.csr_array(X * (rng.random(X.shape) < 0.2))
    return X, y, rng.choice([0, 1, 2.5], len(y), p=[0.05, 0.75, 0.2]) + (np.array(sizes)[y] == 1)


def assert_confirmed(model, X, y, weights):
    own, fresh = model.certificate_, verify(model, X, y, weights)
    for part, twin in zip(own.parts or [own], fresh.parts or [fresh], strict=True):
        assert_allclose([part.primal, part.dual], [twin.primal, twin.dual], 1e-10)
    assert (own.status == "optimal") == (fresh.status == "optimal")


@pytest.fixture
def small_solver_only(monkeypatch):
    monkeypatch.delattr(decomposition, "solve")


@pytest.mark.usefixtures("small_solver_only")
@pytest.mark.parametrize(("columns", "stored"), [(6, "dense"), (141, "dense"), (40, "sparse")])
@pytest.mark.parametrize("sizes", [(70, 1, 64, 30), (700, 650, 1, 90)], ids=["float64", "float32"])
def test_small_pairs_are_certified_without_the_general_solver(sizes, columns, stored):
    X, y, weights = blobs(sizes, columns, stored)
    one, three = (SVC(C=5, n_jobs=n).fit(X, y, weights) for n in (1, 3))
    assert one.certificate_ == three.certificate_
    assert one.certificate_.status == "optimal"
    assert_confirmed(one, X, y, weights)


@pytest.mark.parametrize("params", [{"C": 1e7, "gamma": 0.01}, {"tol": 1e-10}, {"gamma": 30}])
def test_pairs_beyond_float32_are_finished_in_float64(params):
    X, y, weights = blobs((600, 600, 50), columns=3)
    model = SVC(**params).fit(X, y, weights)
    assert verify(model, X, y, weights).status == model.certificate_.status == "optimal"


def test_max_iter_counts_the_steps_of_both_solvers():
    X, y, weights = blobs((300, 300, 300))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(max_iter=20).fit(X, y, weights)
    assert_array_equal(model.n_iter_, 20)
    assert_confirmed(model, X, y, weights)


@pytest.mark.parametrize("sizes", [(3000, 3000), (700, 650, 90)], ids=["general", "small"])
def test_float32_that_errs_as_far_as_it_admits_changes_no_certificate(sizes, monkeypatch):
    class Crooked(FusedGram):
        value_errors = property(lambda self: np.full(len(self.diagonal), 0.02))

    def crooked(self):
        # This gamma changes no value by more than 0.04.
        steps = [step._replace(gamma=1.1 * step.gamma) for step in self._steps]
        return Crooked(self._kernel, steps, self._X, self._Z, self.workers, np.float32)

    monkeypatch.setattr(FusedGram, "in_float32", crooked)
    X, y, weights = blobs(sizes)
    model = SVC(C=0.02).fit(X, y, weights)
    assert model.certificate_.status == "optimal"
    assert_confirmed(model, X, y, weights)


@pytest.mark.parametrize("model", [SVC(C=3), NuSVC(nu=0.1), OneClassSVM(nu=0.05)], ids=str)
def test_rows_far_beyond_the_margin_are_left_to_float32(model, monkeypatch):
    X, y, weights = blobs((4000, 4000))
    exact_rows, product = set(), FusedGram.product

    def counted(self, rows, columns, a):
        exact_rows.update(rows.tolist() if self.dtype == np.float64 else ())
        return product(self, rows, columns, a)

    monkeypatch.setattr(FusedGram, "product", counted)
    model.fit(X, y, weights)
    assert len(exact_rows) < len(y) / 2
    assert_confirmed(model, X, y, weights)
    if hasattr(model, "slack_"):
        slack = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
        assert_allclose(model.slack_, slack, atol=1e-9)
