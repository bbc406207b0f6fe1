"""The `Summary` of a least squares fit. Weights are precisions, as in statsmodels' `WLS`."""

from __future__ import annotations

import math
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dualfit.core.arrays import EPS, Floats, Mask, column_norms, dot, spans
from dualfit.core.devices import to_host
from dualfit.core.interruptible import interruptible_product, run_interruptibly
from dualfit.core.memory import require_matrices
from dualfit.core.parameters import require_number
from dualfit.inputs.rows import RegressionData, checked_rows
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.linear.factors import Factors
from dualfit.models.base.targets import centred
from dualfit.models.least_squares.aliased_columns import Aliases
from dualfit.models.least_squares.duality_gap import SquaredLoss
from dualfit.models.least_squares.inference.covariance import Coordinates, Estimator, Leverage
from dualfit.models.least_squares.inference.summary import Summary
from dualfit.models.least_squares.inference.terms import (
    column_names,
    decided_rows,
    require_residuals,
    term_rows,
    wald_table,
)
from dualfit.models.least_squares.problem import certify
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import BLOCK_VALUES

# A model further than this from the optimum, and than its own certificate, saw other data.
_SAME_DATA = 1e-6


@dataclass(frozen=True)
class _Uncertainty:
    """That of any linear function of the coefficients. `S` is their covariance in `coordinates`."""

    model: Any
    coordinates: Coordinates
    aliases: Aliases
    means: Floats
    S: Floats
    variance: float
    quantile: float
    undefined: Floats | None = None  # The coordinates of the rows whose part of `S` is 0/0.
    rounding: float = 0.0

    def touched(self, q: Floats) -> Mask:
        """Whether the estimate with coordinates `q[i]` moves with the target of `undefined[j]`."""
        lone = q[:0] if self.undefined is None else self.undefined
        return np.asarray(np.abs(q @ lone.T) > self.rounding * column_norms(q.T)[:, None])

    def __call__(self, X: Any, sample_weight: Any = None) -> pd.DataFrame:
        design = PlainDesign(checked_rows(self.model, to_host(X)), centred=False)
        count, width = design.shape
        mean = design.product(self.model.coef_.ravel()) + self.model.intercept_
        errors = np.empty(count)
        for span in spans(count, max(BLOCK_VALUES // width, 1)):
            q = decided_rows(self.coordinates, self.aliases, self.means, design.block(span), 1.0)
            errors[span] = np.sqrt(np.maximum(np.einsum("ij,ij->i", q @ self.S, q), 0.0))
            errors[span][self.touched(q).any(axis=1)] = math.nan
        with np.errstate(divide="ignore"):
            spread = np.sqrt(errors**2 + self.variance / sample_weights(sample_weight, count))
        columns = {"mean": mean, "std_err": errors}
        for prefix, size in (("", errors), ("prediction_", spread)):
            columns[f"{prefix}lower"] = mean - self.quantile * size
            columns[f"{prefix}upper"] = mean + self.quantile * size
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)


def summarise(
    model: Any, data: RegressionData, cov_type: Any, groups: Any, maxlags: Any, level: Any
) -> Summary:
    level, used = require_number("level", level, above=0, below=1), data.weights > 0
    estimator = Estimator.checked(cov_type, groups, maxlags, used)
    require_matrices(3, (data.X.shape[1],) * 2, "The covariance matrix", "Use fewer columns.")
    loss, residuals = _checked_fit(model, data.without_idle_rows())
    design, basis = loss.design, loss.factors.sharp_basis(0.0)
    w, y, coef = design.weights, loss.Y[:, 0], model.coef_.ravel()
    coordinates = Coordinates(basis, float(w.sum()), design.centred)
    rows, rank = len(w), len(coordinates)
    require_residuals(rows, rank)

    e, df_resid = np.sqrt(w) * residuals, rows - rank
    variance = dot(e, e) / df_resid
    leverage = Leverage.of(design, coordinates, loss.factors.noise)
    undefined = estimator.undefined(leverage)
    S = estimator.covariance(design, coordinates, e, leverage)
    law = stats.t(df_resid) if estimator.kind == "classical" else stats.norm()
    aliases, quantile = Aliases(basis, loss.factors.noise), float(law.isf((1 - level) / 2))
    uncertainty = _Uncertainty(
        copy(model),
        coordinates,
        aliases,
        design.means,
        S,
        variance,
        quantile,
        undefined,
        leverage.rounding,
    )

    names, values = column_names(model, len(coef)), coef
    aliased = tuple(names[j] for j in aliases.redundant())
    if design.centred:
        names, values = ["intercept", *names], np.append(model.intercept_, coef)
    terms = term_rows(coordinates, aliases, design.means)
    covariance = interruptible_product(interruptible_product(terms, S), terms.T)
    touched = uncertainty.touched(terms).astype(float)
    covariance[touched @ touched.T > 0] = math.nan
    deviations = centred(y, w)[0] if design.centred else y
    slopes = slice(int(design.centred), None)
    f = math.nan if len(undefined) else _wald(basis.rows(len(coef)) @ coef, S[slopes, slopes])
    with np.errstate(divide="ignore", invalid="ignore"):  # An exact fit has infinite statistics.
        unexplained = np.divide(dot(e, e), dot(w * deviations, deviations))
        cooks = e**2 * leverage.h / (rank * variance * leverage.rest**2)
        cooks[leverage.rest == 0] = math.nan
        likelihood = (np.log(w).sum() - rows * (1 + np.log(2 * np.pi * dot(e, e) / rows))) / 2
    by_row = np.full((3, len(used)), math.nan)
    by_row[:, used] = residuals, leverage.h, cooks
    return Summary(
        table=wald_table(values, covariance, names, "t", law, level),
        covariance=pd.DataFrame(covariance, names, names),
        cov_type=estimator.kind,
        level=level,
        n_rows=rows,
        df_model=len(basis),
        df_resid=df_resid,
        sigma=math.sqrt(variance),
        r_squared=float(1 - unexplained),
        adjusted_r_squared=float(1 - unexplained * (rows - design.centred) / df_resid),
        f_statistic=f,
        f_p_value=float(stats.f.sf(f, len(basis), estimator.test_freedom(df_resid))),
        log_likelihood=float(likelihood),
        aic=float(2 * (rank - likelihood)),
        bic=float(rank * math.log(rows) - 2 * likelihood),
        residuals=by_row[0],
        leverage=by_row[1],
        cooks_distance=by_row[2],
        _intervals=uncertainty,
        aliased=aliased,
    )


def _checked_fit(model: Any, data: RegressionData) -> tuple[SquaredLoss, Floats]:
    """The problem that `model` solves on these rows, and its residuals."""
    if model.positive:
        raise ValueError("summary needs positive=False: its formulas assume no constraint.")
    if data.y.size != len(data.y) or np.size(model.coef_) != data.X.shape[1]:
        raise ValueError("summary takes one target in y. Fit a model to each.")
    design = PlainDesign(data.X, data.weights, bool(model.fit_intercept))
    loss = SquaredLoss(Factors(design, unlimited=True), data.y.reshape(-1, 1), 0.0)
    coef = model.coef_.reshape(-1, 1)
    allowed = max(_SAME_DATA, 2 * model.certificate_.relative_gap)
    bounds = certify(loss, coef, np.ravel(model.intercept_), allowed)
    if (gap := bounds.relative_gap[0]) > allowed:
        raise ValueError(
            "summary needs the X, y and sample_weight that the model was fitted to, but on these "
            f"it is not the best fit: the relative gap is {gap:.2g}."
        )
    for arithmetic in loss.arithmetics():
        found = loss.residuals(arithmetic, coef)
        if loss.settles(found, bounds, allowed):
            break
    return loss, found.r.high[:, 0]


def _wald(effects: Floats, S: Floats) -> float:
    """The F statistic of `effects = 0`, or NaN if `S` is singular, as with too few clusters."""
    values, V = run_interruptibly(np.linalg.eigh, S)
    if not len(S) or values[0] <= len(S) * EPS * values[-1]:
        return math.nan
    return float(np.mean((V.T @ effects) ** 2 / values))
