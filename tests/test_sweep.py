"""A slice of `make sweep`, and evidence that its judge can be trusted."""

from dataclasses import replace
from decimal import localcontext

import cvxpy as cp
import elastic_net_oracle
import numpy as np
import piecewise_oracle
import pytest
import svm_oracle
from sklearn.base import clone, is_classifier
from sweep import barrier, verdicts
from sweep.exact import solve
from sweep.problems import NAMES, Problem, enlarged, first_seeds, in_shards, problem

import dualfit
from dualfit import NotSeparableError
from dualfit.kernels import RBF
from dualfit.models import SPECS

pytestmark = pytest.mark.slow


def plain(model, X, y, weights):
    return Problem(model, X, y, weights * 1.0, np.array, np.float64, 1, 0)


@pytest.mark.parametrize("seed", first_seeds(3, 2))
def test_a_slice_of_the_sweep(seed):
    verdict = verdicts.attempt(problem(seed))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("seed", [s for s in first_seeds(3, 1) if in_shards(problem(s), s)])
def test_the_same_slice_on_dask_arrays(seed):
    verdict = verdicts.attempt(in_shards(problem(seed), seed))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("seed", [*first_seeds(1, 1), 371, 47970])
def test_a_slice_on_thousands_of_rows(seed):
    verdict = verdicts.attempt(enlarged(problem(seed), seed))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (dualfit.SVC(kernel=RBF(1e-8), C=1e10), 2),
        (dualfit.SVC(kernel=RBF(1e-8), C=1e10), 3),
        (dualfit.KernelRidge(1e-8, kernel=RBF(1e-4)), 8),
    ],
)
def test_rows_that_share_their_rounding_errors_do_not_pass_for_optimal(model, classes):
    X = np.random.default_rng(0).normal(size=(8, 2))
    case = Problem(model, X, np.arange(8) % classes, np.ones(8), np.array, float, 200, 0, True)
    verdict = verdicts.attempt(case)
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("few_terms", [0, 1e8], ids=["expanded", "by differences"])
@pytest.mark.parametrize(
    ("seed", "kernel"),
    [*((seed, RBF(1.0)) for seed in range(24)), (946, dualfit.kernels.Polynomial(7, 0.01, 1))],
)
def test_kernel_values_with_large_rounding_errors_do_not_pass_for_optimal(
    seed, kernel, few_terms, monkeypatch
):
    monkeypatch.setattr("dualfit.operators.gram.fused._FEW_TERMS", few_terms)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8, 2)) * 10 ** rng.uniform(-3.5, -1.5) + [11, 0]
    models = dualfit.NuSVC(nu=0.2), dualfit.SVC(C=1e10), dualfit.KernelRidge(1e-11)
    model = models[seed % 3].set_params(kernel=kernel, tol=1e-2)
    case = Problem(model, X, np.arange(8) % 2, np.ones(8), np.array, float, 1, 20)
    verdict = verdicts.attempt(case)
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("model", [dualfit.Lasso(1e-15), dualfit.QuantileRegressor(alpha=1e-16)])
@pytest.mark.parametrize("seed", range(6))
def test_coefficients_that_cancel_in_twelve_digits(model, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10, 3))
    y = X @ [1, 2, 3] + rng.normal(size=10)
    X[:, 2] = X[:, 1] + 10 ** -rng.uniform(11.5, 13) * rng.normal(size=10)
    verdict = verdicts.attempt(Problem(clone(model), X, y, np.ones(10), np.array, float, 1, 0))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("seed", [6, 18, 58, 122])
def test_fit_and_verify_agree_on_an_alpha_as_small_as_the_rounding_of_long_sums(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10, 3))
    y = X @ [1, 2, 3] + 3 * rng.normal(size=10)
    model = dualfit.QuantileRegressor(alpha=10 ** -rng.uniform(10, 17))
    verdict = verdicts.attempt(Problem(model, X, y, np.ones(10), np.array, float, 2000, 0))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.filterwarnings("ignore:.*status .stalled")
@pytest.mark.parametrize("seed", [6045, 6077])
def test_a_wild_proximal_step_is_not_taken_for_a_converged_one(seed):
    case = problem(seed)
    assert case.model.fit(*case.arguments(), **case.options()).certificate_.primal < 1


def test_every_estimator_has_a_turn_but_those_that_the_docs_name():
    without = {"GaussianProcessRegressor"}
    assert {spec.name for spec in SPECS.values()} - set(NAMES) == without


