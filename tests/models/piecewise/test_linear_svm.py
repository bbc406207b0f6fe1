"""`LinearSVC` and `LinearSVR`: their two programs, their classes and the hard margin."""

import lzma
import math

import numpy as np
import pytest
from judge import assert_brackets
from numpy.testing import assert_allclose, assert_array_equal
from piecewise_oracle import optimum, sample
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file, make_blobs
from threadpoolctl import threadpool_limits

from dualfit import LinearSVC, LinearSVR, NotSeparableError, verify
from dualfit.core.stopping import StoppingRule
from dualfit.models.piecewise.solvers.dual_descent import dual_descent
from dualfit.models.piecewise.solvers.iterate import PrimalDual
from dualfit.models.piecewise.solvers.primal_newton import primal_newton
from dualfit.problems import PiecewiseProblem, PlainDesign

L2_MODELS = [
    LinearSVC(loss="hinge"),
    LinearSVC(),
    LinearSVR(epsilon=0.2),
    LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
]


@pytest.mark.parametrize("model", L2_MODELS, ids=lambda model: model.loss)
@pytest.mark.parametrize("shape", [(80, 5), (30, 50)], ids=["tall", "wide"])
def test_both_programs_give_the_same_attributes(model, shape):
    X, y, w = (part[:-4] for part in sample(model, 0, *shape))
    primal, dual = (clone(model).set_params(dual=side).fit(X, y, w) for side in (False, True))
    for name in ("coef_", "intercept_", "multipliers_", "slack_"):
        assert_allclose(getattr(primal, name), getattr(dual, name), atol=1e-6, err_msg=name)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR()], ids=["classes", "targets"])
def test_each_solver_alone_reaches_the_same_model(model, squared, centred, storage):
    X, y, _ = sample(model, 1, 60, 100)
    design, rule = PlainDesign(storage(X / 20), centred=centred), StoppingRule(tol=1e-10)
    if isinstance(model, LinearSVC):
        problem = PiecewiseProblem.classifier(design, y.astype(float), 1.0, squared)
    else:
        problem = PiecewiseProblem.regressor(design, y, 1.0, 0.2, squared)
    fits = [
        solve(problem, rule, PrimalDual.origin(problem)) for solve in (primal_newton, dual_descent)
    ]
    assert all(fit.bounds.meets(rule.tol) for fit in fits)
    # The objective is strongly convex in β, so the gap bounds the distance to the optimum.
    reach = sum(math.sqrt(2e-10 * fit.bounds.primal) for fit in fits)
    assert np.linalg.norm(fits[0].point.coef - fits[1].point.coef) <= reach


@pytest.mark.parametrize("dual", [False, True])
def test_complementary_slackness_of_the_hinge(dual):
    model = LinearSVC(loss="hinge", C=0.7, dual=dual, class_weight={1: 2})
    X, y, w = sample(model, 2, 150)
    model.fit(X, y, w)
    costs, margins = 0.7 * w * np.where(y > 0, 2, 1), y * model.decision_function(X)
    lam, beyond, inside = model.multipliers_, margins > 1 + 1e-7, margins < 1 - 1e-7
    between = (lam > 1e-7) & (lam < costs - 1e-7)
    assert min(beyond.sum(), inside.sum(), between.sum()) > 0
    assert_allclose(lam[beyond], 0, atol=1e-9)
    assert_allclose(lam[inside], costs[inside], atol=1e-9)
    assert_allclose(margins[between], 1, atol=1e-7)
    assert_allclose(model.slack_, np.maximum(1 - margins, 0), atol=1e-12)
    assert_allclose(model.coef_[0], X.T @ (lam * y), atol=1e-8)
    assert lam @ y == pytest.approx(0, abs=1e-10)
    assert model.margin_ == pytest.approx(2 / np.linalg.norm(model.coef_))


def test_complementary_slackness_of_the_tube():
    model = LinearSVR(epsilon=0.5, C=2)
    X, y, _ = sample(model, 3, 150)
    r = y - model.fit(X, y).predict(X)
    outside = np.abs(r) > 0.5 + 1e-7
    assert_allclose(model.dual_point_[outside], 2 * np.sign(r[outside]))
    assert_allclose(model.multipliers_[np.abs(r) < 0.5 - 1e-7], 0, atol=1e-9)
    assert_allclose(model.slack_, np.maximum(np.abs(r) - 0.5, 0), atol=1e-12)
    assert_allclose(model.coef_, X.T @ model.dual_point_, atol=1e-8)


