"""Fit a problem, and hold each claim of its certificate against the exact optimum."""

import math
import traceback
import warnings
from dataclasses import replace
from decimal import Decimal, localcontext
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import KFold

from dualfit import NotSeparableError, TweedieRegressor, verify
from dualfit.core.arrays import dense
from sweep import additive, barrier, statements, terms
from sweep.exact import INFINITY, exact, rank, solve
from sweep.separation import ROUNDING, Cone

SOUND = ("optimal", "separated", "stalled", "refused", "undecided")
FAULTS = ("false", "disputed", "crash", "hang")
_GLMS = ("LogisticRegression", "PoissonRegressor", "GammaRegressor", "TweedieRegressor")
_BY_TERMS = (*_GLMS, "HuberRegressor", "MultiTaskLasso", "MultiTaskElasticNet")
_EPS = Decimal(2) ** -52
# A model whose true gap is exactly `tol` may be given either status.
_LEEWAY = Decimal("1.001")


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""


class Part(NamedTuple):
    """One of a model's independent problems. `rows` has a line of copies for each row in it."""

    rows: np.ndarray
    X: np.ndarray
    y: np.ndarray
    w: np.ndarray


def attempt(problem, time_limit=60):
    model, arguments, options = problem.model, problem.arguments(), problem.options()
    if "time_limit" in model.get_params():
        model.set_params(time_limit=time_limit)
    with warnings.catch_warnings(action="ignore"):
        try:
            predicted = model.fit(*arguments, **options).predict(arguments[0], **options)
            checked = verify(model, *arguments, **options)
        except Exception as error:
            with localcontext(prec=_digits(problem)):
                if isinstance(error, ValueError) and _is_justified(problem, error):
                    return Verdict("refused", str(error))
            return Verdict("crash", traceback.format_exc(-2))
    status = model.certificate_.status
    if np.isnan(np.append(np.asarray(predicted), model.certificate_.relative_gap)).any():
        return Verdict("false", f"NaN in the predictions or in {model.certificate_}")
    if status not in ("optimal", "separated", "stalled"):
        return Verdict("hang" if status == "time_limit" else "false", str(model.certificate_))
    if any(part.status == "stalled" for part in model.certificate_.parts):
        status = "stalled"  # Although a separated part names the whole.
    try:
        verdict = judge(problem)
    except ArithmeticError as error:
        if status != "stalled":  # A claim must never go unchecked.
            raise
        return Verdict("undecided", f"{model.certificate_}; but {error}")
    if status == "stalled" and verdict.outcome == "separated":
        return verdict._replace(outcome="stalled")
    if verdict.outcome in ("optimal", "separated") and checked.status != verdict.outcome:
        return Verdict("disputed", f"{verdict.detail}; but verify gives {checked}")
    return verdict


def judged(model):
    """A search is judged by its final model."""
    return getattr(model, "best_estimator_", model)


def judge(problem):
    """The worst verdict on any part of the fitted model."""
    name, params = _stated(model := judged(problem.model))
    if name.startswith("Additive"):
        with localcontext(prec=130):
            outputs = enumerate(model.certificate_.parts or [model.certificate_])
            return _worst([_judge_additive(problem, *output) for output in outputs])
    if name in _BY_TERMS or params.get("feature_groups") is not None:
        with localcontext(prec=130):
            return _judge_terms(replace(problem, model=model), name, params)
    certificates = model.certificate_.parts or [model.certificate_]
    with localcontext(prec=_digits(problem)):
        pairs = enumerate(zip(parts(problem), certificates, strict=True))
        verdicts = [_judge_part(model, k, *pair) for k, pair in pairs]
    return _worst(verdicts)


def _worst(verdicts):
    ranks = ["optimal", "undecided", "stalled", "separated", "false"]
    return max(verdicts, key=lambda verdict: ranks.index(verdict.outcome))


def _judge_part(model, k, part, certificate):
    name, params = _stated(model)
    program, primal = program_and_primal(model, k, part)
    optimum = solve(program)
    best, floor = optimum.value, _exact_fit(model, part)
    if optimum.doubt > abs(best) / 10**20:  # The optimum is 0, or else there is none.
        best = INFINITY if best > optimum.doubt / 10 > 1 else Decimal(0)
    verdict = _against(certificate, params["tol"], primal, best, floor)
    if verdict.outcome == "false" and "kernel" not in params and name != "SmoothingSpline":
        penalty = statements.penalty_of(name, params, part.X.shape[1])
        free = part.X[:, penalty.l1 + penalty.l2 == 0].T
        A = np.vstack([statements.intercept_constraint(params, part.y), free])
        if _rank_rests_on_rounding(A * np.sqrt(part.w)):
            return verdict._replace(outcome="undecided")
    return verdict


