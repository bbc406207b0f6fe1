"""The problems that make up one SVM fit, and what solving each of them gives."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate, Status
from dualfit.inputs.class_pairs import Classes, line, pairs
from dualfit.inputs.duplicates import Merged


@dataclass(frozen=True)
class SVMTask:
    """One problem. `y` has an entry per distinct row; `weights` and `start`, one per row.

    `folds[f, s]` is the weight of distinct row `s` that fold `f` holds out, for probabilities.
    `spent` counts the iterations that went into `start`.
    """

    merged: Merged
    y: Floats
    weights: Floats
    start: Floats
    folds: Floats | None = None
    spent: int = 0


@dataclass(frozen=True)
class SVMFit:
    """`coefficients` and `decisions` follow the task's rows; `held_out` follows its folds."""

    coefficients: Floats
    intercept: float
    decisions: Floats
    norm: float
    certificate: Certificate
    iterations: int
    held_out: Floats | None = None
    coef: Floats | None = None
    # The worst pair's, which only the dual solver measures.
    violation: float = math.inf
    provisional: bool = False

    @property
    def unfinished(self) -> bool:
        return self.provisional or self.certificate.status is Status.TIME_LIMIT


def pair_tasks(
    classes: Classes, merged: Merged, start: Floats, folds: Floats | None = None
) -> list[SVMTask]:
    """A task for each pair of classes. `start` is a `dual_coef_` with a column for every row."""
    count, labels = len(classes.names), classes.labels[merged.leaders]
    if count == 2:
        weights = classes.weights[merged.rows]
        return [SVMTask(merged, 2.0 * labels - 1, weights, start[0, merged.rows], folds)]
    members = [labels == k for k in range(count)]
    parts = [merged.where(inside) for inside in members]
    held = [] if folds is None else [folds[:, inside] for inside in members]
    # There may be hundreds of pairs, so their signs and their empty starts are views.
    middle, warm = len(merged.rows), start.any()
    signs, zeros = np.repeat([1.0, -1.0], middle), np.zeros(middle)
    tasks = []
    for i, j in pairs(count):
        both = Merged.joined([parts[i], parts[j]])
        y = signs[middle - len(parts[i].leaders) : middle + len(parts[j].leaders)]
        rows = both.rows
        own = start[line(classes.labels[rows], (i, j)), rows] if warm else zeros[: len(rows)]
        drawn = None if folds is None else np.hstack([held[i], held[j]])
        tasks.append(SVMTask(both, y, classes.weights[rows], own, drawn))
    return tasks
