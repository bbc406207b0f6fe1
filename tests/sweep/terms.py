"""The objectives that are no quadratic programs, as sums of terms, from their definitions.

The unknowns are Huber's extra ones, if any, and then for each output its coefficients and its
intercept. All numbers are decimals.
"""

from decimal import Context, Decimal
from functools import partial
from typing import NamedTuple

import numpy as np

from sweep.barrier import Term
from sweep.exact import INFINITY, exact
from sweep.statements import ONE, ZERO

POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2}
_VAST = 10**5  # The exponential of this is as good as infinite.
# These take most of the time, and need fewer digits than the elimination does.
_FINE, _COARSE = Context(prec=56), Context(prec=16)


class Objective(NamedTuple):
    """`fitted` is the model, and `start` is near it. `free` marks the unpenalised unknowns, and
    `free_columns` has a row for each of their columns."""

    terms: list
    fitted: np.ndarray
    start: np.ndarray
    free: np.ndarray
    free_columns: np.ndarray


def power_of(name, params):
    """Of a Tweedie distribution. With 0 the link is the identity, and otherwise the logarithm."""
    return Decimal(POWERS.get(name, params.get("power", 0)))


def _identity(size):
    return exact(np.eye(size))


def _exp(value):
    return value.exp(_FINE) if value > -_VAST else ZERO


def squares(weight, target, v, _):
    yield weight * ((v - target) @ (v - target)) / 2
    yield weight * (v - target)
    yield weight * _identity(len(v))


def norm(cost, v, mu):
    """The least of `cost·s − mu·log(s² − ‖v‖²)` over `s`, but for a constant."""
    root = (mu * mu + cost * cost * (v @ v)).sqrt()
    yield root - mu * (mu + root).ln(_COARSE) if mu else root
    yield (factor := cost * cost / (mu + root)) * v
    yield factor * (_identity(len(v)) - factor / root * np.outer(v, v))


def log_loss(weight, label, offset, v, _):
    """With two classes `v` is the second's score, and the first's is 0."""
    scores = np.append([ZERO] * (len(v) == 1), v + offset)
    top = scores.argmax()
    odds = np.array([ONE if k == top else _exp(s - scores[top]) for k, s in enumerate(scores)])
    yield weight * (odds.sum().ln(_FINE) + (scores[top] - scores[label]))
    shares = odds / odds.sum()
    yield weight * (shares - _identity(len(shares))[label])[-len(v) :]
    yield weight * (np.diag(shares) - np.outer(shares, shares))[-len(v) :, -len(v) :]


def half_deviance(weight, y, log_y, power, offset, v, _):
    """The integral from `y` to the mean of `(t − y) / tᵖ`."""
    eta, a, b = v[0] + offset, 2 - power, 1 - power
    if eta > _VAST or (y and eta < -_VAST):
        yield INFINITY
    first, second = _exp(a * eta), y and y * _exp(b * eta)
    if not y:
        yield weight * first / a
    else:
        at_y = _exp(a * log_y)
        rise = (first - at_y) / a if a else eta - log_y
        yield weight * (rise - ((second - at_y) / b if b else y * (eta - log_y)))
    yield weight * np.array([first - second])
    yield weight * np.array([[a * first - b * second]])


def scaled_square(weight, y, v, mu):
    """`σ + e²/σ`, of `v = (y − e, σ)`."""
    e, sigma = y - v[0], v[1]
    if sigma <= 0:
        yield INFINITY if mu else ZERO
    yield weight * (sigma + e * e / sigma)
    yield weight * np.array([-2 * e / sigma, 1 - (e / sigma) ** 2])
    yield 2 * weight / sigma * np.outer(*[np.array([ONE, e / sigma])] * 2)


def positive(v, mu):
    yield ZERO if not mu else -mu * v[0].ln(_COARSE) if v[0] > 0 else INFINITY
    yield -mu / v
    yield np.array([mu / v / v])


def _factors(params, width):
    given = params.get("penalty_factor")
    return exact(np.ones(width) if given is None else given[:width])


