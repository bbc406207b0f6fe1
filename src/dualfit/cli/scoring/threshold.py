"""`--threshold`: how sure a model of two classes must be to predict the positive one."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress

import numpy as np

from dualfit.report.predictions import Predictions
from dualfit.report.ranking import Ranking

_BEST, _AT_LEAST = ("f1", "balanced_accuracy", "accuracy"), ("recall", "precision")


def parse_threshold(text: str | None) -> tuple[float | None, str | None]:
    """A number, or else a goal."""
    if text is None:
        return None, None
    name, equals, level = (part.strip() for part in text.lower().replace(">=", "=").partition("="))
    if (name := name.replace("-", "_") if name[:1].isalpha() else name) in _BEST and not equals:
        return None, name
    with suppress(ValueError):
        if name in _AT_LEAST and 0 < float(level) <= 1:
            return None, f"{name}={float(level):g}"
        if math.isfinite(float(text)):
            return float(text), None
    raise ValueError(
        f"--threshold takes a number, or one of the goals {', '.join(_BEST)}, recall=R and "
        f"precision=P, with R or P above 0 and at most 1; got {text!r}"
    )


def for_goal(goal: str, rows: Predictions, positive: int) -> tuple[float, Predictions]:
    """The threshold that meets the goal on all rows, and the rows' classes at a threshold.

    Each fold's threshold comes from the other folds, so that its metrics did not choose it.
    """
    threshold, met = _chosen(goal, rows, positive)
    if not met:
        warnings.warn(
            f"no threshold reaches {goal}; the model has the one that comes nearest", stacklevel=1
        )
    each = np.full(len(rows), threshold)
    for at, _ in rows.by_fold if len(rows.by_fold) > 1 else ():
        each[at] = _chosen(goal, rows.take(rows.folds != rows.folds[at[0]]), positive)[0]
    return threshold, rows.at_threshold(positive, each)


def _chosen(goal: str, rows: Predictions, positive: int) -> tuple[float, bool]:
    """Halfway between two rows, and whether that meets the goal."""
    ranking = Ranking(rows.confidence(positive), rows.actual == positive)
    counts, levels = ranking.counts(rows.row_weights), ranking.thresholds
    if not counts.has_both_classes:
        return float(levels[-1] if counts.true[-1] else np.nextafter(levels[0], np.inf)), False
    name, _, least = goal.partition("=")
    merit = {
        "f1": counts.true / (counts.true + counts.false + counts.true[-1]),
        "balanced_accuracy": counts.recall - counts.false_positive_rate,
        "accuracy": counts.true - counts.false,
        "recall": counts.precision,
        "precision": counts.recall,
    }[name]
    reached = getattr(counts, name) if least else np.zeros(len(levels))
    meets = reached >= float(least or 0)
    k = int(np.argmax(np.where(meets, merit, -np.inf) if meets.any() else reached))
    middle = levels[k : k + 2].mean()  # Between neighbouring floats it may round to the lower.
    return float(levels[k] if middle in levels[k + 1 : k + 2] else middle), bool(meets.any())
