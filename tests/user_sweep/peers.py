"""Peers for the problems that no class of scikit-learn's solves as it stands."""

from itertools import combinations

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline, make_smoothing_spline
from scipy.optimize import Bounds, minimize
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn import gaussian_process, linear_model, svm
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import _sigmoid_calibration
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import validate_data

# LIBSVM can cycle at a tight tolerance, so it gets a limit too.
LIBSVM = {"tol": 1e-6, "max_iter": 100_000}


def _plane(model, X, y, weights):
    """The coefficients and intercept of LIBSVM's linear model, which penalises no intercept."""
    used = weights > 0
    model.set_params(kernel="linear", **LIBSVM).fit(X[used], y[used], weights[used])
    coef = safe_sparse_dot(model.dual_coef_, model.support_vectors_, dense_output=True)
    return coef[0], model.intercept_[0]


def _ones_or(weights, y):
    return np.ones(len(y)) if weights is None else np.asarray(weights, float)


def _with_weight(X, y, sample_weight):
    used = (weights := _ones_or(sample_weight, y)) > 0
    return X[used], np.asarray(y)[used], weights[used]


class LinearSVC(svm.LinearSVC):
    """Without the rows of weight 0, because liblinear mislabels the classes after an empty one."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(*_with_weight(X, y, sample_weight))


class HingeSVC(svm.LinearSVC):
    """`LinearSVC(loss="hinge")` with a free intercept."""

    def fit(self, X, y, sample_weight=None):
        X, y = validate_data(self, X, y, accept_sparse="csr")
        self.classes_, weights = np.unique(y), _ones_or(sample_weight, y)
        factors = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        binary, planes = len(self.classes_) == 2, []
        for label, factor in list(zip(self.classes_, factors, strict=True))[binary:]:
            costs = weights * np.where(y == label, factor, factors[0] if binary else 1)
            planes.append(_plane(svm.SVC(C=self.C), X, y == label, costs))
        self.coef_, self.intercept_ = map(np.array, zip(*planes, strict=True))
        return self


class TubeSVR(svm.LinearSVR):
    """`LinearSVR(loss="epsilon_insensitive")` with a free intercept."""

    def fit(self, X, y, sample_weight=None):
        X, y = validate_data(self, X, y, accept_sparse="csr")
        model = svm.SVR(C=self.C, epsilon=self.epsilon)
        self.coef_, self.intercept_ = _plane(model, X, y, _ones_or(sample_weight, y))
        return self


class LinearRegression(linear_model.LinearRegression):
    """On a dense copy, because scikit-learn's sparse solver stops early whatever `tol` is."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X.toarray() if issparse(X) else X, y, sample_weight)


