"""How well predictions match the targets, in the terms that suit the model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import mean_tweedie_deviance

from dualfit.core.arrays import Floats
from dualfit.io.models import last_step, training_of
from dualfit.io.registry import ESTIMATORS
from dualfit.report.family import has_log_link, tweedie_power
from dualfit.report.predictions import Predictions
from dualfit.report.ranking import Counts
from dualfit.report.wording import METRICS

# These compare scores among rows, which means something only for the scores of one model.
RANKING = ("roc_auc", "average_precision")
_LEAST_PROBABILITY = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Scoring:
    """What the metrics need to know of a model. `metric` is the one that it is judged by.

    `positive` is the place of the class to find, among two. `power` is that of a Tweedie deviance.
    """

    task: str
    metric: str
    positive: int = 1
    power: float | None = None
    quantile: float | None = None
    log_link: bool = False

    @classmethod
    def of(cls, model: Any) -> Scoring:
        estimator, training = last_step(model), training_of(model)
        power, quantile = tweedie_power(estimator), getattr(estimator, "quantile", None)
        if is_classifier(estimator):
            own = cls("classification", "accuracy")
        elif is_regressor(estimator):
            robust = ESTIMATORS.name_of(estimator) == "huber-regressor"
            metric = "deviance" if power else "pinball" if quantile else "mae" if robust else "rmse"
            own = cls("regression", metric, 1, power, quantile, has_log_link(estimator))
        else:
            own = cls("outliers", "outliers")
        if training is None:
            return own
        return replace(own, metric=training.metric or own.metric, positive=training.positive)

    def names(self, classes: int, probabilities: bool) -> list[str]:
        """The metrics that such a model has."""
        if self.task == "classification":
            names = ["accuracy", "balanced_accuracy", *RANKING] + ["log_loss"] * probabilities
            return names + ["recall", "precision", "f1"] * (classes == 2)
        if self.task == "regression":
            names = ["deviance", "d2"] * bool(self.power) + ["pinball"] * bool(self.quantile)
            return [*names, "rmse", "mae", "r2"]
        return ["outliers"]

    def metrics(self, rows: Predictions) -> dict[str, float]:
        """Those that the rows define. None, if the model needs targets and they have none."""
        if self.task != "outliers" and not _comparable(rows):
            return {}
        classes = 0 if rows.classes is None else len(rows.classes)
        names = sorted(self.names(classes, rows.probabilities is not None), key=self.metric.__ne__)
        found = {name: self.value(name, rows) for name in names}
        return {name: value for name, value in found.items() if not math.isnan(value)}

    def value(self, name: str, rows: Predictions, weights: Floats | None = None) -> float:
        """NaN where the rows do not define it. A ranking metric is the mean of the folds'."""
        weights = rows.row_weights if weights is None else weights
        if name in RANKING and rows.by_fold:
            return _mean([self.value(name, fold, weights[at]) for at, fold in rows.by_fold])
        return float(_FORMULAS[name](self, rows, weights))

    def by_fold(self, name: str, rows: Predictions) -> Floats:
        return np.array([self.value(name, fold) for _, fold in rows.by_fold])

    def __call__(self, model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """As a search's `scoring`, for which higher is better."""
        rows = replace(Predictions.of(model, X), y=np.asarray(y), weights=sample_weight)
        return METRICS[self.metric].sign * self.value(self.metric, rows)

    def best_constant(self, rows: Predictions, weights: Floats) -> Floats:
        """A regression's predictions from an intercept alone, beside any offset."""
        y, offset = rows.y, np.zeros(len(rows)) if rows.offset is None else rows.offset
        if self.log_link and rows.offset is not None:
            exposure = np.exp(offset - offset.max())
            rate = np.average(y / exposure, weights=weights * exposure ** (2 - (self.power or 0)))
            return np.asarray(rate * exposure)
        level = 0.5 if self.metric == "mae" else self.quantile if self.metric == "pinball" else None
        if level is None:
            return np.asarray(offset + np.average(y - offset, weights=weights))
        middle = np.quantile(y - offset, level, weights=weights, method="inverted_cdf")
        return np.asarray(offset + middle)


def warn_of_unknown_labels(rows: Predictions, source: object) -> None:
    if rows.classes is None or rows.y is None or not (unknown := rows.actual < 0).any():
        return
    first = rows.y[unknown][0]
    example = f"{first:g}" if rows.y.dtype.kind == "f" else repr(str(first))
    warnings.warn(
        f"{unknown.sum():,} of the {len(rows):,} labels in {source}, such as {example}, "
        "are not among the model's classes; "
        + ("there is no accuracy to report" if unknown.all() else "they count as errors"),
        stacklevel=1,
    )


def pooled_metrics(
    parts: list[dict[str, float]], weights: list[float], deviation: float
) -> dict[str, float]:
    """The metrics of all rows that follow from their parts'. `deviation` is that of all targets."""
    shares, metrics = np.divide(weights, sum(weights) or 1.0), {}
    for name in dict.fromkeys(name for part in parts for name in part if name in _MEANS):
        # A part has no accuracy if all of its labels are unknown, and so all are errors.
        absent = 0.0 if name == "accuracy" else math.nan
        values = np.where(shares > 0, [part.get(name, absent) for part in parts], 0.0)
        root = name == "rmse"
        metrics[name] = math.hypot(*values * shares**0.5) if root else float(values @ shares)
    if "rmse" in metrics and deviation:
        ratio = metrics["rmse"] / deviation
        metrics["r2"] = 1 - ratio * ratio
    return {name: value for name, value in metrics.items() if not math.isnan(value)}


def _comparable(rows: Predictions) -> bool:
    """Not with several targets, or with labels that are only placeholders."""
    if rows.y is None or not len(rows) or rows.values.shape != rows.y.shape:
        return False
    return rows.classes is None or bool((rows.actual >= 0).any())


def _mean(values: Any) -> float:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else math.nan


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _balanced_accuracy(_: Scoring, rows: Predictions, weights: Floats) -> float:
    sizes, _calls, found = rows.by_class(weights)
    return _mean(map(_ratio, found, sizes))


def _of_the_positives(name: str, scoring: Scoring, rows: Predictions, weights: Floats) -> float:
    size, calls, found = (each[scoring.positive] for each in rows.by_class(weights))
    return _ratio(found, {"recall": size, "precision": calls, "f1": (size + calls) / 2}[name])


def _ranked(area: Any, scoring: Scoring, rows: Predictions, weights: Floats) -> float:
    """With more than two classes, the mean of each against the rest."""
    if rows.scores is None:
        return math.nan
    rankings = [rows.rankings[scoring.positive]] if len(rows.classes) == 2 else rows.rankings
    return _mean(area(ranking.counts(weights)) for ranking in rankings)


def _log_loss(_: Scoring, rows: Predictions, weights: Floats) -> float:
    given = rows.probabilities[np.arange(len(rows)), rows.actual] * (rows.actual >= 0)
    return float(np.average(-np.log(np.maximum(given, _LEAST_PROBABILITY)), weights=weights))


def _size(values: Floats, weights: Floats) -> float:
    """The root mean square, without squares that overflow or vanish."""
    unit = float(np.abs(values).max())
    return unit * float(np.average((values / unit) ** 2, weights=weights)) ** 0.5 if unit else 0.0


def _r2(_: Scoring, rows: Predictions, weights: Floats) -> float:
    if not np.ptp(rows.y):
        return math.nan
    about_the_mean = rows.y - np.average(rows.y, weights=weights)
    ratio = _ratio(_size(rows.y - rows.values, weights), _size(about_the_mean, weights))
    return 1 - ratio * ratio


def _pinball(scoring: Scoring, rows: Predictions, weights: Floats) -> float:
    errors = rows.y - rows.values
    return float(np.average(errors * (scoring.quantile - (errors < 0)), weights=weights))


def _deviance(scoring: Scoring, rows: Predictions, weights: Floats) -> float:
    try:
        power = scoring.power
        return float(mean_tweedie_deviance(rows.y, rows.values, sample_weight=weights, power=power))
    except ValueError:  # A target or a prediction that the distribution rules out.
        return math.nan


def _d2(scoring: Scoring, rows: Predictions, weights: Floats) -> float:
    if rows.offset is None and not np.ptp(rows.y):
        return math.nan
    null = replace(rows, values=replace(scoring, metric="d2").best_constant(rows, weights))
    return 1 - _ratio(_deviance(scoring, rows, weights), _deviance(scoring, null, weights))


_FORMULAS: dict[str, Callable[[Scoring, Predictions, Floats], Any]] = {
    "accuracy": lambda _, rows, w: np.average(rows.actual == rows.predicted, weights=w),
    "balanced_accuracy": _balanced_accuracy,
    "roc_auc": partial(_ranked, Counts.roc_auc),
    "average_precision": partial(_ranked, Counts.average_precision),
    "log_loss": _log_loss,
    **{name: partial(_of_the_positives, name) for name in ("recall", "precision", "f1")},
    "rmse": lambda _, rows, w: _size(rows.y - rows.values, w),
    "mae": lambda _, rows, w: np.average(np.abs(rows.y - rows.values), weights=w),
    "r2": _r2,
    "pinball": _pinball,
    "deviance": _deviance,
    "d2": _d2,
    "outliers": lambda _, rows, w: np.average(rows.values < 0, weights=w),
}
# These are means over rows, or the root of one.
_MEANS = ("accuracy", "log_loss", "rmse", "mae", "pinball", "deviance", "outliers")
