"""`PoissonRegressor`, `GammaRegressor` and `TweedieRegressor`."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from dualfit.core.arrays import Floats
from dualfit.core.devices import to_host
from dualfit.core.parameters import keep_parameters, require_number, require_option
from dualfit.core.spec import public
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import require_fitted
from dualfit.models.base.linear.classifier import of_scores
from dualfit.models.base.linear.estimator import LinearModel, affine, at_rows
from dualfit.models.glm.estimators.base import GLM, warn_of_status, with_offset
from dualfit.models.glm.losses import tweedie_loss
from dualfit.models.glm.parameters import checked_offset, require_targets, tweedie_family
from dualfit.operators.dask import gathered, in_step


class TweediePredictor(RegressorMixin, LinearModel):  # type: ignore[misc]
    """The predictions of a Poisson, Gamma or Tweedie regression, or of its search."""

    def _linear_predictor(self, X: Any, offset: Any = None) -> Floats:
        require_fitted(self)
        eta: Floats = with_offset(
            at_rows(self, X, partial(affine, self.coef_, self.intercept_)), offset
        )
        return eta

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The mean of each row's target. Without an `offset`, it is for an exposure of 1."""
        eta = self._linear_predictor(X, offset)
        return of_scores(_mean_from_log, eta) if tweedie_family(self)[1] else eta

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D², the share of deviance explained, beside the best constant with the same offset."""
        X, y, sample_weight, offset = in_step(X, y, sample_weight, offset)
        eta = gathered(self._linear_predictor(X, offset))
        y = check_array(gathered(to_host(y)), dtype=np.float64, ensure_2d=False, input_name="y")
        y = column_or_1d(y)
        check_consistent_length(eta, y)
        weights, offset = (
            sample_weights(gathered(sample_weight), len(y)),
            checked_offset(offset, eta),
        )
        power, log_link = tweedie_family(self)
        require_targets(y, weights, power, type(self).__name__)
        kept = weights > 0
        loss, weights = tweedie_loss(y[kept], power, log_link), weights[kept]
        with np.errstate(all="ignore"):
            constant = loss.best_constant(weights, None if offset is None else offset[kept])
            null = np.maximum(constant, -1e6 if log_link else -np.inf) + (
                np.zeros(len(weights)) if offset is None else offset[kept]
            )
            own, baseline = (weights @ loss.at(each).values for each in (eta[kept], null))
            return (
                float(1 - np.nan_to_num(own, nan=np.inf, posinf=np.inf) / baseline) if own else 1.0
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(ValueError):
            tags.target_tags.positive_only = tweedie_family(self)[0] > 0
        return tags


def _mean_from_log(eta: Floats) -> Floats:
    with np.errstate(over="ignore"):
        means = np.exp(eta)
    if means.max(initial=0.0) == np.inf:
        warnings.warn(
            f"Some predictions are too large for float64, and are infinite: the linear predictor "
            f"reaches {eta.max():.3g}. Check the units of X, and that the offset is a logarithm.",
            RuntimeWarning,
            stacklevel=4,
        )
    return means


class _Regressor(TweediePredictor, GLM):
    """What the Poisson, Gamma and Tweedie regressions share.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 fits without one, as R's `glm` does.
    solver : {"lbfgs", "newton-cholesky"}, default="lbfgs"
        Accepted, and without effect.
    max_iter : int, optional
        The most Newton steps. By default there is no limit.
    tol : float, default=1e-6
        The relative duality gap to reach. Small fits and unpenalised ones go on to rounding.
    l1_ratio : float, default=0.0
        0 is the ridge penalty, 1 the lasso's, and values between mix them.
    feature_groups : array-like, dict or Series, optional
        A label for each column. Under the L1 penalty, columns with the same label enter or leave
        together.
    device : {"cpu", "cuda"}, optional
        Where the products with `X` are made. By default, where `X` lies.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients. With the log link, `exp(coef_)` are the factors on the mean.
    intercept_ : float
        The intercept.
    certificate_
    separating_direction_ : ndarray of shape (n_features + 1,) or None
        If the status is `separated`, a direction along which the loss falls for ever, with the
        intercept last.
    n_iter_ : int
        The number of Newton steps.
    """

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "lbfgs",
        max_iter: int | None = None,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: bool | int = 0,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight 2 counts as that row twice.
        offset : array-like of shape (n_samples,), optional
            A known part of the linear predictor, such as `log(exposure)`.

        Returns
        -------
        self
            The fitted model.
        """
        alpha = require_number("alpha", self.alpha, at_least=0)
        require_option("solver", self.solver, ("lbfgs", "newton-cholesky"))
        _, self.n_iter_ = self._fit(X, y, sample_weight, offset, lambda _: alpha, self.l1_ratio)
        warn_of_status(self)
        return self


@public()
@documented()
class PoissonRegressor(_Regressor):
    """Regression of counts or rates, with the mean `exp(βᵀx + b)`, certified by a duality gap.

    Minimises `Σ w·deviance / 2Σw + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2)`, where `ρ` is `l1_ratio`.

    Attributes
    ----------
    coef_, intercept_, certificate_, separating_direction_, n_iter_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> from dualfit import PoissonRegressor
    >>> young, claims, years = [[0], [0], [1], [1]], [1, 3, 4, 2], [10, 30, 20, 10]
    >>> model = PoissonRegressor(alpha=0).fit(young, claims, offset=np.log(years))
    >>> model.predict([[0], [1]]).round(3).tolist()
    [0.1, 0.2]
    """


@public()
@documented()
class GammaRegressor(_Regressor):
    """Regression of positive amounts, with the mean `exp(βᵀx + b)`, certified by a duality gap.

    Minimises `Σ w·deviance / 2Σw + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2)`, where `ρ` is `l1_ratio`. Errors
    count relative to the mean.

    Attributes
    ----------
    coef_, intercept_, certificate_, separating_direction_, n_iter_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import GammaRegressor
    >>> model = GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [100, 300, 400, 800])
    >>> model.predict([[0], [1]]).round().tolist()
    [200.0, 600.0]
    """


@public()
@documented()
class TweedieRegressor(_Regressor):
    """Regression whose variance is a power of the mean, certified by a duality gap.

    Minimises `Σ w·deviance / 2Σw + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2)`, where `ρ` is `l1_ratio`. That is
    convex for power 0 with the identity link, and for powers from 1 to 2 with the log link. Other
    choices end with the status `nonconvex`.

    Parameters
    ----------
    power : float, default=0.0
        0 is least squares, 1 Poisson and 2 Gamma. Powers between 1 and 2 suit amounts that are
        often exactly 0, such as the cost of claims.
    link : {"auto", "identity", "log"}, default="auto"
        What the linear predictor is of the mean. "auto" is the log for a positive power.

    Attributes
    ----------
    coef_, intercept_, certificate_, separating_direction_, n_iter_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 300, 0, 800])
    >>> model.predict([[0], [1]]).round().tolist()
    [150.0, 400.0]
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "lbfgs",
        max_iter: int | None = None,
        tol: float = 1e-6,
        warm_start: bool = False,
        verbose: bool | int = 0,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        feature_groups: Any = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())
