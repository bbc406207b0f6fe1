"""Newton steps on the free variables of a `BoxQP`, for blocks on which SMO crawls.

A *basis* of variables moves while the others stay put. Each pivot solves

    K_BB d + b = g_B,      Σ d = 0 in each group

with an updated Cholesky factor and follows `d` to the optimum or to the first bound. A variable
that hits a bound leaves the basis; at an optimum the worst violator enters. The number of pivots
hardly depends on the conditioning of `K`. Scheinberg, "An efficient implementation of an active
set method for SVMs" (2006).

The factor is of `H = K + shift` within each group, which equals `K` on `Σ d = 0` and is definite
wherever `K` is definite on that plane. A dependent variable gets a tiny pivot, so that `d` becomes
a long step along the flat direction, which a bound cuts short.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import EPS, Floats, Floats2D, Indices
from dualfit.linalg.cholesky_updates import backward, forward, inner, remove_row
from dualfit.models.kernel_svm.solvers.subproblem import Subproblem
from dualfit.operators.simd.jit import compiled, inlined
from dualfit.operators.simd.vectors import fma, lanes, load, store

# Multiplications in one compiled call, which then lasts about 50 ms.
_WORK_PER_CALL = 1e8
# A pivot below this fraction of its diagonal entry is rounding error.
_DEPENDENT = 8 * EPS
_OUTSIDE, _IN_BASIS, _REFUSED = range(3)
_SIZE, _SEEDED, _SETTLED, _FINISHED = range(4)


class _Basis(NamedTuple):
    """`factor` is lower triangular. `marks` holds the four counters and flags named above."""

    factor: Floats2D
    members: Indices
    standing: Indices
    group: Indices
    marks: Indices
    direction: Floats
    normals: Floats2D
    image: Floats
    shift: float


def active_set(part: Subproblem, violation: float, max_pivots: int) -> None:
    """Improve a float64 `part` in place until no gradient is `violation` from its intercept."""
    size, groups = len(part.K), len(part.ends)
    basis = _Basis(
        factor=np.empty((size, size)),
        members=np.zeros(size, np.intp),
        standing=np.zeros(size, np.intp),
        group=np.searchsorted(part.ends, np.arange(size), side="right"),
        marks=np.zeros(4, np.intp),
        direction=np.zeros(size),
        normals=np.zeros((groups, size)),
        image=np.zeros(size),
        shift=float(np.median(part.K.diagonal()) or part.K.diagonal().max() or 1.0),
    )
    while max_pivots > 0 and not basis.marks[_FINISHED] and not part.rule.out_of_time:
        box = (part.a, part.lower, part.upper)
        taken = _pivots(part.K, part.gradient, *box, basis, violation, max_pivots)
        part.steps += taken
        max_pivots -= taken


@compiled
def _pivots(
    K: Floats2D,
    g: Floats,
    a: Floats,
    lower: Floats,
    upper: Floats,
    basis: _Basis,
    violation: float,
    max_pivots: int,
) -> int:
    marks, work, taken = basis.marks, 0.0, 0
    # Start from those free variables that are independent of the ones before them.
    while marks[_SEEDED] < len(a) and work < _WORK_PER_CALL:
        i = marks[_SEEDED]
        marks[_SEEDED] += 1
        if lower[i] < a[i] < upper[i]:
            work += marks[_SIZE] ** 2
            if not _append(K, basis, i):
                marks[_SIZE] -= 1
                basis.standing[i] = _OUTSIDE
    while taken < max_pivots and work < _WORK_PER_CALL:
        entered = -1
        if marks[_SETTLED]:
            entered = _worst_violator(g, a, lower, upper, basis, violation)
            if entered < 0:
                marks[_FINISHED] = 1
                break
            _append(K, basis, entered)
        _newton_direction(g, basis)
        step, blocker = _follow(K, g, a, lower, upper, basis)
        marks[_SETTLED] = blocker < 0
        if blocker >= 0:
            leaving = basis.members[blocker]
            _remove(basis, blocker)
            if leaving == entered and step == 0:  # Its violation was rounding error.
                basis.standing[leaving] = _REFUSED
        taken += 1
        work += (marks[_SIZE] + 8) * (len(a) + 3 * marks[_SIZE])
    return taken


@inlined
def _append(K: Floats, basis: _Basis, i: int) -> bool:
    """Add variable `i`, and say whether it is independent of the others."""
    L, size = basis.factor, basis.marks[_SIZE]
    for k in range(size):
        j = basis.members[k]
        L[size, k] = K[i, j] + (basis.shift if basis.group[i] == basis.group[j] else 0.0)
    forward(L, size, L, size * len(L))
    own = abs(K[i, i]) + basis.shift
    pivot = own - inner(L, size * len(L), L, size * len(L), size)
    L[size, size] = math.sqrt(max(pivot, _DEPENDENT * own))
    basis.members[size], basis.standing[i] = i, _IN_BASIS
    basis.marks[_SIZE] += 1
    # A seed must be clearly independent: each weak pivot would spoil all the later ones.
    return bool(pivot > 1e6 * _DEPENDENT * own)


@inlined
def _remove(basis: _Basis, position: int) -> None:
    remove_row(basis.factor, basis.marks[_SIZE], position, basis.direction, basis.image)
    basis.standing[basis.members[position]] = _OUTSIDE
    basis.marks[_SIZE] -= 1
    for row in range(position, basis.marks[_SIZE]):
        basis.members[row] = basis.members[row + 1]


@inlined
def _group_mean(values: Floats, basis: _Basis, group: int, by_member: bool) -> float:
    """The mean over the basis variables of one group; NaN if it has none."""
    result, count = 0.0, 0
    for k in range(basis.marks[_SIZE]):
        if basis.group[basis.members[k]] == group:
            result += values[basis.members[k] if by_member else k]
            count += 1
    return result / count


@inlined
def _newton_direction(g: Floats, basis: _Basis) -> None:
    """`d = L⁻ᵀ P L⁻¹ g`, where `P` projects out `L⁻¹` of each group's indicator."""
    L, d, normals, size = basis.factor, basis.direction, basis.normals, basis.marks[_SIZE]
    for group in range(len(normals)):
        intercept = _group_mean(g, basis, group, True)
        for k in range(size):
            inside = basis.group[basis.members[k]] == group
            normals[group, k] = 1.0 if inside else 0.0
            if inside:
                d[k] = g[basis.members[k]] - intercept
    forward(L, size, d, 0)
    for group in range(len(normals)):
        forward(L, size, normals, group * len(L))
        for earlier in range(group):
            _project_out(normals, earlier * len(L), normals, group * len(L), size)
        _project_out(normals, group * len(L), d, 0, size)
    backward(L, size, d)
    for group in range(len(normals)):  # Rounding must not leak into the totals.
        mean = _group_mean(d, basis, group, False)
        for k in range(size):
            if basis.group[basis.members[k]] == group:
                d[k] -= mean


