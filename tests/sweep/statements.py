"""Each estimator's problem, from the table in docs/theory.md and none of dualfit's formulas.

A statement gives the dual as a `Program`, whose optimum is the primal's too, and the objective of
the fitted model. All numbers are decimals.
"""

from decimal import Decimal, localcontext
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sweep.exact import INFINITY, Program, exact

ZERO, ONE = Decimal(0), Decimal(1)


class Loss(NamedTuple):
    """`Σ above·e₊ᵖ + below·(−e)₊ᵖ`, where `e` is the part of a residual beyond `±epsilon`."""

    below: np.ndarray
    above: np.ndarray
    power: int
    epsilon: Decimal = ZERO

    def __call__(self, r):
        excesses = np.abs(r) - self.epsilon
        terms = zip(np.where(r > 0, self.above, self.below), excesses, strict=True)
        return sum((cost * e**self.power for cost, e in terms if cost and e > 0), ZERO)

    def dual(self, K, y, E):
        """Of this loss plus `½‖f‖²`, with `Ea = 0`. With a tube, each side has its variables."""
        lower, upper, Q = -self.below, self.above, K
        costs = np.maximum(self.below, self.above)
        if self.power == 2 and INFINITY not in costs:
            lower, upper = (np.array([end and end * INFINITY for end in e]) for e in (lower, upper))
            Q = K + np.diag(1 / (2 * costs))
        program = Program(Q, y, lower, upper, E, _filled(len(E), 0))
        return two_sided(program, self.epsilon) if self.epsilon else program


def two_sided(program, epsilon):
    Q, y, lower, upper, E, totals = program
    zeros, t = 0 * y, np.append(y - epsilon, y + epsilon)
    bounds = np.append(zeros, lower), np.append(upper, zeros)
    return Program(np.tile(Q, (2, 2)), t, *bounds, np.tile(E, 2), totals)


class Penalty(NamedTuple):
    """`Σ l1·|β| + ½ l2·β²`, with an entry for each column."""

    l1: np.ndarray
    l2: np.ndarray
    positive: bool = False

    def __call__(self, beta):
        if self.positive and np.any(beta < 0):
            return INFINITY
        terms = zip(self.l1, self.l2, np.abs(beta), strict=True)
        return sum((l1 * size + l2 * size**2 / 2 for l1, l2, size in terms if size), ZERO)

    def dual(self, loss, X, y, E):
        """`Xᵀa = s + v`, where `|s| ≤ l1` and `v` costs `v²/2·l2`."""
        curved, flat = (self.l2 > 0) & (self.l1 < INFINITY), self.l2 == 0
        slack = np.flatnonzero(
            (self.l1 > 0) & (self.l1 < INFINITY) | (self.l1 == 0) & self.positive
        )
        flat &= self.l1 < INFINITY
        # The rows and the `s` are one vector of variables, which `A` takes to `v`.
        Q, t, lower, upper, A, _ = loss.dual(0 * np.outer(y, y), y, np.vstack([X.T, E]))
        A = np.column_stack([A, -exact(np.eye(len(A)))[:, slack]])
        V, rest = A[: len(flat)], A[len(flat) :]
        Q = block_diag(Q, _filled((len(slack),) * 2, 0)) + V[curved].T / self.l2[curved] @ V[curved]
        least = _filled(len(slack), -np.inf) if self.positive else -self.l1[slack]
        bounds = np.append(lower, least), np.append(upper, self.l1[slack])
        E = np.vstack([V[flat], rest])
        return Program(Q, np.append(t, _filled(len(slack), 0)), *bounds, E, _filled(len(E), 0))


def loss_of(name, params, y, w):
    C, epsilon = (Decimal(float(params.get(key, 0))) for key in ("C", "epsilon"))
    power = 2 if params.get("loss", "").startswith("squared") else 1
    match name:
        case "SVC" | "LinearSVC":
            return Loss(np.where(y < 0, C * w, ZERO), np.where(y > 0, C * w, ZERO), power)
        case "SVR" | "LinearSVR" | "NuSVR":
            return Loss(C * w, C * w, power, epsilon)
        case "QuantileRegressor":
            tau = Decimal(params["quantile"])
            return Loss((1 - tau) * w / w.sum(), tau * w / w.sum(), 1)
        case "Lasso" | "ElasticNet":
            return Loss(w / w.sum() / 2, w / w.sum() / 2, 2)
    return Loss(w, w, 2)


def penalty_of(name, params, width):
    alpha, ones = Decimal(float(params.get("alpha", 0))), _filled(width, 1)
    l1, l2 = alpha * (name == "QuantileRegressor"), 2 * alpha * name.startswith("Ridge")
    if "SV" in name:
        l1, l2 = (1, 0) if params.get("penalty") == "l1" else (0, 1)
    if name not in ("Lasso", "ElasticNet"):
        return Penalty(l1 * ones, l2 * ones, params.get("positive", False))
    rho, given = Decimal(params.get("l1_ratio", 1)), params["penalty_factor"]
    factors = ones if given is None else exact(given[:width])
    excluded = factors == INFINITY
    factors = alpha * np.where(excluded, ZERO, factors)
    l1 = np.where(excluded, INFINITY, rho * factors)
    return Penalty(l1, (1 - rho) * factors, params["positive"])


