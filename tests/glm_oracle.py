"""Small generalised linear models, and their optima by Clarabel."""

import cvxpy as cp
import numpy as np
from scipy import special

import dualfit

FAMILIES = ["binomial", "multinomial", "poisson", "gamma", "tweedie", "gaussian"]
POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.4, "gaussian": 0.0}


def sample(family, seed=0, rows=150, columns=5):
    """Rows, targets, weights and an offset."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    outputs = (3,) if family == "multinomial" else ()
    offset = 0.3 * rng.normal(size=(rows, *outputs))
    eta = X @ rng.normal(size=(columns, *outputs)) / columns**0.5 + offset
    draws = {
        "binomial": lambda: (eta + rng.logistic(size=rows) > 0).astype(int),
        "multinomial": lambda: (eta + rng.gumbel(size=eta.shape)).argmax(axis=1),
        "poisson": lambda: rng.poisson(np.exp(eta)).astype(float),
        "gamma": lambda: rng.gamma(2.0, np.exp(eta) / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta)), 1.0),
        "gaussian": lambda: eta + rng.normal(size=rows),
    }
    return X, draws[family](), rng.uniform(0.2, 3, rows), offset


def estimator(family, alpha, total_weight, **params):
    if family in POWERS:
        return dualfit.TweedieRegressor(power=POWERS[family], alpha=alpha, **params)
    return dualfit.LogisticRegression(C=1 / (alpha * total_weight) if alpha else np.inf, **params)


def optimum(
    family, X, y, weights, offset, alpha, factors=None, fit_intercept=True, l1_ratio=0, groups=None
):
    """The least mean half deviance plus the penalty."""
    outputs, w = offset.shape[1:], weights / weights.sum()
    beta = cp.Variable((X.shape[1], *outputs))
    eta = X @ beta + offset
    if fit_intercept:
        eta = eta + np.ones((len(y), 1)) @ cp.Variable((1, *outputs))
    if family == "binomial":
        losses = cp.logistic(cp.multiply(1 - 2 * y, eta))
    elif family == "multinomial":
        losses = cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], eta), axis=1)
    elif family == "gaussian":
        losses = cp.square(y - eta) / 2
    elif family == "poisson":
        losses = cp.exp(eta) - cp.multiply(y, eta) + special.xlogy(y, y) - y
    elif family == "gamma":
        losses = cp.multiply(y, cp.exp(-eta)) + eta - np.log(y) - 1
    else:
        a, b = 1 - POWERS[family], 2 - POWERS[family]
        losses = cp.multiply(y, cp.exp(a * eta)) / -a + cp.exp(b * eta) / b + y**b / (a * b)
    factors = np.ones(X.shape[1]) if factors is None else np.asarray(factors)
    penalty = (1 - l1_ratio) / 2 * cp.sum(factors @ cp.square(beta))
    if l1_ratio and groups is None:
        penalty += l1_ratio * cp.sum(factors @ cp.abs(beta))
    elif l1_ratio:
        for own in (np.flatnonzero(groups == label) for label in np.unique(groups)):
            penalty += l1_ratio * factors[own[0]] * len(own) ** 0.5 * cp.norm(beta[own], "fro")
    problem = cp.Problem(cp.Minimize(w @ losses + alpha * penalty))
    return problem.solve(cp.CLARABEL, tol_gap_rel=1e-10, tol_gap_abs=1e-10, tol_feas=1e-10)
