"""Rows in falling order of a score, and what each threshold on that score would find."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Mask


class Counts(NamedTuple):
    """At each threshold, the weight of the true and of the false positives."""

    true: Floats
    false: Floats

    @property
    def has_both_classes(self) -> bool:
        return bool(self.true[-1] and self.false[-1])

    @property
    def recall(self) -> Floats:
        return np.asarray(self.true / self.true[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.false / self.false[-1])

    @property
    def precision(self) -> Floats:
        return np.asarray(self.true / (self.true + self.false))

    def roc_auc(self) -> float:
        """A tie between rows of different classes counts as half."""
        if not self.has_both_classes:
            return math.nan
        return float(np.trapezoid(np.r_[0, self.recall], np.r_[0, self.false_positive_rate]))

    def average_precision(self) -> float:
        if not self.has_both_classes:
            return math.nan
        return float(np.diff(self.recall, prepend=0) @ self.precision)


class Ranking:
    """Sorts once, for any number of weightings. `thresholds` are the distinct scores, falling."""

    def __init__(self, scores: Floats, positive: Mask) -> None:
        self._order = np.argsort(-scores, kind="stable")
        falling, self._positive = scores[self._order], positive[self._order]
        self._ends = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))
        self.thresholds: Floats = falling[self._ends]

    def counts(self, weights: Floats) -> Counts:
        """The weights must be positive."""
        ordered = weights[self._order]
        sides = (self._positive, ~self._positive)
        return Counts(*(np.cumsum(ordered * side)[self._ends] for side in sides))
