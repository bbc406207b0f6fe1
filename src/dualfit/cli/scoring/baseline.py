"""A model's metrics beside those of giving every row the same answer, and what follows.

The baseline is the best such answer for the rows that are scored, as it is in R². The model's lead
is the share of the baseline's loss that it saves. Its standard error comes from Rubin's Bayesian
bootstrap (1981), which reweights the rows at random and so never loses a rare class.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dualfit.cli.scoring.metrics import RANKING, Scoring, warn_of_unknown_labels
from dualfit.io.tables.grid import counted, listed, quoted
from dualfit.io.training import Scorecard
from dualfit.report.predictions import Predictions
from dualfit.report.wording import METRICS, label, number

# A clear lead is this many standard errors.
_CLEAR = 2.0
# A model that knows nothing is level with the baseline's ROC AUC, where by other metrics it falls
# behind. So luck alone gives it a lead there, which folds, and tuning on them, make larger.
_CLEAR_IN_FOLDS, _CLEAR_IF_TUNED = 3.5, 4.0
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_VALUES = 20, 200, 2_000_000


def scorecard(scoring: Scoring, rows: Predictions, scored_on: str) -> Scorecard:
    """Without warnings, which `judged` adds."""
    card = Scorecard(scoring.metrics(rows), scored_on, rows.folds is not None)
    if len(rows.by_fold) > 1:
        each = {name: scoring.by_fold(name, rows) for name in card.metrics}
        known = {name: values[np.isfinite(values)] for name, values in each.items()}
        card = replace(card, spread={k: deviation(v) for k, v in known.items() if len(v) > 1})
    if not card.metrics or scoring.task == "outliers":
        return card
    constant, name = baseline(scoring, rows)
    found = {k: value for k, value in scoring.metrics(constant).items() if k in card.metrics}
    return replace(card, baseline=found, baseline_name=name)


def judged(
    scoring: Scoring, rows: Predictions, scored_on: str, source: object, tuned: bool = False
) -> Scorecard:
    """`tuned` is whether these rows also chose the model."""
    warn_of_unknown_labels(rows, source)
    card = scorecard(scoring, rows, scored_on)
    if not card.baseline:
        return card
    return replace(card, warnings=list(_warnings(scoring, rows, card, tuned)))


def baseline(scoring: Scoring, rows: Predictions) -> tuple[Predictions, str]:
    """Its predictions, and its name."""
    weights = rows.row_weights
    if rows.classes is None:
        values = scoring.best_constant(rows, weights)
        kind = {"mae": "median", "pinball": "quantile"}.get(scoring.metric, "mean")
        name = f"always answering the {kind}, {number(values[0])}"
        return replace(rows, values=values), name if rows.offset is None else "the offset alone"
    shares = rows.by_class(weights)[0] / weights.sum()
    values = rows.classes[np.full(len(rows), shares.argmax())]
    table = np.broadcast_to(shares, (len(rows), len(shares)))
    scores, chances = (None if own is None else table for own in (rows.scores, rows.probabilities))
    constant = replace(rows, values=values, scores=scores, probabilities=chances)
    return constant, f"always answering {quoted(label(values[0]))}"


def deviation(values: np.ndarray) -> float:
    """The sample's standard deviation, without squares that overflow."""
    unit = float(np.abs(values).max()) or 1.0
    return unit * float(np.std(values / unit, ddof=1))


def _warnings(scoring: Scoring, rows: Predictions, card: Scorecard, tuned: bool) -> Iterator[str]:
    constant, name = baseline(scoring, rows)[0], _deciding_metric(scoring, card)

    def falls_short(name: str) -> str:
        needed = _CLEAR
        if name == "roc_auc" and card.cross_validated:
            needed = _CLEAR_IF_TUNED if tuned else _CLEAR_IN_FOLDS
        if name not in card.baseline or _leads(scoring, name, rows, constant, needed):
            return ""
        metric = METRICS[name]
        own, other = metric.text(card.metrics[name]), metric.text(card.baseline[name])
        return f"its {metric.noun} is {own}, against {other} for {card.baseline_name}"

    where, two = f"On {card.scored_on},", rows.classes is not None and len(rows.classes) == 2
    if short := falls_short(name):
        yield f"The model does not clearly beat the baseline. {where} {short}."
    if rows.classes is None:
        return
    cure = "--threshold f1" if two else "-p class_weight=balanced"
    cure = "" if short else f" Training with {cure} may help."
    if len(missed := np.setdiff1d(rows.actual[rows.actual >= 0], rows.predicted)):
        names = listed((quoted(label(each)) for each in rows.classes[missed]), 5)
        count = counted(int(np.isin(rows.actual, missed).sum()), "such row")
        yield f"The model never predicts {names}. {where} it found 0 of {count}.{cure}"
    elif not short and name != "accuracy" and (short := falls_short("balanced_accuracy")):
        yield f"The predicted classes do not clearly beat the baseline. {where} {short}.{cure}"


def _deciding_metric(scoring: Scoring, card: Scorecard) -> str:
    """Guessing beats the baseline's F1, and among few rows its other metrics of a rare class."""
    name = "roc_auc" if scoring.metric in (*RANKING, "f1", "balanced_accuracy") else scoring.metric
    name = {"r2": "rmse", "d2": "deviance"}.get(name, name)
    return next((each for each in (name, "accuracy") if each in card.baseline), "rmse")


def _lead_by_chance(scoring: Scoring, rows: Predictions) -> float:
    """The standard deviation of the lead in ROC AUC of random scores: Mann and Whitney (1947).

    The bootstrap falls short of it where a fold has few rows of a class.
    """
    variances = []
    for fold in [fold for _, fold in rows.by_fold] or [rows]:
        sizes = fold.by_class(np.ones(len(fold)))[0]
        sizes = sizes[[scoring.positive]] if len(sizes) == 2 else sizes
        if len(pairs := (products := sizes * (len(fold) - sizes))[products > 0]):
            variances.append(np.sum((len(fold) + 1) / (3 * pairs)) / len(pairs) ** 2)
    return float(np.sqrt(np.sum(variances)) / len(variances))


def _leads(
    scoring: Scoring, name: str, rows: Predictions, constant: Predictions, needed: float
) -> bool:
    def lead(weights: np.ndarray) -> float:
        own, other = (scoring.value(name, each, weights) for each in (rows, constant))
        own, other = (1 - own, 1 - other) if METRICS[name].sign > 0 else (own, other)
        return 1 - own / other if other else 0.0

    found = lead(rows.row_weights)
    if not found > (needed * _lead_by_chance(scoring, rows) if name == "roc_auc" else 0):
        return False
    # Related rows rise and fall together.
    units = np.arange(len(rows)) if rows.groups is None else rows.groups
    size = len(rows) if rows.scores is None else rows.scores.size
    random, count = np.random.default_rng(0), _DRAWN_VALUES // size
    draws = [
        lead(rows.row_weights * random.exponential(size=units.max() + 1)[units])
        for _ in range(np.clip(count, _FEWEST_DRAWS, _MOST_DRAWS))
    ]
    return bool(found > needed * np.std(draws, ddof=1))
