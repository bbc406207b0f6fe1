"""The solver of every kernel SVM: a `BoxQP` by working sets.

A round picks up to a few thousand variables, optimises them on their own kernel block, and
updates the gradient with the columns that changed. Rows that sit firmly at a bound are set aside
until the end. Joachims, "Making large-scale SVM learning practical" (1999), with working sets as
large as those of Wen et al., "ThunderSVM" (2018).

The rounds climb a ladder, and only when they must: SMO on a float32 draft of the kernel, SMO in
float64, then Newton steps. Running sums only say when to certify; the certificate is always a
fresh float64 pass over the data.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from dualfit.arrays import EPS, Floats, Indices, dot
from dualfit.certificate import Bounds, Status
from dualfit.problems import BoxQP, Gram
from dualfit.solvers.active_set import active_set
from dualfit.solvers.smo import smo
from dualfit.solvers.subproblem import Subproblem
from dualfit.solvers.working_set import Violations
from dualfit.stopping import StallDetector, StoppingRule
import os
T = lambda k, v: float(os.environ.get(k, v))

# Rounds aim this far below `tol`, so that the first certificate passes.
_AIM = 0.8
# A round ends when it has cut its block's violation to this share.
_ROUND_GAIN = T("GAIN", 0.1)
# SMO that needs more steps than this per variable in one round is crawling.
_CRAWL = T("CRAWL", 30)
# Below this size a problem is solved to `tol²`. The gap bounds the square of the error in the
# function, so this gives the model itself to `tol`, at no cost that anyone notices.
_SMALL = 1024


@dataclass(frozen=True)
class Solution:
    """`gradient` and `bounds` are fresh. `ended` says why, should the bounds not meet `tol`."""

    a: Floats
    b: Floats
    gradient: Floats
    bounds: Bounds
    ended: Status
    iterations: int


def solve(
    problem: BoxQP,
    start: Floats,
    rule: StoppingRule,
    block_size: int,
    draft: Gram | None = None,
    convex: bool = True,
) -> Solution:
    """Solve from `start`, with blocks of at most `block_size` variables.

    `draft` is a cheaper, rounder version of the problem's `Gram`. Without `convex`, the result is
    a stationary point.
    """
    search = _Search(problem, problem.feasible(start), rule, block_size, draft, convex)
    best: Solution | None = None
    verdicts = StallDetector(patience=3)
    while True:
        ended = search.run()
        found = search.certify(ended or Status.STALLED)
        rule.show(found.bounds.relative_gap)
        if found.bounds.meets(rule.tol) or ended in (Status.MAX_ITER, Status.TIME_LIMIT):
            return found
        if best is None or found.bounds.relative_gap < best.bounds.relative_gap:
            best = found
        if search.climb(stuck=ended is Status.STALLED):
            verdicts.reset()
        elif ended is Status.STALLED or verdicts.stalled(found.bounds):
            return Solution(best.a, best.b, best.gradient, best.bounds, Status.STALLED, search.steps)


class _Search:
    """The iterate, its running gradient, and which rows are up to date."""

    def __init__(
        self,
        problem: BoxQP,
        a: Floats,
        rule: StoppingRule,
        block_size: int,
        draft: Gram | None,
        convex: bool,
    ) -> None:
        self.problem, self.a, self.rule, self.block_size = problem, a, rule, block_size
        self.convex, self.newton = convex, False
        self.gram = draft or problem.gram
        self.gradient = problem.with_gram(self.gram).gradient(a)
        self.lengths = np.sqrt(np.abs(problem.gram.diagonal[problem.rows]))
        self.active: Indices = np.arange(len(problem))
        # Rows set aside, each batch with the iterate at which its gradient was last right.
        self.resting: list[tuple[Indices, Floats]] = []
        self.steps = 0
        self.aim = _AIM * rule.tol

    @property
    def drafting(self) -> bool:
        return self.gram is not self.problem.gram

    def climb(self, stuck: bool) -> bool:
        """After a certificate fell short: move to a stronger method, if one is left."""
        self.aim /= 2
        if self.drafting:
            self.gram = self.problem.gram
        elif stuck and self.convex and not self.newton:
            self.newton = True
        else:
            return False
        return True

    def certify(self, ended: Status) -> Solution:
        problem = self.problem
        self.a = a = problem.feasible(self.a)
        self.gradient = gradient = problem.gradient(a)
        self.active, self.resting = np.arange(len(problem)), []
        b = problem.intercepts(a, gradient)
        bounds = problem.bounds(a, gradient, b)
        return Solution(a.copy(), b, gradient.copy(), bounds, ended, self.steps)

    def run(self) -> Status | None:
        """Rounds, until the running gap is small enough (`None`) or something else ends them."""
        stall = StallDetector(patience=20)
        dual = self.problem.dual(self.a, self.gradient)
        recent = np.zeros(len(self.problem), np.intp)
        rounds = 0
        part = self.problem.with_gram(self.gram)
        while True:
            if len(part) != len(self.active):
                part = self.problem.with_gram(self.gram).restricted(self.active, self.a)
            a, gradient = self.a[self.active], self.gradient[self.active]
            violations = Violations(part, a, gradient)
            estimate = Bounds(dual + violations.gap, dual, violations.gap)
            if T("TRACE", 0):
                import time
                print(f"{time.perf_counter()%100:.3f} r{rounds} act {len(a)} sv {np.count_nonzero(self.a)} free {violations.free.sum()} viol {violations.worst:.2e} gap {estimate.relative_gap:.2e} steps {self.steps} {self.drafting} {self.newton} D {dual:.8g}", getattr(self,'ch',0))
            self.rule.show(estimate.relative_gap)
            if limit := self.rule.limit_reached(self.steps):
                return limit
            noise = self._noise()
            # A problem that already meets `tol` is left as it is only if it is large.
            polish = rounds == 0 and len(self.problem) <= _SMALL
            if (estimate.relative_gap <= self.aim and not polish) or violations.worst <= noise:
                if not self.resting:
                    return None
                self._wake()
                continue
            if stall.stalled(estimate):
                return Status.STALLED
            settled = violations.settled()
            if settled.sum() > T("SHR", 0.1) * len(a) and len(a) > self.block_size:
                self.resting.append((self.active[settled], self.a.copy()))
                self.active = self.active[~settled]
                kept = np.flatnonzero(~settled)
                part, a, gradient = part.restricted(kept, a), a[kept], gradient[kept]
                violations = violations.restricted(kept, part)
            rounds += 1
            chosen = violations.working_set(self.block_size, recent[self.active], rounds)
            recent[self.active[chosen]] = rounds
            aim = min(self.aim, self.rule.tol**2) if polish else self.aim
            # The gap falls about as the violation does.
            wanted = violations.worst * min(0.5, 0.5 * aim / max(estimate.relative_gap, EPS))
            if len(chosen) < len(self.problem):
                gain = T("GAIN2", 0.01) if len(chosen) == len(part) else _ROUND_GAIN
                wanted = max(wanted, gain * violations.worst)
            block = Subproblem(part, chosen, a, violations.residuals, self.rule)
            crawled = self._optimise(block, max(wanted, noise))
            change = block.solution - a[chosen]
            self.a[self.active[chosen]] = block.solution
            moved, change = chosen[change != 0], change[change != 0]
            self.ch = len(moved)
            shift = self.gram.product(part.rows, part.rows[moved], change)
            self.gradient[self.active] = gradient - shift
            dual += dot(change, violations.residuals[moved] - 0.5 * shift[moved])
            if crawled and self.drafting:
                return Status.STALLED

    def _optimise(self, block: Subproblem, violation: float) -> bool:
        """Run the inner solvers, and say whether SMO crawled."""
        allowed = self.rule.max_iter - self.steps
        size = len(block.a)
        met = smo(block, violation, int(min(allowed, (1 if self.newton else _CRAWL) * size)))
        crawled = not met and block.steps < allowed
        if crawled and self.convex and not self.drafting:
            self.newton = True
            active_set(block, violation / 2, int(min(allowed - block.steps, _CRAWL * size)))
        self.steps += block.steps
        return crawled

    def _noise(self) -> float:
        """The size of the rounding error in the gradient: no smaller violation means anything."""
        eps = float(np.finfo(np.float32).eps) if self.drafting else EPS
        weighted = self.a * self.lengths
        spread = math.sqrt(dot(weighted, weighted)) * self.lengths.mean()
        return float(eps * (T("NOISE", 0.1) * spread + np.abs(self.problem.targets).max()))

    def _wake(self) -> None:
        """Bring every row up to date, from the change in `a` since it was set aside."""
        rows = self.problem.rows
        for batch, then in self.resting:
            moved = np.flatnonzero(self.a != then)
            change = self.a[moved] - then[moved]
            self.gradient[batch] -= self.gram.product(rows[batch], rows[moved], change)
        self.active, self.resting = np.arange(len(rows)), []
