"""Each term of an additive model, with its band and its data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from dualfit.core.arrays import Floats, dense, sums_by
from dualfit.models.additive.terms import fitted_terms, term_spans
from dualfit.report.evidence import Evidence
from dualfit.report.family import tweedie_power
from dualfit.report.figures.canvas import (
    BLUE,
    GREY,
    LONGEST_LABEL,
    ORANGE,
    PALETTE,
    label_dates,
    legend,
    scatter,
)
from dualfit.report.panels import Picture
from dualfit.report.subject import Subject
from dualfit.report.wording import label, number

_MOST_TERMS, _MOST_LEVELS, _POINTS, _GROUPS, _TICKS = 24, 20, 200, 25, 400
_BAND, _FAR = 1.96, 0.002


class Terms:
    """A *term* here is one of the user's columns, which may be several of the model's."""

    def __init__(self, subject: Subject, evidence: Evidence) -> None:
        self._subject, self._evidence, self._model = subject, evidence, subject.fitted
        self._X, self._members = dense(evidence.X), dict[Any, list[int]]()
        for j in range(len(subject.columns)):
            sources = subject.columns.sources
            self._members.setdefault(j if sources is None else sources[j], []).append(j)
        self._classes = self._model.classes_ if np.ndim(self._model.intercept_) else None
        self._weights = np.ones(len(self._X)) if evidence.weights is None else evidence.weights

    def introduction(self) -> str:
        text = (
            f"The terms add up to {self._scale()}, and each averages 0 over the training rows. A "
            "picture shows the effect of one column while the others stay fixed, with a 95% band."
        )
        if self._classes is None:
            rows = "a row" if self._is_additive_in_y else "the average of similar rows"
            text += f" A dot is {rows}, less the other terms."
        elif len(self._classes) > len(PALETTE):
            text += f" Only the first {len(PALETTE)} classes are drawn."
        if len(self._members) > _MOST_TERMS:
            return f"{text} These are the {_MOST_TERMS} strongest of {len(self._members):,} terms."
        return f"{text} The strongest come first."

    def pictures(self) -> Iterator[Picture]:
        def strength(members: list[int]) -> float:
            return float(np.std(sum(map(self._at_rows, members)), axis=0).max())

        for members in sorted(self._members.values(), key=strength, reverse=True)[:_MOST_TERMS]:
            title = f"Term: {self._subject.columns.source(members[0])}"
            if (levels := self._levels(members)) is None:
                yield Picture(title, self._shape(members), partial(self._draw_curve, members[0]))
            else:
                count = len(levels[0])
                caption = "A level for each category, with its rows in brackets"
                caption += " (of a sample)." if len(self._X) < self._evidence.total else "."
                caption += f" These are the {_MOST_LEVELS} commonest." * (count > _MOST_LEVELS)
                height = max(3.2, 0.24 * min(count, _MOST_LEVELS) + 0.8)
                yield Picture(title, caption, partial(self._draw_levels, members, *levels), height)

    @property
    def _is_additive_in_y(self) -> bool:
        return self._subject.is_regression and not tweedie_power(self._model)

    def _scale(self) -> str:
        target = label(self._subject.target_name, 24)
        if self._subject.is_regression:
            return target if self._is_additive_in_y else f"the logarithm of the mean {target}"
        if self._classes is not None:
            return "the log odds of each class against the rest"
        return f"the log odds of {label(self._model.classes_[1], 24)}"

    def _at_rows(self, j: int) -> Any:
        return self._model.partial(j, self._X[:, j])

    def _ends(self, j: int) -> tuple[float, float]:
        """Of a curve's picture. A few far rows must not squeeze all the others into a corner."""
        least, low, high, most = np.quantile(
            self._X[:, j], [0, _FAR, 1 - _FAR, 1], method="nearest"
        )
        return (low, high) if 0 < high - low < (most - least) / 2 else (least, most)

    def _shape(self, members: list[int]) -> str:
        df = float(self._model.df_[..., members[0]].max())
        text = f"A curve of {'up to ' * (self._classes is not None)}{df:.1f} degrees of freedom."
        if df < 1.05:
            text = "A straight line."
        elif df > 0.9 * (len(self._model.knots_[members[0]]) - 1):
            text += " That is near its limit, so a larger basis_size may show more."
        if np.ptp(self._ends(members[0])) < np.ptp(self._X[:, members[0]]):
            text += " A few rows lie far beyond the picture."
        if len(members) > 1 and self._classes is None:
            effect = np.diff(self._model.partial(members[-1], [0.0, 1.0]))[0]
            text += f" A missing value counts as the median, and adds {number(effect, 3)}."
        return text

    @cached_property
    def _residuals(self) -> tuple[Floats, Floats]:
        """On the scale of the terms, each times its row's information; and that information."""
        model, evidence = self._model, self._evidence
        if self._subject.is_classification:
            eta = model.decision_function(self._X, evidence.offset)
            p, y = special.expit(eta), evidence.y == model.classes_[1]
            return self._weights * (y - p), self._weights * p * (1 - p)
        means, power = evidence.predicted, tweedie_power(model) or 0
        rates = means ** (1 - power) if power else 1.0
        information = means ** (2 - power) if power else 1.0
        return self._weights * rates * (evidence.y - means), self._weights * information

    def _dots(self, j: int) -> tuple[Floats, Floats]:
        """Partial residuals. Those of single counts or classes show nothing, so they are pooled."""
        x, (scores, information) = self._X[:, j], self._residuals
        scores = scores + information * self._at_rows(j)
        if not self._is_additive_in_y:
            # Groups of equal information have equally precise averages.
            order = np.argsort(x)
            shares = np.arange(1, _GROUPS) / _GROUPS * information.sum()
            groups = x[order][information[order].cumsum().searchsorted(shares)].searchsorted(x)
            x, scores, information = (
                sums_by(groups, each) for each in (information * x, scores, information)
            )
            x = x / np.maximum(information, 1e-300)
        return x[information > 0], scores[information > 0] / information[information > 0]

    def _draw_curve(self, j: int, axes: Axes) -> None:
        x, decoded = self._X[:, j], partial(self._subject.columns.decoded, j)
        inside = (x >= (ends := self._ends(j))[0]) & (x <= ends[1])
        grid = np.union1d(np.linspace(*ends, _POINTS), _quantiles(x[inside], _POINTS))
        curves = self._model.partial(j, grid).reshape(len(grid), -1)
        errors = 0 * curves
        if np.isfinite(self._model.scale_):
            errors = self._model.partial(j, grid, return_std=True)[1].reshape(curves.shape)
        label_dates(axes, at := decoded(grid))
        lines, seen = [], curves[:, : len(PALETTE)].ravel()
        for curve, half, colour in zip(curves.T, _BAND * errors.T, self._colours, strict=False):
            lines += axes.plot(at, curve, color=colour, linewidth=1.4, zorder=3)
            axes.fill_between(at, curve - half, curve + half, color=colour, alpha=0.22, lw=0)
        if self._classes is None:
            places, dots = self._dots(j)
            near = (places >= ends[0]) & (places <= ends[1]) | (np.ptp(ends) == np.ptp(x))
            scatter(axes, decoded(places[near]), dots := dots[near], BLUE)
            seen = np.append(seen, np.quantile(dots, [0.002, 0.998]) if len(dots) else [])
        # Where rows are few the band is wide, and it must not flatten the rest of the picture.
        if reach := float(np.ptp(seen)):
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, seen.min() - reach / 3), min(high, seen.max() + reach / 3))
        if not self._is_additive_in_y:
            ticks = decoded(_quantiles(x[inside], _TICKS))
            rug: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "color": GREY,
                "markeredgewidth": 0.5,
            }
            axes.plot(ticks, np.full(_TICKS, 0.015), "|", scaley=False, **rug)
        axes.set_xlabel(label(self._subject.columns.name(j), LONGEST_LABEL))
        axes.set_ylabel(self._axis_name)
        self._name_classes(axes, lines)

    def _levels(self, members: list[int]) -> tuple[list[str], Floats, Floats] | None:
        """For a column of categories: their names, their rows, and the values of the members'
        basis functions at each."""
        subject, first = self._subject, members[0]
        if (names := subject.model.categories_[first]) is not None:
            counts: Any = np.bincount(self._X[:, first].astype(int), minlength=len(names))[
                : len(names)
            ]
            return list(names), counts.astype(float), np.eye(len(names))[:, 1:]
        source = None if subject.columns.sources is None else subject.columns.sources[first]
        if source is None or source not in subject.encoder.categories_:
            return None
        names = [str(subject.columns.names[j]) for j in members]  # type: ignore[index]
        names = [name.removeprefix(f"{source}=").removeprefix(f"{source} is ") for name in names]
        rest = [name for name in subject.encoder.categories_[source] if name not in names]
        counts, indicators = self._X[:, members].sum(axis=0), np.eye(len(members))
        if rest:  # The reference has no indicator.
            names, counts = [*names, rest[0]], np.append(counts, len(self._X) - counts.sum())
            indicators = np.eye(len(names), len(members))
        return names, counts, indicators - [self._model.knots_[j][0] for j in members]

    def _draw_levels(
        self, members: list[int], names: list[str], counts: Floats, values: Floats, axes: Axes
    ) -> None:
        model, spans = self._model, term_spans(fitted_terms(self._model))
        own = np.arange(spans[members[0]].start, spans[members[-1]].stop)
        shown = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        A = values[shown] - model.centres_[own]
        effects = np.atleast_2d(model.coef_[..., own] @ A.T)[: len(PALETTE)]
        variances = np.atleast_2d(np.sum(A @ model.covariance_[..., own[:, None], own] * A, -1))
        order, marks = np.argsort(effects[0], kind="stable"), []
        shifts = np.linspace(0.4, -0.4, len(effects) + 2)[1:-1]
        for effect, variance, shift, colour in zip(
            effects, variances, shifts, self._colours, strict=False
        ):
            half = _BAND * np.sqrt(np.fmax(variance[order], 0.0))
            rows = np.arange(len(order)) + shift
            marks.append(axes.errorbar(effect[order], rows, xerr=half, fmt="o", color=colour, ms=4))
        ticks = [f"{label(names[k], 22)} ({counts[k]:,.0f})" for k in shown[order]]
        axes.set_yticks(range(len(order)), ticks)
        # A separated category has no finite error.
        if model.separating_direction_ is not None:
            axes.set_xlim(-(reach := 1.5 * np.abs(effects).max() + 1), reach)
        axes.set_ylim(-0.6, len(order) - 0.4)
        axes.axvline(0, color=GREY, linewidth=1)
        axes.set_xlabel(self._axis_name)
        self._name_classes(axes, marks)

    @property
    def _colours(self) -> tuple[str, ...]:
        return (ORANGE,) if self._classes is None else PALETTE

    @property
    def _axis_name(self) -> str:
        if self._subject.is_classification:
            return "Effect on the log odds"
        logarithm = "" if self._is_additive_in_y else "log "
        return f"Effect on {logarithm}{label(self._subject.target_name, 22)}"

    def _name_classes(self, axes: Axes, handles: list[Any]) -> None:
        if self._classes is not None:
            legend(axes, handles, [label(name, 20) for name in self._classes[: len(handles)]])


def _quantiles(x: Floats, count: int) -> Floats:
    return np.quantile(x, np.linspace(0, 1, count), method="nearest")
