"""Rounds that overlap, beside rounds in turn and on any number of threads."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

from dualfit import SVC, NuSVC, OneClassSVM, verify
from dualfit.models.kernel_svm.solvers import decomposition
from dualfit.models.kernel_svm.solvers.working_set import KKTViolations

X, y = make_classification(6000, 8, n_informative=5, flip_y=0.05, random_state=0)
MODELS = [SVC(C=3), SVC(kernel="laplacian", probability=True), NuSVC(nu=0.3), OneClassSVM(nu=0.2)]


@pytest.fixture
def overlaps(monkeypatch):
    """An entry for each round that overlapped with the next."""
    monkeypatch.setattr(decomposition, "_OVERLAP_FROM", 0)
    seen, deepest = [], KKTViolations.deepest
    monkeypatch.setattr(KKTViolations, "deepest", lambda *args: seen.append(1) or deepest(*args))
    return seen


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_overlapping_rounds_reach_the_optimum_of_rounds_in_turn(model, overlaps, monkeypatch):
    ours = model.fit(X, y).certificate_
    assert overlaps
    assert ours.status == verify(model, X, y).status == "optimal"
    monkeypatch.setattr(decomposition, "_OVERLAP_FROM", math.inf)
    plain = model.fit(X, y).certificate_
    assert max(ours.dual, plain.dual) <= min(ours.primal, plain.primal)


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X * (X > 1))], ids=["dense", "sparse"])
def test_overlapping_rounds_do_not_depend_on_the_threads(rows, overlaps):
    first, *others = (SVC(n_jobs=threads).fit(rows, y) for threads in (1, 2, 5))
    assert overlaps
    for other in others:
        assert other.n_iter_ == first.n_iter_
        assert_array_equal(other.decision_function(rows), first.decision_function(rows))


@pytest.mark.parametrize("steps", [1, 300, 700, 1100])
def test_a_limit_leaves_the_running_gradient_and_dual_in_step(steps, overlaps, monkeypatch):
    run = decomposition._Search.run

    def checked(search):
        ended, exact = run(search), search.problem.gradient(search.a)
        assert_allclose(search.gradient[search.active], exact[search.active], 0, 1e-3)
        assert search.dual == pytest.approx(search.problem.dual(search.a, exact), rel=1e-5)
        return ended

    monkeypatch.setattr(decomposition._Search, "run", checked)
    with pytest.warns(ConvergenceWarning):
        assert np.sum(SVC(max_iter=steps).fit(X, y).n_iter_) == steps
