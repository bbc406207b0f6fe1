"""The solver of every kernel SVM: a `BoxQP` by working sets.

A round picks up to a few thousand variables, optimises them on their own kernel block, and
updates the gradient with the columns that changed. Rows that sit firmly at a bound are shrunk away
until the certificate looks at them again. Joachims, "Making large-scale SVM learning practical"
(1999), with working sets as large as those of Wen et al., "ThunderSVM" (2018).
While rows are many, a round begins before the last one has updated all of them.

The rounds escalate only when they must: SMO in float32, SMO in float64, then Newton steps. Running
sums only say when to certify; the certificate is always a fresh float64 pass over the data. It
leaves out only those rows whose term in the gap is proven to be 0, by a fresh float32 product and
a bound on that product's error.

Where the `Gram` is on a GPU, the rounds keep their vectors there. Only a working set comes to the
host, for SMO, and all the vectors when it is time to certify.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, SINGLE_EPS, Floats, Indices, Mask, dot
from dualfit.core.certificate import Bounds, Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.models.kernel_svm.problem import TOTAL_ROUNDING, BoxQP
from dualfit.models.kernel_svm.solvers.active_set import active_set
from dualfit.models.kernel_svm.solvers.kkt_violations import (
    bound_float32_errors,
    groups_of,
    intercepts,
    possible_violators,
)
from dualfit.models.kernel_svm.solvers.smo import smo
from dualfit.models.kernel_svm.solvers.subproblem import Blocks, Subproblem
from dualfit.models.kernel_svm.solvers.working_set import KKTViolations, working_set
from dualfit.operators.gram.fused import FusedGram
from dualfit.operators.gram.protocol import Gram, capabilities

# The sizes of a working set. They avoid powers of two, whose rows collide in the processor's cache.
USUAL_BLOCK, LARGEST_BLOCK = 2368, 6080
# Below this size a problem is solved to `tol²`. The gap bounds the square of the error in the
# function, so this gives the model itself to `tol`, at no cost that anyone notices.
SMALL = 1024
# Rounds aim this far below `tol`, so that the first certificate passes.
AIM = 0.7
# A round ends when it has cut the violation to this fraction, or to the second if its block holds
# all active variables. More is wasted, because the rows outside the block will move the optimum.
_ROUND_GAIN, _LAST_GAIN = 0.2, 0.001
# SMO that needs more steps than this per variable in one round is crawling.
CRAWL = 30
# A round overlaps with the next if so many variables are active, and they would fill so many
# working sets. Then this fraction of them is updated later.
_OVERLAP_FROM, _OVERLAP_SETS, _LATER = 8000, 3, 0.5
# Each exact gradient lets float32 gain a few more digits. After this many it has had its chance.
_FLOAT32_CORRECTIONS = 3
_FLOAT32_ROUNDING = SINGLE_EPS / EPS


class KKTPoint(NamedTuple):
    """`gradient` is fresh. Where it is from float32, `gradient_error` moves it to its worst."""

    a: Floats
    b: Floats
    gradient: Floats
    gradient_error: Floats
    violation: float


def solve(
    problem: BoxQP,
    start: Floats,
    rule: StoppingRule,
    block_size: int = LARGEST_BLOCK,
    gram_float32: Gram | None = None,
    convex: bool = True,
) -> Solution[KKTPoint]:
    """Solve from `start`, with blocks of at most `block_size` variables.

    `gram_float32` is a faster, less accurate version of the problem's `Gram`. Without `convex`, the
    result is a stationary point.
    """
    a = problem.feasible(start)
    working = _steering(problem, gram_float32 or problem.gram)
    gradient = working.gradient(a) if a.any() else problem.targets.copy()
    search = _Search(problem, a, gradient, rule, block_size, gram_float32, convex)
    best: tuple[float, Solution[KKTPoint]] | None = None
    stall = StallDetector(patience=3)
    while True:
        ended = search.run()
        stuck = ended is Status.STALLED
        limited = ended is not None and not stuck
        if search.refresh_active() > rule.tol and search.uses_float32 and not limited:
            search.escalate(stuck)
            continue
        found = search.certify(ended or Status.STALLED)
        rule.show(found.bounds.relative_gap)
        distance = rule.distance(found.bounds.relative_gap, found.point.violation)
        met = found.bounds.meets(rule.tol) if rule.violation is None else distance <= rule.tol
        if met or limited:
            return found
        if best is None or distance < best[0]:
            best = distance, found
        if search.escalate(stuck):
            stall.reset()
        elif stall.stalled(found.bounds):
            return replace(best[1], iterations=search.steps)


def adjust(
    problem: BoxQP,
    near: KKTPoint,
    rule: StoppingRule,
    block_size: int,
    gram_float32: Gram | None = None,
) -> tuple[Floats, Floats]:
    """`a` and `b`, without a certificate, from the solution of a problem with another box."""
    a = problem.feasible(near.a)
    moved = np.flatnonzero(a != near.a)
    working = _steering(problem, gram_float32 or problem.gram)
    gradient = near.gradient - working.product(slice(None), moved, (a - near.a)[moved])
    search = _Search(problem, a, gradient, rule, block_size, gram_float32, convex=True)
    while search.run() is Status.STALLED and search.escalate(stuck=True):
        pass
    a, active = search.a, search.active
    return a, problem.restricted(active, a).middle_intercepts(a[active], search.gradient[active])


def _steering(problem: BoxQP, gram: Gram) -> BoxQP:
    """For the running gradient, which no certificate reads."""
    return problem.with_gram(capabilities(gram).as_symmetric() or gram)


def _usual_size(variables: int) -> int:
    """A working set costs its square, and the work between two of them grows with the problem."""
    if variables <= USUAL_BLOCK:
        return USUAL_BLOCK
    return min(14 * math.isqrt(variables) // 128 * 128 + 64, USUAL_BLOCK)


class _Point(NamedTuple):
    """Some variables of a problem, with their values and their gradient."""

    problem: BoxQP
    a: Floats
    gradient: Floats

    def restricted(self, kept: Indices) -> _Point:
        return _Point(self.problem.restricted(kept, self.a), self.a[kept], self.gradient[kept])


class _Move(NamedTuple):
    """New values for the variables `chosen`, and how much those take from their own gradient."""

    chosen: Indices
    solution: Floats
    shift: Floats
    crawled: bool


class _Search:
    """The iterate, and its running gradient, which is up to date on the `active` variables."""

    def __init__(
        self,
        problem: BoxQP,
        a: Floats,
        gradient: Floats,
        rule: StoppingRule,
        block_size: int,
        gram_float32: Gram | None,
        convex: bool,
    ) -> None:
        self.problem, self.a, self.gradient, self.rule = problem, a, gradient, rule
        self.sizes = (min(_usual_size(len(problem)), block_size), block_size)
        self.convex, self.newton = convex, False
        self.gram = gram_float32 or problem.gram
        self.corrections = 0
        self.active: Indices = np.arange(len(problem))
        self.dual = problem.dual(a, self.gradient)
        # Where the gradient was last exact: float32's error grows with the distance from there.
        self.anchor: Floats = np.zeros(len(a))
        self.device = capabilities(self.gram).device
        self.aim = AIM * rule.tol
        self.random = np.random.default_rng(0)
        self.steps = 0
        self.length, self.target = problem.lengths.mean(), np.abs(problem.targets).max()

    @property
    def uses_float32(self) -> bool:
        return self.gram is not self.problem.gram

    def escalate(self, stuck: bool) -> bool:
        """After an exact gap fell short: move to a stronger method, if one is left."""
        self.aim /= 2
        if self.uses_float32:
            self.corrections += 1
            if stuck or self.corrections > _FLOAT32_CORRECTIONS:
                self.gram = self.problem.gram
        elif stuck and self.convex and not self.newton:
            self.newton = True
        else:
            return False
        return True

    def refresh_active(self) -> float:
        """The first part of a certificate's pass, and the rule's distance that it shows so far."""
        self.a = self.problem.feasible(self.a)
        self.anchor = self.a.copy()
        # The support vectors' block is symmetric, so they cost half as much if taken together.
        wanted = self.a != 0
        wanted[self.active] = True
        self.active = np.flatnonzero(wanted)
        self.gradient[self.active] = self.problem.gradient(self.a, self.active)
        part = self.problem.restricted(self.active, self.a)
        kkt, estimate = self._kkt_violations(part, self.a[self.active], self.gradient[self.active])
        return self.rule.distance(estimate.relative_gap, kkt.worst)

    def certify(self, ended: Status) -> Solution[KKTPoint]:
        """The rest of that pass, after which every variable is active again."""
        problem, a, gradient = self.problem, self.a, self.gradient
        stale = np.ones(len(a), bool)
        stale[self.active] = False
        error_bounds = self._float32_gradient(stale)
        wanted: Indices = np.flatnonzero(stale & (error_bounds == 0))
        slack = TOTAL_ROUNDING * np.abs(a).sum()
        while True:
            if len(wanted):
                gradient[wanted], error_bounds[wanted] = problem.gradient(a, wanted), 0.0
            b = intercepts(problem, a, gradient, slack)
            if not len(wanted := self._possible_violators(b, error_bounds)):
                break
        self.active, self.dual = np.arange(len(problem)), problem.dual(a, gradient)
        error = np.where(a < problem.upper, error_bounds, -error_bounds)
        bounds = problem.bounds(a, gradient + error, b)
        worst = KKTViolations.of(problem, a, gradient + error, b).worst
        point = KKTPoint(a.copy(), b, gradient.copy(), error, worst)
        return Solution(point, bounds, ended, self.steps)

    def _float32_gradient(self, wanted: Mask) -> Floats:
        """Refresh those in float32, if its error has a bound. Returns the bounds, 0 elsewhere."""
        problem, gram, error_bounds = self.problem, self.gram, np.zeros(len(wanted))
        uses_float32 = self.uses_float32 and wanted.any() and not problem.shares_rows
        if uses_float32 and (errors := capabilities(gram).value_errors) is not None:
            bound_float32_errors(self.a, errors[problem.rows], error_bounds)
            # Residuals seldom lie beyond the size of the gradient, so wider bounds prove nothing.
            wanted = wanted & (error_bounds < np.abs(self.gradient).max())
            at = np.flatnonzero(wanted)
            self.gradient[at] = problem.with_gram(gram).gradient(self.a, at)
        return np.where(wanted, error_bounds, 0.0)

    def _possible_violators(self, b: Floats, error_bounds: Floats) -> Indices:
        found, parts = np.empty(len(error_bounds), np.intp), []
        groups = groups_of(self.problem, self.a, self.gradient)
        for span, group, own in zip(self.problem.groups, groups, b, strict=True):
            count = possible_violators(group, own, error_bounds[span], found)
            parts.append(span.start + found[:count])
        return np.concatenate(parts)

    def run(self) -> Status | None:
        """Rounds, until the running gap is small enough (`None`) or something else ends them."""
        device, steering = self.device, _steering(self.problem, self.gram)
        with device.select():
            self._move_vectors(device.put)
            whole = self.problem.on(device)
            ended = self._rounds(whole, steering.on(device).restricted(self.active, self.a))
            self._move_vectors(device.get)
        return ended

    def _move_vectors(self, move: Callable[[Any], Any]) -> None:
        vectors = self.a, self.gradient, self.active, self.anchor
        self.a, self.gradient, self.active, self.anchor = map(move, vectors)

    def _rounds(self, whole: BoxQP, part: BoxQP) -> Status | None:
        """On the `active` variables, which are that `part` of the `whole` problem."""
        # Enough rounds for every variable to have had several turns.
        stall = StallDetector(patience=20 + 4 * len(self.active) // self.sizes[0])
        now = _Point(part, self.a[self.active], self.gradient[self.active])
        blocks = Blocks(self.gram, min(self.sizes[1], len(part)))
        last, ahead = np.zeros_like(now.a, bool), None
        polish, drift, crawled = len(self.problem) <= SMALL, 0.0, False
        while True:
            self.gradient[self.active] = now.gradient
            kkt, estimate = self._kkt_violations(*now)
            worst, noise = kkt.worst, self._noise(whole)
            self.rule.show(estimate.relative_gap)
            if ahead is None and (limit := self.rule.limit_reached(self.steps)):
                return limit
            distance = self.rule.distance(estimate.relative_gap, worst)
            if (abs(distance) <= self.aim and not polish) or worst <= noise:
                return None
            if stall.stalled(estimate) or (crawled and self.uses_float32):
                return Status.STALLED
            settled = kkt.settled(max(worst / 2, drift))
            if ahead:
                settled[ahead.chosen] = False
            if len(last) > self.sizes[0] and np.count_nonzero(settled) > 0.1 * len(last):
                kept = np.flatnonzero(~settled)
                now, kkt = now.restricted(kept), kkt.restricted(kept)
                self.active, last = self.active[kept], last[kept]
                ahead = ahead and ahead._replace(chosen=np.searchsorted(kept, ahead.chosen))
            # The gap falls about as the violation does.
            aim = min(self.aim, self.rule.tol**2) if polish else self.aim
            gain = min(0.5, 0.5 * aim / max(distance, EPS))
            plan = partial(self._plan, gain=gain, noise=noise, blocks=blocks)
            move = ahead or plan(now, kkt, last, len(now.a))
            last[:] = False
            last[move.chosen] = True
            ahead, drift = self._take(move, now, kkt, last, plan)
            polish, crawled = False, move.crawled

    def _plan(
        self,
        now: _Point,
        kkt: KKTViolations,
        last: Mask,
        active: int,
        gain: float,
        noise: float,
        blocks: Blocks,
    ) -> _Move:
        """Choose a working set from `now`, which may be a part of the `active`, and optimise it."""
        chosen = working_set(kkt, now.problem.groups, self.sizes, last, self.random, self.device)
        if len(chosen) < len(self.problem):
            gain = max(gain, _ROUND_GAIN if len(chosen) < active else _LAST_GAIN)
        block = Subproblem(now.problem, chosen, now.a, kkt.residuals, self.rule, blocks)
        crawled = self._optimise(block, max(gain * kkt.worst, noise))
        put, shift = self.device.put, block.shift(block.solution - self.device.get(now.a[chosen]))
        return _Move(chosen, put(block.solution), put(shift), crawled)

    def _take(
        self, move: _Move, now: _Point, kkt: KKTViolations, last: Mask, plan: Callable[..., _Move]
    ) -> tuple[_Move | None, float]:
        """Update `now`. Returns the next move if it is known, and how far the gradient drifted.

        The variables that lie deepest at their bounds are updated last, while another thread plans
        the next move without them. That is so for any number of threads, which keeps the result.
        """
        (part, a, gradient), chosen, gram = now, move.chosen, self.gram
        change = move.solution - a[chosen]
        self.a[self.active[chosen]] = a[chosen] = move.solution
        self.dual += dot(change, kkt.residuals[chosen] - 0.5 * move.shift)
        shift = np.zeros_like(a)
        shift[chosen] = move.shift

        def update(wanted: Mask) -> None:
            if len(at := np.flatnonzero(wanted)):
                shift[at] = part.product(at, chosen[change != 0], change[change != 0])

        def plan_ahead() -> _Move:
            kept = np.flatnonzero(~later)
            near = now.restricted(kept)
            near.gradient[:] -= shift[kept]
            found = plan(near, self._kkt_violations(*near)[0], last[kept], len(a))
            return found._replace(chosen=kept[found.chosen])

        ahead: _Move | None = None
        plenty = len(a) > max(_OVERLAP_FROM, _OVERLAP_SETS * len(chosen))
        plenty = plenty and not self.problem.shares_rows  # Else both halves would need a row.
        if plenty and isinstance(gram, FusedGram) and not self.rule.limit_reached(self.steps):
            later = kkt.deepest(_LATER) & ~last
            update(~(later | last))
            jobs: list[Callable[[], _Move | None]] = [plan_ahead, partial(update, later)]
            ahead, _ = gram.workers.map(lambda job: job(), jobs)
        else:
            update(~last)
        gradient -= shift
        return ahead, float(np.ptp(shift)) / 2

    def _kkt_violations(
        self, part: BoxQP, a: Floats, gradient: Floats
    ) -> tuple[KKTViolations, Bounds]:
        """At the best intercepts, with the bounds that hold if no shrunk row violates."""
        kkt = KKTViolations.at_best_intercepts(part, a, gradient)
        return kkt, Bounds(self.dual + kkt.gap, self.dual, kkt.gap)

    def _optimise(self, block: Subproblem, violation: float) -> bool:
        """Run the inner solvers, and say whether SMO crawled."""
        allowed = self.rule.max_iter - self.steps
        size = len(block.a)
        met = smo(block, violation, int(min(allowed, (1 if self.newton else CRAWL) * size)))
        crawled = not met and block.steps < allowed
        if crawled and self.convex and not self.uses_float32:
            self.newton = True
            active_set(block, violation / 2, int(min(allowed - block.steps, CRAWL * size)))
        self.steps += block.steps
        return crawled

    def _noise(self, whole: BoxQP) -> float:
        """The size of the rounding error in the gradient: no smaller violation means anything."""
        size = whole.size(self.a)
        if self.uses_float32:
            size += whole.size(self.a - self.anchor) * _FLOAT32_ROUNDING
        # A twentieth of `BoxQP.noise`, which errs on the high side: stopping too early is worse.
        return float(EPS * (size * self.length / 10 + self.target))