def tame(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 1 if name == "SmoothingSpline" else 3))
    model, y = getattr(dualfit, name.split()[0])(), 3 * X[:, 0] + rng.normal(size=12)
    if name.startswith(("Poisson", "Gamma", "Tweedie")):
        y = np.exp(y / 3)
    elif name.startswith("MultiTask"):
        y = np.column_stack([y, X[:, 1] - y])
    elif name == "AdditiveClassifier":  # Its straight parts have no penalty, and would separate.
        y = np.arange(12) % 2
    elif is_classifier(model):
        y = (y > np.median(y)) * 1
    small = {"cv": 2, "Cs": [1.0], "gammas": [0.5], "alphas": [0.1], "alpha": 0.1, "power": 1.5}
    small["feature_groups"] = [0, 0, 1] if name.endswith("groups") else None
    model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})
    case = plain(model, X, y, np.ones(12))
    assert verdicts.attempt(case).outcome == "optimal"
    return case, verdicts.judged(model)


@pytest.mark.parametrize("name", NAMES)
def test_the_judge_catches_a_planted_wrong_model_and_a_planted_wrong_bound(name):
    case, model = tame(name)
    honest = model.certificate_
    model.certificate_ = replace(honest, dual=honest.primal + 2 * model.tol * abs(honest.primal))
    assert verdicts.judge(case).outcome == "false"
    model.certificate_ = honest
    attribute = next(key for key in ("coef_", "dual_coef_", "derivatives_") if hasattr(model, key))
    np.moveaxis(getattr(model, attribute), -1, 0)[0] += 0.05
    assert verdicts.judge(case).outcome == "false"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "outcome"),
    [
        pytest.param(6599, "optimal", id="a grid where free columns span the penalised one"),
        pytest.param(7162, "separated", id="a boundary row nearly equal to a firm one"),
        pytest.param(9158, "separated", id="a loss that underflows"),
        pytest.param(9464, "stalled", id="such a loss, where no separation can be shown"),
        pytest.param(9137, "optimal", id="a loss of exactly 0"),
        pytest.param(7164, "optimal", id="Huber's negligible penalty beside empty columns"),
        pytest.param(6334, "refused", id="held-out means that overflow"),
        pytest.param(11471, "optimal", id="an optimum of 0 with nearly equal columns"),
        pytest.param(13534, "optimal", id="a ridge verified beside empty columns"),
        pytest.param(15649, "optimal", id="groups of nearly equal columns"),
        pytest.param(15581, "optimal", id="tasks on nearly equal columns"),
        pytest.param(16520, "optimal", id="Huber's exact fit with a large intercept"),
        pytest.param(56691, "optimal", id="a nearly exact additive fit"),
        pytest.param(18787, "optimal", id="an additive fit beside a large intercept"),
        pytest.param(19667, "refused", id="a hard margin on columns of zeros"),
        pytest.param(24817, "separated", id="a direction among nearly dependent columns"),
        pytest.param(26147, "separated", id="a loss that creeps towards 0"),
        pytest.param(36494, "separated", id="another such loss"),
        pytest.param(43851, "stalled", id="a count of 0 is never fitted exactly"),
        pytest.param(24369, "separated", id="a direction that moves only tiny rows"),
        pytest.param(33759, "stalled", id="rows equal to twelve digits feign no separation"),
        pytest.param(16471, "stalled", id="a loss whose predictor has a huge intercept"),
        pytest.param(18602, "stalled", id="one class stalls while another is separated"),
        pytest.param(6504, "optimal", id="a Gamma fit on columns far from 0"),
        pytest.param(8792, "optimal", id="an exact Gamma fit with a large intercept"),
        pytest.param(16533, "optimal", id="a logistic fit on nearly dependent columns"),
        pytest.param(34098, "optimal", id="a Tweedie dual point with twice the digits"),
        pytest.param(34445, "optimal", id="an L1 fit that a long step leaves blind"),
        pytest.param(5437, "optimal", id="a search whose start is far beyond the optimum"),
        pytest.param(28369, "optimal", id="an additive fit that REML leaves far off"),
        pytest.param(9345, "optimal", id="an additive fit on columns far from 0"),
        pytest.param(37617, "optimal", id="dependent lines on many repeated rows"),
        pytest.param(18461, "optimal", id="the tasks' dual point with twice the digits"),
        pytest.param(6790, "optimal", id="such a point beside unpenalised columns"),
        pytest.param(8005, "optimal", id="no penalty, verified beside empty columns"),
        pytest.param(27412, "optimal", id="Huber's dual point with twice the digits"),
        pytest.param(5772, "optimal", id="Huber's columns make up for its intercept"),
        pytest.param(13372, "optimal", id="a quantile's columns make up for its intercept"),
        pytest.param(38669, "optimal", id="a small nu keeps its free rows outside the margin"),
        pytest.param(1097, "optimal", id="a tube that allows for its intercept's rounding"),
    ],
)
def test_hard_seeds(seed, outcome):
    assert verdicts.attempt(problem(seed)).outcome == outcome


