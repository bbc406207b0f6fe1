"""Scores of a model on held-out rows. As in scikit-learn, higher is better."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from dualfit.arrays import Floats
from dualfit.tuning.folds import Sample

Scorer: TypeAlias = Callable[[Any, Sample], float]


def scorer(scoring: Any) -> Scorer:
    """For a name of scikit-learn's, a callable `scoring(model, X, y)`, or `None` for `score`.

    It passes `sample_weight` only if the rows' weights differ, so that any callable serves a fit
    without weights.
    """
    named = isinstance(scoring, str) and scoring in get_scorer_names()
    if not (scoring is None or named or callable(scoring)):
        raise ValueError(
            "scoring must be None, one of sklearn.metrics.get_scorer_names(), or a callable "
            f"scoring(model, X, y); got {scoring!r}."
        )

    def score(model: Any, test: Sample) -> float:
        options = {"sample_weight": test.weights} if np.ptp(test.weights) else {}
        if scoring is None:
            return float(model.score(test.X, test.y, **options))
        return float(get_scorer(scoring)(model, test.X, test.y, **options))

    return score


def mean_squared_errors(predictions: Floats, test: Sample) -> Floats:
    """The weighted error of each column of `predictions`."""
    return np.asarray(test.weights @ (predictions - test.y[:, None]) ** 2 / test.weights.sum())
