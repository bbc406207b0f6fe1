"""`AdditiveClassifier`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import ClassifierMixin

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters
from dualfit.core.spec import public
from dualfit.models.additive.estimators.base import AdditiveModel
from dualfit.models.base.docstrings import documented
from dualfit.models.base.mixins import scored


@public()
@documented()
class AdditiveClassifier(ClassifierMixin, AdditiveModel):  # type: ignore[misc]
    """Logistic regression with a curve, line or set of levels for each column, and error bars.

    The terms add up to the log odds of the second class. It minimises `deviance + Σ αⱼ ∫fⱼ″²` over
    natural cubic splines, and restricted maximum likelihood (REML) chooses each `αⱼ`.

    With more than two classes, each has its own terms, for its log odds against all the others.
    The attributes that depend on `y` then have a first axis for the classes.

    Parameters
    ----------
    smooth : list of str or int, optional
        The columns that get a curve, by name or position. By default, those with more than 10
        distinct numbers. Other numbers get a straight line.
    basis_size : int, array-like or dict, default=10
        The number of knots of a curve: for all columns, for each, or for some. It only limits how
        much a curve can bend. Raise it where `df_` comes close to it.
    factors : list of str or int, optional
        Columns of numbers that are codes of categories. Text is always a factor.
    alpha : float, array-like or dict, optional
        The weight of a curve's roughness, in its column's own units: for all columns, for each,
        or for some. By default REML chooses it. `inf` makes the curve a straight line.
    tol : float, default=1e-6
        The relative duality gap that counts as `optimal`. The fit goes on to rounding.
    max_iter : int, optional
        The most Newton steps, with those that choose the smoothness. By default there is no limit.
    warm_start : bool, default=False
        Whether to start from the last fit, if it had the same knots and categories.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes.
    terms_ : ndarray of shape (n_features,)
        Each column's kind of term: "smooth", "linear" or "factor".
    df_ : ndarray of shape (n_features,)
        Each term's effective degrees of freedom. A straight line has 1.
    alphas_ : ndarray of shape (n_features,)
        Each term's `alpha`. It is `inf` for a straight line, and 0 for a factor.
    intercept_ : float
        The mean of the linear predictor over the training rows, less the offset's.
    scale_ : float
        1, as for every model of a probability.
    residual_df_ : float
        The sum of the weights, less the degrees of freedom of the terms and the intercept.
    knots_, categories_ : list
        For each column, its knots or its categories as text, and otherwise `None`.
    coef_, centres_, bases_ : ndarray, ndarray and list
        The coefficients and the means of all terms' basis functions, and each curve's basis.
        `partial` turns them into curves.
    covariance_ : ndarray of shape (n_coefficients + 1, n_coefficients + 1)
        The Bayesian covariance of `coef_` and, last, the intercept.
    certificate_ : Certificate
        The proof of the fit at `alphas_`. Choosing those is not convex, and has no proof.
    separating_direction_ : ndarray of shape (n_coefficients + 1,) or None
        If the status is `separated`, a direction along which the loss falls for ever.
    n_iter_ : int
        The number of Newton steps.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import AdditiveClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (500, 1))
    >>> y = np.where(X[:, 0] ** 2 + rng.logistic(size=500) < 3, "middle", "edge")
    >>> AdditiveClassifier().fit(X, y).predict([[-2.5], [0.0], [2.5]]).tolist()
    ['edge', 'middle', 'edge']
    """

    def __init__(
        self,
        smooth: Any = None,
        basis_size: Any = 10,
        *,
        factors: Any = None,
        alpha: Any = None,
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
            Columns of numbers, dates or text, with no missing value.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as that row twice, also for the smoothness and the bands.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            A known part of the linear predictor. Pass it to the predictions too.

        Returns
        -------
        self
            The fitted model.
        """
        self._fit(X, y, sample_weight, offset)
        return self

    def decision_function(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """The log odds of the second of two classes, or else of each class against the rest.

        With `return_std`, also their standard errors.
        """
        return self._linear_predictor(X, offset, return_std)

    def predict(self, X: Any, offset: Any = None) -> NDArray[Any]:
        """The likeliest class of each row of `X`."""
        chosen = _by_class(self._linear_predictor(X, offset)).argmax(axis=1)
        return np.asarray(self.classes_[chosen])

    def predict_proba(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """Each row's probability of each of `classes_`. Beyond two, they are scaled to sum to 1.

        For two classes, `return_std` adds one standard error for each row, which holds for both.
        """
        if not return_std:
            return np.exp(self.predict_log_proba(X, offset))
        eta, std = self._linear_predictor(X, offset, return_std=True)
        if eta.ndim > 1:
            raise ValueError(
                "With more than two classes, only the log odds have standard errors: use "
                "decision_function(X, return_std=True)."
            )
        both = special.expit(_by_class(eta))
        return both, both.prod(axis=1) * std

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        logs = special.log_expit(_by_class(eta := self._linear_predictor(X, offset)))
        return np.asarray(logs if eta.ndim == 1 else special.log_softmax(logs, axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows whose class is predicted."""
        return scored("accuracy_score", self, X, y, sample_weight, offset=offset)


def _by_class(eta: Floats) -> Floats:
    return eta if eta.ndim > 1 else np.multiply.outer(eta, [-1.0, 1.0])
