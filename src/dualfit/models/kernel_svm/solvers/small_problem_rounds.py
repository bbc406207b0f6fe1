"""Rounds of a classifier whose working set only grows, in compiled code.

A round admits a few dozen violators and computes their kernel columns. SMO then works on the block
of all those admitted, and the columns carry its steps to the other variables, which stay at 0. So
most rows beyond the margin never get a column, and none gets it twice. SMO needs each group of
variables in one piece, so a problem of two groups admits them all at the start.
"""

from __future__ import annotations

from typing import Annotated, NamedTuple

from dualfit.core.arrays import EPS, Floats, Floats2D, Indices, Working2D
from dualfit.models.kernel_svm.solvers.kkt_violations import Group, intercept
from dualfit.models.kernel_svm.solvers.smo import Box, Scan, mark_bounds
from dualfit.operators.gram.column_cache import combine
from dualfit.operators.simd.jit import ZERO, inlined, pasted
from dualfit.operators.simd.loop import Loop, sweep_all
from dualfit.operators.simd.vectors import item, lanes, store

# A round admits this many variables, or this fraction of those admitted before if that is more.
_FEWEST, _GROWTH = 24, 0.25
# Rows this near the margin come in with the violators, because they soon may be among them.
_NEAR = 0.02


class SmallProblem(NamedTuple):
    """An entry per variable. `lengths` are `BoxQP`'s, and `errors` float32's `value_errors`."""

    rows: Indices
    targets: Floats
    lower: Floats
    upper: Floats
    lengths: Floats
    errors: Floats
    a: Floats
    gradient: Floats


class Work(NamedTuple):
    """Memory for the largest problem.

    `K[j]` is the column of variable `members[j]`, and `sums` is `Ka`. `block`, `box` and `scan` are
    SMO's, in the order of `members`; `places` is the inverse of that order, or −1. Columns are read
    from the whole kernel matrix, if that is `stored`.
    """

    K: Working2D
    block: Working2D
    box: Box
    scan: Scan
    members: Indices
    places: Indices
    found: Indices
    rows: Indices
    columns: Indices
    weights: Working2D
    amounts: Floats2D
    sums: Floats2D
    mirrored: Floats2D
    error_bounds: Floats
    stored: Annotated[Floats, "2d", "read-only"]


@inlined
def begin(p: SmallProblem, work: Work, loop: Loop) -> float:
    """Start with no variable admitted. Returns the greatest of the `lengths`."""
    longest = 0.0
    for i in range(len(work.places)):
        work.places[i], work.members[i], work.sums[0, i] = -1, 0, 0.0
    for i in range(len(p.a)):
        p.gradient[i], longest = p.targets[i], max(longest, p.lengths[i])
    for i in range(len(loop.scratch.norms)):
        loop.scratch.norms[i] = -1.0
    return longest


@inlined
def make_feasible(group: Group, total: float) -> None:
    """Move into the box, and then one variable after another until they have that total."""
    a, excess, size = group.a, -total, 0.0
    for i in range(len(a)):
        a[i] = min(max(a[i], group.lower[i]), group.upper[i])
        excess, size = excess + a[i], size + abs(a[i])
    # Each zero that moves costs a column, so those come last.
    for zeros in range(2):
        for i in range(len(a)):
            if abs(excess) > 8 * EPS * max(size, abs(total)) and (zeros or a[i] != 0):
                moved = min(max(a[i] - excess, group.lower[i]), group.upper[i])
                excess, a[i] = excess + (moved - a[i]), moved


@inlined
def nominate_start(p: SmallProblem, work: Work, first: int, last: int) -> int:
    """Put a group's first members in `found`. Returns their number."""
    count, several = 0, len(work.box.ends) > 1
    for i in range(first, last):
        work.found[count] = i
        count += (p.a[i] != 0) | (several & (p.lower[i] < p.upper[i]))
    return count


