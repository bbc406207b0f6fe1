"""Odds and rate ratios in the data's own units, with intervals where the fit has no penalty."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.certificate import Status
from dualfit.io.tables.grid import counted, listed, quoted
from dualfit.report.family import has_ratios, is_unpenalised, tweedie_power
from dualfit.report.figures.coefficients import Output, outputs, shown_columns
from dualfit.report.panels import Table
from dualfit.report.subject import Subject
from dualfit.report.wording import label, number

_LEVEL = 0.95
# A model with more coefficients is for Python to read, not for JSON.
_MOST_TERMS = 2000
_STATISTICS = ("deviance", "null_deviance", "aic", "dispersion", "df_resid", "cov_type")
_OVERDISPERSED = 1.5
# A smaller part of a separating direction is rounding.
_NEGLIGIBLE = 1e-7


def inference(
    subject: Subject, X: Matrix, y: Any, options: dict[str, Any], groups: Any, notes: list[str]
) -> dict[str, Any]:
    """For the training record. `std_err` has a row for each output, with the intercept first."""
    model, columns = subject.fitted, subject.columns
    proven = model.certificate_.status is Status.OPTIMAL
    if not (subject.shows("ratios") and proven and is_unpenalised(subject.model)):
        return {}
    clusters = {} if groups is None else {"cov_type": "cluster", "groups": groups}
    try:
        summary = model.summary(X, y, **options, **clusters)
    except (MemoryError, ValueError) as error:
        notes.append(f"there are no standard errors: {error}")
        return {}
    own, covariance = int(bool(model.fit_intercept)), summary.covariance.to_numpy()
    # The raw intercept is a sum of the fitted one and of the slopes of shifted columns.
    shifts = np.r_[np.ones(own), -columns.offsets / columns.scales]
    errors, moved = [], np.flatnonzero(shifts)
    for start in range(0, len(covariance), len(shifts)):
        block = covariance[start : start + len(shifts), start : start + len(shifts)]
        variance = shifts[moved] @ block[np.ix_(moved, moved)] @ shifts[moved]
        errors.append(np.sqrt(np.r_[variance, block.diagonal()[own:]]) / np.r_[1, columns.scales])
    if np.isnan(errors).any():
        notes.append(
            "some features are determined by the others, so the data do not decide their "
            "coefficients; --ignore leaves a column out"
        )
    if tweedie_power(model) == 1 and not clusters and summary.pearson_dispersion > _OVERDISPERSED:
        notes.append(
            f"the counts vary {summary.pearson_dispersion:.2g} times as much as a Poisson model "
            "expects, so its intervals are too narrow"
        )
    return {"std_err": np.array(errors)} | {name: getattr(summary, name) for name in _STATISTICS}


def terms(subject: Subject) -> list[dict[str, Any]]:
    """Each coefficient, for JSON."""
    if not subject.shows("ratios") or np.size(subject.fitted.coef_) > _MOST_TERMS:
        return []
    found, columns = [], subject.columns
    names = (
        [columns.name(j) for j in range(len(columns))] if columns.names is None else columns.names
    )
    for output in (every := list(outputs(subject, _MOST_TERMS))):
        values = {"coef": np.r_[output.intercept, output.slopes]}
        if output.errors is not None:
            lower, upper = _interval(values["coef"], output.errors)
            with np.errstate(divide="ignore", invalid="ignore"):
                z = values["coef"] / output.errors
            p = 2 * special.ndtr(-np.abs(z))
            values |= {"std_err": output.errors, "z": z, "p": p, "lower": lower, "upper": upper}
        if has_ratios(subject.fitted):
            ratios = {"coef": "ratio", "lower": "ratio_lower", "upper": "ratio_upper"}
            values |= {new: _exp(values[old]) for old, new in ratios.items() if old in values}
        which = {"output": output.name} if len(every) > 1 else {}
        for j, name in enumerate(["intercept", *map(str, names)]):
            found.append(which | {"term": name} | {k: float(v[j]) for k, v in values.items()})
    return found


def statistics(subject: Subject) -> dict[str, Any]:
    kept = subject.training.inference if subject.training else {}
    return {name: kept[name] for name in _STATISTICS if name in kept}


def ratio_tables(
    subject: Subject, deviations: Floats | None, most_rows: int, most_tables: int
) -> list[Table]:
    if not has_ratios(subject.fitted) or separation(subject):
        return []
    return [
        _table(subject, output, shown_columns(output, deviations, most_rows))
        for output in outputs(subject, most_tables)
    ]


def separating_columns(subject: Subject) -> list[str]:
    """The features along which the fit improves without end, the most important first."""
    direction = getattr(subject.fitted, "separating_direction_", None)
    if direction is None:
        return []
    sizes = np.abs(np.atleast_2d(direction)).max(axis=0)[:-1]
    if subject.shows("terms"):  # An additive model has several coefficients for each feature.
        from dualfit.models.additive.terms import fitted_terms, term_spans  # Seldom needed.

        spans = term_spans(fitted_terms(subject.fitted))
        sizes = np.array([sizes[span].max(initial=0.0) for span in spans])
    order = np.argsort(-sizes, kind="stable")
    return [subject.columns.name(j) for j in order if sizes[j] > _NEGLIGIBLE * sizes.max()]


def separation(subject: Subject) -> str:
    """Why a separated fit has no best model, and the cure. Nothing for any other fit."""
    if subject.model.certificate_.status is not Status.SEPARATED:
        return ""
    names = listed(map(quoted, separating_columns(subject))) or "the intercept"
    exact = "the class of some rows" if subject.is_classification else "that some rows are 0"
    cure = "-p C=1" if subject.is_classification else "-p alpha=0.0001"
    penalty = f" A penalty also cures it: {cure}." * subject.shows("ratios")
    return (
        f"The rows are separated by {names}, which can tell {exact} for certain. So the "
        "coefficients grow without end, and their sizes mean nothing. Leave such a column out, "
        f"or merge a rare category with another.{penalty}"
    )


def _table(subject: Subject, output: Output, shown: Any) -> Table:
    columns, model = subject.columns, subject.fitted
    counts = tweedie_power(model) == 1
    kind = "Odds ratio" if subject.is_classification else "Rate ratio" if counts else "Ratio"
    rows = [[columns.name(j), _ratio(output.slopes[j]) + columns.per(j)] for j in shown]
    what = "the odds" if subject.is_classification else f"the mean {label(subject.target_name)}"
    caption, headers = f"One more unit multiplies {what} by this.", ["Feature", kind]
    if references := columns.references:
        caption += f" Categories are compared with {listed(references, 6)}."
    elif any(columns.name(j) != columns.source(j) and "=" in columns.name(j) for j in shown):
        caption += " To compare two categories of a column, divide one's ratio by the other's."
    if output.errors is not None:
        headers.append(f"{_LEVEL:.0%} interval")
        for row, *ends in zip(
            rows, *_interval(output.slopes[shown], output.errors[1:][shown]), strict=True
        ):
            row.append("not decided" if math.isnan(ends[0]) else " to ".join(map(_ratio, ends)))
        caption += " An interval that holds 1 leaves the direction open."
        if statistics(subject).get("cov_type") == "cluster" and subject.training:
            caption += (
                f" They allow for rows of one {label(subject.training.roles['group'])} being alike."
            )
    elif not is_unpenalised(subject.model):
        free = "C=inf" if subject.is_classification else "alpha=0"
        caption += f" The penalty draws ratios towards 1; a fit with -p {free} has intervals."
    if len(shown) < (used := np.count_nonzero(output.weights)):
        caption += f" These are {len(shown)} of {counted(int(used), 'feature')}."
    return Table(f"{kind}s: {output.name}" if output.name else f"{kind}s", caption, headers, rows)


def _interval(values: Floats, errors: Floats) -> tuple[Floats, Floats]:
    half = special.ndtri(0.5 + _LEVEL / 2) * errors
    return values - half, values + half


def _exp(values: Any) -> Any:
    with np.errstate(over="ignore"):
        return np.exp(values)


def _ratio(log: float) -> str:
    """Near 1, with the digits that tell it from 1."""
    if 0 < abs(log) < 0.01:
        return f"{math.exp(log):.{min(1 - math.floor(math.log10(abs(log))), 15)}f}"
    return number(float(_exp(log)))
