"""Additive models the slow way: SciPy's natural splines through the knots, and dense algebra."""

import numpy as np
import pandas as pd
from scipy import linalg, special
from scipy.interpolate import CubicSpline

import dualfit

FAMILIES = ["gaussian", "poisson", "gamma", "binomial"]


def estimator(family, **params):
    if family == "binomial":
        return dualfit.AdditiveClassifier(**params)
    return dualfit.AdditiveRegressor(family, **params)


def true_terms(X):
    return {
        "wave": np.sin(2 * np.pi * X.wave),
        "skewed": np.log1p(X.skewed),
        "flag": 0.4 * X.flag,
        "shop": 0.5 * (X.shop == "west"),
    }


def simulated(family, seed, rows=400):
    """A frame with two curves, a line and a factor; targets; and their means."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "wave": rng.uniform(size=rows),
            "skewed": rng.exponential(2.0, rows),
            "flag": rng.integers(0, 3, rows),
            "shop": rng.choice(["north", "south", "west"], rows),
        }
    )
    eta = sum(true_terms(X).values()).to_numpy()
    if family == "binomial":
        return X, 1 * (rng.random(rows) < (mean := special.expit(eta - 1.5))), mean
    if family == "gaussian":
        return X, eta + 0.5 * rng.normal(size=rows), eta
    mean = np.exp(eta)
    return X, rng.poisson(mean) if family == "poisson" else mean * rng.gamma(4, 1 / 4, rows), mean


def means(model, X, **options):
    """With their standard errors."""
    if hasattr(model, "classes_"):
        both, std = model.predict_proba(X, return_std=True, **options)
        return both[:, 1], std
    return model.predict(X, return_std=True, **options)


def spline_basis(knots, x):
    """The natural splines that are 1 at one knot and 0 at the others, and their penalty's root."""
    splines = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    h, middles = np.diff(knots)[:, None], (knots[1:] + knots[:-1]) / 2
    gauss = [np.sqrt(h / 2) * splines(middles + s * h[:, 0] / 12**0.5, 2) for s in (-1, 1)]
    inside = np.clip(x, knots[0], knots[-1])
    return splines(inside) + (x - inside)[:, None] * splines(inside, 1), np.vstack(gauss)


def dense_problem(model, X, alphas):
    """`A` with a column of ones, and `E`, such that the penalty is `‖Eβ‖²`."""
    blocks, roots = [np.ones((len(X), 1))], [np.zeros((0, 1))]
    for j, (_, x) in enumerate(pd.DataFrame(X).items()):
        if model.terms_[j] == "factor":
            block = 1.0 * (x.to_numpy(str)[:, None] == model.categories_[j][1:])
        elif np.isinf(alphas[j]):
            block = x.to_numpy(float)[:, None]
        else:
            block, root = spline_basis(model.knots_[j], x.to_numpy(float))
            blocks.append(block[:, 1:])
            roots.append(np.sqrt(alphas[j]) * root[:, 1:])
            continue
        blocks.append(block)
        roots.append(np.zeros((0, block.shape[1])))
    return np.hstack(blocks), linalg.block_diag(*roots)


def half_deviances(family, y, eta):
    """With their first and second derivatives."""
    if family == "gaussian":
        return (eta - y) ** 2 / 2, eta - y, np.ones(len(y))
    if family == "binomial":
        p = special.expit(eta)
        return np.logaddexp(0, eta) - y * eta, p - y, p * (1 - p)
    mean = np.exp(eta)
    if family == "poisson":
        return special.kl_div(y, mean), mean - y, mean
    return y / mean - np.log(y / mean) - 1, 1 - y / mean, y / mean


def dense_fit(family, A, E, y, weights, offset=0.0):
    """The coefficients, the summed objective and its Hessian, by damped Newton steps."""

    def objective(beta):
        values = half_deviances(family, y, A @ beta + offset)[0]
        return weights @ values + np.sum((E @ beta) ** 2) / 2

    beta = np.zeros(A.shape[1])
    for _ in range(200):
        _, slopes, curvatures = half_deviances(family, y, A @ beta + offset)
        roots = np.sqrt(weights * np.maximum(curvatures, 1e-300))
        B, b = np.vstack([A * roots[:, None], E]), np.append(weights * slopes / roots, E @ beta)
        scales = 1 / np.maximum(np.linalg.norm(B, axis=0), 1e-300)
        step, before = scales * np.linalg.lstsq(B * scales, b)[0], objective(beta)
        lengths = (t for t in 0.5 ** np.arange(40) if objective(beta - t * step) < before)
        if (t := next(lengths, None)) is None:
            break
        beta = beta - t * step
    return beta, objective(beta), B.T @ B
