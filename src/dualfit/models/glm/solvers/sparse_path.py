"""The L1 or the group penalty for a falling sequence of `α`, by working sets checked in batches.

A round solves the next few problems on one working set, each from a line through the two answers
before it. Their gradients over all columns then show which are done, and which columns to add for
the first that is not. A single fit is a path of one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Bounds, Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.linalg.lapack import sparing_threads
from dualfit.models.elastic_net.penalty import Models
from dualfit.models.glm.duality_gap import best_bounds
from dualfit.models.glm.path_gap import has_joint_bounds, joint_bounds
from dualfit.models.glm.problem import Point
from dualfit.models.glm.solvers.proximal_newton import Iterate, ProximalNewton, masses
from dualfit.models.glm.solvers.working_set import (
    SparseTheta,
    WorkingSet,
    chosen_columns,
    entry_alphas,
)
from dualfit.operators.design.protocol import BLOCK_VALUES

# A round's alphas are at most so many, and the last is at least this share of the first.
_BATCH, _FALL = 16, 0.35
# The shares of `tol` for the loss's part of the gap, and for the subproblem's.
_TARGET, _ACCURACY = 0.5, 0.2
# Below this relative gap, the next step would change nothing that a user could see.
_ROUNDING = 1e-22
# While many columns are missing, this relative gap does.
_ROUGH = 1e-3
# Up to about a million values, BLAS's threads cost a path more than they save.
_SPARED = 2**10
# After so many rounds for one `α`, no column leaves the working set.
_PRUNING_ROUNDS = 12
# An `α` is approached by this factor at a time, which is too far for a prediction.
_STEP = 3


class _Pace(NamedTuple):
    """The `first` factor of an approach, and each fit's relative gap and most steps."""

    first: float
    tol: float
    iterations: int


_BRISK, _CAREFUL = _Pace(100, 0.1, 8), _Pace(_STEP, 1e-3, 60)


@dataclass
class _Task:
    """One `α`. `effort` multiplies the gaps that are asked for."""

    alpha: float
    iterations: int = 0
    rounds: int = 0
    effort: float = 1.0
    progress: StallDetector | None = None
    solution: Solution[SparseTheta] | None = None


class _Answer(NamedTuple):
    alpha: float
    theta: Floats
    eta: Floats


def sparse_fit(point: Point, rule: StoppingRule, polish: bool, careful: bool) -> Solution[Point]:
    """It goes on until the model proves itself without a step, as it must for `verify`."""
    problem, spent = point.problem, 0
    if careful or np.count_nonzero(problem.penalised) > problem.design.shape[0]:
        point, spent = _approached(point, rule, _CAREFUL if careful else _BRISK)
    rule = replace(rule, max_iter=rule.max_iter - spent)
    target = min(rule.tol**2, _ROUNDING if polish else _TARGET * rule.tol)
    (found,) = _PathSolver(point, rule, target, alone=True).solve([problem.alpha])
    point = problem.at(found.point.dense(problem.design.shape[1]))
    return Solution(point, found.bounds, found.ended, spent + found.iterations)


def _approached(point: Point, rule: StoppingRule, pace: _Pace) -> tuple[Point, int]:
    """A better start from rough fits of larger alphas, and the steps that they took.

    Under a weak penalty, the first working set of wide data separates the rows by itself, and on
    any data a long step can. From there the curvature is no guide, and steps are very short.
    """
    problem, spent, width = point.problem, 0, point.problem.design.shape[1]
    rough = replace(rule, tol=max(rule.tol, pace.tol), bar=None)
    solver = _PathSolver(point, rough, _TARGET * rough.tol, alone=False)
    alpha = float(solver.entries.max()) / pace.first
    while _STEP * problem.alpha < alpha < math.inf and not rule.limit_reached(2 * spent):
        solver.rule = replace(rough, max_iter=min(pace.iterations, rule.max_iter - spent))
        (found,) = solver.solve([alpha])
        alpha, spent = alpha / _STEP, spent + found.iterations
    if spent:
        point = min(point, problem.at(solver.model.dense(width)), key=lambda each: each.primal)
    return point, spent


