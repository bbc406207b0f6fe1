"""`python -m benchmarks.chart` draws the benchmarks page's chart from the pages' own tables."""

import re
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.report import Table, read_tables

PAGES = Path(__file__).resolve().parents[1] / "docs" / "benchmarks"
CHART = PAGES / "chart.svg"

_RATIO = re.compile(r"([\d.,]+)×")
_AHEAD, _BEHIND, _INK, _GRID = "#2a6fbb", "#d1492e", "#1f2328", "#e3e6ea"
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "dualfit", "font.size": 10, "text.color": _INK}


class Comparison(NamedTuple):
    """A column of ratios, in the page's first table that has it under a heading that starts with
    `heading`. `rows` is a pattern for those that count."""

    task: str
    peer: str
    page: str
    heading: str = ""
    column: str = "sklearn / dualfit"
    rows: str = ""

    def ratios(self, pages: Path = PAGES) -> list[float]:
        path = pages / f"{self.page}.md"
        found = next(filter(self._is_in, read_tables(path.read_text(encoding="utf-8"))), None)
        rows = [row for row in found.rows if self._counts(" | ".join(row))] if found else []
        cells = [row[found.header.index(self.column)] for row in rows]
        ratios = [float(m[1].replace(",", "")) for m in map(_RATIO.search, cells) if m]
        if not ratios or not min(ratios):
            raise ValueError(f"{path} lacks the ratios for {self}; update benchmarks/chart.py")
        return ratios

    def _is_in(self, table: Table) -> bool:
        return table.title.startswith(self.heading) and self.column in table.header

    def _counts(self, row: str) -> bool:
        return "geometric mean" not in row and bool(re.search(self.rows, row))


COMPARISONS = [
    Comparison("SVC, fit", "scikit-learn", "svc", "`fit`"),
    Comparison("SVC, fit", "intelex", "svc", "`fit`", "intelex / dualfit"),
    Comparison("SVC, predict", "scikit-learn", "svc", "`predict`"),
    Comparison("SVC, predict", "intelex", "svc", "`predict`", "intelex / dualfit"),
    Comparison("SVC, many classes", "scikit-learn", "svm_family", "Many classes"),
    Comparison("SVR", "scikit-learn", "svm_family", "`SVR`"),
    Comparison("Nu and one-class SVMs", "scikit-learn", "svm_family", "The nu"),
    Comparison("SVCCV", "GridSearchCV", "svm_tuning", "`SVCCV`"),
    Comparison("SVRCV", "GridSearchCV", "svm_tuning", "`SVRCV`"),
    Comparison("svm-train, whole process", "LIBSVM", "libsvm_tools", "", "libsvm / dualfit",
               r": train \|"),
    Comparison("Linear SVM, C = 1", "liblinear", "linear_svm", "", "Ratio", r"^\S+ \| 1 \|"),
    Comparison("Linear SVM, C = 100", "liblinear", "linear_svm", "", "Ratio", r"^\S+ \| 100 \|"),
    Comparison("LinearRegression", "scikit-learn", "least_squares", "", "Ratio", "`Linear"),
    Comparison("Ridge", "scikit-learn", "least_squares", "", "Ratio", "`Ridge`"),
    Comparison("RidgeCV", "scikit-learn", "least_squares", "", "Ratio", "`RidgeCV`"),
    Comparison("Lasso path", "the fastest peer", "lasso_path", "", "Ratio"),
    Comparison("Group lasso path", "adelie", "group_lasso_path", "", "Ratio"),
    Comparison("Logistic regression", "the fastest peer", "logistic", "", "Ratio"),
    Comparison("Logistic lasso path", "the fastest peer", "binomial_path", "", "Ratio"),
    Comparison("Poisson and Tweedie", "glum", "glm", "", "Ratio"),
    Comparison("Quantile regression", "scikit-learn", "quantile", "", "Ratio"),
    Comparison("Kernel ridge", "scikit-learn", "kernel_ridge", "", "sklearn float32 / dualfit"),
    Comparison("KernelRidgeCV", "GridSearchCV", "kernel_ridge_tuning"),
    Comparison("Smoothing spline", "SciPy", "spline", "At `alpha", "scipy / dualfit"),
    Comparison("Gaussian process", "scikit-learn", "gaussian_process"),
    Comparison("Additive model", "mgcv's gam", "additive", "Tables", "mgcv / dualfit"),
    Comparison("Additive, a million rows", "mgcv's bam", "additive", "A million", "mgcv / dualfit"),
    Comparison("Short scripts, whole process", "scikit-learn", "accel"),
]  # fmt: skip


def description(pages: Path = PAGES) -> str:
    """Every figure in the chart as text. The file holds it, so a test can tell when it is stale."""
    return "\n".join(f"{c.task} against {c.peer}: {c.ratios(pages)}" for c in COMPARISONS)


def draw(path: Path = CHART, pages: Path = PAGES) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8, 1 + 0.27 * len(COMPARISONS)), layout="constrained")
        axes = figure.subplots()
        for line, comparison in enumerate(COMPARISONS):
            _draw_line(axes, line, comparison.ratios(pages))
        _label(axes)
        figure.savefig(path, metadata={"Date": None, "Description": description(pages)})


def _draw_line(axes: Axes, line: int, ratios: list[float]) -> None:
    colours = [_AHEAD if ratio >= 1 else _BEHIND for ratio in ratios]
    axes.scatter(ratios, [line] * len(ratios), 40, colours, alpha=0.75, linewidths=0, zorder=3)
    axes.scatter(geometric_mean(ratios), line, 130, _INK, marker="|", linewidths=1.5, zorder=4)


def _label(axes: Axes) -> None:
    lines = range(len(COMPARISONS))
    axes.set(xscale="log", ylim=(len(lines) - 0.5, -0.5))
    axes.set_xlabel("The peer's time over dualfit's: right of 1× is faster")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(lines, [comparison.task for comparison in COMPARISONS])
    peers = axes.secondary_yaxis("right")
    peers.set_yticks(lines, [f"vs {comparison.peer}" for comparison in COMPARISONS])
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.grid(color=_GRID)
    for each in (axes, peers):
        each.tick_params(which="both", length=0)
        each.spines[:].set_visible(False)


if __name__ == "__main__":
    draw()
    print(f"Drew {CHART}")