def test_with_no_row_on_the_margin_the_intercept_is_the_middle_of_its_interval():
    # Both multipliers are C, so β = 0.03, and b may lie anywhere from −1.03 to 0.88.
    model = LinearSVC(loss="hinge", C=0.01).fit([[1.0], [4.0]], [-1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [0.03, -0.075])


@pytest.mark.parametrize("seed", [*range(8), 38])
def test_a_tube_that_holds_every_row_is_certified_at_a_huge_cost(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 4))
    y = X @ [3.0, 1, -2, 1] + rng.uniform(-0.5, 0.5, 200)
    model = LinearSVR(epsilon=1, C=1e18).fit(X, y)
    assert model.certificate_.status == verify(model, X, y).status == "optimal"
    assert not model.slack_.any()


@pytest.mark.parametrize("params", [{}, {"loss": "hinge"}, {"penalty": "l1"}])
def test_without_an_intercept_the_problem_is_scikit_learns(params):
    X, y = make_blobs(90, 4, centers=3, cluster_std=4, random_state=0)
    params = {"fit_intercept": False, "C": 0.05, "random_state": 0, **params}
    theirs = svm.LinearSVC(tol=1e-7, max_iter=10**6, **params).fit(X, y)
    ours = LinearSVC(**params).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert ours.intercept_ == theirs.intercept_ == 0


def test_each_class_is_fitted_against_the_rest():
    X, labels = make_blobs(120, 3, centers=4, cluster_std=3, random_state=1)
    y, w = np.array(list("abcd"))[labels], (labels != 2).astype(float)
    model = LinearSVC(loss="hinge").fit(X, y, w)
    assert model.classes_.tolist() == ["a", "b", "d"]
    assert len(model.certificate_.parts) == len(verify(model, X, y, w).parts) == 3
    assert verify(model, X, y, w).status == "optimal"
    for k, name in enumerate(model.classes_):
        one = clone(model).fit(X, y == name, w)
        assert_allclose(model.decision_function(X)[:, k], one.decision_function(X), atol=1e-8)
        assert_allclose(model.multipliers_[k], one.multipliers_, atol=1e-8)
    expected = model.predict(X)
    assert_array_equal(model.sparsify().predict(X), expected)
    assert verify(model, X, y, w).status == "optimal"


@pytest.mark.slow
@pytest.mark.parametrize(
    "params", [{"loss": "hinge"}, {"loss": "hinge", "C": 100}, {"penalty": "l1"}]
)
def test_wide_sparse_text_is_certified_alike_on_any_number_of_threads(params):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 20_000), density=0.003, random_state=rng, format="csr") / 4
    y = np.digitize(X @ rng.normal(size=20_000), [-0.5, 0.5])
    X = sparse.vstack([X, X[:30] * 1.001], format="csr")  # Near copies with another label.
    y = np.append(y, (y[:30] + 1) % 3)
    with threadpool_limits(1):  # BLAS's own rounding depends on its threads.
        one, two = (LinearSVC(n_jobs=n, **params).fit(X, y) for n in (1, 2))
    assert one.certificate_.status == verify(one, X, y).status == "optimal"
    assert_array_equal(one.coef_, two.coef_)


@pytest.mark.slow
@pytest.mark.parametrize("C", [1, 1e4])
@pytest.mark.parametrize("name", ["svmguide1", "cpusmall.xz", "cadata.xz"])
def test_unscaled_real_data_ends_optimal(data_dir, name, C):
    path = data_dir / "libsvm" / name
    with (lzma.open if path.suffix else open)(path, "rb") as file:
        X, y = load_svmlight_file(file)
    for model in L2_MODELS[:2] if name == "svmguide1" else L2_MODELS[2:]:
        fitted = clone(model).set_params(C=C).fit(X, y)
        assert fitted.certificate_.status == verify(fitted, X, y).status == "optimal"


def slabs(gap, rows=400, columns=6):
    """Classes `gap` apart along a random direction. A negative gap makes their hulls overlap."""
    rng = np.random.default_rng(rows)
    X, y = rng.uniform(-1, 1, (rows, columns)), np.resize([1, -1], rows)
    # Pairs of rows face each other across the gap, all round the origin.
    faces = np.vstack([np.eye(columns)[1:], -np.eye(columns)[1:]])
    X[: 2 * len(faces)] = np.repeat(faces, 2, axis=0)
    X[:, 0] = y * (np.abs(X[:, 0]) + gap / 2)
    return X @ np.linalg.qr(rng.normal(size=(columns, columns)))[0], y