def sparse_path(point: Point, alphas: Floats, rule: StoppingRule) -> list[Solution[SparseTheta]]:
    """`alphas` are positive and do not rise. `rule.max_iter` applies to each of them."""
    with np.errstate(all="ignore"), sparing_threads(point.problem.design.stored_values, _SPARED):
        return _PathSolver(point, rule, _TARGET * rule.tol, alone=False).solve(alphas.tolist())


class _PathSolver:
    def __init__(self, point: Point, rule: StoppingRule, target: float, alone: bool) -> None:
        self.problem, self.rule, self.alone = point.problem, rule, alone
        self.target, self.joint = target, not alone and has_joint_bounds(point.problem)
        self.model = SparseTheta.of(point.theta)
        self.kept = self.model.support
        self.trail: list[tuple[float, SparseTheta]] = []  # The last two answers.
        self.entries = entry_alphas(self.problem, self.problem.design.adjoint(point.u))
        self.newton: ProximalNewton | None = None

    def solve(self, alphas: list[float]) -> list[Solution[SparseTheta]]:
        tasks, done = [_Task(alpha) for alpha in alphas], 0
        values = sum(self.problem.design.shape) * math.prod(self.problem.loss.outputs)
        longest = min(_BATCH, max(2 * BLOCK_VALUES // values, 1))
        while done < len(tasks):
            batch = tasks[done : done + longest]
            batch = [task for task in batch if task.alpha >= _FALL * batch[0].alpha]
            newton, rough = self._choose_columns(batch)
            batch = batch[:1] if rough else batch
            done += self._check(batch, self._minimise(newton, batch, rough), newton, rough)
        return [task.solution for task in tasks if task.solution]

    def _choose_columns(self, batch: list[_Task]) -> tuple[ProximalNewton, bool]:
        """Also returns whether many columns are still left out that the first `α` would want."""
        first, known = batch[0], self.newton.working.penalised if self.newton else None
        if first.rounds > _PRUNING_ROUNDS and known is not None:
            self.kept = known
        nearness = self.entries / first.alpha
        columns = chosen_columns(self.problem, self.kept, nearness, batch[-1].alpha / first.alpha)
        if self.newton is None or not _holds(self.newton.working.penalised, columns):
            self.newton = ProximalNewton(WorkingSet(self.problem, columns), self.rule)
        nearness[self.newton.working.penalised] = 0.0
        missing = int(np.count_nonzero(nearness > 1))
        many = missing > (0 if self.alone else len(columns))
        return self.newton, many and first.rounds <= _PRUNING_ROUNDS

    def _minimise(self, newton: ProximalNewton, batch: list[_Task], rough: bool) -> list[Iterate]:
        working, rule, found = newton.working, self.rule, []
        known = [(0.0, self.model)] if batch[0].rounds or not self.trail else self.trail
        thetas = [(alpha, working.taken(model)) for alpha, model in known]
        trail = [_Answer(alpha, theta, working.predictor(theta)) for alpha, theta in thetas]
        newton.size = working.penalty_value(1.0, trail[-1].theta) if self.trail else 0.0
        for task in batch:
            start = _predicted(newton, trail, task.alpha)
            target = max(_ROUGH if rough else self.target * task.effort, _ROUNDING)
            accuracy = _ROUGH if rough else max(_ACCURACY * rule.tol * task.effort, 1e-15)
            limit = rule.max_iter - task.iterations
            found.append(
                newton.minimise(task.alpha, start, trail[-1].theta, target, accuracy, limit)
            )
            trail = [trail[-1], _Answer(task.alpha, *found[-1][:2])]
        return found

    def _check(
        self, batch: list[_Task], found: list[Iterate], newton: ProximalNewton, rough: bool
    ) -> int:
        """Finish the alphas up to the first that fails, move to that one, and count them."""
        problem, columns = self.problem, newton.working.columns
        proofs: list[Bounds | None] = [None] * len(batch)
        if self.joint:
            thetas = np.array([each.theta for each in found])
            models = Models(np.array([task.alpha for task in batch]), columns, thetas[:, :-1])
            duals = np.array([each.dual for each in found])
            proofs[:], gradients = joint_bounds(problem, models, thetas[:, -1], duals)

        def entries_of(k: int) -> Floats:
            gradient = gradients[:, k] if self.joint else problem.design.adjoint(found[k].dual)
            return entry_alphas(problem, gradient)

        for k, (task, iterate, bounds) in enumerate(zip(batch, found, proofs, strict=True)):
            self.model = SparseTheta(columns, iterate.theta)
            task.iterations += iterate.steps
            if bounds is not None and (bounds.meets(self.rule.tol) or self.rule.out_of_time):
                task.solution = Solution(self.model, bounds, Status.TIME_LIMIT, task.iterations)
            else:
                self.entries = entries_of(k)
                self._judge(task, iterate, newton, rough)
            if task.solution is None:
                break
            self.trail = [*self.trail[-1:], (task.alpha, self.model)]
        if (solution := task.solution) is not None:
            self.rule.show(solution.bounds.relative_gap)
        if self.joint:  # The later answers show which columns will be wanted next.
            later = entries_of(len(batch) - 1) * (task.alpha / batch[-1].alpha)
            self.entries = later if solution else np.maximum(self.entries, later)
        sizes = sum(np.abs(each.theta) for each in found[k:])
        self.kept = SparseTheta(columns, np.asarray(sizes)).support
        return k + (solution is not None)

    def _judge(self, task: _Task, iterate: Iterate, newton: ProximalNewton, rough: bool) -> None:
        """Give the task its solution, unless it needs more columns or more effort."""
        rule, outside = self.rule, self.entries.copy()
        outside[newton.working.columns] = 0.0
        task.rounds += 1
        ended = rule.limit_reached(task.iterations)
        if ended is None and (rough or outside.max() > task.alpha * (1 + _ACCURACY * rule.tol)):
            return
        problem = self.problem.with_alpha(task.alpha)
        point = problem.at(self.model.dense(problem.design.shape[1]))
        step = None if self.alone else _step_to(point, iterate.dual)
        bounds = best_bounds(point, rule.tol, step, lambda: rule.out_of_time)
        rule.show(bounds.relative_gap)
        task.progress = task.progress or StallDetector(patience=3)
        if not bounds.meets(rule.tol) and task.progress.stalled(bounds):
            other = best_bounds(point, rule.tol, _step_to(point, iterate.dual), lambda: True)
            bounds, ended = min(bounds, other, key=lambda each: each.gap), ended or Status.STALLED
        if ended or bounds.meets(rule.tol):
            task.solution = Solution(self.model, bounds, ended or Status.STALLED, task.iterations)
        task.effort /= 100
        if task.solution is None:
            newton.renew()


def _holds(known: Indices, wanted: Indices) -> bool:
    """Whether a working set has all the wanted columns, and not many more. Both are sorted."""
    if not len(wanted) <= len(known) <= 2 * len(wanted) + 100:
        return False
    return bool((known[np.minimum(known.searchsorted(wanted), len(known) - 1)] == wanted).all())


def _predicted(newton: ProximalNewton, trail: list[_Answer], alpha: float) -> Point:
    """On the line through the last two answers, in `log α`, or if that is far, the last one."""
    (older, before, earlier), (last, theta, eta) = trail[0], trail[-1]
    if older > last > alpha > _FALL * last and last / alpha < (older / last) ** 3:
        t, cut = math.log(last / alpha) / math.log(older / last), newton.working.cut
        ahead, step = theta + t * (theta - before), eta - earlier
        flat = ahead.reshape(-1)[:cut]
        if (crossed := flat * (flat * theta.ravel()[:cut] <= 0)).any():  # They stop at 0.
            back = np.zeros(ahead.shape)
            back.reshape(-1)[:cut] = crossed
            ahead, step = ahead - back, step - newton.working.unknowns.image(back / t)
        if (point := newton.at(ahead, eta, step, t)).loss < math.inf:
            return point
    return newton.at(theta, eta, eta, 0.0)


def _step_to(point: Point, dual: Floats) -> Floats:
    """The step in `η` whose dual point that is."""
    return (point.u - dual) / np.where((h := masses(point)) > 0, h, math.inf)
