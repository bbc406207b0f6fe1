"""An additive model's objective at its own knots and `alphas_`, from the definition of a spline.

A curve is a line, plus for each inner knot its second derivative there times a hat function that is
integrated twice. The unknowns are those of each term in turn, and then the intercept.
"""

from decimal import Decimal
from functools import partial

import numpy as np
from scipy.linalg import block_diag
from sklearn.base import is_classifier

from sweep.barrier import Term
from sweep.exact import exact
from sweep.statements import ONE, ZERO
from sweep.terms import Objective, half_deviance, log_loss, squares

POWERS = {"gaussian": 0, "poisson": 1, "gamma": 2}


def _cubes(x, knots):
    cubes = np.maximum(x[:, None] - knots, ZERO) ** 3 / 6
    return np.diff(np.diff(cubes) / np.diff(knots))


def _from_b_splines(knots, c):
    """The value and slope at the first knot, and the second derivative at the inner ones."""
    t, (h0, h1), (g1, g0) = np.pad(knots, 3, "edge"), np.diff(knots[:3]), np.diff(knots[-3:])
    second = ((h0 + h1) * c[0] + h0 * c[1]) / (2 * h0 + h1)
    last_but_one = ((g0 + g1) * c[-1] + g0 * c[-2]) / (2 * g0 + g1)
    c = np.array([c[0], second, *c[1:-1], last_but_one, c[-1]])
    slopes = 3 * np.diff(c) / (t[4:-1] - t[1:-4])
    return c[0], slopes[0], (2 * np.diff(slopes) / (t[4:-2] - t[2:-4]))[1:-1]


def unknowns(model, theta):
    """From the model's coefficients and intercept, or from a direction that is laid out alike."""
    theta = exact(theta)
    found, intercept, rest = [], theta[-1] - exact(np.append(model.centres_, 0)) @ theta, theta
    for knots, basis, categories in zip(model.knots_, model.bases_, model.categories_, strict=True):
        width = len(categories) - 1 if knots is None else max(len(knots) - 1, 1)
        own, rest = rest[:width], rest[width:]
        if basis is not None:
            knots = exact(knots)
            value, slope, curvatures = _from_b_splines(knots, exact(basis) @ own[1:])
            own = [own[0] + slope, *curvatures]
            intercept += value + slope * (knots[len(knots) // 2] - knots[0])
        found += list(own)
    return np.array([*found, intercept])


def _columns(model, j, x):
    """With the column as the user gave it first, which tells how far rounding has moved it."""
    if (categories := model.categories_[j]) is not None:
        indicators = ONE * (x.astype(float)[:, None] == categories[1:].astype(float)).astype(int)
        return indicators, indicators
    knots = exact(model.knots_[j])
    curved = _cubes(x, knots) if len(knots) > 1 else x[:, None][:, :0]
    return np.column_stack([x, curved]), np.column_stack([x - knots[len(knots) // 2], curved])


def _roughness(knots):
    """Rows whose squares, with these weights, sum to `∫f″²`."""
    h, ends = np.diff(knots), exact(np.eye(len(knots))[:, 1:-1])
    return np.vstack([ends[1:] + ends[:-1], ends[1:] - ends[:-1]]), np.append(h / 4, h / 12)


def objective(model, output, X, y, w, offset):
    """With the unknowns that may move. It is `None` if a curve that must be straight is not."""
    given, blocks = zip(*(_columns(model, j, x) for j, x in enumerate(X.T)), strict=True)
    ones, alphas = np.full((len(X), 1), ONE), np.atleast_2d(model.alphas_)[output]
    owners = block_diag(*(np.ones(block.shape[1], bool) for block in blocks), False)[:-1]
    curved = owners & (owners.cumsum(axis=1) > 1) & (model.terms_ == "smooth")[:, None]
    used, free = (~curved[mask].any(axis=0) for mask in (np.isinf(alphas), alphas > 0))
    theta = np.append(np.atleast_2d(model.coef_)[output], np.ravel(model.intercept_)[output])
    if theta[~used].any():
        return None, used
    terms = []
    for j in np.flatnonzero(curved[:, used].any(axis=1) & (alphas > 0)):
        for row, width in zip(*_roughness(exact(model.knots_[j])), strict=True):
            f = partial(squares, Decimal(alphas[j]) * width / w.sum(), ZERO)
            terms.append(Term(f, np.flatnonzero(curved[j, used]), row[None]))
    rows, fitted = np.hstack([*blocks, ones])[:, used], unknowns(model, theta)[used]
    for row, *rest in zip(rows, y, w / w.sum(), offset, strict=True):
        terms.append(Term(_loss(model, *rest), np.arange(len(fitted)), row[None]))
    return Objective(terms, fitted, fitted, free[used], np.hstack([*given, ones]).T[free]), used


def _loss(model, y, weight, offset):
    if is_classifier(model):
        return partial(log_loss, weight, int(y), offset)
    if power := POWERS[model.family]:
        return partial(half_deviance, weight, y, y.ln(), Decimal(power), offset)
    return partial(squares, weight, y - offset)
