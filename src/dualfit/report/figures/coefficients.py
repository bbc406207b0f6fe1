"""A linear model's coefficients, in the data's own units.

The model sees `(x − offset) / scale`, so a unit of `x` is worth `coef / scale`, and the intercept
gives up `Σ coef · offset / scale`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dualfit.core.arrays import Floats, Indices, dense
from dualfit.inputs.class_pairs import pairs
from dualfit.io.tables.grid import counted
from dualfit.report.family import has_ratios
from dualfit.report.panels import Table
from dualfit.report.subject import Subject
from dualfit.report.wording import label, number, signed

# With several outputs, each gets a table of at most this many rows.
_SHORT = 8


@dataclass(frozen=True)
class Output:
    """One linear function of a model. `weights` are for encoded columns, and `slopes` for raw.

    `errors` are the standard errors of the intercept and the slopes, if the model has them.
    """

    name: str
    weights: Floats
    slopes: Floats
    intercept: float
    errors: Floats | None = None


def outputs(subject: Subject, most: int) -> Iterator[Output]:
    model, columns = subject.fitted, subject.columns
    table = model.coef_[None] if model.coef_.ndim == 1 else model.coef_
    intercepts = np.broadcast_to(model.intercept_, table.shape[0])
    if subject.shows("ratios") and len(table) > 1:  # Only differences between classes count.
        table, intercepts = table[1 : most + 1] - table[0], intercepts[1:] - intercepts[0]
    if _finds_the_first(subject):
        table, intercepts = 0.0 - table, 0.0 - intercepts
    errors = subject.training.inference.get("std_err") if subject.training else None
    for k, name in enumerate(_names(subject)[:most]):
        weights = dense(table[k : k + 1]).ravel()
        slopes = weights / columns.scales
        intercept = float(intercepts[k] - slopes @ columns.offsets)
        yield Output(name, weights, slopes, intercept, None if errors is None else errors[k])


def _finds_the_first(subject: Subject) -> bool:
    """Odds are those of the positive class, where `coef_` is for the second."""
    return subject.shows("ratios") and bool(subject.training and subject.training.positive == 0)


def _names(subject: Subject) -> list[str]:
    model = subject.fitted
    count = 1 if model.coef_.ndim == 1 else model.coef_.shape[0]
    if not subject.is_classification:
        return [""] if count == 1 else [f"target {k + 1}" for k in range(count)]
    names = [label(name, 30) for name in model.classes_]
    if _finds_the_first(subject):
        names.reverse()
    if count == 1 or subject.shows("support_vectors"):
        return [f"{names[i]} against {names[j]}" for i, j in pairs(len(names))]
    if subject.shows("ratios"):
        return [f"{name} against {names[0]}" for name in names[1:]]
    return [f"{name} against the rest" for name in names]


def largest(effects: Floats, most: int) -> Indices:
    """The columns with the largest effects, none of which is zero."""
    used = np.flatnonzero(effects)
    return used[np.argsort(-np.abs(effects[used]), kind="stable")[:most]]


def coefficient_tables(
    subject: Subject, deviations: Floats | None, most_rows: int, most_tables: int
) -> list[Table]:
    """`deviations` are the encoded columns' standard deviations, if there is data."""
    if not subject.shows("coefficients"):
        return []
    count = len(_names(subject))
    most_rows = most_rows if count == 1 else min(most_rows, _SHORT)
    return [
        _table(
            subject, output, deviations, most_rows, f" ({k} of {count:,})" * (count > most_tables)
        )
        for k, output in enumerate(outputs(subject, most_tables), 1)
    ]


def shown_columns(output: Output, deviations: Floats | None, most: int) -> Indices:
    effects = output.weights if deviations is None else output.weights * deviations
    # A column that is constant in these rows has no effect in them, but it has a coefficient.
    tiny = np.sign(output.weights) * np.finfo(float).tiny
    return largest(np.where(effects == 0, tiny, effects), most)


def _table(
    subject: Subject, output: Output, deviations: Floats | None, most: int, nth: str
) -> Table:
    effects = output.weights if deviations is None else output.weights * deviations
    shown, columns = shown_columns(output, deviations, most), subject.columns
    cells = {"Feature": [columns.name(j) for j in shown]}
    cells["Coefficient"] = [signed(output.slopes[j]) + columns.per(j) for j in shown]
    if output.errors is not None:
        cells["Std. error"] = ["–" if np.isnan(e) else number(e) for e in output.errors[1:][shown]]
    if subject.training and (counts := subject.training.nonzero_rows) is not None:
        cells["Rows"] = [f"{counts[j]:,}" for j in shown]
    used = np.count_nonzero(output.weights)
    caption = f"The intercept is {signed(output.intercept)}."
    if used < len(columns):
        caption += f" The model uses {used:,} of {counted(len(columns), 'feature')}."
    if len(shown) < used:
        how = "that weigh most in the model" if deviations is None else "with the most effect"
        caption += f" These are the {len(shown)} {how}."
    if "Rows" in cells and len(shown):
        caption += " Rows counts the training rows in which the feature is not 0."
    longest = np.abs(effects).max() or 1.0
    return Table(
        f"Coefficients: {output.name}{nth}" if output.name else "Coefficients",
        caption,
        list(cells),
        [list(row) for row in zip(*cells.values(), strict=True)],
        (effects[shown] / longest).tolist(),
    )


def how_to_read(subject: Subject) -> str:
    if has_ratios(subject.fitted):
        mean = f"logarithm of the mean {subject.target_name}"
        outcome = "log odds of the class named first" if subject.is_classification else mean
    elif subject.is_classification:
        outcome = "score, which is positive for the class named first,"
    elif subject.is_regression:
        outcome = f"predicted {subject.target_name}"
    else:
        outcome = "score, which is negative for outliers,"
    units = "in the data's own units" if subject.columns.own_units else "after preprocessing"
    return (
        f"A coefficient is the change in the {outcome} for one more unit of that feature, {units}, "
        "with the others held fixed. For column=value, one unit is having that value. Bars compare "
        "features by the effect of one standard deviation. Neither shows cause."
    )
