"""How far a point of a `BoxQP` is from optimal, in compiled loops that solvers can afford often.

Solvers steer by these and propose their intercepts. Certificates come from `BoxQP` alone.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.operators.simd.jit import compiled, inlined
from dualfit.operators.simd.vectors import item

# What underflow in float32 can add to a product's error, with room for any number of terms.
_UNDERFLOW = 1e-25


class Group(NamedTuple):
    """The variables that share an intercept: their values, box and gradient."""

    a: Floats
    lower: Floats
    upper: Floats
    gradient: Floats


def groups_of(problem: BoxQP, a: Floats, gradient: Floats) -> list[Group]:
    return [Group(a[g], problem.lower[g], problem.upper[g], gradient[g]) for g in problem.groups]


def intercepts(problem: BoxQP, a: Floats, gradient: Floats, slack: float = 0.0) -> Floats:
    scratch = np.empty(len(a), np.intp)
    return np.array([intercept(group, slack, scratch) for group in groups_of(problem, a, gradient)])


@compiled
def intercept(group: Group, slack: float, candidates: Indices) -> float:
    """The `b` that minimises the primal, where a variable within `slack` of a bound is on it.

    It is `weighted_quantile` for compiled callers, by Hoare's selection. `candidates` is scratch.
    """
    g, highest, lowest = group.gradient, -math.inf, math.inf
    for i in range(len(g)):
        up, down = _room(group, i, slack)
        highest = max(highest, item(g, i) if up > 0 else -math.inf)
        lowest = min(lowest, item(g, i) if down > 0 else math.inf)
    if highest <= lowest:  # The gap is 0 all the way between them: take the middle.
        if highest == -math.inf:
            return lowest if lowest < math.inf else 0.0
        return (highest + lowest) / 2 if lowest < math.inf else highest
    count = 0
    for i in range(len(g)):
        candidates[count] = i
        count += (lowest <= item(g, i)) & (item(g, i) <= highest)
    # The two sums run from opposite ends, so that a huge C cannot swamp a small multiplier.
    best, above, below = highest, 0.0, 0.0
    while count > 0:
        pivot, ups, level, downs = g[candidates[count // 2]], above, 0.0, below
        for k in range(count):
            i = item(candidates, k)
            up, down = _room(group, i, slack)
            ups += up if item(g, i) > pivot else 0.0
            level += up if item(g, i) == pivot else 0.0
            downs += down if item(g, i) <= pivot else 0.0
        lower = downs >= ups
        if lower:
            best, above = pivot, ups + level
        else:
            below = downs
        left = 0
        for k in range(count):
            candidates[left] = i = item(candidates, k)
            left += item(g, i) < pivot if lower else item(g, i) > pivot
        count = left
    return float(best)


@inlined
def _room(group: Group, i: int, slack: float) -> tuple[float, float]:
    """How far variable `i` may rise and fall."""
    up, down = item(group.upper, i) - item(group.a, i), item(group.a, i) - item(group.lower, i)
    return (up if up > slack else 0.0), (down if down > slack else 0.0)


@inlined
def gap_term(group: Group, i: int, r: float, noise: float) -> float:
    """Variable `i`'s term in the gap at the residual `r`, at its worst within `noise`."""
    up, down = _room(group, i, 0.0)
    return (0.0 if r + noise <= 0 else up * (r + noise)) + (
        0.0 if noise - r <= 0 else down * (noise - r)
    )


@compiled
def violations(
    group: Group, b: float, residuals: Floats, rise: Floats, fall: Floats
) -> tuple[float, float]:
    """Fill in the residuals, and the gain per unit from raising and from lowering each variable,
    which is −∞ at that bound. Returns the gap, and the largest gain from moving a pair."""
    gap, high, low = 0.0, -math.inf, -math.inf
    for i in range(len(residuals)):
        up, down = _room(group, i, 0.0)
        residuals[i] = r = item(group.gradient, i) - b
        rise[i], fall[i] = (r if up > 0 else -math.inf), (-r if down > 0 else -math.inf)
        gap += gap_term(group, i, r, 0.0)
        high, low = max(high, item(rise, i)), max(low, item(fall, i))
    return gap, high + low


@compiled
def bound_float32_errors(a: Floats, errors: Floats, error_bounds: Floats) -> None:
    """Bound the error of a float32 `Ka`, given the `value_errors` of the variables' rows."""
    size, weighted = 0.0, _UNDERFLOW
    for i in range(len(a)):
        if item(a, i) != 0:
            size, weighted = size + abs(item(a, i)), weighted + abs(item(a, i)) * item(errors, i)
    for i in range(len(a)):
        error_bounds[i] = item(errors, i) * size + weighted


@compiled
def possible_violators(group: Group, b: float, error_bounds: Floats, found: Indices) -> int:
    """List the variables that may add to the gap, if each gradient may be off by its bound.

    A bound of 0 stands for an exact gradient. Returns how many were `found`.
    """
    count = 0
    for i in range(len(error_bounds)):
        found[count] = i
        term = gap_term(group, i, item(group.gradient, i) - b, item(error_bounds, i))
        count += (item(error_bounds, i) != 0) & (term != 0)
    return count