@inlined
def nominate(p: SmallProblem, work: Work, b: float, admitted: int) -> tuple[int, float]:
    """Put the worst outsider of each stretch of variables in `found`, which scatters the choice.

    Returns their number, and how far the worst of all lies inside the margin.
    """
    parts, count, worst = max(_FEWEST, int(_GROWTH * admitted) // 6 * 6), 0, 0.0
    for part in range(parts):
        best, choice = -_NEAR, -1
        for i in range(len(p.a) * part // parts, len(p.a) * (part + 1) // parts):
            inside = item(p.targets, i) * (item(p.gradient, i) - b)
            if inside > best and item(work.places, i) < 0 and p.lower[i] < p.upper[i]:
                best, choice = inside, i
        if choice >= 0:
            work.found[count], count, worst = choice, count + 1, max(worst, best)
    return count, worst


@pasted
def admit(p: SmallProblem, work: Work, loop: Loop, admitted: int, count: int) -> None:
    """The variables `found` become members. Their values are SMO's until `propagate`."""
    for j in range(count):
        work.members[admitted + j], work.columns[j] = work.found[j], p.rows[work.found[j]]
        work.rows[j] = work.places[work.found[j]] = admitted + j
    columns, places, nothing = work.columns[:count], work.rows[:count], work.sums[:0]
    if len(work.stored):
        for i in range(len(p.a) + -len(p.a) % lanes(work.K)):
            row = item(p.rows, min(i, len(p.a) - 1)) * len(work.stored)
            for j in range(count):
                work.K[admitted + j, i] = item(work.stored, row + item(columns, j))
    elif count:
        sweep_all(loop, p.rows, columns, work.weights[:0], nothing, nothing, work.K, places)
    _widen(p, work, admitted, admitted + count)


@inlined
def _widen(p: SmallProblem, work: Work, old: int, new: int) -> None:
    """Extend SMO's problem to `new` members, padded with variables that cannot move."""
    (a, lower, upper, ends), scan, stride = work.box, work.scan, len(work.K)
    ends[len(ends) - 1] = end = new + -new % lanes(work.K)
    for j in range(old, end):
        i, real = work.members[j], j < new
        lower[j], upper[j] = p.lower[i] if real else 0.0, p.upper[i] if real else 0.0
        a[j] = 0.0
        if real:
            a[j], p.a[i] = p.a[i], 0.0
        scan.gradient[j], scan.diagonal[j] = p.gradient[i], work.K[j, i] if real else 0.0
        mark_bounds(a, lower, upper, scan, j, 0.0)
    for j in range(new):
        for k in range(old if j < old else 0, end):
            store(work.block, j * stride + k, item(work.K, j * stride + item(work.members, k)))


@pasted
def propagate(p: SmallProblem, work: Work, admitted: int, b: Floats) -> None:
    """Carry SMO's steps to the whole problem, and find the intercepts of those admitted."""
    (a, lower, upper, ends), moved = work.box, 0
    for j in range(admitted):
        i = work.members[j]
        if work.places[i] == j:  # Not the padding between two groups.
            work.found[moved], work.weights[0, moved] = j, a[j] - p.a[i]
            moved, p.a[i] = moved + (a[j] != p.a[i]), a[j]
    add_columns(p, work, moved)
    own, first = work.error_bounds, ZERO
    for j in range(admitted):
        work.scan.gradient[j] = own[j] = p.gradient[work.members[j]]
    for h in range(len(b)):
        s = slice(first, min(ends[h], admitted))
        b[h], first = intercept(Group(a[s], lower[s], upper[s], own[s]), 0.0, work.found), ends[h]


@pasted
def add_columns(p: SmallProblem, work: Work, count: int) -> None:
    """Add `weights` times the columns `found` to `sums`, and take the gradient from that."""
    end = len(p.a) + -len(p.a) % lanes(work.K)
    combine(work.K, work.found[:count], work.weights[0], ZERO, end, work.sums[0])
    for i in range(len(p.a)):
        store(p.gradient, i, item(p.targets, i) - item(work.sums, i))
