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
    """One problem. `y` and `folds` have an entry per set of rows; the others, one per row."""

    merged: Merged
    y: Floats
    weights: Floats
    start: Floats
    folds: Indices | None = None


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
    tasks, labels = [], classes.labels[merged.leaders]
    for pair in pairs(len(classes.names)):
        inside = (labels == pair[0]) | (labels == pair[1])
        part = merged.where(inside)
        tasks.append(
            Task(
                part,
                np.where(labels[inside] == pair[0], 1.0, -1.0),
                classes.weights[part.rows],
                start[line(classes.labels[part.rows], pair), part.rows],
                None if folds is None else folds[inside],
            )
        )
    return tasks


def stratified_folds(labels: Indices, random: np.random.RandomState) -> Indices:
    """A fold for each label, such that every class is spread evenly."""
    folds = np.empty(len(labels), np.intp)
    folds[np.lexsort((random.random_sample(len(labels)), labels))] = np.arange(len(labels)) % _FOLDS
    return folds
