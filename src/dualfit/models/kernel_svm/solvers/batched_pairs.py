"""Classifiers that are small enough for `SmallSolver`, which takes many in one call.

Everything here works on all the tasks of a batch at once, their folds and certificates included.
It is `SoftMargin` and `NuMargin` for arrays of problems. No task's result depends on the others.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.core.arrays import EPS, SINGLE_EPS, Floats, Indices, Mask, dense, run_sums
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Status
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.centring import Translation
from dualfit.models.kernel_svm.probability import FOLD_TOL, held_out_sigmoids, kept_fractions
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.programs import Settings
from dualfit.models.kernel_svm.solvers.small_problems import Problems, SmallSolver, Solved
from dualfit.models.kernel_svm.tasks import SVMFits, SVMTask, SVMTasks
from dualfit.operators.gram.protocol import Gram, is_symmetric

# Beyond this many rows, shrinking makes `decomposition` the faster solver.
_MOST_ROWS = 6000
# In terms of the dense loop, for a whole block. A task cannot be interrupted, so it must not last
# above half a second.
_MOST_WORK = 2e10
# A batch takes about this much work, and each of its tasks the second figure besides its block.
WORK_PER_BATCH, _WORK_PER_TASK = 3e8, 1e5
# What SMO spends for each value of its block.
SCAN_COST = 30


class Batch(NamedTuple):
    """Tasks joined into one, with the `sizes` and `lengths` of each."""

    task: SVMTask
    sizes: Indices
    lengths: Indices

    @classmethod
    def of(cls, tasks: SVMTasks, chosen: Indices) -> Batch:
        return cls(tasks.joined(chosen), tasks.sizes[chosen], tasks.lengths[chosen])


def most_rows(cost: float, budget: int) -> int:
    """Of a task in a batch, for kernel values of that `cost`."""
    cost += SCAN_COST
    # A row takes two columns and a packed copy of itself, all perhaps in float64.
    fitting = int(math.hypot(cost / 4, math.sqrt(budget / 16)) - cost / 4)
    return min(_MOST_ROWS, math.isqrt(int(_MOST_WORK / cost)), fitting)


def batches(chosen: Indices, sizes: Indices, cost: float, budget: int) -> tuple[list[Indices], int]:
    """The `chosen` tasks of these `sizes` in batches, and how many fit in memory at once."""
    cost, size = cost + SCAN_COST, int(sizes.max())
    work = np.square(sizes) * cost + _WORK_PER_TASK
    numbers = (np.cumsum(work) - work) // WORK_PER_BATCH
    found = np.split(chosen, np.flatnonzero(np.diff(numbers)) + 1)
    return found, max(1, int(budget / (8 * size * (2 * size + cost))))


def all_pass_as_convex(K: Floats, tasks: SVMTasks) -> bool:
    """Whether one look at the whole matrix shows that `is_convex` holds for every task.

    It allows no more rounding than that does for any of them. False also if it would not pay.
    """
    if len(K) ** 3 > np.sum(tasks.sizes**3.0 + 4e6):
        return False
    smallest = np.sort(np.abs(K.diagonal()))[: tasks.sizes.min()]
    rounding = 4 * SINGLE_EPS * np.linalg.norm(smallest)
    if not is_symmetric(K, rounding):
        return False
    shifted = K.copy()
    shifted.flat[:: len(K) + 1] += rounding
    try:  # NumPy's, because setting up SciPy's would take longer than the whole fit.
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


class BatchFitter(NamedTuple):
    """`linear` has the rows that `gram` is made of, if the kernel is linear."""

    settings: Settings
    gram: Gram
    linear: Translation | None

    def fit(self, solver: SmallSolver, batch: Batch, convex: Mask, rule: StoppingRule) -> SVMFits:
        """A fit that is not `finished` is a start for stronger methods. Once the time is up, no
        steps are taken, and each task gets the true gap of its start."""
        (task, sizes, lengths), merged = batch, batch.task.merged
        allowed = 0 if (late := rule.out_of_time) else rule.max_iter
        order, problems, feasible = self._problems(task, sizes)
        start = self._start(problems, merged.add(task.start)[order], sizes)
        solved = solver.solve(problems, start, rule.tol, allowed)
        margins = _margins(problems, solved, sizes)
        scales, fits = np.repeat(margins, sizes), SVMFits(lengths, self.width)
        a, values = np.empty((2, len(start)))
        a[order], values[order] = solved.a / scales, (problems.targets - solved.gradient) / scales
        b = fits.intercepts = solved.b.mean(axis=1) / margins
        if self.linear:
            fits.coefs, fits.intercepts, b = self._linear_models(merged.leaders, a, b, sizes)
        caps = self.settings.C if self.settings.kind == "SVC" else np.repeat(1 / margins, lengths)
        fits.coefficients = merged.distribute(a, caps * task.weights)
        decisions = values + np.repeat(b, sizes)
        fits.decisions, fits.iterations = decisions[merged.inverse], solved.steps
        fits.norms = np.sqrt(np.abs(run_sums(a * values, sizes)))

        bounds = self._bounds(problems, solved, b, margins)
        capped = solved.steps >= rule.max_iter
        reasons = (Status.TIME_LIMIT if late else Status.STALLED, Status.MAX_ITER, Status.NONCONVEX)
        ended = [reasons[k] for k in np.where(convex, capped, 2).tolist()]
        fits.certificates[:] = bounds.certificates(rule.tol, ended)
        rule.show(float(bounds.relative_gap.max()))
        # Someone who checks `coef_` instead of the multipliers has other rounding errors.
        done = bounds.meets(rule.tol * (0.8 if self.linear else 1)) & ~solved.exhausted
        if task.folds is not None:
            own = (task.y[order], task.folds[:, order], decisions[order])
            fits.sigmoids, crawled = _sigmoids(solver, problems, solved, *own, allowed)
            done &= ~crawled
        fits.begun = feasible & np.isfinite(fits.norms + fits.intercepts)
        fits.finished = fits.begun & (done | capped)
        return fits

    @property
    def width(self) -> int:
        """Of `SVMFits.coefs`."""
        return len(self.linear.origin) if self.linear else 0

    def _problems(self, task: SVMTask, sizes: Indices) -> tuple[Indices | slice, Problems, Mask]:
        """Also the rows that the variables belong to, and which problems have a solution."""
        order: Indices | slice = slice(None)
        if self.settings.kind == "NuSVC" and len(sizes) == 1:  # Pairs come class by class.
            order = np.argsort(-task.y, kind="stable")
        rows, y = task.merged.leaders[order], task.y[order]
        weights = task.merged.add(task.weights)[order]
        if self.settings.kind == "SVC":
            whole = BoxQP.classifier(self.gram, rows, y, self.settings.C * weights)
            targets, counts, totals = y, sizes[:, None], np.zeros((len(sizes), 1))
            feasible = np.ones(len(sizes), bool)
        else:
            whole, targets = BoxQP.classifier(self.gram, rows, y, weights), np.zeros(len(y))
            positive = run_sums(1.0 * (y > 0), sizes).astype(np.intp)
            counts = np.column_stack([positive, sizes - positive])
            sides = run_sums(weights, counts.ravel()).reshape(-1, 2)
            wanted, lighter = self.settings.nu * sides.sum(axis=1) / 2, sides.min(axis=1)
            totals = np.minimum(wanted, lighter)[:, None] * [1.0, -1.0]
            feasible = wanted <= lighter * (1 + 2 * EPS)
        box = (whole.lower, whole.upper)
        return order, Problems(rows, targets, *box, whole.lengths, counts, totals), feasible

    def _start(self, problems: Problems, coefficients: Floats, sizes: Indices) -> Floats:
        if self.settings.kind == "SVC":
            return coefficients
        found = run_sums(np.abs(coefficients), sizes)
        scales = 2 * problems.totals[:, 0] / np.where(found > 0, found, 1.0)
        return coefficients * np.repeat(scales, sizes)

    def _linear_models(
        self, rows: Indices, a: Floats, b: Floats, sizes: Indices
    ) -> tuple[Floats, Floats, Floats]:
        """`coef_` and `intercept_`, and that intercept on the moved rows, as it was rounded."""
        assert self.linear
        X, edges = self.linear.rows, np.append(0, np.cumsum(sizes))
        coefs = dense(sparse.csr_array((a, rows, edges), (len(sizes), X.shape[0])) @ X)
        if not self.linear.origin.any():
            return coefs, b, b
        intercepts = np.array(list(map(self.linear.moved_intercept, -coefs, b)))
        return (
            coefs,
            intercepts,
            np.array(list(map(self.linear.moved_intercept, coefs, intercepts))),
        )

    def _bounds(
        self, problems: Problems, solved: Solved, b: Floats, margins: Floats
    ) -> BoundsTable:
        """Those of the models with the intercepts `b`."""
        groups = problems.counts.shape[1]
        if groups == 2:
            b = (margins[:, None] * (b[:, None] + [-1.0, 1.0])).ravel()
        ends, totals = np.cumsum(problems.counts).tolist(), problems.totals.ravel().tolist()
        every = BoxQP(self.gram, *problems[:4], tuple(ends), tuple(totals))
        return every.bounds_by_problem(solved.a, solved.gradient, b, groups)


def _margins(problems: Problems, solved: Solved, sizes: Indices) -> Floats:
    """What divides each solution to give the model. See `_NearestPoints._divided`."""
    if problems.counts.shape[1] == 1:
        return np.ones(len(sizes))
    margins = (solved.b[:, 1] - solved.b[:, 0]) / 2
    if not (margins > 0).all():
        aimed = -run_sums(solved.a * solved.gradient, sizes) / (2 * problems.totals[:, 0])
        margins = np.where(margins > 0, margins, np.where(aimed > 0, aimed, 1.0))
    return margins


def _sigmoids(
    solver: SmallSolver,
    problems: Problems,
    whole: Solved,
    y: Floats,
    folds: Floats,
    decisions: Floats,
    max_iter: float,
) -> tuple[Floats, Mask]:
    """Each task's sigmoid, and whether a fold ran out of steps. Folds start from the `whole`."""
    counts, sizes = problems.counts, problems.counts.sum(axis=1)
    fractions, wanted = kept_fractions(folds, y, sizes)
    values, crawled = np.empty(folds.shape), np.zeros(len(sizes), bool)
    room = problems.upper - problems.lower
    shares = run_sums(room * fractions, counts.ravel()) / run_sums(room, counts.ravel())
    for fold, kept in enumerate(fractions):
        totals = problems.totals * shares[fold].reshape(counts.shape).min(axis=1, keepdims=True)
        lower, upper = problems.lower * kept, problems.upper * kept
        part = problems._replace(lower=lower, upper=upper, totals=totals)
        solved = solver.solve(part, whole.a * kept, FOLD_TOL, max_iter, fresh=False)
        own = problems.targets - solved.gradient + np.repeat(solved.b.mean(axis=1), sizes)
        own /= np.repeat(_margins(part, solved, sizes), sizes)
        values[fold] = np.where(np.repeat(wanted[fold], sizes), own, decisions)
        crawled |= solved.exhausted & wanted[fold]
    return held_out_sigmoids(values, y, folds, sizes), crawled
