"""Generated elastic net problems, and their objective and optimum without dualfit's code."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from judge import assert_brackets, clarabel_optimum
from sklearn.exceptions import ConvergenceWarning

from dualfit import verify


def generated(seed, rows=40, columns=12, density=1.0, correlation=0.5):
    """Correlated columns away from 0, of which four matter, and uneven weights."""
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, columns))
    X = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own + rng.normal(size=columns)
    X *= rng.random(X.shape) < density
    y = X[:, :4] @ [2.0, -1.5, 1.0, 0.5] + 3 + rng.normal(size=rows)
    return X, y, rng.uniform(0.2, 3, rows)


def _terms(model, X, weights):
    shares = np.ones(X.shape[0]) if weights is None else weights
    factors = getattr(model, "penalty_factor", None)
    factors = np.ones(X.shape[1]) if factors is None else np.asarray(factors, float)
    return shares / shares.sum(), np.where(np.isinf(factors), 0, factors), np.isinf(factors)


def _groups(labels, factors):
    """The strength and the columns of each."""
    labels = np.arange(len(factors)) if labels is None else np.asarray(labels)
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return [(factors[G[0]] * len(G) ** 0.5, G) for G in groups]


def objective(model, X, y, weights=None):
    shares, factors, _ = _terms(model, X, weights)
    beta, rho = model.coef_, model.l1_ratio
    norms = sum(
        p * np.linalg.norm(beta[G])
        for p, G in _groups(getattr(model, "feature_groups", None), factors)
    )
    penalty = rho * norms + (1 - rho) * factors @ beta**2 / 2
    return shares @ (y - X @ beta - model.intercept_) ** 2 / 2 + model.alpha * penalty


def optimum(model, X, y, weights=None):
    shares, factors, excluded = _terms(model, X, weights)
    labels = getattr(model, "feature_groups", None)
    X, factors, rho = X[:, ~excluded], factors[~excluded], model.l1_ratio
    beta = cp.Variable(X.shape[1], nonneg=model.positive)
    r = y - X @ beta - (cp.Variable() if model.fit_intercept else 0)
    norms = factors @ cp.abs(beta)
    if labels is not None:
        norms = sum(
            p * cp.norm(beta[G]) for p, G in _groups(np.asarray(labels)[~excluded], factors)
        )
    penalty = rho * norms + (1 - rho) * factors @ cp.square(beta) / 2
    goal = cp.Minimize(shares @ cp.square(r) / 2 + model.alpha * penalty)
    return clarabel_optimum(goal) if labels is None else cone_optimum(goal)


def cone_optimum(goal):
    """With norms in the objective, Clarabel cannot always reach `clarabel_optimum`'s tolerances."""
    problem = cp.Problem(goal)
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-8)
    assert problem.status == cp.OPTIMAL
    return problem.value


def assert_honest(model, X, y, weights=None, limits=(0, 1, 3, None)):
    """Both certificates bracket Clarabel's optimum at each limit, and the last is optimal."""
    best = optimum(model, X, y, weights)
    for max_iter in limits:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            own = model.set_params(max_iter=max_iter).fit(X, y, weights).certificate_
        fresh = verify(model, X, y, weights)
        for certificate in (own, fresh):
            assert_brackets(certificate, best)
            assert certificate.primal == pytest.approx(objective(model, X, y, weights), rel=1e-9)
        assert own.status in ("optimal", "max_iter")
    assert own.status == fresh.status == "optimal"


def plain_relative_gaps(X, y, alphas, coefs):
    """Of a lasso path without an intercept, by the textbook's rescaled residuals."""
    r = y[:, None] - X @ coefs
    primal = np.mean(r * r, axis=0) / 2 + alphas * np.abs(coefs).sum(axis=0)
    r /= np.maximum(np.abs(X.T @ r).max(axis=0) / len(y) / alphas, 1)
    return 1 - np.mean(r * (y[:, None] - r / 2), axis=0) / primal