def _against(certificate, tol, primal, best, floor):
    """`floor` is the objective under which a regression counts as exact."""
    detail = f"{certificate}; in truth primal {primal:.10g}, optimum {best:.10g}"
    allowed = _LEEWAY * Decimal(tol) * max(abs(best), abs(primal).min(2 * abs(best)))
    error = Decimal(certificate.dual) - best if math.isfinite(certificate.dual) else -INFINITY
    if certificate.status == "optimal":
        error = INFINITY if primal == INFINITY else max(error, abs(primal - best))
    if error <= allowed or (floor is not None and max(primal, error) <= _LEEWAY * floor):
        return Verdict(str(certificate.status), detail)
    return Verdict("false", detail)


def stated_objective(problem, name, params):
    """The objective as terms, and the targets and weights of the rows that count."""
    weights, offset = _weights(problem), problem.offset
    used, offset = weights > 0, 0 * weights if offset is None else offset
    X, y = exact(problem.X[used]), exact(problem.y[used]).reshape(used.sum(), -1)
    w = exact(weights[used]) * problem.copies
    return terms.objective(name, params, problem.model, X, y, w, exact(offset[used])), y, w


def _judge_terms(problem, name, params):
    model, certificate = problem.model, problem.model.certificate_
    objective, y, w = stated_objective(problem, name, params)
    if objective is None:
        return Verdict("false", "a coefficient that must be 0 is not")
    verdict, rows = None, objective.terms[-len(y) :]
    if is_classifier(model) or terms.power_of(name, params):
        cone = Cone.of(rows, y[:, 0], is_classifier(model))
        verdict = _judge_separation(problem, params, cone, objective.free)
    if verdict is None:
        floor = None if is_classifier(model) else _exact_fit_of_terms(name, params, y, w)
        verdict = _against(certificate, params["tol"], *_primal_and_best(objective, floor), floor)
    if verdict.outcome == "false" and _rank_rests_on_rounding(objective.free_columns * np.sqrt(w)):
        return verdict._replace(outcome="undecided")
    return verdict


def _judge_additive(problem, output, certificate):
    """One class against the rest, or the only problem. The judge takes `alphas_` as given."""
    model, weights, offset = problem.model, _weights(problem), problem.offset
    kept, classifies = weights > 0, is_classifier(model)
    y = (
        problem.y == model.classes_[output + (len(model.classes_) == 2)]
        if classifies
        else problem.y
    )
    offset = 0 * weights if offset is None else offset.reshape(len(y), -1)[:, output]
    X, y, w, offset = (exact(each[kept]) for each in (problem.X, y, weights, offset))
    objective, used = additive.objective(model, output, X, y, w := w * problem.copies, offset)
    if objective is None:
        return Verdict("false", "a curve that must be straight is not")
    power, opening = {"power": additive.POWERS.get(getattr(model, "family", None), 0)}, 0
    if classifies or power["power"]:
        cone = Cone.of(objective.terms[-len(y) :], y, classifies)
        opening = cone.opening(objective.free)
    detail = f"{certificate}; in truth the cone's opening is {opening:.3g}"
    if certificate.status == "separated":
        direction = additive.unknowns(model, np.atleast_2d(model.separating_direction_)[output])
        checked = not direction[~used].any() and cone.contains(direction[used], objective.free)
        verdict = Verdict(("separated" if opening else "undecided") if checked else "false", detail)
    elif opening:
        claim = "false" if opening > ROUNDING else "undecided"
        verdict = Verdict("stalled" if certificate.status == "stalled" else claim, detail)
    else:
        floor = None if classifies else _exact_fit_of_terms("", power, y[:, None], w)
        try:
            verdict = _against(certificate, model.tol, *_primal_and_best(objective, floor), floor)
        except ArithmeticError as error:
            if certificate.status != "stalled":  # A claim must never go unchecked.
                raise
            verdict = Verdict("undecided", f"{certificate}; but {error}")
    if verdict.outcome == "false" and _rank_rests_on_rounding(objective.free_columns * np.sqrt(w)):
        return verdict._replace(outcome="undecided")
    return verdict