class LogisticRegression(linear_model.LogisticRegression):
    """With an L1 penalty, by L-BFGS-B on the positive and negative parts of the coefficients.

    scikit-learn's one solver that leaves the intercept free, SAGA, often ends far from the optimum.
    """

    def fit(self, X, y, sample_weight=None):
        X, y, weights = _with_weight(*validate_data(self, X, y, accept_sparse="csr"), sample_weight)
        weights = weights * compute_sample_weight(self.class_weight, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        truth, binary = np.eye(len(self.classes_))[codes], len(self.classes_) == 2
        means = np.asarray(X.mean(axis=0)).ravel() * self.fit_intercept
        Z = np.column_stack([sparse.csr_array(X).toarray() - means, [self.fit_intercept] * len(y)])
        shape = (2, Z.shape[1], truth.shape[1] - binary)
        costs = np.append(np.ones(X.shape[1]), 0)[:, None] / self.C
        l1, l2 = costs * self.l1_ratio, costs * (1 - self.l1_ratio)

        def objective(parts):
            up, down = parts.reshape(shape)
            beta = up - down
            logs = log_softmax(np.pad(Z @ beta, ((0, 0), (int(binary), 0))), axis=1)
            value = np.sum(l1 * (up + down) + l2 * beta**2 / 2) - np.sum(weights @ (truth * logs))
            slopes = (Z.T * weights) @ (np.exp(logs) - truth)[:, binary:] + l2 * beta
            return value, np.ravel([l1 + slopes, l1 - slopes])

        start, options = np.zeros(np.prod(shape)), {"ftol": 1e-13, "gtol": 1e-8}
        found = minimize(objective, start, jac=True, bounds=Bounds(0 * start), options=options)
        beta = np.subtract(*found.x.reshape(shape))
        self.coef_, self.intercept_ = beta[:-1].T, beta[-1] - means @ beta[:-1]
        self.intercept_ -= (not binary) * self.intercept_.mean()
        return self


class GaussianProcessRegressor(gaussian_process.GaussianProcessRegressor):
    """On a dense copy, with each row's `alpha` divided by its weight."""

    def fit(self, X, y, sample_weight=None):
        X, y, weights = _with_weight(X.toarray() if issparse(X) else X, y, sample_weight)
        alpha, self.alpha = self.alpha, self.alpha / weights
        super().fit(X, y)
        return self.set_params(alpha=alpha)

    def predict(self, X):
        return super().predict(X.toarray() if issparse(X) else X)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class MiddleSVC(svm.SVC):
    """Takes the middle where a whole interval of intercepts is optimal.

    That happens when the classes weigh the same and `C` is small, as in AdaBoost. LIBSVM means to
    take the middle too, but a multiplier that rounding leaves off its bound sends it to one end.
    """

    def fit(self, X, y, sample_weight=None):
        X, y, weights = _with_weight(X, y, sample_weight)
        super().fit(X, y, weights)
        codes, binary = np.searchsorted(self.classes_, y), len(self.classes_) == 2
        costs = self.C * weights * self.class_weight_[codes]
        coef = self.dual_coef_.toarray() if issparse(self.dual_coef_) else self.dual_coef_
        shares = np.zeros((len(coef), len(y)))
        shares[:, self.support_] = np.abs(coef) / costs[self.support_]
        values = self._decision_function(X).reshape(len(y), -1) * (-1 if binary else 1)
        for pair, (i, j) in enumerate(combinations(range(len(self.classes_)), 2)):
            first, second = codes == i, codes == j
            share = np.where(first, shares[j - 1], shares[i])
            free, held = share < 1 - 1e-6, share > 1e-6
            wanted = np.where(first, 1, -1) - values[:, pair]
            low = wanted[first & free | second & held].max()
            high = wanted[first & held | second & free].min()
            self._intercept_[pair] += (low + high) / 2
        return self


class WeightedPlattSVC(svm.SVC):
    """Weights the rows in its sigmoids, as `CalibratedClassifierCV` does and LIBSVM does not."""

    def fit(self, X, y, sample_weight=None):
        X, y, weights = _with_weight(X, y, sample_weight)
        super().fit(X, y, weights)
        for k, pair in enumerate(combinations(range(len(self.classes_)), 2)):
            rows = np.isin(y, self.classes_[list(pair)])
            first = y[rows] == self.classes_[pair[0]]
            if (count := min(5, np.bincount(first).min())) < 2:
                continue
            model = svm.SVC(**self.get_params() | {"probability": False})
            model.class_weight = {1: self.class_weight_[pair[0]], 0: self.class_weight_[pair[1]]}
            folds = StratifiedKFold(count, shuffle=True, random_state=self.random_state)
            params = {"sample_weight": weights[rows]}
            values = cross_val_predict(
                model, X[rows], first, cv=folds, params=params, method="decision_function"
            )
            shares = weights[rows] / min(weights.mean(), 1)
            self._probA[k], self._probB[k] = _sigmoid_calibration(values, first, shares)
        return self


class ExactHuber(linear_model.HuberRegressor):
    """By Clarabel. At any `tol`, L-BFGS stops above the optimum where the objective is flat."""

    def fit(self, X, y, sample_weight=None):
        X, y = validate_data(self, X, y, accept_sparse="csr", y_numeric=True, dtype=float)
        w = _ones_or(sample_weight, y)
        coef, b, scale, far = (cp.Variable(n) for n in (X.shape[1], (), (), len(y)))
        near = cp.multiply(np.sqrt(w), y - X @ coef - self.fit_intercept * b - far)
        loss = w.sum() * scale + cp.quad_over_lin(near, scale) + 2 * self.epsilon * w @ cp.abs(far)
        problem = cp.Problem(cp.Minimize(loss + self.alpha * cp.sum_squares(coef)))
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
        self.coef_, self.intercept_ = coef.value, self.fit_intercept * float(b.value)
        return self


def with_class(kind, model):
    """A copy with `kind` in the place of each instance of its base class."""
    model = clone(model)
    for part in (model, *model.get_params().values()):
        if type(part) is kind.__base__:
            part.__class__ = kind
    return model


class NuSVC(svm.NuSVC):
    """Refuses a margin within ten times `tol` of 0, where LIBSVM returns noise as a model."""

    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        # A coefficient is a multiplier, which is at most its row's weight, over the margin.
        weights = _ones_or(sample_weight, y)
        sizes = abs(sparse.csr_array(self.dual_coef_).toarray()).max(axis=0)
        if (weights[weights > 0][self.support_] / sizes).min() < 10 * self.tol:
            raise ValueError("nu is too small: the margin is 0 to rounding.")
        return self


class SmoothingSpline(RegressorMixin, BaseEstimator):
    """SciPy's, with tied rows merged as it requires, and a straight line beyond the data."""

    def __init__(self, alpha=None):
        self.alpha = alpha

    def fit(self, X, y, sample_weight=None):
        used = (weights := _ones_or(sample_weight, y)) > 0
        y, weights = np.asarray(y, float)[used], weights[used]
        self.knots_, tie = np.unique(np.asarray(X, float)[used, 0], return_inverse=True)
        totals = np.bincount(tie, weights)
        means = np.bincount(tie, weights * y) / totals
        within = weights @ (y - means[tie]) ** 2
        alpha = self.alpha or _least_gcv(self.knots_, means, totals, within, len(y))
        self.spline_ = make_smoothing_spline(self.knots_, means, totals, alpha)
        return self

    def predict(self, X):
        x = np.asarray(X, float)[:, 0]
        inside = x.clip(self.knots_[0], self.knots_[-1])
        return self.spline_(inside) + (x - inside) * self.spline_(inside, 1)


def _least_gcv(x, means, totals, within, rows):
    """The best `alpha` of a fine grid. SciPy's own search stops at a local minimum."""
    curvatures, gaps = CubicSpline(x, np.eye(len(x)), bc_type="natural")(x, 2), np.diff(x)[:, None]
    middle, slope = (curvatures[1:] + curvatures[:-1]) / 2, np.diff(curvatures, axis=0)
    root = np.vstack([middle * np.sqrt(gaps), slope * np.sqrt(gaps / 12)]) / np.sqrt(totals)
    _, singular, basis = np.linalg.svd(root, full_matrices=False)
    alphas = np.geomspace(1e3 / singular[-3] ** 2, 1e-3 / singular[0] ** 2, 2000)
    kept = 1 / (1 + np.outer(alphas, singular**2))
    errors = within + (1 - kept) ** 2 @ (basis @ (np.sqrt(totals) * means)) ** 2
    gcv = errors / (rows - kept.sum(axis=1)) ** 2
    # As documented, the search goes beyond df = 0.9n only while the score keeps improving.
    end = np.sum(kept.sum(axis=1) <= 0.9 * rows)
    while end < len(gcv) and gcv[end] < gcv[:end].min():
        end += 1
    return alphas[gcv[:end].argmin()]


def table_encoder(scale):
    numbers = make_column_selector(dtype_include="number")
    filled = make_pipeline(
        SimpleImputer(strategy="median"), StandardScaler(with_mean=scale, with_std=scale)
    )
    return make_column_transformer(
        (filled, numbers),
        (MissingIndicator(error_on_new=False), numbers),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )
