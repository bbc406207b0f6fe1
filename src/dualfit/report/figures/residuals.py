"""Where a regression errs, and by how much."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from dualfit.report.figures.canvas import BLUE, INK, LONGEST_LABEL, bin_edges, scatter
from dualfit.report.panels import Picture, Table
from dualfit.report.predictions import Predictions
from dualfit.report.subject import Subject
from dualfit.report.wording import label, number, share, signed

_WORST_ROWS = 8


def residual_panels(subject: Subject, rows: Predictions) -> Iterator[Picture | Table]:
    y, predicted = rows.y, rows.values
    residuals, target = y - predicted, label(subject.target_name, LONGEST_LABEL - 12)

    def actual(axes: Axes) -> None:
        scatter(axes, predicted, y)
        middle = float(np.median(predicted))
        axes.axline((middle, middle), slope=1, color=INK, linewidth=1)
        axes.set(xlabel=f"Predicted {target}", ylabel=f"Actual {target}")

    def pattern(axes: Axes) -> None:
        scatter(axes, predicted, residuals)
        axes.axhline(0, color=INK, linewidth=1)
        axes.set(xlabel=f"Predicted {target}", ylabel="Actual − predicted")

    def spread(axes: Axes) -> None:
        axes.hist(residuals, bin_edges(residuals).tolist(), color=BLUE, rwidth=0.9)
        axes.set(xlabel="Actual − predicted", ylabel="Rows")

    yield Picture("Actual against predicted", "A perfect prediction lies on the line.", actual)
    yield Picture(
        "Residuals",
        "A bend means a pattern that the model misses. A funnel means that its errors grow.",
        pattern,
    )
    half, most = np.quantile(np.abs(residuals), [0.5, 0.9], method="inverted_cdf")
    caption = f"Half of the predictions are within {number(half)}, and 90% within {number(most)}."
    if subject.shows("quantile"):
        below, aim = share(np.mean(residuals < 0).item()), share(subject.fitted.quantile)
        caption += f" {below} of the rows lie below the prediction; the aim is {aim}."
    yield Picture("Size of the errors", caption, spread)

    worst = np.argsort(-np.abs(residuals), kind="stable")[:_WORST_ROWS]
    yield Table(
        "Largest errors",
        "Check these rows for mistakes in the data. Rows count from 1, among those with a target.",
        ["Row", "Actual", "Predicted", "Error"],
        [
            [f"{rows.rows[i] + 1:,}", number(y[i]), number(predicted[i]), signed(residuals[i])]
            for i in worst
        ],
    )
