"""The peer of the additive models: SciPy's splines, dense algebra, and another way to REML."""

import numpy as np
from additive_oracle import dense_fit, dense_problem
from scipy import optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import d2_tweedie_score
from sklearn.utils.validation import validate_data

from dualfit.core.arrays import dense

_POWERS = {"gaussian": 0, "poisson": 1, "gamma": 2}


class SeparatedError(ValueError):
    """A linear program has found that no best fit exists."""


class _Additive(BaseEstimator):
    def _rows(self, X, y, sample_weight):
        X, y = validate_data(self, X, y, accept_sparse=True, dtype=float)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        X, y, weights = (each[weights > 0] for each in (dense(X), y, weights))
        distinct = [np.unique(x) for x in X.T]
        self.terms_ = ["smooth" if len(x) > 10 else "linear" for x in distinct]
        self.knots_ = [np.quantile(x, np.linspace(0, 1, self.basis_size)) for x in distinct]
        self.alphas_ = np.where(np.array(self.terms_) == "smooth", self.alpha or 1.0, np.inf)
        return X, y, weights

    def _solve(self, family, X, y, weights):
        if family in ("binomial", "poisson"):
            _require_overlap(np.c_[X, np.ones(len(X))], y, family == "binomial")
        A, E = dense_problem(self, X, self.alphas_)
        self.means_ = np.append(0, weights @ A[:, 1:] / weights.sum())
        if self.alpha is None and len(E):
            E = _by_reml(A, E, y, weights, self.basis_size)
        return dense_fit(family, A - self.means_, E, y, weights)[0]

    def _eta(self, X):
        X = dense(validate_data(self, X, accept_sparse=True, dtype=float, reset=False))
        return (dense_problem(self, X, self.alphas_)[0] - self.means_) @ self.beta_

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _require_overlap(A, y, both_sides):
    gains = A * np.where(y > 0, 1.0, -1.0)[:, None]
    loose = np.ones(len(y), bool) if both_sides else y == 0
    rows = np.vstack([gains, -gains[~loose]])
    if (
        optimize.linprog(-gains[loose].sum(axis=0), -rows, 0 * rows[:, 0], bounds=(-1, 1)).fun
        < -1e-6
    ):
        raise SeparatedError("some rows are separated")


def _by_reml(A, E, y, weights, knots):
    """`E` at the best alphas for normal noise, by Wood and Fasiolo's Fellner-Schall update."""
    roots = E.reshape(-1, 2 * (knots - 1), E.shape[1])
    penalties, G = np.einsum("jik,jil->jkl", roots, roots), (A.T * weights) @ A
    starts = np.array([G.diagonal() @ (S.diagonal() > 0) / S.trace() for S in penalties])
    alphas = starts
    for _ in range(300):
        inverse = np.linalg.pinv(G + np.tensordot(alphas, penalties, 1), 1e-14, hermitian=True)
        beta = inverse @ (A.T @ (weights * y))
        scale = weights @ (y - A @ beta) ** 2 / (weights.sum() - np.sum(inverse * G))
        freedom = knots - 2 - alphas * np.einsum("jkl,kl->j", penalties, inverse)
        alphas = np.clip(scale * freedom / (penalties @ beta @ beta), starts / 1e8, starts * 1e6)
    return (roots * np.sqrt(alphas)[:, None, None]).reshape(E.shape)


class AdditiveRegressor(RegressorMixin, _Additive):
    def __init__(self, family="gaussian", basis_size=10, alpha=None):
        self.family, self.basis_size, self.alpha = family, basis_size, alpha

    def fit(self, X, y, sample_weight=None):
        self.beta_ = self._solve(self.family, *self._rows(X, y, sample_weight))
        return self

    def predict(self, X):
        return self._eta(X) if self.family == "gaussian" else np.exp(self._eta(X))

    def score(self, X, y, sample_weight=None):
        power = _POWERS[self.family]
        return d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=power)


class AdditiveClassifier(ClassifierMixin, _Additive):
    def __init__(self, basis_size=10, alpha=None):
        self.basis_size, self.alpha = basis_size, alpha

    def fit(self, X, y, sample_weight=None):
        X, y, weights = self._rows(X, y, sample_weight)
        self.classes_ = np.unique(y)
        sides = self.classes_[len(self.classes_) == 2 :]
        betas = [self._solve("binomial", X, 1 * (y == label), weights) for label in sides]
        self.beta_ = np.transpose(betas) if len(betas) > 1 else betas[0]
        return self

    def decision_function(self, X):
        return self._eta(X)

    def predict_proba(self, X):
        odds = special.expit(eta if (eta := self._eta(X)).ndim > 1 else np.c_[-eta, eta])
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
