"""The elastic net for a falling sequence of `α`, by working sets that are checked in batches.

A round solves the next few problems on a working set of columns, each from the answer before it,
and bounds all of them over all columns with one matrix product. Those within `tol` are done. The
others' gradients name the columns to add, and the first of them anchors the next round. A single
fit is a path of one `α`. Working sets ranked by a dual point follow Massias, Gramfort and Salmon,
"Celer: a fast solver for the lasso with dual extrapolation" (2018).

The working set goes to coordinate descent while that promises to cost less than the Gram matrix
and its factor, and otherwise to the exact feature-sign search.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.arrays import EPS, Floats, Indices, Matrix
from dualfit.certificate import Bounds, Certificate, Status
from dualfit.problems.design import BLOCK_VALUES
from dualfit.problems.elastic_net import ElasticNetFamily, Evaluation, Models, Penalty
from dualfit.problems.projection import MAX_FACTORED_COLUMNS
from dualfit.problems.split_design import is_split
from dualfit.solvers.coordinate_descent import CoordinateDescent
from dualfit.solvers.feature_signs import FeatureSigns
from dualfit.solvers.gram_cache import GramCache
from dualfit.stopping import StallDetector, StoppingRule

# Problems in the first round and in the shortest: fewer would leave the product bound by memory.
_FIRST_BATCH, _SHORTEST_BATCH = 16, 8
# A round may add this many columns, or more once as many are active.
_GROWTH = 64
# A column is a candidate once its gradient is this share of a threshold that is soon to come.
_NEAR = 0.5
# Coordinate descent needs about this many epochs even on an easy problem...
_FEWEST_EPOCHS = 20
# ...and Python's part of an epoch takes as long as this many multiplications.
_EPOCH_OVERHEAD = 1e5
# BLAS multiplies this many times faster than a loop over single columns does.
_BLAS_ADVANTAGE = 10
# A change of the primal value below this share of the gap is no progress.
_NEGLIGIBLE = 1e-4
# A solver that gains little this many times has met the limits of float64.
_CRAWLS = 20
# Wide data is approached in steps of α: the first is long, and the others keep the support calm...
_FIRST_STEP, _STEP = 100, 3
# ...and each is solved to this relative gap.
_STEP_TOL = 0.01


class Path(NamedTuple):
    """A row of the sparse `coefs`, and an entry of the others, for each `α`."""

    coefs: Matrix
    intercepts: Floats
    certificates: list[Certificate]
    iterations: list[int]


def solve_path(
    family: ElasticNetFamily,
    alphas: Floats,
    rule: StoppingRule,
    start: Floats | None = None,
    grams: GramCache | None = None,
) -> Path:
    """`alphas` must not rise. `rule.max_iter` applies to each of them."""
    tasks = [_Task(alpha) for alpha in alphas.tolist()]
    grams = GramCache(family.design) if grams is None else grams
    # At α = 0 every column is free, which takes a working set of another kind.
    for _, group in groupby(tasks, lambda task: task.alpha > 0):
        alike = list(group)
        follower = _Follower(family, rule, grams, alike[0].alpha, start)
        alike[0].iterations = follower.approach(alike[0].alpha)
        follower.finish(alike)
        start = follower.coefficients()
    models = [task.model for task in tasks]
    supports = [np.flatnonzero(model.coefs[0]) for model in models]
    values = np.concatenate([m.coefs[0, s] for m, s in zip(models, supports, strict=True)])
    columns = np.concatenate([m.columns[s] for m, s in zip(models, supports, strict=True)])
    starts = np.cumsum([0, *map(len, supports)])
    coefs = sparse.csr_array((values, columns, starts), (len(tasks), family.design.shape[1]))
    return Path(
        coefs,
        np.concatenate([family.intercepts(model).high for model in models]),
        [task.certificate(rule.tol) for task in tasks],
        [task.iterations for task in tasks],
    )


def first_entry(family: ElasticNetFamily, rule: StoppingRule) -> float:
    """The `αρ` below which a penalised coefficient leaves 0."""
    penalty = family.penalty
    if len(penalty.free):
        only_free = Penalty(1.0, np.where(penalty.factors == 0, 0.0, math.inf), penalty.positive)
        fit = solve_path(ElasticNetFamily(family.design, family.y, only_free), np.ones(1), rule)
        gradient = family.gradient(family.residuals(fit.coefs.toarray()[0]))
    else:
        gradient = family.slope
    return float(np.max(penalty.pull(gradient) * penalty.reciprocals))


@dataclass
class _Task:
    """One `α`, with the best model found for it. It is done once it has a `status`."""

    alpha: float
    iterations: int = 0
    accuracy: float = 0.5  # what to ask of the working set's solver, as a share of `tol`
    model: Models = field(init=False)
    bounds: Bounds | None = None
    stall: StallDetector | None = None
    crawls: int = 0
    status: Status | None = None

    def offer(self, model: Models, bounds: Bounds, tol: float) -> bool:
        """Keep the better model, and say whether this one has a clearly lower primal value."""
        if self.bounds is None or bounds.meets(tol):
            self.model, self.bounds = model, bounds
            return True
        fall = self.bounds.primal - bounds.primal
        doubt = _NEGLIGIBLE * self.bounds.gap + 16 * EPS * self.bounds.primal
        if fall > doubt or (fall >= -doubt and bounds.gap < self.bounds.gap):
            self.model, self.bounds = model, bounds
        return fall > doubt

    def certificate(self, tol: float) -> Certificate:
        assert self.bounds is not None
        assert self.status is not None
        unproven = Status.STALLED if self.status is Status.OPTIMAL else self.status
        return self.bounds.certificate(tol, unproven)


class _Follower:
    """Holds the working set, and a model on it whose residuals and gradient come from the data."""

    def __init__(
        self,
        family: ElasticNetFamily,
        rule: StoppingRule,
        grams: GramCache,
        alpha: float,
        start: Floats | None,
    ) -> None:
        self.family, self.rule, self.grams = family, rule, grams
        self.exact, self.descent = FeatureSigns(family, grams), CoordinateDescent(family)
        self.descent_work = 0.0
        self.descended = self.descent_crawled = self.sharpening = False
        penalty = family.penalty
        self.usable = (family.spreads > 0) & (penalty.factors < math.inf)
        free = family.free_columns(alpha)
        # Nothing would end a step along a dependence among free columns, so a basis stands for all.
        basis = None if penalty.positive or not len(free) else family.projection(free).basis
        if basis is not None:
            self.usable[basis.dependent] = False
        beta = np.where(self.usable, 0.0 if start is None else start, 0.0)
        beta = np.maximum(beta, 0.0) if penalty.positive else beta
        self.residuals = family.residuals(beta)
        if basis:
            descent = family.design.adjoint(family.design.weights * self.residuals, basis.columns)
            beta[basis.columns] += basis.solve(descent)
            self.residuals = family.residuals(beta)
        self.columns: Indices = np.flatnonzero(self.usable & ((beta != 0) | (penalty.factors == 0)))
        self.beta: Floats = beta[self.columns]
        self.gradient = family.gradient(self.residuals) if beta.any() else family.slope

    def coefficients(self) -> Floats:
        """The anchor, with an entry for every column."""
        beta = np.zeros(len(self.usable))
        beta[self.columns] = self.beta
        return beta

    def approach(self, alpha: float) -> int:
        """Solve roughly for larger alphas first, and return the iterations spent.

        Once as many columns are active as there are rows, each that enters drives another out,
        and a long jump in `α` takes far more such exchanges than the path has.
        """
        rule, penalty, spent = self.rule, self.family.penalty, 0
        if alpha * penalty.l1_ratio == 0 or np.count_nonzero(self.usable) <= len(self.residuals):
            return spent
        entry = np.max(penalty.pull(self.gradient) * penalty.reciprocals * self.usable)
        step = float(entry) / penalty.l1_ratio / _FIRST_STEP
        self.rule = replace(rule, tol=max(rule.tol, _STEP_TOL))
        while _STEP * alpha < step < math.inf:
            task = _Task(step, spent)
            self.finish([task])
            step, spent = step / _STEP, task.iterations
            if task.status is not Status.OPTIMAL:
                break
        self.rule = rule
        return spent

    def finish(self, waiting: list[_Task]) -> None:
        longest = max(1, 2 * BLOCK_VALUES // sum(self.family.design.shape))
        guides, length = [self.gradient], _FIRST_BATCH
        while waiting:
            complete = self._choose_columns(waiting, guides)
            whole = len(self.columns) == np.count_nonzero(self.usable)
            if (whole and not self.descended) or self.rule.out_of_time:
                length = len(waiting)
            batch = waiting[: min(length, longest)]
            models = self._solve(batch, len(waiting), complete)
            if whole and self._proved_by_gram(batch, models):
                self.beta, waiting = models.coefs[-1], waiting[len(batch) :]
                if waiting:
                    self.residuals = self.family.residuals(self.coefficients())
                    self.gradient = self.family.gradient(self.residuals)
                    guides = [self.gradient]
                continue
            found = self.family.evaluate(models)
            failed = self._judge(batch, models, found)
            first, last = (failed[0], failed[-1]) if failed else (len(batch) - 1,) * 2
            self.beta = models.coefs[first]
            self._anchor(models, found, first)
            if waiting := [task for task in waiting if task.status is None]:
                guides = [found.gradients[:, i] for i in sorted({first, (first + last) // 2, last})]
                length = max(_SHORTEST_BATCH, 2 * (len(batch) - len(failed)))

    def _solve(self, batch: list[_Task], waiting: int, complete: bool) -> Models:
        rule, coefs = self.rule, np.tile(self.beta, (len(batch), 1))
        if len(self.columns) and not rule.out_of_time:
            epoch, affordable = self._descent_costs(waiting)
            self.descended = affordable > _FEWEST_EPOCHS
            solver = self.descent if self.descended else self.exact
            solver.restart(self.columns, self.beta, self.gradient[self.columns], self.residuals)
            for row, task in enumerate(batch):
                if rule.out_of_time:
                    coefs[row:] = coefs[row - 1]
                    break
                limit = min(rule.max_iter - task.iterations, affordable if self.descended else 1e9)
                accuracy = task.accuracy * rule.tol
                if waiting == 1 and not complete:  # More columns will come: a rough answer does.
                    accuracy = max(accuracy, (task.bounds.relative_gap if task.bounds else 1) / 100)
                coefs[row], taken = solver.solve(task.alpha, accuracy, limit, rule)
                task.iterations += taken
                self.descent_work += taken * epoch * self.descended
        return Models(np.array([task.alpha for task in batch]), self.columns, coefs)

    def _descent_costs(self, waiting: int) -> tuple[float, float]:
        """The work of an epoch, and the epochs per `α` that would cost as much as exact solves."""
        design, size = self.family.design, len(self.columns)
        if size > MAX_FACTORED_COLUMNS:
            return 0.0, math.inf
        if self.descent_crawled or self.exact.careful or size <= 2 * _GROWTH or is_split(design):
            return 0.0, 0.0
        rows = design.shape[0]
        stored = len(design.local_columns(self.columns).values) if design.is_sparse else rows * size
        gram = stored * (stored / rows if design.is_sparse else size / 2 / _BLAS_ADVANTAGE)
        active = max(int(np.count_nonzero(self.beta)), size // 2)
        if self.family.penalty.l1_ratio < 1:  # Each α has its own factor.
            factor = active**3 / 3 * (1 + waiting / _BLAS_ADVANTAGE)
        else:
            factor = min(active, rows) ** 3 / 3
        exact = gram * min(1.0, 2 * self.grams.missing(self.columns) / size) + factor
        epoch = 2 * stored + _EPOCH_OVERHEAD
        return epoch, (exact - self.descent_work) / epoch / waiting

    def _proved_by_gram(self, batch: list[_Task], models: Models) -> bool:
        """Finish a batch on the whole Gram matrix, if it is at hand, cheaper and precise enough."""
        family, columns = self.family, models.columns
        cheaper = len(batch) > 1 and 0 < len(columns) ** 2 < family.design.stored_values
        if not cheaper or len(family.free_columns(batch[0].alpha)) or self.grams.missing(columns):
            return False
        found = family.by_gram(models, self.grams.of(columns))
        if not all(bounds.meets(self.rule.tol) for bounds in found):
            return False
        for row, (task, bounds) in enumerate(zip(batch, found, strict=True)):
            task.model, task.bounds, task.status = models.row(row), bounds, Status.OPTIMAL
        self.rule.show(found[-1].relative_gap)
        return True

    def _judge(self, batch: list[_Task], models: Models, found: Evaluation) -> list[int]:
        """Give a status to each task that is done, and return the places of the others."""
        failed: list[int] = []
        for row, (task, bounds) in enumerate(zip(batch, found.bounds, strict=True)):
            advanced = task.offer(models.row(row), bounds, self.rule.tol)
            if bounds.meets(self.rule.tol):
                task.status = Status.OPTIMAL
            else:
                task.status = self.rule.limit_reached(task.iterations)
            if task.status is None and not failed:
                task.status = self._struggle(task, bounds, found.gradients[:, row], advanced)
            if task.status is None:
                failed.append(row)
        self.rule.show(found.bounds[failed[0] if failed else -1].relative_gap)
        return failed

    def _struggle(
        self, task: _Task, bounds: Bounds, gradient: Floats, advanced: bool
    ) -> Status | None:
        """Escalate on a task that has failed: accuracy, a sharper dual point, QR, surrender."""
        assert task.bounds is not None
        tol = self.rule.tol
        complete = self._pressure(gradient).max() <= task.alpha * self.family.penalty.l1_ratio
        if complete and bounds.relative_gap < 1e3 * task.accuracy * tol:
            task.accuracy /= 3
        task.stall = task.stall or StallDetector(patience=2)
        slow = task.stall.stalled(bounds)
        self.descent_crawled |= slow and self.descended
        task.crawls += slow and (not advanced if self.descended else complete)
        stalled = slow and (task.crawls > _CRAWLS or not (advanced or self.descended))
        if stalled or (self.sharpening and complete and not self.descended):
            task.bounds = self.family.sharpened(task.model, task.bounds)
            if task.bounds.meets(tol):
                self.sharpening = True
                return Status.OPTIMAL
        if stalled and not self.exact.careful:
            self.exact.careful, task.stall, stalled = True, None, False
        if stalled:
            model = self.family.nudged(task.model)
            found = self.family.sharpened(model, self.family.evaluate(model).bounds[0])
            task.offer(model, found, tol)
            return Status.STALLED
        return None

    def _anchor(self, models: Models, found: Evaluation, row: int) -> None:
        self.residuals = found.residuals[:, row].copy()
        self.gradient = found.gradients[:, row]
        if len(self.family.free_columns(models.alphas[row])):  # That was of a projected point.
            self.gradient = self.family.gradient(self.residuals)

    def _pressure(self, gradient: Floats) -> Floats:
        """The `αρ` below which each column outside the working set would want to enter."""
        penalty = self.family.penalty
        pressure = penalty.pull(gradient) * penalty.reciprocals * self.usable
        pressure[self.columns] = 0.0
        return pressure

    def _choose_columns(self, waiting: list[_Task], guides: list[Floats]) -> bool:
        """Add the columns that are nearest to entering at each of the gradients `guides`.

        Returns whether the working set now holds every violator of the first.
        """
        penalty, (rows, width) = self.family.penalty, self.family.design.shape
        threshold = waiting[0].alpha * penalty.l1_ratio
        # The whole Gram matrix may cost less than the products that would find the right columns.
        cheap = width - len(self.grams) <= 2 * _GROWTH + 8 * len(waiting)
        if threshold == 0 or (cheap and width <= min(rows, MAX_FACTORED_COLUMNS)):
            if len(self.columns) < np.count_nonzero(self.usable):
                self.beta = self.coefficients()[self.usable]
                self.columns = np.flatnonzero(self.usable)
            return True
        pressures = [self._pressure(guide) for guide in guides]
        violators = int(np.count_nonzero(pressures[0] > threshold))
        needed = (self.beta != 0) | (penalty.factors[self.columns] == 0)
        active = int(np.count_nonzero(needed))
        # Once descent has crawled, the set is kept small enough for exact solves if it can be.
        capped = self.descent_crawled and active + _GROWTH <= MAX_FACTORED_COLUMNS
        most = MAX_FACTORED_COLUMNS if capped else width
        if len(waiting) == 1 and not violators and len(self.columns) <= most:
            return True
        count = max(_GROWTH, active // 4, min(2 * violators, active))
        count = min(count, (most - active) // len(guides)) if capped else count
        near = _NEAR * waiting[:_FIRST_BATCH][-1].alpha * penalty.l1_ratio
        new = np.unique(np.concatenate([_largest(p, count, near) for p in pressures]))
        kept = np.arange(len(self.columns))
        if len(kept) > min(2 * active + 4 * _GROWTH, most - len(new)):
            pull = penalty.pull(self.gradient[self.columns]) * penalty.reciprocals[self.columns]
            pull[needed] = math.inf
            kept = np.sort(
                _largest(pull, min(3 * active // 2 + 2 * _GROWTH, most - len(new)), -1.0)
            )
        self.columns = np.concatenate([self.columns[kept], new])
        self.beta = np.concatenate([self.beta[kept], np.zeros(len(new))])
        return violators <= min(count, active // 100)


def _largest(scores: Floats, count: int, above: float) -> Indices:
    """The places of at most `count` of the largest scores that are `above`."""
    places = np.flatnonzero(scores > above)
    if len(places) <= count:
        return places
    return places[np.argpartition(scores[places], -count)[-count:]]
