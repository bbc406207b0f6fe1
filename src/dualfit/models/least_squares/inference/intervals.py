"""Prediction intervals of least squares, from the factor that the model keeps."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from dualfit.core.arrays import Floats, column_norms, spans
from dualfit.core.devices import to_host
from dualfit.core.parameters import require_number
from dualfit.inputs.rows import checked_rows
from dualfit.models.base.linear.estimator import affine
from dualfit.models.least_squares.aliased_columns import Aliases
from dualfit.models.least_squares.inference.covariance import Coordinates
from dualfit.models.least_squares.inference.terms import decided_rows, require_residuals
from dualfit.models.least_squares.solvers.running_factor import RunningFactor
from dualfit.operators.dask import gathered
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import block_rows


def prediction_interval(model: Any, X: Any, coverage: float) -> tuple[Floats, Floats]:
    tail = (1 - require_number("coverage", coverage, above=0, below=1)) / 2
    if model.positive or model.factor_ is None:
        cause = "positive=True" if model.positive else "a fit that kept no factor of its columns"
        raise ValueError(f"Least squares has no prediction intervals after {cause}.")
    X, factor = checked_rows(model, gathered(to_host(X))), RunningFactor(*model.factor_)
    loss, means = factor.loss(), factor.means().high[: factor.width]
    basis, design = loss.factors.sharp_basis(0.0), PlainDesign(X, centred=False)
    coordinates = Coordinates(basis, float(factor.R[0, 0]) ** 2, factor.intercept)
    require_residuals(factor.rows, len(coordinates))
    aliases, leverages = Aliases(basis, loss.factors.noise), np.empty(X.shape[0])
    for rows in spans(len(leverages), block_rows(factor.width)):
        q = decided_rows(coordinates, aliases, means, design.block(rows), 1.0)
        leverages[rows] = np.einsum("ij,ij->i", q, q)
    residuals = loss.Y - loss.design.product(np.atleast_2d(model.coef_).T)
    freedom, mean = factor.rows - len(coordinates), affine(model.coef_, model.intercept_, X)
    errors = np.outer(np.sqrt((1 + leverages) / freedom), column_norms(residuals))
    reach = -special.stdtrit(freedom, tail) * errors.reshape(mean.shape)
    return mean - reach, mean + reach
