"""`SmoothingSpline`"""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from dualfit.core.arrays import Floats
from dualfit.core.parameters import keep_parameters, require_integer, require_number
from dualfit.core.spec import public
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import warn_unless_optimal
from dualfit.models.base.intervals import normal_quantile
from dualfit.models.spline.curve import SplineCurve
from dualfit.models.spline.inputs import positions, spline_problem
from dualfit.models.spline.solvers.smoothing import SplineSolver, posterior_variance


@public()
@documented()
class SmoothingSpline(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A smooth curve through one column of numbers or dates, with error bars.

    Minimises `Σ w (y − f(x))² + alpha ∫ (f⁽ᵐ⁾)²`, where `w` is a row's weight and `f⁽ᵐ⁾` is the
    derivative of order m. The time is linear in the rows.

    Parameters
    ----------
    order : {1, 2}
        The order m: 1 gives a broken line, and 2 the natural cubic spline.
    alpha : float
        The weight of roughness, at least 0. If it and `df` are `None`, generalised cross-validation
        (GCV) chooses it. Dates count in days.
    df : float
        The degrees of freedom (the trace of the smoother) to choose `alpha` for.
    origin : float or date
        A point at or below every `x`, where `f` and its derivatives below m are 0.
    tol : float
        The relative duality gap that counts as `optimal`. The method is direct, so `tol` does not
        change the curve.

    Attributes
    ----------
    alpha_, df_, gcv_ : float
        The smoothing used, its degrees of freedom and its GCV score.
    sigma_ : float
        The estimated standard deviation of the noise in a row of weight 1.
    knots_ : ndarray of shape (n_knots,)
        The distinct `x` of positive weight, after the origin if there is one.
    knot_weights_ : ndarray of shape (n_knots,)
        The total weight at each knot.
    derivatives_ : ndarray of shape (order + 1, n_knots)
        `f`, `f′`, … `f⁽ᵐ⁾` just right of each knot.
    epoch_ : date or None
        The date from which `knots_` and `origin_` count days, or `None` if `x` held numbers.
    origin_ : float or None
        `origin` as a number.
    dual_point_ : ndarray of shape (n_knots,)
        The dual variable of each knot, from which `verify` gets its lower bound.
    certificate_ : Certificate
        The proof of how close to optimal the curve is, at `alpha_`.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import SmoothingSpline
    >>> x = np.linspace(0, 6, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> SmoothingSpline().fit(x, y).predict([1.5, 4.7]).round(1).tolist()
    [1.0, -1.0]
    """

    def __init__(
        self,
        order: int = 2,
        alpha: float | None = None,
        df: float | None = None,
        origin: Any = None,
        *,
        tol: float = 1e-6,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the curve.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            Numbers or dates, in any order and with any ties.
        y : array-like of shape (n_samples,)
            The target of each row.
        """
        if require_integer("order", self.order) not in (1, 2):
            raise ValueError(f"order must be 1 (a broken line) or 2 (cubic); got {self.order!r}.")
        if self.alpha is not None and self.df is not None:
            raise ValueError("Give alpha or df, not both: each fixes the other.")
        tol = require_number("tol", self.tol, at_least=0)
        self.__dict__.pop("certificate_", None)  # A fit that fails must not leave a mixture.
        problem = spline_problem(self, positions(self, X, reset=True), y, sample_weight, 0.0)
        with np.errstate(all="ignore"):  # Whatever overflows shows in the certificate.
            solver = SplineSolver(problem)
            self.alpha_ = self._chosen_alpha(solver)
            found = solver.fit(self.alpha_)
        curve, self.dual_point_, self.df_, self.gcv_, self.sigma_ = found.point
        self.knots_, self.derivatives_ = curve.knots, curve.table
        self.knot_weights_ = problem.knot_weights
        self.certificate_ = found.certificate(tol)
        warn_unless_optimal(
            "SmoothingSpline", self.certificate_, tol, "Centre and scale y, or raise alpha or tol."
        )
        return self

    def _chosen_alpha(self, solver: SplineSolver) -> float:
        if self.alpha is not None:
            return require_number("alpha", self.alpha, at_least=0)
        if self.df is None:
            return solver.alpha_by_gcv()
        least, most = solver.df_range
        return solver.alpha_for_df(require_number("df", self.df, at_least=least, at_most=most))

    def predict(self, X: Any, derivative: int = 0, return_std: bool = False) -> Any:
        """The curve or one of its derivatives. Beyond the data it is a polynomial of degree m − 1.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            Numbers or dates, as in `fit`.
        derivative : int
            0 gives the curve, 1 its slope, and so on.
        return_std : bool
            Whether to return the Bayesian standard error of each value too, for
            `derivative < order`.
        """
        check_is_fitted(self)
        derivative = require_integer("derivative", derivative, at_least=0)
        x, curve = positions(self, X), SplineCurve(self.knots_, self.derivatives_)
        if not return_std:
            return curve(x, derivative)
        if derivative >= curve.order:
            raise ValueError(
                f"return_std needs derivative below order={curve.order}: higher derivatives have "
                "no finite standard error."
            )
        if self.alpha_ == 0 or not np.isfinite(self.sigma_):
            raise ValueError(
                "return_std needs a spline that smooths, but this one interpolates its knots."
            )
        pinned = self.origin_ is not None
        variances = posterior_variance(
            curve, self.knot_weights_, self.alpha_, pinned, x, derivative
        )
        return curve(x, derivative), self.sigma_ * np.sqrt(variances)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Bound a new observation, from the curve's error and normal noise of size `sigma_`.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The rows, each of weight 1.
        coverage : float, default=0.9
            The share of new observations that should lie within their bounds.

        Returns
        -------
        lower, upper : ndarray
            The bounds, in the shape of the predictions.
        """
        mean, std = self.predict(X, return_std=True)
        reach = normal_quantile(coverage) * np.hypot(std, self.sigma_)
        return mean - reach, mean + reach

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "certificate_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags
