"""The `GLMSummary` of an unpenalised fit. Weights are precisions, as in R's `glm`.

Near its optimum the fit is a weighted least squares problem, whose coordinates and sandwiches
serve here too. Classical errors invert the expected information. Robust ones put the inverse of the
observed Hessian on both sides of the scores' covariance, as statsmodels does.
McCullagh and Nelder, "Generalized Linear Models" (1989), chapter 2.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from dualfit.core.arrays import Floats, dot, spans
from dualfit.core.certificate import Status
from dualfit.core.devices import to_host
from dualfit.core.interruptible import interruptible_product, run_interruptibly
from dualfit.core.memory import require_matrices
from dualfit.core.parameters import require_number, require_option
from dualfit.models.base.linear.factors import Factors
from dualfit.models.glm.inference.likelihood import log_likelihood, null_deviance
from dualfit.models.glm.inference.summary import GLMSummary
from dualfit.models.glm.parameters import GLMData, tweedie_family
from dualfit.models.glm.problem import Point
from dualfit.models.glm.verify import fitted_point
from dualfit.models.least_squares.aliased_columns import Aliases
from dualfit.models.least_squares.inference.covariance import Coordinates, Estimator
from dualfit.models.least_squares.inference.terms import (
    column_names,
    require_residuals,
    term_rows,
    wald_table,
)
from dualfit.operators.dask import gathered, in_step
from dualfit.operators.design.plain import PlainDesign

_KINDS = ("classical", "nonrobust", "HC0", "HC1", "cluster", "HAC")
# A model whose loss a Newton step would lower by this share saw other data, unless the step
# changes `η` by no more than the second share.
_SAME_DATA, _EXACT = 1e-6, 1e-11
_TITLES = {1.0: "Poisson regression", 2.0: "Gamma regression"}


class _Rows(NamedTuple):
    """Per unit of weight: `−ℓ′`, with a column for each set of coefficients, and the expected
    and the observed `ℓ″`. The `probabilities` of several classes multiply those by `diag(p) − ppᵀ`.
    """

    residuals: Floats
    expected: Floats
    observed: Floats
    squares: Floats  # Of Pearson's residuals.
    probabilities: Floats | None = None

    @classmethod
    def of(cls, point: Point, family: tuple[float, bool] | None) -> _Rows:
        r, (factors, p) = point.expansion.residuals, point.expansion.curvature
        if p is not None:
            ones = np.ones(len(r))
            return cls(r[:, 1:], ones, ones, np.expm1(point.expansion.values), p[:, 1:])
        expected = observed = factors
        if family is not None and family[1]:
            expected = np.exp((2 - family[0]) * point.eta)
            observed = expected + (family[0] - 1) * r
        elif family is not None and family[0]:
            expected = point.eta ** -family[0]
            observed = expected + family[0] * r / point.eta
        expected = np.maximum(expected, np.finfo(np.float64).tiny)
        return cls(r[:, None], expected, observed, r * r / expected)


def summarise(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    cov_type: Any,
    groups: Any,
    maxlags: Any,
    level: Any,
) -> GLMSummary:
    level = require_number("level", level, above=0, below=1)
    require_option("cov_type", cov_type, _KINDS)
    given = in_step(to_host(X), y, sample_weight, offset, groups)
    X, y, sample_weight, offset, groups = map(gathered, given)
    point = _unpenalised_point(model, X, y, sample_weight, offset)
    data = GLMData.of(model, X, y, sample_weight, offset, reset=False)
    problem, classes = point.problem, getattr(model, "classes_", None)
    family = tweedie_family(model) if classes is None else None
    estimator = Estimator.checked(cov_type, groups, maxlags, data.weights > 0)
    data = data.without_idle_rows()
    if not math.isfinite(point.loss):
        raise _not_best(model)

    rows, w, centred = _Rows.of(point, family), problem.design.weights, problem.design.centred
    (count, sets), width = rows.residuals.shape, problem.design.shape[1]
    require_matrices(5, (sets * (width + 1),) * 2, "The covariance matrix", "Use fewer columns.")
    design = PlainDesign(data.X, w * rows.expected, centred)
    factors = Factors(design, unlimited=True)
    basis = factors.sharp_basis(0.0)
    coordinates = Coordinates(basis, float(design.weights.sum()), centred)
    rank = sets * len(coordinates)
    require_residuals(count, rank)
    pearson = dot(w, rows.squares) / (sets * count - rank)
    dispersion = 1.0 if family is None or family[0] == 1 else pearson
    S = _covariance(model, point, rows, design, coordinates, estimator)
    S *= dispersion if estimator.kind == "classical" else 1.0

    aliases, names = Aliases(basis, factors.noise), column_names(model, width)
    terms = term_rows(coordinates, aliases, design.means)
    blocks = S.reshape(sets, len(coordinates), sets, len(coordinates)).swapaxes(1, 2)
    covariance = np.block(
        [
            [interruptible_product(interruptible_product(terms, B), terms.T) for B in row]
            for row in blocks
        ]
    )
    values = np.roll(problem.uncentred(point.theta), 1, axis=0)[1 - centred :]
    index: Any = ["intercept"] * centred + names
    if classes is not None and sets > 1:
        values = (values[:, 1:] - values[:, :1]).T.ravel()
        index = pd.MultiIndex.from_product([classes[1:], index], names=["class", "term"])
    table = wald_table(values, covariance, index, "z", stats.norm(), level)
    if family is None or family[1]:
        with np.errstate(over="ignore"):
            table[["ratio", "ratio_lower", "ratio_upper"]] = np.exp(
                table[["coef", "lower", "upper"]]
            )
    deviance = 2 * dot(w, point.expansion.values)
    likelihood = -deviance / 2
    if family is not None:
        scale = deviance / count if family == (0, False) else dispersion
        likelihood = log_likelihood(data.y, w, family[0], deviance, scale)
    return GLMSummary(
        table=table,
        covariance=pd.DataFrame(covariance, index, index),
        aliased=tuple(names[j] for j in aliases.redundant()),
        title="Logistic regression"
        if family is None
        else _TITLES.get(family[0], "Tweedie regression"),
        cov_type=estimator.kind,
        level=level,
        n_rows=count,
        df_model=sets * len(basis),
        df_resid=count - rank,
        deviance=deviance,
        null_deviance=null_deviance(problem),
        dispersion=dispersion,
        pearson_dispersion=pearson,
        log_likelihood=likelihood,
        aic=2 * (rank - likelihood),
        bic=rank * math.log(count) - 2 * likelihood,
        _notes=tuple(_notes(model, sets, estimator)),
    )


def _unpenalised_point(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Point:
    if model.certificate_.status is Status.SEPARATED:
        raise ValueError(
            "summary needs a best fit, but this one ended 'separated': along "
            "separating_direction_ the loss falls for ever, so the coefficients and their errors "
            "mean nothing. Drop or merge the columns that the fit's warning names."
        )
    point = fitted_point(model, X, y, sample_weight, offset)
    if point.problem.penalised.any():
        cure = "C=np.inf" if hasattr(model, "classes_") else "alpha=0"
        raise ValueError(
            "summary needs a fit without a penalty, which shrinks the coefficients in a way that "
            f"standard errors do not allow for. Fit again with {cure}."
        )
    if np.isinf(point.problem.penalty.factors).any():
        raise ValueError("summary takes no penalty_factor of inf. Drop those columns from X.")
    return point


def _not_best(model: Any) -> ValueError:
    if (status := model.certificate_.status) not in (Status.OPTIMAL, Status.NONCONVEX):
        return ValueError(f"summary needs the best fit, but this one ended with status '{status}'.")
    return ValueError(
        "summary needs the X, y, sample_weight and offset that the model was fitted to, but on "
        "these it is not the best fit."
    )


def _covariance(
    model: Any,
    point: Point,
    rows: _Rows,
    design: PlainDesign,
    coordinates: Coordinates,
    estimator: Estimator,
) -> Floats:
    """In `coordinates`, one set after another. A classical one is for a dispersion of 1."""
    w, (count, sets) = point.problem.design.weights, rows.residuals.shape
    rank, e = sets * len(coordinates), rows.residuals * np.sqrt(w / rows.expected)[:, None]

    def scores() -> Iterator[tuple[slice, Floats]]:
        for span, q in coordinates.weighted_blocks(design, sets):
            yield span, _row_products(e[span], q)

    def inverse_hessian(curvature: Floats) -> Floats:
        if rows.probabilities is None and curvature is rows.expected:
            return np.eye(rank)
        H, size = np.zeros((rank, rank)), len(coordinates)
        for span, q in coordinates.weighted_blocks(design, sets):
            if rows.probabilities is None:
                H += q.T @ (q * (curvature[span] / rows.expected[span])[:, None])
                continue
            A = _row_products(rows.probabilities[span], q)
            H -= A.T @ A
            for own in spans(rank, size):
                H[own, own] += q.T @ A[:, own]
        return np.asarray(run_interruptibly(np.linalg.inv, H))

    classical, gradient = inverse_hessian(rows.expected), sum(s.sum(axis=0) for _, s in scores())
    sizes = np.abs(point.eta).reshape(count, -1).max(axis=1) + point.problem.loss.unit
    allowed = _SAME_DATA * point.loss * w.sum() + dot(design.weights, (_EXACT * sizes) ** 2)
    if not gradient @ classical @ gradient / 2 <= allowed:
        raise _not_best(model)
    if estimator.kind == "classical":
        return classical
    bread = classical if rows.observed is rows.expected else inverse_hessian(rows.observed)
    return np.asarray(bread @ estimator.filling(scores(), count, rank) @ bread)


def _row_products(A: Floats, B: Floats) -> Floats:
    """The Kronecker product of each pair of rows."""
    return np.asarray((A[:, :, None] * B[:, None, :]).reshape(len(A), -1))


def _notes(model: Any, sets: int, estimator: Estimator) -> Iterator[str]:
    if sets > 1:
        yield f"Each class is compared with the first, {model.classes_[:1].tolist()[0]!r}."
    if getattr(model, "class_weight", None) is not None and estimator.kind == "classical":
        yield "Classical errors take class_weight for a number of rows. Use cov_type='HC0'."