@pytest.mark.parametrize("seed", [6504, 6790, 16533, 24369, 34445, 13372, 1300])
def test_hard_seeds_on_dask_arrays(seed):
    verdict = verdicts.attempt(in_shards(problem(seed), seed))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("seed", [5772, 38669])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_limit_that_ends_a_second_attempt_is_named(seed):
    case = problem(seed)
    steps = int(np.max(case.model.fit(*case.arguments()).n_iter_))
    for limit in range(steps - 4, steps):
        model = case.model.set_params(max_iter=limit).fit(*case.arguments())
        assert model.certificate_.status in ("optimal", "max_iter")
        assert np.max(model.n_iter_) <= limit


@pytest.mark.filterwarnings("ignore:.*status .stalled")
@pytest.mark.parametrize("kind", ["far from 0", "nearly dependent"])
def test_a_free_column_that_a_model_leaves_out_still_counts(kind):
    x, z, w, noise = np.random.default_rng(0).normal(size=(4, 200))
    X = np.column_stack([1e8 * x, w, 1e13 + z if kind == "far from 0" else w + 1e-12 * z])
    y = x + w + z + noise
    model, fewer = (dualfit.Lasso(0.1, penalty_factor=[1, 0, 0][:k]) for k in (3, 2))
    best = model.fit(X, y).certificate_.primal
    model.coef_ = np.append(fewer.fit(X[:, :2], y).coef_, 0.0)
    model.intercept_ = fewer.intercept_
    found = dualfit.verify(model, X, y)
    assert found.status == "unverified"
    assert found.dual <= 1.001 * best < found.primal


@pytest.mark.filterwarnings("ignore:.*status .stalled")
def test_a_loss_is_exact_although_the_terms_of_its_predictor_cancel():
    case = problem(16596)
    found = case.model.fit(*case.arguments(), **case.options()).certificate_
    with localcontext(prec=130):
        objective, *_ = verdicts.stated_objective(case, "GammaRegressor", case.model.get_params())
        exact = float(barrier.total(objective.terms, objective.fitted))
    assert found.primal == pytest.approx(exact, rel=1e-12)


def test_steps_that_only_chase_rounding_errors_end():
    verdict = verdicts.attempt(problem(28287), time_limit=20)
    assert verdict.outcome in verdicts.SOUND, verdict.detail


def test_the_judge_draws_the_line_at_tol():
    case, model = tame("LinearRegression")
    best = model.intercept_
    for share, outcome in ((0.99, "optimal"), (1.01, "false")):
        model.intercept_ = best + np.sqrt(share * model.tol * model.certificate_.primal / 12)
        assert verdicts.judge(case).outcome == outcome


@pytest.mark.parametrize("name", ["SVC", "LinearSVC"])
def test_the_judge_accepts_a_refusal_only_if_no_model_exists(name, monkeypatch):
    def refuse(*_):
        raise NotSeparableError(np.ones(4), 0.0)

    model, X = getattr(dualfit, name)(C=np.inf), np.array([[0.0], [1], [2], [3]])
    if name == "SVC":
        model.kernel = dualfit.kernels.Linear()
    monkeypatch.setattr(type(model), "fit", refuse)
    for y, outcome in (([0, 1, 0, 1], "refused"), ([0, 0, 1, 1], "crash")):
        assert verdicts.attempt(plain(model, X, np.array(y), np.ones(4))).outcome == outcome


