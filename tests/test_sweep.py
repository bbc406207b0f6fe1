"""A slice of `make sweep`, and evidence that its judge can be trusted."""

from dataclasses import replace
from decimal import localcontext

import elastic_net_oracle
import numpy as np
import piecewise_oracle
import pytest
import svm_oracle
from sklearn.base import clone
from sweep import verdicts
from sweep.exact import solve
from sweep.problems import NAMES, Problem, enlarged, in_shards, problem

import dualfit
from dualfit import NotSeparableError
from dualfit.kernels import RBF

pytestmark = pytest.mark.slow


def plain(model, X, y, weights):
    return Problem(model, X, y, weights * 1.0, np.array, np.float64, 1, 0)


@pytest.mark.parametrize("seed", range(3 * len(NAMES)))
def test_a_slice_of_the_sweep(seed):
    verdict = verdicts.attempt(problem(seed))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("seed", [s for s in range(3 * len(NAMES)) if in_shards(problem(s), s)])
def test_the_same_slice_on_dask_arrays(seed):
    verdict = verdicts.attempt(in_shards(problem(seed), seed))
    assert verdict.outcome in verdicts.SOUND, verdict.detail


@pytest.mark.parametrize("seed", [*range(len(NAMES)), 371])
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


def tame(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 1 if name == "SmoothingSpline" else 3))
    model, y = getattr(dualfit, name)(), 3 * X[:, 0] + rng.normal(size=12)
    small = {"cv": 2, "Cs": [1.0], "gammas": [0.5], "alphas": [0.1], "alpha": 0.1}
    model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})
    case = plain(model, X, (y > np.median(y)) * 1 if "SVC" in name else y, np.ones(12))
    assert verdicts.attempt(case).outcome == "optimal"
    return case, getattr(model, "best_estimator_", model)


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