def used_columns(params, width):
    """With the intercept last."""
    return np.append(_factors(params, width) < INFINITY, params["fit_intercept"])


def objective(name, params, model, X, y, w, offset):
    """`None` if the model has a coefficient that must be 0. `y` has a column for each target."""
    coef, width = np.atleast_2d(model.coef_), X.shape[1]
    intercepts = np.broadcast_to(model.intercept_, len(coef))
    table = np.column_stack([coef[:, :width], intercepts])
    used = used_columns(params, width)
    if coef[:, width:].any() or table[:, ~used].any():
        return None
    rows = np.column_stack([X, [ONE] * len(X)])[:, used]
    extra = (len(X) + 1) * (name == "HuberRegressor")
    places = extra + np.arange(table[:, used].size).reshape(len(coef), -1)
    labels = params.get("feature_groups")
    labels = np.arange(width) if labels is None else np.asarray(labels)[:width]
    kept = used[:-1]
    terms = _penalties(name, params, w.sum(), _factors(params, width)[kept], labels[kept], places)
    fitted = exact(table[:, used].ravel())
    free = np.ones(extra + len(fitted), bool)
    for term in terms:
        free[term.at] = False
    columns = rows.T[free[places[0]]]
    if extra:
        losses, *points = _huber(params, model, rows, y[:, 0], w, fitted)
        return Objective(terms + losses, *points, free, columns)
    for row, *rest in zip(rows, y, w / w.sum(), offset, strict=True):
        A = np.kron(_identity(len(coef)), row)
        terms.append(Term(_loss(name, params, *rest), places.ravel(), A))
    return Objective(terms, fitted, fitted, free, columns)


def _loss(name, params, y, weight, offset):
    if name == "LogisticRegression":
        return partial(log_loss, weight, int(y[0]), offset)
    if power := power_of(name, params):
        return partial(half_deviance, weight, y[0], y[0].ln(), power, offset)
    return partial(squares, weight, y - offset)


def _penalties(name, params, total_weight, factors, labels, places):
    """`strength · Σ factor (ρ √size ‖β_G‖ + (1 − ρ) ‖β_G‖² / 2)` over the groups."""
    rho = Decimal(params.get("l1_ratio", name.endswith("Lasso")))
    if name == "LogisticRegression":
        strength = 1 / (Decimal(params["C"]) * total_weight)
    else:
        strength = Decimal(params["alpha"]) * (2 if name == "HuberRegressor" else 1)
    terms, grouped = [], params.get("feature_groups") is not None
    for label in np.unique(labels):
        columns = np.flatnonzero(labels == label)
        cost, block = strength * factors[columns[0]], places[:, columns]
        jointly = name.startswith("MultiTask") or (name == "LogisticRegression" and grouped)
        for at in [block.ravel()] if jointly else block:
            if l1 := cost * rho * Decimal(len(columns)).sqrt():
                terms.append(Term(partial(norm, l1), at, _identity(len(at))))
            if l2 := cost * (1 - rho):
                terms.append(Term(partial(squares, l2, ZERO), at, _identity(len(at))))
    return terms


def _huber(params, model, rows, y, w, beta):
    """`σH(r/σ)` is the least of `(r − z)²/σ + 2ε|z|`. The unknowns begin with each `z`, and `σ`."""
    epsilon, count, r = Decimal(params["epsilon"]), len(y), y - rows @ beta
    terms = [Term(positive, np.array([count]), _identity(1))]
    for i, row in enumerate(rows):
        A = np.array([[ONE, ZERO, *row], [ZERO, ONE, *0 * row]])
        at = np.r_[i, count : count + 1 + len(beta)]
        terms.append(Term(partial(scaled_square, w[i], y[i]), at, A))
        terms.append(Term(partial(norm, 2 * epsilon * w[i]), np.array([i]), _identity(1)))

    def point(sigma):
        return np.array([*r - r.clip(-epsilon * sigma, epsilon * sigma), sigma, *beta])

    sigma = Decimal(float(model.scale_))
    inside = max(sigma, w @ np.abs(r) / w.sum() / 10**5)
    return terms, point(sigma), point(inside)