def _primal_and_best(objective, floor):
    primal = barrier.total(objective.terms, objective.fitted)
    start, zeros = objective.start, 0 * objective.start
    if barrier.total(objective.terms, zeros, Decimal("1e-300")) < primal:  # Huber's is infinite.
        start = zeros
    negligible = max(barrier.total(objective.terms, start) / 10**12, (floor or 0) / 1000)
    return primal, min(primal, barrier.least_value(objective.terms, start, negligible))


def _judge_separation(problem, params, cone, free):
    """`None` if a minimiser exists, and the model does not deny it."""
    model, opening = problem.model, cone.opening(free)
    detail = f"{model.certificate_}; in truth the cone's opening is {opening:.3g}"
    if model.certificate_.status == "separated":
        direction, width = np.atleast_2d(model.separating_direction_), problem.X.shape[1]
        used = np.zeros(direction.shape[1], bool)
        used[[*range(width), -1]] = terms.used_columns(params, width)
        if direction[:, ~used].any() or not cone.contains(direction[:, used].ravel(), free):
            return Verdict("false", f"{detail}, and {direction} does not separate")
        return Verdict("separated" if opening else "undecided", detail)
    if not opening:
        return None
    if model.certificate_.status == "stalled":
        return Verdict("stalled", detail)
    return Verdict("false" if opening > ROUNDING else "undecided", detail)


def _exact_fit_of_terms(name, params, y, w):
    """As `_exact_fit`. With the log link, the residuals are those of the logarithm."""
    shares = w / w.sum()
    if power := terms.power_of(name, params):
        return shares @ np.array([v and v ** (2 - power) for v in y[:, 0]]) / 10**22 / 2
    spreads = np.sqrt(shares @ (y - shares @ y) ** 2)
    r = spreads / 10**11 + 16 * _EPS * np.abs(y).max(axis=0)
    return 2 * w.sum() * r[0] if name == "HuberRegressor" else r @ r / 2


def _rank_rests_on_rounding(A):
    """Whether the unpenalised columns, the rows of `A`, are dependent to rounding but not exactly.

    The estimators count those as dependent, while the exact optimum fits their rounding errors.
    """
    A = A[(A != 0).any(axis=1)]
    A = A / np.sqrt((A * A).sum(axis=1))[:, None]
    return A.size and np.linalg.matrix_rank(A.astype(float), 1e-14) < rank(A)


def _stated(model):
    """The name and parameters of the problem solved, which a search has chosen."""
    params = model.get_params() | getattr(model, "best_params_", {})
    for key in ("alpha", "C", "l1_ratio"):
        if np.size(chosen := getattr(model, f"{key}_", [])) and key not in getattr(
            model, "best_params_", {}
        ):
            params[key] = float(np.ravel(chosen)[0] or 0)
    return type(model).__name__.removesuffix("CV"), params


def program_and_primal(model, k, part):
    (name, params), (rows, X, y, w) = _stated(model), part
    if name == "SmoothingSpline":
        program = statements.spline_dual(params, Decimal(model.alpha_), X[:, 0], y, w)
        return program, statements.spline_primal(model, X[:, 0], y, w)
    intercepts = np.ravel(model.intercept_)
    b = Decimal(float(intercepts[min(k, len(intercepts) - 1)]))
    if "kernel" in params and not (name in ("SVC", "SVR") and hasattr(model, "coef_")):
        K = statements.kernel_matrix(model.kernel_, X)
        a = exact(_expansion(model, k)[rows]).sum(axis=1)
        f = K @ a
        size = a @ f / 2
        if hasattr(model, "coef_"):  # That is what predicts.
            beta = exact(dense(model.coef_)[k, : X.shape[1]])
            f, size = X @ beta, beta @ beta / 2
        primal = statements.kernel_primal(name, params, f, size, y, w, a, b)
        return statements.kernel_dual(name, params, K, y, w), primal
    coef, width = np.atleast_2d(dense(model.coef_))[k], X.shape[1]
    loss = statements.loss_of(name, params, y, w)
    penalty, beta = statements.penalty_of(name, params, width), exact(coef[:width])
    strays = "kernel" not in params and coef[width:].any()
    primal = INFINITY if strays else penalty(beta) + loss(y - X @ beta - b)
    E = statements.intercept_constraint(params, y)
    return penalty.dual(loss, X, y, E), primal


def _expansion(model, k):
    """A coefficient for each training row. Of a pair of classes, only its own rows are right."""
    if not hasattr(model, "support_"):
        return model.dual_coef_.reshape(len(model.dual_coef_), -1)[:, k]
    table, a = dense(model.dual_coef_), np.zeros(model.shape_fit_[0])
    first, second = list(combinations(range(len(table) + 1), 2))[k]
    labels = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
    a[model.support_] = np.where(labels == first, table[second - 1], table[first])
    return a


