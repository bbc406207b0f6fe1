"""Sequential minimal optimisation of a `BoxQP` whose kernel block is in memory.

A step raises the variable `i` with the largest gradient and lowers the `j` of its group that
gains most, `(gᵢ − gⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ)`: the second-order selection of Fan, Chen and Lin,
"Working set selection using second order information for training SVM" (2005).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Indices, Working, Working2D
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.problem import TOTAL_ROUNDING
from dualfit.models.kernel_svm.solvers.subproblem import Subproblem
from dualfit.operators.gram.column_cache import combine, gather
from dualfit.operators.simd.jit import ZERO, compiled, inlined
from dualfit.operators.simd.vectors import (
    CACHE_LINE,
    STRIPS,
    VECTOR_BYTES,
    aligned,
    fma,
    if_greater,
    lane_numbers,
    lanes,
    largest,
    load_strip,
    maximum,
    minimum,
    padded,
    prefetch,
    rough_reciprocal,
    store,
    zero_strip,
)

# Stands for infinity, and leaves room to be added to itself in float32.
_FAR = 1e37
# Going this far past each pair's optimum, as in successive over-relaxation, saves a third of the
# steps. Any factor below 2 still gains.
_OVERSHOOT = 1.4
# In groups of no more variables than this, as many first steps take the smaller factor.
_FEW_VARIABLES, _SMALL_OVERSHOOT = 32, 1.1
# Variables scanned in one compiled call, which then lasts about 50 ms.
_SCAN_PER_CALL = 5e7
# A step costs as much as scanning this many more variables.
_STEP_OVERHEAD = 200
# Variables scanned between two looks for a smaller block, so that looking costs little.
_SCAN_PER_LOOK = 1.5e6
# And steps for each variable, because a smaller block takes as long to copy as many steps.
_STEPS_PER_LOOK = 1 / 32
# A block is worth copying at this fraction of the size, and serves to cut the violation this much.
_SHRUNK, _SHRUNK_GAIN = 0.45, 0.03
# It holds the variables that are in a pair with this fraction of the worst violation. Up to a half,
# that includes every free one.
_NEAR = 0.42
# The rows of a block of this size come from main memory, and are asked for so many values ahead.
_UNCACHED, _AHEAD = 2000, 1024


class Scan(NamedTuple):
    """What the vector loops read, in the block's precision.

    `no_rise` and `no_fall` are `_FAR` for a variable at that end of its box, and 0 elsewhere.
    """

    gradient: Working
    diagonal: Working
    no_rise: Working
    no_fall: Working
    leaders: Indices


class Box(NamedTuple):
    """The variables and their bounds. Each group fills whole vectors, up to its entry in `ends`."""

    a: Floats
    lower: Floats
    upper: Floats
    ends: Indices


class Descent:
    """SMO on the block `K`. It changes `box.a` in place, and keeps the gradient in `scan`."""

    def __init__(self, K: Floats, box: Box, gradient: Floats) -> None:
        self.K, self.box = K, box
        own, diagonal, no_rise, no_fall = aligned((4, len(K)), K.dtype)
        own[:], diagonal[:] = gradient, K.diagonal()
        no_rise[:], no_fall[:] = _FAR * (box.a >= box.upper), _FAR * (box.a <= box.lower)
        self.scan = Scan(own, diagonal, no_rise, no_fall, np.empty(len(box.ends), np.intp))
        # Curvature below the block's rounding error is noise; it also stands in for a negative one.
        self.flat = float(np.finfo(K.dtype).eps * (np.abs(diagonal).max() or 1.0))
        # The steps in one compiled call.
        cost = len(K) + _STEP_OVERHEAD
        self.call_steps = int(
            min(max(len(K) * _STEPS_PER_LOOK, _SCAN_PER_LOOK / cost), _SCAN_PER_CALL / cost)
        )

    def improve(self, violation: float, max_steps: int, rule: StoppingRule) -> tuple[int, bool]:
        """Step until no pair's gradients differ by more than `violation`.

        Returns the number of steps, and False if `max_steps` or the time ran out first.
        """
        steps, met = 0, False
        while not met and steps < max_steps and not rule.out_of_time:
            allowed = min(max_steps - steps, self.call_steps)
            taken = take_steps(self.K, self.box, self.scan, violation, self.flat, allowed)
            steps, met = steps + taken, taken < allowed
            if not met and steps < max_steps:
                steps += self.improve_unsettled(violation, max_steps - steps, rule)
        return steps, met

    def improve_unsettled(self, violation: float, max_steps: int, rule: StoppingRule) -> int:
        """If few variables are part of a badly violating pair, step on a block of those alone."""
        K, (a, lower, upper, ends), (g, _, no_rise, no_fall, _) = self.K, self.box, self.scan
        if len(ends) > 1:
            return 0
        rising, falling = g - no_rise, g + no_fall
        high, low = rising.max(), falling.min()
        nearness = np.maximum(rising - low, high - falling)
        size = padded(int(np.count_nonzero(nearness > _NEAR * (high - low))), K.dtype)
        if not 0 < size <= _SHRUNK * len(K):
            return 0
        kept = np.sort(np.argpartition(-nearness, size)[:size])
        block = aligned((size, size), K.dtype)
        gather(K, kept, kept, block)
        part = Descent(block, Box(a[kept], lower[kept], upper[kept], np.array([size])), g[kept])
        steps, _ = part.improve(max(0.8 * violation, _SHRUNK_GAIN * (high - low)), max_steps, rule)
        change, shift = part.box.a - a[kept], np.zeros(len(K))
        combine(K, kept[change != 0], change[change != 0].astype(K.dtype), 0, len(K), shift)
        g -= shift
        a[kept], no_rise[kept], no_fall[kept] = part.box.a, part.scan.no_rise, part.scan.no_fall
        return steps


def smo(part: Subproblem, violation: float, max_steps: int) -> bool:
    """`Descent.improve` for a working set."""
    descent = Descent(part.K, Box(part.a, part.lower, part.upper, part.ends), part.gradient)
    steps, met = descent.improve(violation, max_steps, part.rule)
    part.steps += steps
    part.gradient[:] = descent.scan.gradient
    return met


@compiled
def take_steps(
    K: Working2D, box: Box, scan: Scan, violation: float, flat: float, max_steps: int
) -> int:
    """Returns the number of steps, which is below `max_steps` only if `violation` is met."""
    a, lower, upper, ends = box
    g = scan.gradient
    i, j, step = ZERO, ZERO, 0.0
    few = ends[len(ends) - 1] <= _FEW_VARIABLES * len(ends)
    for taken in range(max_steps + 1):
        # The last step's change to the gradient rides on the search for the next leaders.
        worst, start = 0.0, ZERO
        for group in range(len(ends)):
            scan.leaders[group], own = _update_and_lead(K, scan, start, ends[group], i, j, step)
            worst, start = max(worst, own), ends[group]
        if worst <= violation or taken == max_steps:
            return taken
        best, start = 0.0, ZERO
        for group in range(len(ends)):
            leader = scan.leaders[group]
            if leader >= 0:
                partner, gain = _partner(K, scan, start, ends[group], leader, flat)
                if gain > best:
                    i, j, best = leader, partner, gain
            start = ends[group]
        if best == 0.0:
            return taken
        _fetch(K, j, ZERO, _AHEAD)
        curvature = max(np.float64(K[i, i]) + K[j, j] - 2.0 * K[i, j], flat)
        overshoot = _SMALL_OVERSHOOT if few and taken < _FEW_VARIABLES else _OVERSHOOT
        step = min(overshoot * (g[i] - g[j]) / curvature, upper[i] - a[i], a[j] - lower[j])
        _move(a, lower, upper, scan, i, step)
        _move(a, lower, upper, scan, j, -step)
    return max_steps


@inlined
def _move(a: Floats, lower: Floats, upper: Floats, scan: Scan, i: int, step: float) -> None:
    # What ends within rounding of a bound is put on it, or it would count as free.
    slack = 4 * EPS * (abs(a[i]) + abs(step))
    a[i] += step
    if step > 0 and a[i] >= upper[i] - slack:
        a[i] = upper[i]
    if step < 0 and a[i] <= lower[i] + slack:
        a[i] = lower[i]
    mark_bounds(a, lower, upper, scan, i, 0.0)


@inlined
def mark_bounds(a: Floats, lower: Floats, upper: Floats, scan: Scan, i: int, slack: float) -> None:
    scan.no_rise[i] = _FAR if a[i] >= upper[i] - slack else 0.0
    scan.no_fall[i] = _FAR if a[i] <= lower[i] + slack else 0.0


@inlined
def middle_gradient(K: Floats, box: Box, scan: Scan) -> float:
    """The intercept of a solved problem of one group: midway between its extreme gradients.

    A variable that only the rounding of the group's total keeps off its bound would pin the
    intercept to one end of its interval, so it is marked as being on that bound.
    """
    a, lower, upper, _ = box
    size = 0.0
    for i in range(len(a)):
        size += abs(a[i])
    for i in range(len(a)):
        mark_bounds(a, lower, upper, scan, i, TOTAL_ROUNDING * size)
    leader, violation = _update_and_lead(K, scan, 0, len(K), 0, 0, 0.0)
    if leader < 0:
        return -1.0  # Nothing can rise, as in a fold that holds only the negative class.
    return float(scan.gradient[leader] - (violation / 2 if violation > -0.5 * _FAR else 0.0))


@inlined
def _update_and_lead(
    K: Floats, scan: Scan, start: int, end: int, i: int, j: int, step: float
) -> tuple[int, float]:
    """The variable with the largest gradient that may rise (or −1), and the group's violation."""
    g = scan.gradient
    high, low, offsets = zero_strip(g) - _FAR, zero_strip(g) + _FAR, zero_strip(g)
    for k in range(start, end, lanes(g) // STRIPS):
        _fetch(K, j, k + _AHEAD, lanes(g) // STRIPS)
        values = fma(
            load_strip(K, j * len(K) + k) - load_strip(K, i * len(K) + k), step, load_strip(g, k)
        )
        store(g, k, values)
        rising = values - load_strip(scan.no_rise, k)
        offsets = if_greater(rising, high, k, offsets)
        high = maximum(rising, high)
        low = minimum(values + load_strip(scan.no_fall, k), low)
    leader, top = _arg_max(high, offsets)
    return (leader if top > -0.5 * _FAR else -1), top + largest(0.0 - low)


@inlined
def _partner(K: Floats, scan: Scan, start: int, end: int, i: int, flat: float) -> Any:
    g = scan.gradient
    _fetch(K, i, start, _AHEAD)
    best, offsets = zero_strip(g), zero_strip(g)
    top, own = zero_strip(g) + g[i], zero_strip(g) + scan.diagonal[i]
    for k in range(start, end, lanes(g) // STRIPS):
        _fetch(K, i, k + _AHEAD, lanes(g) // STRIPS)
        slope = maximum(top - load_strip(g, k) - load_strip(scan.no_fall, k), 0.0)
        curvature = fma(load_strip(K, i * len(K) + k), -2.0, load_strip(scan.diagonal, k) + own)
        gain = slope * slope * rough_reciprocal(maximum(curvature, flat))
        offsets = if_greater(gain, best, k, offsets)
        best = maximum(gain, best)
    return _arg_max(best, offsets)


@inlined
def _fetch(K: Floats, row: int, start: int, count: int) -> None:
    if len(K) >= _UNCACHED:
        for k in range(0, count, lanes(K) * CACHE_LINE // VECTOR_BYTES):
            prefetch(K, row * len(K) + start + k)


@inlined
def _arg_max(values: Any, offsets: Any) -> Any:
    """Each lane holds its best value and the offset of the vector that it came from."""
    top = largest(values)
    return np.intp(largest(if_greater(top, values, -1.0, offsets + lane_numbers(values)))), top