@pytest.mark.parametrize("gap", [1, 1e-3, 1e-6])
@pytest.mark.parametrize("rows", [400, 5000])
@pytest.mark.parametrize(
    "params", [{}, {"loss": "hinge", "dual": True}, {"fit_intercept": False}], ids=str
)
def test_the_hard_margin_finds_a_planted_gap(params, rows, gap):
    X, y = slabs(gap, rows)
    model = LinearSVC(C=math.inf, **params).fit(X, y)
    assert model.certificate_.status == verify(model, X, y).status == "optimal"
    assert_brackets(model.certificate_, 2 / gap**2)
    assert model.margin_ == pytest.approx(gap, rel=1e-4)
    assert not model.slack_.any()


@pytest.mark.parametrize("seed", range(8))
def test_every_hard_constraint_holds_in_any_order_of_summation(seed):
    rng = np.random.default_rng(seed)
    X, y = slabs(1e-2)
    X = X * 10 ** rng.uniform(-2, 2, 6) + 10.0 ** rng.integers(-1, 5) * rng.normal(size=6)
    model = LinearSVC(C=math.inf).fit(X, y)
    beta, b = model.coef_[0], model.intercept_[0]
    for f in (X @ beta, sparse.csr_array(X) @ beta, [math.fsum(row) for row in X * beta]):
        assert 1 <= np.min(y * (f + b)) < 1 + 1e-4


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_the_hard_margin_is_clarabels(penalty):
    model = LinearSVC(penalty, C=math.inf)
    X, y, w = (part[:-4] for part in sample(model, 4, 30, 40))
    assert_brackets(model.fit(X, y, w).certificate_, optimum(model, X, y, w))
    assert verify(model, X, y, w).status == "optimal"
    model.coef_ *= 1 - 1e-9
    assert verify(model, X, y, w).primal == math.inf


def assert_refused(model, X, y, weights=None):
    with pytest.raises(NotSeparableError, match="finite C") as caught:
        model.fit(X, y, weights)
    witness = caught.value.witness
    assert witness.min() >= 0
    assert_allclose(
        [witness[y > 0].sum(), witness[y < 0].sum()] if model.fit_intercept else witness.sum(), 1
    )
    assert max(np.linalg.norm(X.T @ (witness * y)), caught.value.distance) < 1e-10
    return witness


@pytest.mark.parametrize("gap", [-0.5, -1e-3, -1e-6, 0])
@pytest.mark.parametrize("rows", [400, 5000])
@pytest.mark.parametrize(
    "params", [{}, {"dual": True}, {"fit_intercept": False}, {"penalty": "l1"}], ids=str
)
def test_hulls_that_meet_are_refused_with_a_witness(params, rows, gap):
    assert_refused(LinearSVC(C=math.inf, **params), *slabs(gap, rows))


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("shape", [(20, 60), (600, 40)], ids=["wide", "tall"])
def test_one_row_with_both_labels_is_refused_unless_it_has_no_weight(shape, penalty):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=shape), 10 ** rng.uniform(-3, 3, shape[0])
    y = np.where(X[:, 0] > 0, 1, -1)
    X[-1], y[-1], w[3] = X[0], -y[0], 0
    model = LinearSVC(penalty, C=math.inf)
    assert assert_refused(model, sparse.csr_array(X), y, w)[3] == 0
    w[-1] = 0
    assert model.fit(X, y, w).certificate_.status == "optimal"


def test_a_missing_intercept_can_make_classes_inseparable():
    X, y = np.array([[1.0], [2], [4], [5]]), np.array([-1, -1, 1, 1])
    assert LinearSVC(C=math.inf).fit(X, y).margin_ == pytest.approx(2)
    assert_refused(LinearSVC(C=math.inf, fit_intercept=False), X, y)


def test_a_huge_cost_gives_the_hard_margin():
    X, y = slabs(1e-2)
    model = LinearSVC(loss="hinge", C=1e20).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert model.margin_ == pytest.approx(1e-2, rel=1e-6)
    assert not model.slack_.any()


def test_the_gradient_of_the_squared_hinge_matches_differences():
    X, y, w = sample(LinearSVC())
    problem = PiecewiseProblem.classifier(PlainDesign(X, w + 1), y.astype(float), 2.0, squared=True)
    at = np.linspace(-0.3, 0.2, 6)
    ends = [[problem.primal(v[1:], v[0]) for v in (at + h, at - h)] for h in 1e-6 * np.eye(6)]
    assert_allclose(
        problem.gradient(at[1:], at[0]), np.subtract(*zip(*ends, strict=True)) / 2e-6, 1e-6
    )
