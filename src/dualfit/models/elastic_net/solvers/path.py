"""The elastic net for a falling sequence of `α`, by working sets that are checked in batches.

A round solves the next few problems on a working set of columns, each from the answer before it.
A few of them are probes, which one matrix product bounds over all columns. Their gradients rule
out most columns for the problems between them. Those within `tol` are done. The probes that fail
name the columns to add, and the next round starts from the first. A single fit is a path of one.

The working set goes to coordinate descent while that promises to cost less than the Gram matrix
and its factor, and otherwise to the exact active-set method. Groups have a solver of their own.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import groupby

import numpy as np

from dualfit.core.arrays import Floats, Indices, spans
from dualfit.core.certificate import Bounds, Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.models.elastic_net.coefficients import SparseModel
from dualfit.models.elastic_net.dual_refinement import refined_bounds
from dualfit.models.elastic_net.duality_gap import Evaluation, between, by_gram, evaluate
from dualfit.models.elastic_net.penalty import GroupPenalty, Models, Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers.alpha_state import AlphaState
from dualfit.models.elastic_net.solvers.coordinate_descent import CoordinateDescent
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.group_lasso import GroupLasso
from dualfit.models.elastic_net.solvers.lasso_active_set import LassoActiveSet
from dualfit.models.elastic_net.solvers.working_set import GROWTH, WorkingColumns
from dualfit.operators.design.protocol import (
    BLOCK_VALUES,
    MAX_FACTORED_COLUMNS,
    Design,
    has_local_access,
)

# A product with this many vectors is still bound by memory, so fewer would save little.
_PROBES = 8
# Problems in the first round and in the shortest.
_FIRST_BATCH, _SHORTEST_BATCH = 16, 8
# With groups in this many columns, a problem solved in vain costs more than another round.
_MANY_GROUPED_COLUMNS = 1000
# Coordinate descent needs about this many epochs even on an easy problem...
_FEWEST_EPOCHS = 20
# ...and Python's part of an epoch takes as long as this many multiplications.
_EPOCH_OVERHEAD = 1e5
# BLAS multiplies this many times faster than a loop over single columns does.
_BLAS_ADVANTAGE = 10
# A multiplication in a sparse loop takes as long as this many in a dense one.
_SPARSE_COST = 5
# A solver that gains little this many times has met the limits of float64.
_CRAWLS = 20
# Wide data is approached in steps of α: the first is long, and the others keep the support calm...
_FIRST_STEP, _STEP = 100, 3
# ...and each is solved to this relative gap.
_STEP_TOL = 0.01
# A gradient below this share of its terms is rounding error.
_ROUNDING = 1e-15


def solve_path(
    data: ElasticNetData,
    alphas: Floats,
    rule: StoppingRule,
    start: Floats | None = None,
    grams: GramCache | None = None,
) -> list[Solution[SparseModel]]:
    """`alphas` must not rise. `rule.max_iter` applies to each of them."""
    states = [AlphaState(alpha) for alpha in alphas.tolist()]
    grams = GramCache(data.task_design) if grams is None else grams
    # At α = 0 every column is free, which takes a working set of another kind.
    for _, group in groupby(states, lambda state: state.alpha > 0):
        alike = list(group)
        working = WorkingColumns(data, alike[0].alpha, start)
        solver = PathSolver(data, rule, grams, working)
        alike[0].iterations = solver.approach(alike[0].alpha)
        solver.finish(alike)
        start = working.coefficients()
    return [state.solution() for state in states]


def first_entry(data: ElasticNetData, rule: StoppingRule) -> float:
    """The `αρ` below which a penalised coefficient leaves 0."""
    penalty = data.penalty
    if len(penalty.free):
        only_free = Penalty(1.0, np.where(penalty.factors == 0, 0.0, math.inf), penalty.positive)
        (fit,) = solve_path(ElasticNetData(data.design, data.y, only_free), np.ones(1), rule)
        gradient = data.gradient(data.residuals(fit.point.dense(len(penalty.factors))))
        most = float(np.max(penalty.entry_penalties(data.y_rms * data.column_rms)))
        if np.max(penalty.entry_penalties(gradient)) < _ROUNDING * most:
            return most  # The free columns leave nothing to explain, so any α gives their model.
    else:
        gradient = data.slope
    return float(np.max(penalty.entry_penalties(gradient)))


def gram_is_cheap(design: Design, grams: GramCache, fits: int) -> bool:
    """Whether all of it costs less than the products that would find the columns of these fits."""
    rows, width = design.shape
    return width - len(grams) <= 2 * GROWTH + 8 * fits and width <= min(rows, MAX_FACTORED_COLUMNS)


class PathSolver:
    """Runs the rounds, and remembers how its two solvers have fared."""

    def __init__(
        self, data: ElasticNetData, rule: StoppingRule, grams: GramCache, working: WorkingColumns
    ) -> None:
        self.data, self.rule, self.grams, self.working = data, rule, grams, working
        self.exact, self.descent = LassoActiveSet(data, grams), CoordinateDescent(data)
        self.descent_work = 0.0
        self.descended = self.descent_crawled = self.refines_dual = False

    def approach(self, alpha: float) -> int:
        """Solve roughly for larger alphas first, and return the iterations spent.

        Once as many columns are active as there are rows, each that enters drives another out,
        and a long jump in `α` takes far more such exchanges than the path has.
        """
        rule, working, penalty, spent = self.rule, self.working, self.data.penalty, 0
        if alpha * penalty.l1_ratio == 0 or working.room <= len(self.data.y):
            return spent
        entry = np.max(penalty.entry_penalties(working.gradient) * working.usable)
        step = float(entry) / penalty.l1_ratio / _FIRST_STEP
        self.rule = replace(rule, tol=max(rule.tol, _STEP_TOL))
        while _STEP * alpha < step < math.inf:
            state = AlphaState(step, spent)
            self.finish([state])
            step, spent = step / _STEP, state.iterations
            if state.status is not Status.OPTIMAL:
                break
        self.rule = rule
        return spent

    def finish(self, waiting: list[AlphaState]) -> None:
        longest = max(1, 2 * BLOCK_VALUES // sum(self.data.design.shape))
        length = _FIRST_BATCH
        while waiting:
            complete = self._choose_columns(waiting)
            at_once = (self.working.is_whole and not self.descended) or self.rule.out_of_time
            grouped = self.data.penalty.group_size > 1
            if grouped and len(self.working.columns) > _MANY_GROUPED_COLUMNS * self.data.tasks:
                length = _SHORTEST_BATCH
            batch = waiting if at_once else waiting[: min(length, longest)]
            models = self._solve(batch, len(waiting), complete)
            if at_once and self._proved_by_gram(batch, models):
                self.working.beta = models.coefs[-1]
                return
            # From last to first, so that the next round starts near its first problem.
            for span in reversed(list(spans(len(batch), longest))):
                self._check(batch[span], models.rows(span))
            left = [state for state in waiting if state.status is None]
            waiting, length = left, max(_SHORTEST_BATCH, 2 * (len(waiting) - len(left)))

    def _choose_columns(self, waiting: list[AlphaState]) -> bool:
        """Returns whether the working set holds every violator that is known for the first `α`."""
        smooth = waiting[0].alpha * self.data.penalty.l1_ratio == 0
        if smooth or gram_is_cheap(
            self.data.task_design, self.grams, len(waiting) * self.data.tasks
        ):
            self.working.take_all()
            return True
        # Once descent has crawled, the set is kept small enough for exact solves if it can be.
        cap = MAX_FACTORED_COLUMNS * self.data.tasks if self.descent_crawled else None
        return self.working.grow([state.alpha for state in waiting[:_FIRST_BATCH]], cap)

    def _solve(self, batch: list[AlphaState], waiting: int, complete: bool) -> Models:
        rule, working, columns = self.rule, self.working, self.working.columns
        alphas, penalty = np.array([state.alpha for state in batch]), self.data.penalty
        coefs = working.beta[None].repeat(len(batch), axis=0)
        if not len(columns) or rule.out_of_time:
            return Models(alphas, columns, coefs)
        start = (columns, working.beta, working.gradient[columns], working.residuals)
        accuracies = [state.accuracy * rule.tol for state in batch]
        if waiting == 1 and not complete:  # More columns will come: a rough answer does.
            known = batch[0].bounds
            accuracies[0] = max(accuracies[0], (known.relative_gap if known else 1) / 100)
        if isinstance(penalty, GroupPenalty) and alphas[0] > 0:
            self.descended = len(columns) > MAX_FACTORED_COLUMNS * self.data.tasks
            limits = np.array([rule.max_iter - state.iterations for state in batch])
            grouped = GroupLasso(self.data, penalty, self.grams, *start, self.exact.careful)
            coefs, passes = grouped.solve(alphas, np.array(accuracies), limits, rule)
            for state, taken in zip(batch, passes.tolist(), strict=True):
                state.iterations += taken
            return Models(alphas, columns, coefs)
        epoch, affordable = self._descent_costs(waiting)
        self.descended = affordable > _FEWEST_EPOCHS
        solver = self.descent if self.descended else self.exact
        solver.restart(*start)
        for row, state in enumerate(batch):
            if rule.out_of_time:
                coefs[row:] = coefs[row - 1]
                break
            limit = min(rule.max_iter - state.iterations, affordable if self.descended else 1e9)
            coefs[row], taken = solver.solve(state.alpha, accuracies[row], limit, rule)
            state.iterations += taken
            self.descent_work += taken * epoch * self.descended
        return Models(alphas, columns, coefs)

    def _descent_costs(self, waiting: int) -> tuple[float, float]:
        """The work of an epoch, and the epochs per `α` that would cost as much as exact solves."""
        design, columns = self.data.design, self.working.columns
        size = len(columns)
        if size > MAX_FACTORED_COLUMNS:
            return 0.0, math.inf
        exact_only = self.descent_crawled or self.exact.careful or not has_local_access(design)
        if exact_only or size <= 2 * GROWTH:
            return 0.0, 0.0
        rows = design.shape[0]
        stored = len(design.local_columns(columns).values) if design.is_sparse else rows * size
        gram = stored * (stored / rows if design.is_sparse else size / 2 / _BLAS_ADVANTAGE)
        active = max(int(np.count_nonzero(self.working.beta)), size // 2)
        if self.data.penalty.l1_ratio < 1:  # Each α has its own factor.
            factor = active**3 / 3 * (1 + waiting / _BLAS_ADVANTAGE)
        else:
            factor = min(active, rows) ** 3 / 3
        if design.is_sparse:
            factor /= _SPARSE_COST
        exact = gram * min(1.0, 2 * self.grams.missing(columns) / size) + factor
        epoch = 2 * stored + _EPOCH_OVERHEAD
        return epoch, (exact - self.descent_work) / epoch / waiting

    def _proved_by_gram(self, batch: list[AlphaState], models: Models) -> bool:
        """Finish a batch on the whole Gram matrix, if it is at hand, cheaper and precise enough."""
        data, columns, tol = self.data, models.columns, self.rule.tol
        cheaper = len(batch) > 1 and 0 < len(columns) ** 2 < data.design.stored_values
        if not (cheaper and self.working.is_whole) or len(data.free_columns(batch[0].alpha)):
            return False
        if data.design is not data.task_design or self.grams.missing(columns):
            return False
        proofs = by_gram(data, models, self.grams.of(columns))
        if not all(proof.bounds.meets(tol) for proof in proofs):
            return False
        for row, (state, proof) in enumerate(zip(batch, proofs, strict=True)):
            state.offer(models.row(row), proof, tol)
        self.rule.show(proofs[-1].bounds.relative_gap)
        return True

    def _check(self, batch: list[AlphaState], models: Models) -> None:
        """Judge the probes, then the alphas up to the first that fails, and move to that one."""
        places = self._probes(batch)
        probes = models if len(places) == len(batch) else models.rows(places)
        found = evaluate(self.data, probes)
        failed = self._judge([batch[place] for place in places], probes, found)
        first, last = (failed[0], failed[-1]) if failed else (len(places) - 1,) * 2
        if places[first] > first:
            others = np.setdiff1d(np.arange(places[first]), places, assume_unique=True)
            proofs = between(self.data, models.rows(others), probes.alphas, found)
            for row, proof in zip(others.tolist(), proofs, strict=True):
                batch[row].offer(models.row(row), proof, self.rule.tol)
        self.working.move_to(probes, found, first, last)

    def _probes(self, batch: list[AlphaState]) -> Indices:
        """Their places. If an `α` has met a limit, this is its last round, so all are judged."""
        count, most = len(batch), max(state.iterations for state in batch)
        free = self.data.free_columns(batch[0].alpha)
        if count <= _PROBES or len(free) or self.rule.limit_reached(most):
            return np.arange(count)
        return np.arange(_PROBES) * (count - 1) // (_PROBES - 1)

    def _judge(self, batch: list[AlphaState], models: Models, found: Evaluation) -> list[int]:
        """Give a status to each `α` that is done, and return the places of the others."""
        failed: list[int] = []
        for row, (state, proof) in enumerate(zip(batch, found.proofs, strict=True)):
            advanced = state.offer(models.row(row), proof, self.rule.tol)
            state.status = state.status or self.rule.limit_reached(state.iterations)
            if state.status is None and not failed:
                state.status = self._escalate(
                    state, proof.bounds, found.gradients[:, row], advanced
                )
            if state.status is None:
                failed.append(row)
        self.rule.show(found.proofs[failed[0] if failed else -1].bounds.relative_gap)
        return failed

    def _escalate(
        self, state: AlphaState, bounds: Bounds, gradient: Floats, advanced: bool
    ) -> Status | None:
        """Escalate on an `α` that has failed: accuracy, a refined dual point, QR, a stall."""
        assert state.bounds is not None
        data, tol = self.data, self.rule.tol
        complete = (
            self.working.entry_penalties(gradient).max() <= state.alpha * data.penalty.l1_ratio
        )
        if complete and bounds.relative_gap < 1e3 * state.accuracy * tol:
            state.accuracy /= 3
        state.stall = state.stall or StallDetector(patience=2)
        slow = state.stall.stalled(bounds)
        self.descent_crawled |= slow and self.descended
        state.crawls += slow and (not advanced if self.descended else complete)
        stalled = slow and (state.crawls > _CRAWLS or not (advanced or self.descended))
        if stalled or (self.refines_dual and complete and not self.descended):
            state.bounds = refined_bounds(data, state.model, state.bounds)
            if state.bounds.meets(tol):
                self.refines_dual = True
                return Status.OPTIMAL
        if stalled and not self.exact.careful:
            self.exact.careful, state.stall, stalled = True, None, False
        if stalled:
            model = data.nudged(state.model, state.bounds.primal)
            proof = evaluate(data, model).proofs[0]
            state.offer(
                model, proof._replace(bounds=refined_bounds(data, model, proof.bounds)), tol
            )
            return Status.STALLED
        return None
