"""Sequential minimal optimisation of a `BoxQP` whose kernel block is in memory.

A step raises the variable `i` with the largest gradient and lowers the `j` of its group that
gains most, `(gᵢ − gⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ)`: the second-order selection of Fan, Chen and Lin,
"Working set selection using second order information for training SVM" (2005).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dualfit.arrays import EPS, Floats, Indices
from dualfit.compute.jit import compiled, inlined
from dualfit.compute.simd import (
    aligned,
    fma,
    if_greater,
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    minimum,
    rough_reciprocal,
    splat,
    store,
)
from dualfit.solvers.subproblem import Subproblem
from dualfit.stopping import StoppingRule

# Stands for infinity, and leaves room to be added to itself in float32.
_FAR = 1e37
# Going this far past each pair's optimum, as in successive over-relaxation, saves a third of the
# steps. Any factor below 2 still gains.
_OVERSHOOT = 1.4
# Variables scanned in one compiled call, which then lasts about 50 ms.
_SCAN_PER_CALL = 5e7


class _Scan(NamedTuple):
    """What the vector loops read, in the block's precision.

    `no_rise` and `no_fall` are `_FAR` for a variable at that end of its box, and 0 elsewhere.
    """

    gradient: Floats
    diagonal: Floats
    no_rise: Floats
    no_fall: Floats
    leaders: Indices


class Batch:
    """Problems on one block `K`, each a row of the other arrays, which are improved in place.

    Each group fills whole vectors, and `ends` says where it stops.
    """

    def __init__(
        self, K: Floats, ends: Indices, a: Floats, lower: Floats, upper: Floats, gradient: Floats
    ) -> None:
        self.a, self._data = a, (K, ends, lower, upper)
        self.gradient, self._no_rise, self._no_fall = aligned((3, *a.shape), K.dtype)
        self.gradient[:] = gradient
        self._no_rise[:], self._no_fall[:] = _FAR * (a >= upper), _FAR * (a <= lower)
        self._diagonal = aligned((len(K),), K.dtype)
        self._diagonal[:] = K.diagonal()
        # Curvature below the block's rounding error is noise; it also stands in for a negative one.
        self._flat = float(np.finfo(K.dtype).eps * (np.abs(self._diagonal).max() or 1.0))

    def improve(
        self, k: int, violation: float, max_steps: int, rule: StoppingRule
    ) -> tuple[int, bool]:
        """Step on problem `k` until no pair's gradients differ by more than `violation`.

        Returns the number of steps, and False if `max_steps` or the time ran out first.
        """
        K, ends, lower, upper = self._data
        masks, leaders = (self._no_rise[k], self._no_fall[k]), np.empty(len(ends), np.intp)
        scan = _Scan(self.gradient[k], self._diagonal, *masks, leaders)
        steps, met = 0, False
        while not met and steps < max_steps and not rule.out_of_time:
            allowed = min(max_steps - steps, int(_SCAN_PER_CALL / (len(K) + 200)))
            box = (self.a[k], lower[k], upper[k])
            taken = _steps(K, *box, ends, scan, violation, self._flat, allowed)
            steps, met = steps + taken, taken < allowed
        return steps, met

    def intercepts(self) -> Floats:
        """For each problem of one group, the middle of the interval that its gradients leave."""
        high = (self.gradient - self._no_rise).max(axis=1).astype(float)
        low = (self.gradient + self._no_fall).min(axis=1).astype(float)
        known = np.abs([high, low]) < _FAR / 2
        return np.asarray(np.sum([high, low], 0, where=known) / np.maximum(known.sum(axis=0), 1))


def smo(part: Subproblem, violation: float, max_steps: int) -> bool:
    """`Batch.improve` for one problem."""
    arrays = (array[None] for array in (part.a, part.lower, part.upper, part.gradient))
    batch = Batch(part.K, part.ends, *arrays)
    steps, met = batch.improve(0, violation, max_steps, part.rule)
    part.steps += steps
    part.gradient[:] = batch.gradient[0]
    return met


@compiled
def _steps(
    K: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    ends: Indices,
    scan: _Scan,
    violation: float,
    flat: float,
    max_steps: int,
) -> int:
    g = scan.gradient
    i, j, step = 0, 0, 0.0
    for taken in range(max_steps + 1):
        # The last step's change to the gradient rides on the search for the next leaders.
        worst, start = 0.0, 0
        for group in range(len(ends)):
            scan.leaders[group], spread = _update_and_lead(K, scan, start, ends[group], i, j, step)
            worst, start = max(worst, spread), ends[group]
        if worst <= violation or taken == max_steps:
            return taken
        best, start = 0.0, 0
        for group in range(len(ends)):
            leader = scan.leaders[group]
            if leader >= 0:
                partner, gain = _partner(K, scan, start, ends[group], leader, flat)
                if gain > best:
                    i, j, best = leader, partner, gain
            start = ends[group]
        if best == 0.0:
            return taken
        curvature = max(np.float64(K[i, i]) + K[j, j] - 2.0 * K[i, j], flat)
        step = min(_OVERSHOOT * (g[i] - g[j]) / curvature, upper[i] - a[i], a[j] - lower[j])
        _move(a, lower, upper, scan, i, step)
        _move(a, lower, upper, scan, j, -step)
    return max_steps


@inlined
def _move(a: Floats, lower: Floats, upper: Floats, scan: _Scan, i: int, step: float) -> None:
    # What ends within rounding of a bound is put on it, or it would count as free.
    slack = 4 * EPS * (abs(a[i]) + abs(step))
    a[i] += step
    if step > 0 and a[i] >= upper[i] - slack:
        a[i] = upper[i]
    if step < 0 and a[i] <= lower[i] + slack:
        a[i] = lower[i]
    scan.no_rise[i] = _FAR if a[i] >= upper[i] else 0.0
    scan.no_fall[i] = _FAR if a[i] <= lower[i] else 0.0


@inlined
def _update_and_lead(
    K: Floats, scan: _Scan, start: int, end: int, i: int, j: int, step: float
) -> tuple[int, float]:
    """The variable with the largest gradient that may rise (or −1), and the group's violation."""
    g = scan.gradient
    high, low, offsets = splat(g, -_FAR), splat(g, _FAR), splat(g, 0)
    for k in range(start, end, lanes(g)):
        values = fma(load(K, j * len(K) + k) - load(K, i * len(K) + k), step, load(g, k))
        store(g, k, values)
        rising = values - load(scan.no_rise, k)
        offsets = if_greater(rising, high, k, offsets)
        high = maximum(rising, high)
        low = minimum(values + load(scan.no_fall, k), low)
    leader, top = _arg_max(high, offsets)
    return (leader if top > -0.5 * _FAR else -1), top + largest(0.0 - low)


@inlined
def _partner(K: Floats, scan: _Scan, start: int, end: int, i: int, flat: float) -> Any:
    g = scan.gradient
    best, offsets = splat(g, 0), splat(g, 0)
    top, own = splat(g, g[i]), splat(g, scan.diagonal[i])
    for k in range(start, end, lanes(g)):
        slope = maximum(top - load(g, k) - load(scan.no_fall, k), 0.0)
        curvature = fma(load(K, i * len(K) + k), -2.0, load(scan.diagonal, k) + own)
        gain = slope * slope * rough_reciprocal(maximum(curvature, flat))
        offsets = if_greater(gain, best, k, offsets)
        best = maximum(gain, best)
    return _arg_max(best, offsets)


@inlined
def _arg_max(values: Any, offsets: Any) -> Any:
    """Each lane holds its best value and the offset of the vector that it came from."""
    top = largest(values)
    return np.intp(largest(if_greater(top, values, -1.0, offsets + lane_numbers(values)))), top
