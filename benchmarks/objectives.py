"""Scores every contestant's answer with the same float64 NumPy code, none of it dualfit's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.metrics import mean_tweedie_deviance

from benchmarks.datasets import Matrix, SVCSet

BLOCK_ROWS = 256


class SVCAnswer(NamedTuple):
    """A two-class model's ``support_``, ``dual_coef_`` (a = λy) and ``intercept_``."""

    support: np.ndarray
    a: np.ndarray
    b: float


class Score(NamedTuple):
    """``dual`` bounds the optimum only as far as ``infeasibility`` is negligible."""

    primal: float
    dual: float
    infeasibility: float

    @property
    def relative_gap(self) -> float:
        return (self.primal - self.dual) / max(abs(self.primal), abs(self.dual))


def dense64(X: Matrix) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def rbf_product(X: Matrix, Z: Matrix, a: np.ndarray, gamma: float) -> np.ndarray:
    """``Σⱼ aⱼ exp(−gamma ‖xᵢ − zⱼ‖²)`` for every row of ``X``."""
    Z = dense64(Z)
    z_terms = gamma * np.square(Z).sum(axis=1)
    out = np.empty(X.shape[0])
    for start in range(0, len(out), BLOCK_ROWS):
        block = dense64(X[start : start + BLOCK_ROWS])
        exponent = (2 * gamma * block) @ Z.T
        exponent -= z_terms
        exponent -= gamma * np.square(block).sum(axis=1, keepdims=True)
        out[start : start + BLOCK_ROWS] = np.exp(exponent, out=exponent) @ a
    return out


def score_svc(
    problem: SVCSet, answer: SVCAnswer, product: Callable[..., np.ndarray] = rbf_product
) -> Score:
    """``P = ½aᵀKa + C Σ(1 − y(Ka + b))₊`` and ``D = Σλ − ½aᵀKa``, for the answer as given."""
    X, y, C, gamma = problem
    support, a, b = answer
    f = product(X, X[support], a, gamma)
    half_norm = a @ f[support] / 2
    multipliers = a * y[support]
    outside_box = np.abs(multipliers - multipliers.clip(0, C)).max() / C
    return Score(
        primal=float(half_norm + C * np.maximum(0, 1 - y * (f + b)).sum()),
        dual=float(multipliers.sum() - half_norm),
        infeasibility=float(max(outside_box, abs(a.sum()) / np.abs(a).sum())),
    )


def logistic_objective(
    model: Any, X: Matrix, y: np.ndarray, penalised_intercept: bool = False
) -> float:
    """``Σ log loss + ½‖β‖²``, which is the objective at ``C = 1``."""
    beta, b = np.asarray(model.coef_, np.float64), np.asarray(model.intercept_, np.float64)
    scores, labels = X @ beta.T + b, np.unique(y, return_inverse=True)[1]
    if len(beta) == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), labels]).sum()
    return float(loss + (np.square(beta).sum() + penalised_intercept * np.square(b).sum()) / 2)


def tweedie_objective(
    model: Any, X: Matrix, y: np.ndarray, weights: np.ndarray, power: float, alpha: float
) -> float:
    """Half the mean deviance with the log link, plus ``½ alpha ‖β‖²``."""
    means = np.exp(X @ model.coef_ + model.intercept_)
    deviance = mean_tweedie_deviance(y, means, sample_weight=weights, power=power)
    return float(deviance + alpha * model.coef_ @ model.coef_) / 2