def _weights(problem):
    by_class = getattr(problem.model, "class_weight", None)
    return problem.weights * ([by_class[label] for label in problem.y] if by_class else 1)


def parts(problem):
    model, y, used = problem.model, problem.y, problem.weights > 0
    if not is_classifier(model):
        sides = [(used, target) for target in y.reshape(len(y), -1).T]
    elif (count := y.max() + 1) == 2:
        sides = [(used, 2 * y - 1)]
    elif hasattr(model, "kernel"):
        pairs = combinations(range(count), 2)
        sides = [(used & np.isin(y, pair), np.where(y == pair[0], 1, -1)) for pair in pairs]
    else:
        sides = [(used, np.where(y == label, 1, -1)) for label in range(count)]
    X, w = exact(problem.X), exact(_weights(problem)) * problem.copies
    copies = np.arange(len(y) * problem.copies).reshape(len(y), -1)
    return [Part(copies[rows], X[rows], exact(t[rows]), w[rows]) for rows, t in sides]


def _exact_fit(model, part):
    """The objective under which a regression counts as exact."""
    (name, params), (_, _, y, w) = _stated(model), part
    if "SVC" in name or name == "OneClassSVM":
        return None
    spread = (w @ (y - w @ y / w.sum()) ** 2 / w.sum()).sqrt()
    r = np.full(len(y), spread / 10**11 + 16 * _EPS * np.abs(y).max())
    loss = statements.loss_of(name, params, y, w)
    return (loss(r) + loss(-r)) / 2


def _overflows(problem, params, alpha):
    """Whether a plain fit to half of the rows gives one of the others a mean beyond float64."""
    model = TweedieRegressor()
    model.set_params(**{key: params[key] for key in params.keys() & model.get_params().keys()})
    X, y, w = problem.arguments()
    offset = problem.options().get("offset", 0 * y)
    for train, test in KFold(params["cv"]).split(y):
        model.set_params(alpha=alpha).fit(X[train], y[train], w[train], offset[train])
        if np.abs(np.log(model.predict(X[test], offset=offset[test]))).max() > 700:
            return True
    return False


def _is_justified(problem, error):
    """Whether no model exists, to rounding: the classes' hulls, or their reduced hulls, meet."""
    name, params = _stated(problem.model)
    if "to measure a curve's roughness" in str(error):
        spreads = np.ptp(problem.X[_weights(problem) > 0], axis=0)
        return bool(np.any(np.abs(np.log10(spreads[spreads > 0])) >= 60))
    if name == "TweedieRegressor" and "No candidate has a finite score" in str(error):
        # A fold that unpenalised columns separate predicts 0 or infinity.
        free = params["penalty_factor"] is not None and 0 in params["penalty_factor"]
        return free or all(_overflows(problem, params, alpha) for alpha in params["alphas"])
    if not (isinstance(error, NotSeparableError) or "is too small for classes" in str(error)):
        return False
    for _, X, y, w in parts(problem):
        if "kernel" in params and type(params["kernel"]).__name__ != "Linear":
            K = statements.kernel_matrix(params["kernel"], X)
        else:
            X = X - X[0] * params.get("fit_intercept", True)
            if name != "NuSVC":  # A hard margin exists or not, whatever the columns' units.
                X = X / np.array([size or 1 for size in np.abs(X).max(axis=0)])
            K = X @ X.T
        # The nearest points of the hulls, which for the hard margin no weight limits.
        w, nu = (w, params["nu"]) if name == "NuSVC" else (0 * w + 1, 1 / len(w))
        program = statements.kernel_dual("NuSVC", params | {"nu": nu}, K, y, w)
        totals = program.totals[-len(program.E) :]  # Without an intercept, only one is left.
        squared = -2 * solve(program._replace(totals=totals)).value / totals[-1] ** 2
        if not K.any() or squared <= (10**-22 if name == "LinearSVC" else 10**-13) * float(
            K.diagonal().max()
        ):
            return True
    return False


def _digits(problem):
    """Enough for the solver's ridge to vanish beside the square of the smallest number here."""
    arrays = (problem.X, problem.y, problem.weights)
    return 210 + 12 * int(max(np.abs(np.log10(np.abs(a[a != 0]))).max(initial=0) for a in arrays))
