"""The result of `LinearRegression.summary`, and its look in a terminal and in a notebook."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from dualfit.core.arrays import Floats

_FORMATS = {"t": "{:.3f}", "z": "{:.3f}", "p": "{:.3g}"}
_NOT_DECIDED = "–"
_NAMED = 5


class Printed:
    """A `table` of terms, between the first of its `_lines` and the others."""

    table: pd.DataFrame
    aliased: tuple[str, ...]

    def __repr__(self) -> str:
        title, *notes = self._lines()
        return "\n".join([title, "", self._cells().to_string(), "", *notes])

    def _repr_html_(self) -> str:
        title, *notes = (escape(line, quote=False) for line in self._lines())
        table = self._cells().to_html(border=0)
        return f"<div><p><b>{title}</b></p>{table}<p>{'<br>'.join(notes)}</p></div>"

    def _cells(self) -> pd.DataFrame:
        cells = {
            name: values.map(_FORMATS.get(str(name), "{:.6g}").format, na_action="ignore")
            for name, values in self.table.items()
        }
        return pd.DataFrame(cells, dtype=object).fillna(_NOT_DECIDED)

    def _lines(self) -> list[str]:
        raise NotImplementedError

    def _dependence(self) -> list[str]:
        """Why dependent columns leave standard errors blank, and the cure."""
        if not (count := len(self.aliased)):
            return []
        blank = self.table["std_err"].isna().sum()
        return [
            f"{_NOT_DECIDED} {blank} of {len(self.table)} terms have no standard error. Some "
            "columns are exact combinations of others, as a full set of indicators is of the "
            "intercept, so the data cannot tell their effects apart.",
            f"Drop the {count} column{'s' * (count > 1)} in this summary's `aliased` "
            f"({_some(self.aliased)}), or encode a table with TableEncoder(drop_reference=True, "
            "drop_redundant=True). The fitted values stay the same.",
        ]


def _some(names: Any) -> str:
    return ", ".join(map(str, names[:_NAMED])) + ", …" * (len(names) > _NAMED)


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Printed):
    """The statistics of a least squares fit.

    Attributes
    ----------
    table : `coef`, `std_err`, `t`, `p`, `lower` and `upper` of each term, the intercept first.
        All but `coef` are NaN for a term that dependent columns leave undecided, and under
        HC2 and HC3 for one that moves with a row of leverage 1.
    covariance : that of the terms.
    aliased : the names of the columns that the intercept and those to their left determine.
    sigma : the estimated standard deviation of the error in a row of weight 1.
    r_squared, adjusted_r_squared : about the mean of `y`, or about 0 without an intercept.
    f_statistic, f_p_value : Wald's test that all coefficients but the intercept are 0.
    residuals, leverage, cooks_distance : one for each row; NaN where its weight is 0.
        Cook's distance is also NaN where the leverage is 1.
    """

    table: pd.DataFrame
    covariance: pd.DataFrame
    cov_type: str
    level: float
    n_rows: int
    df_model: int
    df_resid: int
    sigma: float
    r_squared: float
    adjusted_r_squared: float
    f_statistic: float
    f_p_value: float
    log_likelihood: float
    aic: float
    bic: float
    residuals: Floats
    leverage: Floats
    cooks_distance: Floats
    _intervals: Callable[[Any, Any], pd.DataFrame]
    aliased: tuple[str, ...] = ()

    def intervals(self, X: Any, sample_weight: Any = None) -> pd.DataFrame:
        """For each row of `X`: the fitted `mean`, its `std_err` and its confidence interval from
        `lower` to `upper`, and `prediction_lower` and `prediction_upper` for a new observation."""
        return self._intervals(X, sample_weight)

    def _lines(self) -> list[str]:
        law = "Student's t" if self.cov_type == "classical" else "the normal distribution"
        lines = [
            f"Least squares on {self.n_rows} rows, with {self.cov_type} standard errors",
            f"p and the {100 * self.level:g}% intervals come from {law}.",
            f"Residual standard error {self.sigma:.6g} on {self.df_resid} degrees of freedom",
            f"R² {self.r_squared:.4f}, adjusted {self.adjusted_r_squared:.4f}",
            f"F {self.f_statistic:.6g} for {self.df_model} terms, p = {self.f_p_value:.3g}",
            f"Log-likelihood {self.log_likelihood:.6g}, AIC {self.aic:.6g}, BIC {self.bic:.6g}",
        ]
        lines += self._dependence()
        if len(lone := np.flatnonzero(self.leverage == 1)):
            lines.append(
                f"Leverage is 1 at row{'s' * (len(lone) > 1)} {_some(lone)} (from 0). The fit "
                "passes through such a row whatever its y, so it has no Cook's distance."
            )
            if self.cov_type in ("HC2", "HC3"):
                lines.append(
                    f"{_NOT_DECIDED} {self.cov_type} is 0/0 for the terms that move with such a "
                    "row, and for F. Drop the row, or merge its category with another."
                )
        return lines
