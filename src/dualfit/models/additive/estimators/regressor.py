"""`AdditiveRegressor`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import special

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters, require_number
from dualfit.core.spec import public
from dualfit.models.additive.estimators.base import AdditiveModel
from dualfit.models.additive.families import family_of
from dualfit.models.base.docstrings import documented
from dualfit.models.glm.estimators.regressors import TweediePredictor


@public()
@documented()
class AdditiveRegressor(AdditiveModel, TweediePredictor):
    """A sum of one curve, line or set of levels for each column, with error bars.

    Minimises `deviance + Σ αⱼ ∫fⱼ″²` over natural cubic splines, which go on as lines beyond the
    data. Restricted maximum likelihood (REML) chooses each `αⱼ`.

    Parameters
    ----------
    family : {"gaussian", "poisson", "gamma"}, default="gaussian"
        For real numbers, counts or positive amounts. For the last two, the terms add up to the
        logarithm of the mean.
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
    terms_ : ndarray of shape (n_features,)
        Each column's kind of term: "smooth", "linear" or "factor".
    df_ : ndarray of shape (n_features,)
        Each term's effective degrees of freedom. A straight line has 1.
    alphas_ : ndarray of shape (n_features,)
        Each term's `alpha`. It is `inf` for a straight line, and 0 for a factor.
    intercept_ : float
        The mean of the linear predictor over the training rows, less the offset's.
    scale_ : float
        The noise's variance; for "gamma", as a share of the squared mean; for "poisson", 1.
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
    >>> from dualfit import AdditiveRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (500, 2))
    >>> y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=500)
    >>> model = AdditiveRegressor().fit(X, y)
    >>> model.predict([[1.5, 2.0]]).round(1).tolist()
    [3.0]
    """

    link = "auto"

    def __init__(
        self,
        family: str = "gaussian",
        smooth: Any = None,
        basis_size: Any = 10,
        *,
        factors: Any = None,
        alpha: Any = None,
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
            Their targets.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as that row twice, also for the smoothness and the bands.
        offset : array-like of shape (n_samples,), optional
            A known part of the linear predictor. Pass it to the predictions too.

        Returns
        -------
        self
            The fitted model.
        """
        self._fit(X, y, sample_weight, offset)
        return self

    @property
    def power(self) -> float:
        """The power of the mean that the family's variance grows with."""
        return family_of(self).power

    def predict(self, X: Any, offset: Any = None, return_std: bool = False) -> Any:
        """The mean of each row's target, and with `return_std` that mean's standard error."""
        if not return_std:
            return super().predict(X, offset)
        eta, std = self._linear_predictor(X, offset, return_std=True)
        return (np.exp(eta), np.exp(eta) * std) if self.power else (eta, std)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, offset: Any = None
    ) -> tuple[Floats, Floats]:
        """Give bounds for a new observation, from the family's noise and the error of the mean.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            The rows, each of weight 1.
        coverage : float, default=0.9
            The share of observations that should lie within their bounds. Counts have whole
            bounds, which hold at least that share.
        offset : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        lower, upper : ndarray of shape (n_samples,)
            The bounds.
        """
        tail = (1 - require_number("coverage", coverage, above=0, below=1)) / 2
        eta, std = self._linear_predictor(X, offset, return_std=True)
        tails = np.array([[tail], [1 - tail]])
        # With a log link, the mean or its reciprocal is taken to be gamma with this shape.
        shape = 1 / np.maximum(std**2, 1e-8)
        if self.family == "gaussian":
            ends = eta + special.stdtrit(self.residual_df_, tails) * np.sqrt(std**2 + self.scale_)
        elif self.family == "gamma":
            ends = np.exp(eta) * special.fdtri(2 / max(self.scale_, 1e-8), 2 * shape, tails)
        else:
            from scipy.stats import nbinom  # It is slow to import.

            ends = nbinom.ppf(tails, shape, special.expit(np.log(shape) - eta))
        return ends[0], ends[1]
