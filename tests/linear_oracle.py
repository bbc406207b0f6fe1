"""Least squares and ridge regression in exact rational arithmetic, and hard data for them."""

from fractions import Fraction

import numpy as np

exact = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def exact_fit(X, y, w=None, alpha=0.0, intercept=True):
    """A best `[b, β]`, in which a column that depends on those before it gets 0."""
    A = exact(np.column_stack([np.full(len(y), float(intercept)), X]))
    weighted = A.T * exact(np.ones(len(y)) if w is None else w)
    system = np.column_stack([weighted @ A, weighted @ exact(y)])
    for j in range(1, len(system)):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        if system[j, j]:
            pivot = system[j] / system[j, j]
            system -= np.outer(system[:, j], pivot)
            system[j] = pivot
    return system[:, -1]


def exact_objective(X, y, terms, w=None, alpha=0.0):
    """At `terms = [b, β]`, which are floats or fractions."""
    terms = np.array([Fraction(term) for term in terms], object)
    r = exact(y) - terms[0] - exact(X) @ terms[1:]
    weights = exact(np.ones(len(y)) if w is None else w)
    return (weights * r) @ r + Fraction(alpha) * (terms[1:] @ terms[1:])


def terms_of(model):
    return np.append(model.intercept_, model.coef_)


def plain_data(seed, rows=40, width=5, targets=None):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + rng.normal(size=width)
    shape = () if targets is None else (targets,)
    y = X @ rng.normal(size=(width, *shape)) + 3 + rng.normal(size=(rows, *shape))
    return X, y, rng.uniform(0.2, 3.0, rows)


def hard_data(seed):
    """Some of: units far apart, offsets, close or equal columns, zeros, and a nearly exact fit."""
    rng = np.random.default_rng(seed)
    rows, width = int(rng.integers(2, 25)), int(rng.integers(1, 8))
    X = rng.normal(size=(rows, width))
    if rng.random() < 0.3:
        X *= rng.random(X.shape) < 0.5
    if rng.random() < 0.3:
        X[:, -1] = X[:, 0] + 10.0 ** rng.uniform(-9, -2) * rng.normal(size=rows)
    y = X @ rng.normal(size=width) + 10.0 ** rng.choice([0, 0, -3, -6]) * rng.normal(size=rows)
    if rng.random() < 0.3:
        X[:, 0] += 10.0 ** rng.uniform(0, 5)
    if rng.random() < 0.5:
        X *= 10.0 ** rng.uniform(-8, 8, width)
    if rng.random() < 0.25:
        X = np.column_stack([X, 4 * X[:, rng.integers(width)]])
    if rng.random() < 0.15:
        X = np.column_stack([np.full(rows, rng.choice([0.0, 0.1, 1e9])), X])
    w = 10.0 ** rng.uniform(-3, 3, rows) if rng.random() < 0.4 else np.ones(rows)
    return X, (y + rng.choice([0, 100])) * 10.0 ** rng.uniform(-6, 6), w
