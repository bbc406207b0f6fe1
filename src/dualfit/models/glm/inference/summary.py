"""The result of a generalised linear model's `summary`."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from dualfit.models.least_squares.inference.summary import Printed


@dataclass(frozen=True, repr=False, eq=False)
class GLMSummary(Printed):
    """The statistics of a logistic, Poisson, Gamma or Tweedie regression.

    Attributes
    ----------
    table : DataFrame
        `coef`, `std_err`, `z`, `p`, `lower` and `upper` of each term, the intercept first. Unless
        the link is the identity, `ratio`, `ratio_lower` and `ratio_upper` are the exponentials:
        odds ratios, or factors on the mean. With more than two classes the index is (class, term),
        and each class is compared with the first. All but `coef` and `ratio` are NaN for a term
        that dependent columns leave undecided.
    covariance : DataFrame
        That of the terms.
    aliased : tuple of str
        The columns that the intercept and those to their left determine.
    n_rows, df_model, df_resid : int
        The rows of positive weight, the independent terms but intercepts, and the rows less all
        independent terms.
    deviance, null_deviance : float
        That of the model, and of the best with only its intercept and offset.
    dispersion : float
        The factor on the classical variances: 1 for classes and counts, and otherwise
        `pearson_dispersion`.
    pearson_dispersion : float
        Pearson's χ² over its degrees of freedom. For counts, far above 1 means overdispersion.
    log_likelihood, aic, bic : float
        NaN for a Tweedie power below 0, between 0 and 1, or above 2.
    """

    table: pd.DataFrame
    covariance: pd.DataFrame
    aliased: tuple[str, ...]
    title: str
    cov_type: str
    level: float
    n_rows: int
    df_model: int
    df_resid: int
    deviance: float
    null_deviance: float
    dispersion: float
    pearson_dispersion: float
    log_likelihood: float
    aic: float
    bic: float
    _notes: tuple[str, ...] = ()

    def _lines(self) -> list[str]:
        return [
            f"{self.title} on {self.n_rows} rows, with {self.cov_type} standard errors",
            f"p and the {100 * self.level:g}% intervals come from the normal distribution.",
            f"Deviance {self.deviance:.7g} on {self.df_resid} degrees of freedom, null deviance "
            f"{self.null_deviance:.7g}",
            f"Dispersion {self.dispersion:.6g}, Pearson's estimate {self.pearson_dispersion:.6g}",
            f"Log-likelihood {self.log_likelihood:.7g}, AIC {self.aic:.7g}, BIC {self.bic:.7g}",
            *self._notes,
            *self._dependence(),
        ]
