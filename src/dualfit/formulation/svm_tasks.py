"""The problems that make up one SVM fit, and what solving each of them gives."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualfit.arrays import Floats, Indices
from dualfit.certificate import Certificate
from dualfit.formulation.class_pairs import Classes, line, pairs
from dualfit.formulation.duplicates import Merged

# As in LIBSVM, probabilities are calibrated on this many folds.
_FOLDS = 5


@dataclass(frozen=True)
class Task:
    """One problem. `y` and `folds` have an entry per set of rows; the others, one per row.

    `spent` counts the iterations that went into `start`.
    """

    merged: Merged
    y: Floats
    weights: Floats
    start: Floats
    folds: Indices | None = None
    spent: int = 0


@dataclass(frozen=True)
class Trained:
    """`coefficients` and `decisions` follow the task's rows; `held_out` follows its sets."""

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


def pair_tasks(
    classes: Classes, merged: Merged, start: Floats, folds: Indices | None = None
) -> list[Task]:
    """A task for each pair of classes. `start` is a `dual_coef_` with a column for every row."""
    count, labels = len(classes.names), classes.labels[merged.leaders]
    if count == 2:
        weights = classes.weights[merged.rows]
        return [Task(merged, 2.0 * labels - 1, weights, start[0, merged.rows], folds)]
    members = [labels == k for k in range(count)]
    parts = [merged.where(inside) for inside in members]
    # There may be hundreds of pairs, so their signs and their empty starts are views.
    middle, warm = len(merged.rows), start.any()
    signs, zeros = np.repeat([1.0, -1.0], middle), np.zeros(middle)
    tasks = []
    for i, j in pairs(count):
        both = Merged.joined([parts[i], parts[j]])
        y = signs[middle - len(parts[i].leaders) : middle + len(parts[j].leaders)]
        rows = both.rows
        own = start[line(classes.labels[rows], (i, j)), rows] if warm else zeros[: len(rows)]
        drawn = None if folds is None else np.concatenate([folds[members[i]], folds[members[j]]])
        tasks.append(Task(both, y, classes.weights[rows], own, drawn))
    return tasks


def stratified_folds(labels: Indices, random: np.random.RandomState) -> Indices:
    """A fold for each label, such that every class is spread evenly."""
    folds = np.empty(len(labels), np.intp)
    folds[np.lexsort((random.random_sample(len(labels)), labels))] = np.arange(len(labels)) % _FOLDS
    return folds
