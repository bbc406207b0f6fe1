"""The linear SVMs and quantile regression as programs for Clarabel, and in plain NumPy."""

import math

import cvxpy as cp
import numpy as np
from judge import clarabel_optimum

from dualfit import LinearSVC, LinearSVR


def sample(model, seed=0, rows=60, columns=5):
    """Sparse rows with repeats, targets that suit `model`, and weights of which some are 0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (rows, columns)) * (rng.random((rows, columns)) < 0.6)
    X[-4:] = X[:4]
    y = X[:, :3] @ [1.0, -2.0, 0.5] + rng.standard_t(3, rows)
    if isinstance(model, LinearSVC):
        y = np.where(y > np.quantile(y, 0.6), 1, -1)
    return X, y, rng.choice([0, 1.0, 2, 3], rows, p=[0.1, 0.5, 0.2, 0.2])


def objective(model, X, y, w, beta, b):
    """A CVXPY expression, of variables or of numbers."""
    f = X @ beta + b
    if isinstance(model, LinearSVC):
        slack = cp.pos(1 - cp.multiply(y, f))
    elif isinstance(model, LinearSVR):
        slack = cp.pos(cp.abs(y - f) - model.epsilon)
    else:
        pinball = cp.maximum(model.quantile * (y - f), (model.quantile - 1) * (y - f))
        return w @ pinball / w.sum() + model.alpha * cp.norm1(beta)
    size = cp.norm1(beta) if getattr(model, "penalty", "") == "l1" else cp.sum_squares(beta) / 2
    if math.inf == model.C:
        return size
    return size + model.C * w @ (cp.square(slack) if model.loss.startswith("squared") else slack)


def value(model, X, y, w):
    """The objective at a fitted model."""
    return objective(model, X, y, w, model.coef_.ravel(), np.sum(model.intercept_)).value


def optimum(model, X, y, w):
    X, y, w = X[w > 0], y[w > 0], w[w > 0]
    beta, b = cp.Variable(X.shape[1]), cp.Variable() if model.fit_intercept else 0.0
    hard = getattr(model, "C", 0) == math.inf
    constraints = [cp.multiply(y, X @ beta + b) >= 1] if hard else []
    return clarabel_optimum(cp.Minimize(objective(model, X, y, w, beta, b)), constraints)
