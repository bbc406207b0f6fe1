"""The terms of a linear model, the intercept first, and their table. Every summary has these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dualfit.core.arrays import Floats
from dualfit.models.least_squares.aliased_columns import Aliases
from dualfit.models.least_squares.inference.covariance import Coordinates


def column_names(model: Any, width: int) -> list[str]:
    return list(getattr(model, "feature_names_in_", [f"x{j}" for j in range(width)]))


def decided_rows(
    coordinates: Coordinates, aliases: Aliases, means: Floats, X: Floats, ones: float
) -> Floats:
    """The coordinates of `ones·b + xᵀβ` for each row; NaN where the data do not decide it."""
    Z = X - ones * means
    decided = aliases.decides(Z, np.abs(X) + ones * np.abs(means))
    return np.where(decided[:, None], coordinates.of(Z, ones), math.nan)


def term_rows(coordinates: Coordinates, aliases: Aliases, means: Floats) -> Floats:
    """`decided_rows` of the terms."""
    slopes = decided_rows(coordinates, aliases, means, np.eye(len(means)), 0.0)
    if not coordinates.centred:
        return slopes
    level = decided_rows(coordinates, aliases, means, np.zeros((1, len(means))), 1.0)
    return np.vstack([level, slopes])


def require_residuals(rows: int, terms: int) -> None:
    if rows <= terms:
        raise ValueError(
            f"X has {rows} rows for {terms} independent terms, which leaves no residual to "
            "estimate the errors from."
        )


def wald_table(
    values: Floats, covariance: Floats, names: Sequence[Any], statistic: str, law: Any, level: float
) -> pd.DataFrame:
    """Tests and intervals, where the `statistic` follows that `law` of SciPy's."""
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has infinite statistics.
        ratios = values / errors
    reach = law.isf((1 - level) / 2) * errors
    columns = {"coef": values, "std_err": errors, statistic: ratios, "p": 2 * law.sf(abs(ratios))}
    return pd.DataFrame(columns | {"lower": values - reach, "upper": values + reach}, names)
