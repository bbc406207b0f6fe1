"""The solver of every kernel SVM: a `BoxQP` by working sets.

A round picks up to a few thousand variables, optimises them on their own kernel block, and
updates the gradient with the columns that changed. Rows that sit firmly at a bound are shrunk away
until the certificate looks at them again. Joachims, "Making large-scale SVM learning practical"
(1999), with working sets as large as those of Wen et al., "ThunderSVM" (2018).

The rounds escalate only when they must: SMO in float32, SMO in float64, then Newton steps. Running
sums only say when to certify; the certificate is always a fresh float64 pass over the data. It
leaves out only those rows whose term in the gap is proven to be 0, by a fresh float32 product and
a bound on that product's error.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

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
    working = problem.with_gram(gram_float32 or problem.gram)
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
    working = problem.with_gram(gram_float32 or problem.gram)
    gradient = near.gradient - working.product(slice(None), moved, (a - near.a)[moved])
    search = _Search(problem, a, gradient, rule, block_size, gram_float32, convex=True)
    while search.run() is Status.STALLED and search.escalate(stuck=True):
        pass
    active = search.active
    return a, problem.restricted(active, a).middle_intercepts(a[active], gradient[active])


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
        self.sizes = (min(USUAL_BLOCK, block_size), block_size)
        self.convex, self.newton = convex, False
        self.gram = gram_float32 or problem.gram
        self.corrections = 0
        self.active: Indices = np.arange(len(problem))
        self.dual = problem.dual(a, self.gradient)
        # Where the gradient was last exact: float32's error grows with the distance from there.
        self.anchor: Floats = np.zeros(len(a))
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
        self.active = np.union1d(self.active, np.flatnonzero(self.a))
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
        # Enough rounds for every variable to have had several turns.
        stall = StallDetector(patience=20 + 4 * len(self.active) // self.sizes[0])
        part = self.problem.with_gram(self.gram).restricted(self.active, self.a)
        a, gradient = self.a[self.active], self.gradient[self.active]
        last = np.zeros(len(a), bool)
        blocks = Blocks(self.gram, min(self.sizes[1], len(a)))
        polish, drift, crawled = len(self.problem) <= SMALL, 0.0, False
        while True:
            self.gradient[self.active] = gradient
            kkt, estimate = self._kkt_violations(part, a, gradient)
            worst, noise = kkt.worst, self._noise()
            self.rule.show(estimate.relative_gap)
            if limit := self.rule.limit_reached(self.steps):
                return limit
            distance = self.rule.distance(estimate.relative_gap, worst)
            if (abs(distance) <= self.aim and not polish) or worst <= noise:
                return None
            if stall.stalled(estimate) or (crawled and self.uses_float32):
                return Status.STALLED
            settled = kkt.settled(max(worst / 2, drift))
            if len(a) > self.sizes[0] and np.count_nonzero(settled) > 0.1 * len(a):
                kept = np.flatnonzero(~settled)
                part, kkt = part.restricted(kept, a), kkt.restricted(kept)
                self.active, last = self.active[kept], last[kept]
                a, gradient = a[kept], gradient[kept]
            chosen = working_set(kkt, part.groups, self.sizes, last, self.random)
            last[:] = False
            last[chosen] = True
            # The gap falls about as the violation does.
            aim = min(self.aim, self.rule.tol**2) if polish else self.aim
            gain = min(0.5, 0.5 * aim / max(distance, EPS))
            if len(chosen) < len(self.problem):
                gain = max(gain, _ROUND_GAIN if len(chosen) < len(part) else _LAST_GAIN)
            block = Subproblem(part, chosen, a, kkt.residuals, self.rule, blocks)
            crawled = self._optimise(block, max(gain * worst, noise))
            change = block.solution - a[chosen]
            self.a[self.active[chosen]] = a[chosen] = block.solution
            moved = chosen[change != 0]
            if len(chosen) == len(part):
                shift = block.shift(change)
            else:
                shift = part.product(slice(None), moved, change[change != 0])
            del block  # The next one must not be made beside it.
            gradient -= shift
            self.dual += dot(change[change != 0], kkt.residuals[moved] - 0.5 * shift[moved])
            polish, drift = False, float(np.ptp(shift)) / 2

    def _kkt_violations(
        self, part: BoxQP, a: Floats, gradient: Floats
    ) -> tuple[KKTViolations, Bounds]:
        """At the best intercepts, with the bounds that hold if no shrunk row violates."""
        kkt = KKTViolations.of(part, a, gradient, intercepts(part, a, gradient))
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

    def _noise(self) -> float:
        """The size of the rounding error in the gradient: no smaller violation means anything."""
        size = self.problem.size(self.a)
        if self.uses_float32:
            size += self.problem.size(self.a - self.anchor) * _FLOAT32_ROUNDING
        # A twentieth of `BoxQP.noise`, which errs on the high side: stopping too early is worse.
        return float(EPS * (size * self.length / 10 + self.target))