@inlined
def _project_out(u: Floats, u_start: int, v: Floats, v_start: int, length: int) -> None:
    square = inner(u, u_start, u, u_start, length)
    if square > 0:
        projection = inner(u, u_start, v, v_start, length) / square
        for k in range(length):
            v.flat[v_start + k] -= projection * u.flat[u_start + k]


@inlined
def _follow(
    K: Floats, g: Floats, a: Floats, lower: Floats, upper: Floats, basis: _Basis
) -> tuple[float, int]:
    """An exact line search. Returns the step, and the basis position that blocked it or −1."""
    d, Kd, members, size = basis.direction, basis.image, basis.members, basis.marks[_SIZE]
    for i in range(len(a)):
        Kd[i] = 0.0
    for k in range(size):
        for i in range(0, len(a), lanes(K)):
            store(Kd, i, fma(load(K, members[k] * len(K) + i), d[k], load(Kd, i)))
    slope = curvature = 0.0
    for k in range(size):
        slope += d[k] * g[members[k]]
        curvature += d[k] * Kd[members[k]]
    if not slope > 0:
        return 0.0, -1
    step, blocker = slope / curvature if curvature > 0 else math.inf, -1
    for k in range(size):
        i = members[k]
        if d[k] != 0:
            room = ((upper[i] if d[k] > 0 else lower[i]) - a[i]) / d[k]
            if room < step:
                step, blocker = room, k
    for k in range(size):
        i = members[k]
        a[i] = min(max(a[i] + step * d[k], lower[i]), upper[i])
        if k == blocker:
            a[i] = upper[i] if d[k] > 0 else lower[i]
    for i in range(len(a)):
        g[i] -= step * Kd[i]
    return step, blocker


@inlined
def _worst_violator(
    g: Floats, a: Floats, lower: Floats, upper: Floats, basis: _Basis, violation: float
) -> int:
    worst, choice = violation, -1
    for group in range(len(basis.normals)):
        intercept = _group_mean(g, basis, group, True)
        if math.isnan(intercept):  # Nothing pins it yet: measure from the lowest that may fall.
            intercept = math.inf
            for i in range(len(a)):
                if basis.group[i] == group and a[i] > lower[i]:
                    intercept = min(intercept, g[i])
        for i in range(len(a)):
            if basis.group[i] == group and basis.standing[i] == _OUTSIDE:
                r = g[i] - intercept
                if abs(r) > worst and (a[i] < upper[i] if r > 0 else a[i] > lower[i]):
                    worst, choice = abs(r), i
    return choice