@pytest.mark.parametrize(
    "model",
    [
        dualfit.ElasticNet(0.1, positive=True),
        dualfit.Lasso(0.1, penalty_factor=np.array([0, 1, np.inf, 2])),
        dualfit.LinearSVC(penalty="l1"),
        dualfit.LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
        dualfit.QuantileRegressor(quantile=0.3, alpha=0.05),
        *(getattr(dualfit, n)(gamma=0.4) for n in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_exact_optimum_is_clarabels(model):
    X, signs, targets, w = svm_oracle.generated(0, rows=20)
    classifies = "SVC" in type(model).__name__
    oracle = elastic_net_oracle if hasattr(model, "positive") else piecewise_oracle
    oracle = svm_oracle if hasattr(model, "kernel") else oracle
    case = plain(model, X, (signs > 0) * 1 if classifies else targets, w)
    model.fit(*case.arguments())
    with localcontext(prec=300):
        program, *_ = verdicts.program_and_primal(model, 0, *verdicts.parts(case))
        found = float(solve(program).value)
    assert found == pytest.approx(oracle.optimum(model, X, signs if classifies else targets, w))


def by_clarabel(name, X, y, w, offset):
    """The objectives of `SMOOTH`, whose first two columns are a group."""
    outputs = 3 if name in ("multinomial", "tasks") else 1
    beta, b = cp.Variable((3, outputs)), cp.Variable((1, outputs))
    scores, shares = X @ beta + np.ones((len(X), 1)) @ b, w / w.sum()
    eta, size = scores[:, 0] + offset, cp.sum_squares(beta) / 2
    groups = np.sqrt(2) * cp.norm(beta[:2, 0]) + cp.abs(beta[2, 0])
    match name:
        case "logistic":
            total = shares @ cp.logistic(cp.multiply(1 - 2 * y, eta)) + groups / w.sum()
        case "multinomial":
            losses = cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], scores), 1)
            total = shares @ losses + (cp.sum(cp.abs(beta)) + size) / 2 / w.sum()
        case "poisson":
            total = shares @ (cp.exp(eta) - cp.multiply(y, eta) + y * np.log(y) - y) + 0.1 * groups
        case "gamma":
            total = shares @ (cp.multiply(y, cp.exp(-eta)) + eta - np.log(y) - 1) + 0.1 * size
        case "tweedie":
            total = shares @ (
                2 * cp.exp(eta / 2) + cp.multiply(2 * y, cp.exp(-eta / 2)) - 4 * y**0.5
            )
        case "tasks":
            total = shares @ cp.sum(cp.square(y - scores), 1) / 2 + 0.1 * cp.sum(
                cp.norm(beta, 2, 1)
            )
        case "huber":
            sigma, z = cp.Variable(), cp.Variable(len(y))
            squares = cp.quad_over_lin(cp.multiply(np.sqrt(w), y - scores[:, 0] - z), sigma)
            total = w.sum() * sigma + squares + 2.7 * w @ cp.abs(z) + 0.2 * size
    return cp.Problem(cp.Minimize(total)).solve("CLARABEL")


SMOOTH = {
    "logistic": dualfit.LogisticRegression(l1_ratio=1.0, feature_groups=[0, 0, 1]),
    "multinomial": dualfit.LogisticRegression(l1_ratio=0.5),
    "poisson": dualfit.PoissonRegressor(alpha=0.1, l1_ratio=1.0, feature_groups=[0, 0, 1]),
    "gamma": dualfit.GammaRegressor(alpha=0.1),
    "tweedie": dualfit.TweedieRegressor(alpha=0.0, power=1.5),
    "tasks": dualfit.MultiTaskLasso(0.1),
    "huber": dualfit.HuberRegressor(alpha=0.1),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_the_barrier_method_finds_clarabels_optimum_from_a_wrong_model(name):
    rng = np.random.default_rng(0)
    X, w, offset = rng.normal(size=(15, 3)), rng.uniform(0.5, 2, 15), rng.normal(size=15)
    noisy = X + rng.normal(size=X.shape)
    targets = {"logistic": 1 * (noisy[:, 0] > 0), "multinomial": noisy.argmax(1), "tasks": noisy}
    y = targets.get(name, np.exp(noisy[:, 0]))
    case = plain(model := clone(SMOOTH[name]), X, y, w)
    case.offset = None if name in ("multinomial", "tasks", "huber") else offset
    model.fit(*case.arguments(), **case.options())
    model.coef_ = 1 - 3 * model.coef_
    with localcontext(prec=130):
        objective, *_ = verdicts.stated_objective(case, type(model).__name__, model.get_params())
        found = barrier.least_value(objective.terms, objective.start, 0)
    expected = by_clarabel(name, X, y, w, 0 if case.offset is None else offset)
    assert float(found) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("model", "x", "y", "outcome"),
    [
        (dualfit.LogisticRegression(C=np.inf), [0, 1, 2, 3], [0, 0, 1, 1], "separated"),
        (dualfit.LogisticRegression(C=np.inf), [0, 1, 1, 3], [0, 0, 1, 1], "separated"),
        (dualfit.LogisticRegression(C=np.inf), [0, 1, 0.999999, 3], [0, 0, 1, 1], "optimal"),
        (dualfit.LogisticRegression(C=np.inf), [0, 1, 2, 3, 4], [0, 1, 0, 1, 2], "separated"),
        (dualfit.LogisticRegression(C=1e6), [0, 1, 2, 3], [0, 0, 1, 1], "optimal"),
        (dualfit.PoissonRegressor(alpha=0), [0, 0, 1, 1], [2, 1, 0, 0], "separated"),
        (dualfit.PoissonRegressor(alpha=0), [0, 0, 1, -1], [2, 1, 0, 0], "optimal"),
    ],
)
def test_the_judge_knows_whether_a_minimiser_exists(model, x, y, outcome):
    case = plain(model, np.array(x, float)[:, None], np.array(y), np.ones(len(y)))
    assert verdicts.attempt(case).outcome == outcome
    model.separating_direction_ = -model.separating_direction_ if outcome == "separated" else [1, 1]
    for status in ("separated", "optimal")[: 1 + (outcome == "separated")]:
        model.certificate_ = replace(model.certificate_, status=status)
        assert verdicts.judge(case).outcome == "false"