def intercept_constraint(params, y):
    return _filled((int(params.get("fit_intercept", True)), len(y)), 1)


def kernel_dual(name, params, K, y, w):
    loss, E = loss_of(name, params, y, w), intercept_constraint(params, y)
    total = Decimal(params.get("nu", 0)) * w.sum()
    match name:
        case "KernelRidge":
            return loss.dual(K / (2 * Decimal(params["alpha"])), y, E)
        case "NuSVR":
            program, half = two_sided(loss.dual(K, y, E), 0), Decimal(params["C"]) * total / 2
            sides = exact(np.repeat(np.eye(2), len(y), axis=1))
            return program._replace(E=sides, totals=np.array([half, -half]))
        case "NuSVC":
            box = np.minimum(y * w, ZERO), np.maximum(y * w, ZERO)
            return Program(K, 0 * y, *box, np.vstack([E, y]), np.array([ZERO, total]))
        case "OneClassSVM":
            return Program(K, 0 * y, 0 * w, w, E, np.array([total]))
    return loss.dual(K, y, E)


def kernel_primal(name, params, f, size, y, w, a, b):
    """At a function with the values `f`, the coefficients `a`, and `½‖f‖² = size`."""
    loss, total = loss_of(name, params, y, w), Decimal(params.get("nu", 0)) * w.sum()
    match name:
        case "KernelRidge":
            return 2 * Decimal(params["alpha"]) * size + loss(y - f - b)
        case "NuSVR":
            tubes = (loss._replace(epsilon=e) for e in [ZERO, *np.abs(y - f - b)])
            price = Decimal(params["C"]) * total
            return size + min(tube(y - f - b) + price * tube.epsilon for tube in tubes)
        case "NuSVC":
            rho = total / np.abs(a).sum()
            return rho * (rho * size - total + w @ np.maximum(1 - y * (f + b), ZERO))
        case "OneClassSVM":
            return size + total * b + w @ np.maximum(-b - f, ZERO)
    return size + loss(y - f - b)


def spline_dual(params, alpha, x, y, w):
    order, pinned = params["order"], params["origin"] is not None
    x = x - (Decimal(float(params["origin"])) if pinned else x.min())
    low, high = np.minimum.outer(x, x), np.maximum.outer(x, x)
    K = low if order == 1 else low * low * (3 * high - low) / 6
    return Loss(w, w, 2).dual(
        K / (2 * alpha), y, np.array([0 * x + 1, x])[: 0 if pinned else order]
    )


def spline_primal(model, x, y, w):
    """A table of floats is smooth only to rounding, so take the better of two smooth readings.

    One joins its values and slopes. The other integrates its top derivative, and also pays for
    its distance from the values.
    """
    h, table = np.diff(exact(model.knots_)), exact(model.derivatives_)
    sites, f = np.searchsorted(model.knots_, x.astype(float)), table[0]
    if model.origin is not None and table[:-1, 0].any():
        return INFINITY
    left, right, chords = table[-1, :-1], table[-1, model.order - 1 :][: len(h)], np.diff(f) / h
    joining, rises = (chords, chords), h * left
    if model.order == 2:
        before, after = table[1, :-1] - chords, table[1, 1:] - chords
        joining = -(4 * before + 2 * after) / h, (2 * before + 4 * after) / h
        slopes = np.cumsum([table[1, 0], *h * (left + right) / 2])[:-1]
        rises = h * (slopes + h * (2 * left + right) / 6)

    def objective(values, left, right):
        loss = w @ ((y - values[sites]) ** 2 + (f - values)[sites] ** 2)
        return loss + Decimal(model.alpha_) * (h @ (left * left + left * right + right * right)) / 3

    return min(objective(f, *joining), objective(np.cumsum([f[0], *rises]), left, right))


def kernel_matrix(kernel, X):
    """Exact where the formula is rational, and otherwise good to 60 digits and still definite."""
    differences, p = X[:, None] - X, {key: Decimal(value) for key, value in vars(kernel).items()}
    match name := type(kernel).__name__:
        case "Linear":
            return X @ X.T
        case "Polynomial":
            return (p["gamma"] * (X @ X.T) + p["coef0"]) ** kernel.degree
        case "Min":
            return np.minimum(X[:, None], X).sum(axis=2)
    with localcontext(prec=64):
        if name == "Matern":
            r = np.sqrt(3 * (differences * differences).sum(axis=2)) / p["length_scale"]
            K = (1 + r) * _decay(r)
        else:
            terms = differences * differences if name == "RBF" else np.abs(differences)
            K = _decay(p["gamma"] * terms.sum(axis=2))
    return K + np.diag([Decimal("1e-60")] * len(K))


def _decay(exponents):
    values = {e: (-e).exp() if e < 200 else ZERO for e in set(exponents.flat)}
    return np.vectorize(values.get, otypes=[object])(exponents)


def _filled(shape, value):
    return np.full(shape, Decimal(value), object)
