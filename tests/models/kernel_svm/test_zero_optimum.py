"""ν-SVMs whose best function is 0."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.optimize import linprog

from dualfit import NuSVC, OneClassSVM, verify
from dualfit.models.kernel_svm.solvers import decomposition


def normal(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns))


@pytest.mark.parametrize("nu", [0.02, 0.5])
@pytest.mark.parametrize(
    "X",
    [
        normal(1500, 5) * [1e-6, 1, 1, 1, 1e6],
        normal(20, 300) - normal(20, 300).mean(axis=0),
        np.repeat(normal(200, 3), 2, axis=0)[:, [0, 1, 2, 2]] + 0.2,
        sparse.csr_array(normal(300, 20) * (np.abs(normal(300, 20)) > 1)),
    ],
    ids=["scales", "wide", "repeats", "sparse"],
)
def test_a_region_around_the_origin_is_everything(X, nu, monkeypatch):
    monkeypatch.delattr(decomposition, "solve")
    model = OneClassSVM(kernel="linear", nu=nu).fit(X)
    for certificate in (model.certificate_, verify(model, X)):
        assert (certificate.status, certificate.primal) == ("optimal", 0)
    assert_array_equal(model.decision_function(10 * X), 0)
    assert_array_equal(model.predict(X), 1)


@pytest.mark.parametrize("shift", np.linspace(0.1, 0.8, 8))
def test_the_model_is_0_just_if_a_linear_program_says_so(shift):
    X = normal(100, 4) + shift
    equations = np.vstack([X.T, np.ones(100)])
    exists = linprog(np.zeros(100), A_eq=equations, b_eq=[0, 0, 0, 0, 50], bounds=(0, 1)).success
    model = OneClassSVM(kernel="linear").fit(X)
    assert verify(model, X).status == "optimal"
    assert model.coef_.any() != exists


def test_verify_wants_multipliers_that_cancel():
    X = normal(100, 4)
    model = OneClassSVM(kernel="linear").fit(X)
    model.dual_coef_[0, :2] += [1e-7, -1e-7]
    with pytest.raises(ValueError, match="altered"):
        verify(model, X)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_too_small_a_nu_is_refused_without_the_general_solver(kernel, monkeypatch):
    monkeypatch.delattr(decomposition, "solve")
    X = normal(600, 4)
    with pytest.raises(ValueError, match="too small"):
        NuSVC(nu=0.1, kernel=kernel).fit(X[:, :3], X[:, 0] + X[:, 3] > 0)
