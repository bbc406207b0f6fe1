"""The problems that make up one SVM fit, and what solving each of them gives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dualfit.core.arrays import Floats, Indices, runs
from dualfit.core.certificate import NO_PROOF, Certificate, Status
from dualfit.inputs.class_pairs import Classes, line, pack, pair_arrays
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
    """`coefficients` and `decisions` follow the task's rows. `sigmoid` is from its folds."""

    coefficients: Floats
    intercept: float
    decisions: Floats
    norm: float
    certificate: Certificate
    iterations: int
    sigmoid: Floats | None = None
    coef: Floats | None = None
    # The worst pair's, which only the dual solver measures.
    violation: float = math.inf


class SVMTasks:
    """Those of one fit, which here are just one. `sizes` count their distinct rows, and `lengths`
    all their rows."""

    def __init__(self, whole: SVMTask) -> None:
        self.whole = whole
        self.sizes, self.lengths = np.array([len(whole.y)]), np.array([len(whole.weights)])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, k: int) -> SVMTask:
        return self.joined(np.array([k]))

    def __iter__(self) -> Iterator[SVMTask]:
        return (self[k] for k in range(len(self)))

    def joined(self, chosen: Indices) -> SVMTask:
        """The chosen tasks, one after another in the same arrays."""
        return self.whole

    def rows(self) -> Indices:
        """Those of every task in turn."""
        return self.whole.merged.rows


class PairTasks(SVMTasks):
    """A task for each pair of classes, with the rows of its positive class first.

    There may be tens of thousands, so they are cut from `whole` only when they are asked for.
    `start` is a `dual_coef_` with a column for every row.
    """

    def __init__(
        self, classes: Classes, merged: Merged, start: Floats, folds: Floats | None = None
    ) -> None:
        count, labels = len(classes.names), classes.labels[merged.leaders]
        self._classes, self._pairs = classes, np.column_stack(pair_arrays(count))
        self._start = start if start.any() else None
        if count == 2:  # The classes stay mixed, as the solvers of large problems prefer.
            y, own = 2.0 * labels - 1, start[0, merged.rows]
            super().__init__(SVMTask(merged, y, classes.weights[merged.rows], own, folds))
            return
        order = np.argsort(labels, kind="stable")
        merged, folds = merged.taken(order), None if folds is None else folds[:, order]
        weights = classes.weights[merged.rows]
        self.whole = SVMTask(merged, labels[order] * 1.0, weights, np.zeros(len(weights)), folds)
        self._distinct = np.bincount(labels, minlength=count)
        self._all = np.bincount(classes.labels[merged.rows], minlength=count)
        self.sizes, self.lengths = (n[self._pairs].sum(axis=1) for n in (self._distinct, self._all))

    def joined(self, chosen: Indices) -> SVMTask:
        if len(self) == 1:
            return self.whole
        whole, pairs = self.whole, self._pairs[chosen]
        sides = pairs.ravel()
        at = _members(self._distinct, sides)
        merged = whole.merged.taken(at)
        y = np.repeat(np.tile([1.0, -1.0], len(pairs)), self._distinct[sides])
        rows = merged.rows
        start: Floats = np.zeros(len(rows))
        if self._start is not None:
            first, second = np.repeat(pairs, self.lengths[chosen], axis=0).T
            start = self._start[line(self._classes.labels[rows], (first, second)), rows]
        folds = None if whole.folds is None else whole.folds.take(at, axis=1)
        return SVMTask(merged, y, self._classes.weights[rows], start, folds)

    def rows(self) -> Indices:
        rows = self.whole.merged.rows
        return rows if len(self) == 1 else rows[_members(self._all, self._pairs.ravel())]

    def packed(self, fits: SVMFits) -> tuple[Indices, Indices, Floats]:
        """`support_`, `n_support_` and `dual_coef_`."""
        labels, count = self._classes.labels, len(self._classes.names)
        return pack(labels, count, self.rows(), fits.coefficients, self.lengths)


class SVMFits:
    """The fields of each task's `SVMFit`, side by side. At first they hold no result.

    `coefs` has `width` columns, which only the linear kernel needs.
    """

    def __init__(self, lengths: Indices, width: int) -> None:
        count, self._lengths, self._ends = len(lengths), lengths, np.cumsum(lengths)
        self.coefficients, self.decisions = np.zeros((2, lengths.sum()))
        self.intercepts: Floats = np.zeros(count)
        self.norms: Floats = np.zeros(count)
        self.certificates = np.full(count, NO_PROOF)
        self.iterations, self.violations = np.zeros(count, int), np.full(count, math.inf)
        self.sigmoids: Floats = np.zeros((count, 2))
        self.coefs: Floats = np.zeros((count, width))
        # Whether there is a model, and whether it is the last word.
        self.begun, self.finished = np.zeros((2, count), bool)

    def __iter__(self) -> Iterator[SVMFit]:
        return (self[k] for k in range(len(self._lengths)))

    def __getitem__(self, k: int) -> SVMFit:
        rows = slice(self._ends[k] - self._lengths[k], self._ends[k])
        model = (self.coefficients[rows], float(self.intercepts[k]), self.decisions[rows])
        report = (float(self.norms[k]), self.certificates[k], int(self.iterations[k]))
        return SVMFit(*model, *report, self.sigmoids[k], self.coefs[k], float(self.violations[k]))

    def __setitem__(self, k: int, fit: SVMFit) -> None:
        rows = slice(self._ends[k] - self._lengths[k], self._ends[k])
        self.coefficients[rows], self.decisions[rows] = fit.coefficients, fit.decisions
        self.intercepts[k], self.norms[k] = fit.intercept, fit.norm
        self.certificates[k], self.iterations[k] = fit.certificate, fit.iterations
        self.sigmoids[k] = 0.0 if fit.sigmoid is None else fit.sigmoid
        self.coefs[k] = 0.0 if fit.coef is None else fit.coef
        self.violations[k], self.begun[k] = fit.violation, True
        self.finished[k] = fit.certificate.status is not Status.TIME_LIMIT

    def put(self, chosen: Indices, part: SVMFits) -> None:
        """Take over the results of the chosen tasks."""
        rows = runs(self._ends[chosen] - part._lengths, part._lengths)
        self.coefficients[rows], self.decisions[rows] = part.coefficients, part.decisions
        for name in vars(self).keys() - {"coefficients", "decisions", "_lengths", "_ends"}:
            getattr(self, name)[chosen] = getattr(part, name)


def _members(counts: Indices, chosen: Indices) -> Indices:
    """Where the chosen classes lie, if classes of these `counts` stand one after another."""
    return runs((np.cumsum(counts) - counts)[chosen], counts[chosen])
