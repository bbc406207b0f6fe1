"""Fit a problem, and hold each claim of its certificate against the exact optimum."""

import math
import traceback
import warnings
from decimal import Decimal, localcontext
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier

from dualfit import NotSeparableError, verify
from dualfit.core.arrays import dense
from sweep import statements
from sweep.exact import INFINITY, exact, rank, solve

SOUND = ("optimal", "stalled", "refused", "undecided")
FAULTS = ("false", "disputed", "crash", "hang")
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
    model, arguments = problem.model, problem.arguments()
    if "time_limit" in model.get_params():
        model.set_params(time_limit=time_limit)
    with warnings.catch_warnings(action="ignore"):
        try:
            model.fit(*arguments).predict(arguments[0])
            checked = verify(model, *arguments)
        except Exception as error:
            with localcontext(prec=_digits(problem)):
                if isinstance(error, ValueError) and _is_justified(problem, error):
                    return Verdict("refused", str(error))
            return Verdict("crash", traceback.format_exc(-2))
    status = model.certificate_.status
    if status not in ("optimal", "stalled"):
        return Verdict("hang" if status == "time_limit" else "false", str(model.certificate_))
    verdict = judge(problem)
    if verdict.outcome == "optimal" and checked.status != "optimal":
        return Verdict("disputed", f"{verdict.detail}; but verify gives {checked}")
    return verdict


def judge(problem):
    """The worst verdict on any part of the fitted model."""
    model = getattr(problem.model, "best_estimator_", problem.model)
    certificates = model.certificate_.parts or [model.certificate_]
    with localcontext(prec=_digits(problem)):
        judged = enumerate(zip(parts(problem), certificates, strict=True))
        verdicts = [_judge_part(model, k, *pair) for k, pair in judged]
    ranks = ["optimal", "undecided", "stalled", "false"]
    return max(verdicts, key=lambda verdict: ranks.index(verdict.outcome))


def _judge_part(model, k, part, certificate):
    name, params = _stated(model)
    program, primal = program_and_primal(model, k, part)
    optimum = solve(program)
    best, floor = optimum.value, _exact_fit(model, part)
    detail = f"{certificate}; in truth primal {primal:.10g}, optimum {best:.10g}"
    if optimum.doubt > abs(best) / 10**20:  # The optimum is 0, or else there is none.
        best = INFINITY if best > optimum.doubt / 10 > 1 else Decimal(0)
    allowed = _LEEWAY * Decimal(params["tol"]) * max(abs(best), abs(primal).min(2 * abs(best)))
    error = Decimal(certificate.dual) - best if math.isfinite(certificate.dual) else -INFINITY
    if certificate.status == "optimal":
        error = INFINITY if primal == INFINITY else max(error, abs(primal - best))
    if error <= allowed or (floor is not None and max(primal, error) <= _LEEWAY * floor):
        return Verdict(str(certificate.status), detail)
    return Verdict("undecided" if _rank_rests_on_rounding(name, params, part) else "false", detail)


def _rank_rests_on_rounding(name, params, part):
    """Whether unpenalised columns are dependent to rounding, and yet not exactly.

    The estimators count those as dependent, while the exact optimum fits their rounding errors.
    """
    if "kernel" in params or name == "SmoothingSpline":
        return False
    penalty = statements.penalty_of(name, params, part.X.shape[1])
    free = part.X[:, (penalty.l1 + penalty.l2 == 0) & (part.X != 0).any(axis=0)]
    A = np.vstack([statements.intercept_constraint(params, part.y), free.T]) * np.sqrt(part.w)
    A = A / np.sqrt((A * A).sum(axis=1))[:, None]
    return A.size and np.linalg.matrix_rank(A.astype(float), 1e-14) < rank(A)


def _stated(model):
    """The name and parameters of the problem solved, which a search has chosen."""
    params = model.get_params() | getattr(model, "best_params_", {})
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
    X, w = exact(problem.X), exact(problem.weights) * problem.copies
    copies = np.arange(len(y) * problem.copies).reshape(len(y), -1)
    return [Part(copies[rows], X[rows], exact(t[rows]), w[rows]) for rows, t in sides]


def _exact_fit(model, part):
    """The objective under which a regression counts as exact."""
    (name, params), (_, _, y, w) = _stated(model), part
    if is_classifier(model) or name == "OneClassSVM":
        return None
    spread = (w @ (y - w @ y / w.sum()) ** 2 / w.sum()).sqrt()
    r = np.full(len(y), spread / 10**11 + 16 * _EPS * np.abs(y).max())
    loss = statements.loss_of(name, params, y, w)
    return (loss(r) + loss(-r)) / 2


def _is_justified(problem, error):
    """Whether no model exists, to rounding: the classes' hulls, or their reduced hulls, meet."""
    name, params = _stated(problem.model)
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
        if squared <= (10**-22 if name == "LinearSVC" else 10**-13) * float(K.diagonal().max()):
            return True
    return False


def _digits(problem):
    """Enough for the solver's ridge to vanish beside the square of the smallest number here."""
    arrays = (problem.X, problem.y, problem.weights)
    return 210 + 12 * int(max(np.abs(np.log10(np.abs(a[a != 0]))).max(initial=0) for a in arrays))
