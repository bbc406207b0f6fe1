"""Which variables of a `BoxQP` to work on next, and which to shrink away."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.solvers.kkt_violations import groups_of, violations

# A working set has room for this multiple of the free variables, and carries this fraction over.
_ROOM, _CARRIED = 1.3, 0.3
# While violators are plentiful, this fraction is drawn from all variables. Violators alone move
# each region one way with nothing to hold it back, and the rounds oscillate.
_RANDOM_FRACTION = 0.15
# So many values give a quantile to a few percent.
_SAMPLE = 500


class KKTViolations(NamedTuple):
    """A point of a problem, measured at given intercepts.

    `rise` and `fall` are the gain per unit from raising and from lowering each variable, or −∞ at
    that bound. `worst` is the largest gain from moving a pair: at the optimum, it is not positive.
    """

    residuals: Floats
    rise: Floats
    fall: Floats
    gap: float
    worst: float

    @classmethod
    def of(cls, problem: BoxQP, a: Floats, gradient: Floats, b: Floats) -> KKTViolations:
        table, gap, worst = np.empty((3, len(a))), 0.0, -np.inf
        for k, group in enumerate(groups_of(problem, a, gradient)):
            part, violation = violations(group, b[k], *table[:, problem.groups[k]])
            gap, worst = gap + part, max(worst, violation)
        return cls(table[0], table[1], table[2], gap, worst)

    def settled(self, margin: float) -> Mask:
        """The variables that stay at their bound unless their gradient moves by `margin`."""
        return np.maximum(self.rise, self.fall) < -margin

    def deepest(self, fraction: float) -> Mask:
        """About that fraction of the variables: those that are furthest from having to move."""
        gains = np.maximum(self.rise, self.fall)
        sample = np.sort(gains[:: len(gains) // _SAMPLE + 1])
        return np.asarray(gains < sample[int(fraction * len(sample))])

    def restricted(self, kept: Indices) -> KKTViolations:
        return KKTViolations(
            self.residuals[kept], self.rise[kept], self.fall[kept], self.gap, self.worst
        )


def working_set(
    kkt: KKTViolations,
    groups: list[slice],
    sizes: tuple[int, int],
    last: Mask,
    random: np.random.Generator,
) -> Indices:
    """The free variables among the `last` ones chosen, and violators from each end of each group.

    The set grows from the smaller of `sizes` to the larger when free variables are many, because
    those converge far faster together than in turns. If they must take turns anyway, small sets
    are the better ones, since a round's steps use only a thousand or so of a block's columns.
    """
    if len(last) <= sizes[0]:
        return np.arange(len(last))
    sides = (kkt.rise, kkt.fall)
    free, wrong = (sides[0] > -np.inf) & (sides[1] > -np.inf), [side > 0 for side in sides]
    count = np.count_nonzero(free)
    size = sizes[0] if count > sizes[1] else min(max(sizes[0], int(_ROOM * count)), sizes[1])
    if len(free) <= size:
        return np.arange(len(free))
    taken = np.zeros(len(free), bool)
    if sum(map(np.count_nonzero, wrong)) > 2 * size:
        taken[random.integers(len(free), size=int(_RANDOM_FRACTION * size))] = True
    kept = np.flatnonzero(free & last)
    taken[kept[_highest(np.abs(kkt.residuals[kept]), int(_CARRIED * size))]] = True
    ends = [(k, group) for group in groups for k in range(2)]
    for done, (k, group) in enumerate(ends):
        quota = (size - int(np.count_nonzero(taken))) // (len(ends) - done)
        side, left = sides[k][group], ~taken[group]
        candidates = np.flatnonzero(wrong[k][group] & left)
        if len(candidates) > quota:
            # The very worst violators crowd into one region, where a few steps mend them all and
            # the rest of the set is wasted. A random factor over five decades scatters the choice.
            scatter = np.square(np.square(np.square(random.random(len(candidates)))))
            scores: Floats = side[candidates] * (scatter + 1e-5)
        else:
            candidates = np.flatnonzero((side > -np.inf) & left)
            scores = side[candidates]
        taken[group][candidates[_highest(scores, quota)]] = True
    return np.flatnonzero(taken)


def _highest(scores: Floats, count: int) -> Indices:
    """Where the `count` highest scores are."""
    return (
        np.arange(len(scores)) if len(scores) <= count else np.argpartition(-scores, count)[:count]
    )
