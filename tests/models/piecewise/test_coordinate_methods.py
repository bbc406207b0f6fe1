"""The coordinate methods that come before Newton's, each against Clarabel or Newton's alone."""

import numpy as np
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose
from piecewise_oracle import optimum, sample
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from dualfit import LinearSVC, LinearSVR, verify
from dualfit.core.stopping import StoppingRule
from dualfit.models.piecewise.solvers import dispatch
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.models.piecewise.solvers.primal_descent import primal_descent
from dualfit.problems import PiecewiseProblem, PlainDesign

L2_MODELS = [LinearSVC(), LinearSVC(loss="hinge"), LinearSVR()]


@pytest.fixture
def without_newton(monkeypatch):
    monkeypatch.setattr(dispatch, "primal_newton", lambda *_: pytest.fail("Newton's method ran"))


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("shape", [(203, 6), (61, 150)])
def test_descent_with_an_l1_penalty_brackets_clarabels_optimum(storage, centred, shape):
    model = LinearSVC(penalty="l1", C=0.05, fit_intercept=centred)
    X, y, w = sample(model, 0, *shape)
    X[:, 4], X[:, 5], w = 0.0, X[:, 5] + 50 * centred, w + 0.5
    problem = PiecewiseProblem.classifier(
        PlainDesign(storage(X), w, centred), y + 0.0, 0.05, True, True
    )
    found = primal_descent(problem, StoppingRule(1e-6), PrimalDual.origin(problem))
    assert found.bounds.meets(1e-6)
    assert_brackets(found.certificate(1e-6), optimum(model, X, y, w))


@pytest.mark.parametrize("C", [1e-9, 1.0, 1e6])
def test_an_l1_penalty_ends_optimal_on_unscaled_and_repeated_columns(C):
    model = LinearSVC(penalty="l1", C=C)
    X, y, w = sample(model, 0, 1500, 10)
    X = np.c_[X, X + 1e-3 * X[::-1]] * np.logspace(-3, 3, 20)
    assert model.fit(X, y, w).certificate_.status == verify(model, X, y, w).status == "optimal"


@pytest.mark.parametrize("model", L2_MODELS, ids=str)
@pytest.mark.parametrize("scale", [1, 1e9], ids=["even", "one huge column"])
def test_few_long_rows_give_newtons_model(model, scale):
    X, y, w = sample(model, 0, 24, 90)
    X, y, w = X[:-4], y[:-4], w[:-4]
    X[:, 7] *= scale
    ascent, newton = (
        clone(model).set_params(dual=dual, tol=1e-7).fit(X, y, w) for dual in (True, False)
    )
    assert verify(ascent, X, y, w).status == "optimal"
    assert_allclose(ascent.coef_, newton.coef_, atol=1e-4)


@pytest.mark.parametrize("model", L2_MODELS, ids=str)
def test_a_few_short_texts_get_their_last_digits_from_the_ascent(model, without_newton):
    X = sparse.random(300, 3000, density=0.005, format="csr", random_state=0)
    y = np.arange(300) % 2
    assert verify(clone(model).fit(X, y), X, y).relative_gap <= 1e-12


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_rare_classes_get_newtons_models(loss):
    X, y = make_blobs(900, 30, centers=25, cluster_std=5.0, random_state=0)
    brief, newton = (LinearSVC(loss=loss, dual=dual).fit(X / 5, y) for dual in ("auto", False))
    assert verify(brief, X / 5, y).status == "optimal"
    assert brief.n_iter_ < newton.n_iter_
    for ours, theirs in zip(brief.certificate_.parts, newton.certificate_.parts, strict=True):
        assert ours.dual <= theirs.primal
        assert theirs.dual <= ours.primal


@pytest.mark.parametrize("params", [{}, {"penalty": "l1"}, {"dual": True}], ids=str)
@pytest.mark.parametrize(("limit", "steps"), [({"max_iter": 1}, 1), ({"time_limit": 0}, 0)])
def test_the_limits_hold(params, limit, steps):
    X, y = make_blobs(900, 30, centers=25, cluster_std=30.0, random_state=0)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        assert LinearSVC(**params, **limit).fit(X, y == 0).n_iter_ == steps


def test_targets_from_a_table_need_no_other_version_of_a_loop():
    table = np.random.default_rng(0).normal(size=(60, 201))
    X, column = table[:, 1:], table[:, 0]
    frozen = column.copy()
    frozen.flags.writeable = False  # As pandas hands them over.
    expected = LinearSVR().fit(X, column.copy()).coef_
    for y in (column, frozen):
        assert_allclose(LinearSVR().fit(X, y).coef_, expected)
