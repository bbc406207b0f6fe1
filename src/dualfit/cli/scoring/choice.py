"""The metric that a model is judged by, and of two classes, the one to find."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dualfit.cli.scoring.metrics import Scoring
from dualfit.cli.scoring.threshold import parse_threshold
from dualfit.io.labels import places
from dualfit.io.tables.grid import listed, quoted
from dualfit.report.wording import TUNABLE, label, share

# A class is rare if the commonest is more than this many times its size.
_RARE = 4


@dataclass(frozen=True)
class Aims:
    """The options `--metric`, `--positive` and `--threshold`."""

    metric: str | None = None
    positive: str | None = None
    threshold: float | None = None
    goal: str | None = None

    @classmethod
    def parsed(cls, metric: str | None, positive: str | None, threshold: str | None) -> Aims:
        if metric is not None and (metric := metric.lower().replace("-", "_")) not in TUNABLE:
            raise ValueError(f"--metric takes one of {', '.join(TUNABLE)}; got {metric!r}")
        return cls(metric, positive, *parse_threshold(threshold))

    @property
    def sets_threshold(self) -> bool:
        return self.threshold is not None or self.goal is not None

    def scoring(self, estimator: Any, name: str, sizes: Any) -> Scoring:
        """For an estimator with its parameters set. `sizes` are a classifier's `class_sizes`."""
        scoring, chances = Scoring.of(estimator), hasattr(estimator, "predict_proba")
        count = len(sizes) if scoring.task == "classification" else 0
        for option, given in (("--threshold", self.sets_threshold), ("--positive", self.positive)):
            if given and count != 2:
                has = f"the target has {count:,}" if count else f"{name} predicts no classes"
                raise ValueError(f"{option} is for a target of two classes, but {has}")
        if chances and not 0 <= (self.threshold or 0) <= 1:
            raise ValueError(f"--threshold is a probability for {name}; got {self.threshold:g}")
        known = [each for each in scoring.names(count, chances) if each in TUNABLE]
        if self.metric not in (None, *known):
            cure = "; -p probability=true gives it log_loss"
            cure *= self.metric == "log_loss" and hasattr(estimator, "probability")
            has = ", ".join(known) or "no metric to choose"
            raise ValueError(f"--metric {self.metric}: here {name} has {has}{cure}")
        if count == 2:
            scoring = replace(scoring, positive=self._positive(sizes))
        ranks = count and (rare_class(sizes) or self.sets_threshold)
        return replace(scoring, metric=self.metric or ("roc_auc" if ranks else scoring.metric))

    def _positive(self, sizes: Any) -> int:
        if self.positive is None:
            return 0 if sizes.iloc[1] > _RARE * sizes.iloc[0] else 1
        names = [label(name, 10_000) for name in sizes.index]
        if (place := places([self.positive.removeprefix("+")], names)[0]) < 0:
            place = places([self.positive], names)[0]
        if place < 0:
            known = listed(map(quoted, names))
            raise ValueError(f"--positive takes one of {known}; got {quoted(self.positive)}")
        return place


def class_sizes(y: Any, weights: Any = None) -> Any:
    """A `Series` of each class's rows, or their weight, in the order of `classes_`."""
    return pd.Series(np.ones(len(y)) if weights is None else weights).groupby(np.asarray(y)).sum()


def rare_class(sizes: Any) -> str:
    """That the rarest class is rare, in words, or nothing."""
    if sizes.max() <= _RARE * sizes.min():
        return ""
    part = share(sizes.min(), sizes.sum())
    return f"the class {quoted(label(sizes.idxmin()))} is rare ({part} of the rows)"
