"""Which variables of a `BoxQP` to work on next, and which to shrink away."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask, dot
from dualfit.core.devices import HOST, Device, on_device
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.kernel_svm.solvers.kkt_violations import groups_of, intercepts, violations

# A working set has room for this multiple of the free variables, and carries this fraction over.
_ROOM, _CARRIED = 1.3, 0.3
# While violators are plentiful, this fraction is drawn from all variables. Violators alone move
# each region one way with nothing to hold it back, and the rounds oscillate.
_RANDOM_FRACTION = 0.15
# So many values give a quantile to a few percent.
_SAMPLE = 500
_GOLDEN_RATIO = (5**0.5 - 1) / 2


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

    @classmethod
    def at_best_intercepts(cls, problem: BoxQP, a: Floats, gradient: Floats) -> KKTViolations:
        """By compiled loops, or by whole arrays if those lie on a GPU."""
        if not on_device(a):
            return cls.of(problem, a, gradient, intercepts(problem, a, gradient))
        pairs = zip(problem.groups, problem.intercepts(a, gradient).tolist(), strict=True)
        r = np.concatenate([gradient[group] - b for group, b in pairs])
        up, down = problem.upper - a, a - problem.lower
        rise, fall = np.where(up > 0, r, -np.inf), np.where(down > 0, -r, -np.inf)
        gap = dot(np.where(r > 0, up, 0.0) - np.where(r < 0, down, 0.0), r)
        worst = [float(rise[g].max() + fall[g].max()) for g in problem.groups if g.start < g.stop]
        return cls(r, rise, fall, gap, max(worst, default=-np.inf))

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
    device: Device = HOST,
) -> Indices:
    """The free variables among the `last` ones chosen, and violators from each end of each group.

    The set grows from the smaller of `sizes` to the larger when free variables are many, because
    those converge far faster together than in turns. If they must take turns anyway, small sets
    are the better ones, since a round's steps use only a thousand or so of a block's columns.
    """
    if len(last) <= sizes[0]:
        return _every(len(last), device)
    sides = (kkt.rise, kkt.fall)
    free, wrong = (sides[0] > -np.inf) & (sides[1] > -np.inf), [side > 0 for side in sides]
    count = int(np.count_nonzero(free))
    size = sizes[0] if count > sizes[1] else min(max(sizes[0], int(_ROOM * count)), sizes[1])
    if len(free) <= size:
        return _every(len(free), device)
    taken = np.zeros_like(free)
    if sum(map(np.count_nonzero, wrong)) > 2 * size:
        taken[device.put(random.integers(len(free), size=int(_RANDOM_FRACTION * size)))] = True
    kept = np.flatnonzero(free & last)
    taken[_highest(kept, np.abs(kkt.residuals[kept]), int(_CARRIED * size))] = True
    ends = [(k, group) for group in groups for k in range(2)]
    for done, (k, group) in enumerate(ends):
        quota = (size - int(np.count_nonzero(taken))) // (len(ends) - done)
        side, left = sides[k][group], ~taken[group]
        candidates = np.flatnonzero(wrong[k][group] & left)
        if len(candidates) > quota:
            # The very worst violators crowd into one region, where a few steps mend them all and
            # the rest of the set is wasted. A random factor over five decades scatters the choice.
            scatter = np.square(np.square(np.square(_uniform(len(candidates), random, device))))
            scores: Floats = side[candidates] * (scatter + 1e-5)
        else:
            candidates = np.flatnonzero((side > -np.inf) & left)
            scores = side[candidates]
        taken[group][_highest(candidates, scores, quota)] = True
    return np.flatnonzero(taken)


def _every(count: int, device: Device) -> Indices:
    every: Indices = device.xp.arange(count)
    return every


def _uniform(count: int, random: np.random.Generator, device: Device) -> Floats:
    """A GPU is sent one number, and steps on from it by the golden ratio, which spreads evenly."""
    if device is HOST:
        return random.random(count)
    return (_every(count, device) * _GOLDEN_RATIO + random.random()) % 1.0


def _highest(candidates: Indices, scores: Floats, count: int) -> Indices:
    """The `count` of them with the highest scores."""
    if len(scores) <= count:
        return candidates
    return candidates[np.argpartition(-scores, count)[:count]]
