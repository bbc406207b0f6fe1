"""The five kernel SVMs as primal programs for Clarabel, and problems to try them on."""

import math

import cvxpy as cp
import numpy as np
from judge import clarabel_optimum
from sklearn.metrics.pairwise import pairwise_kernels

KERNELS = {
    "linear": {},
    "poly": {"gamma": 0.3, "degree": 3, "coef0": 1.0},
    "rbf": {"gamma": 0.4},
    "laplacian": {"gamma": 0.4},
}


def generated(seed, rows=60, columns=4):
    """Rows with repeats, labels ±1, real targets, and weights of which some are 0."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.8)
    X[-8:] = X[:8]
    targets = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=rows)
    weights = rng.choice([0, 0.5, 1, 3], rows, p=[0.1, 0.3, 0.4, 0.2])
    return X, np.where(targets > np.median(targets), 1, -1), targets, weights


def optimum(model, X, y, weights):
    """The optimal objective of `model`'s problem, written with explicit features."""
    X, y, w = X[weights > 0], y[weights > 0], weights[weights > 0]
    values, vectors = np.linalg.eigh(
        pairwise_kernels(X, metric=model.kernel, **KERNELS[model.kernel])
    )
    kept = values > 1e-13 * values.max()
    beta, b, rho = cp.Variable(kept.sum()), cp.Variable(), cp.Variable()
    f, size = (vectors[:, kept] * np.sqrt(values[kept])) @ beta, cp.sum_squares(beta) / 2
    constraints = []
    match type(model).__name__:
        case "SVC" if math.inf == model.C:
            loss, constraints = 0, [cp.multiply(y, f + b) >= 1]
        case "SVC":
            loss = model.C * w @ cp.pos(1 - cp.multiply(y, f + b))
        case "NuSVC":
            loss = w @ cp.pos(rho - cp.multiply(y, f + b)) - model.nu * w.sum() * rho
        case "SVR":
            loss = model.C * w @ cp.pos(cp.abs(y - f - b) - model.epsilon)
        case "NuSVR":
            loss = model.C * (w @ cp.pos(cp.abs(y - f - b) - rho) + model.nu * w.sum() * rho)
            constraints = [rho >= 0]
        case "OneClassSVM":
            loss = w @ cp.pos(rho - f) - model.nu * w.sum() * rho
    return clarabel_optimum(cp.Minimize(size + loss), constraints)
