"""The `b` that minimise a sum of piecewise linear losses `Σ ℓ(r − b)`: a weighted order statistic.

Each row has a breakpoint at `r + ε`, above which the slope in `b` gains `−lower`, and one at
`r − ε`, below which it lacks `upper`. Rows in one place are sorted. Rows in shards are counted by
the leading bits of their breakpoints, a few more in each round, so that only histograms travel.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask
from dualfit.operators.dask import ShardedArray, reduced

# Costs on the two sides of an intercept that agree this well differ only by their summation.
_TIED = 1e-12
_BITS = (11, 11, 11, 11, 10, 10)
_SIGN = np.uint64(2**63)


def weighted_quantile(r: Floats, lower: Floats, upper: Floats, epsilon: float = 0.0) -> float:
    """The middle of those `b`, or their one finite end, or 0 if every `b` is as good."""
    if isinstance(r, ShardedArray):
        return _by_histograms(r, lower, upper, epsilon)
    points, costs = _breakpoints(r, lower, upper, epsilon)
    if not len(points):
        return 0.0
    order = np.argsort(points)
    behind, ahead = _slopes(np.maximum(-costs[order], 0.0), np.maximum(costs[order], 0.0))
    first, last = (np.argmax(passed(behind, ahead)) for passed in (_is_level, _is_rising))
    return float(points[order[first]] + points[order[max(first, last)]]) / 2


def _breakpoints(r: Floats, lower: Floats, upper: Floats, epsilon: float) -> tuple[Floats, Floats]:
    rises, falls = np.flatnonzero(lower), np.flatnonzero(upper)
    points = np.concatenate([r[rises] + epsilon, r[falls] - epsilon])
    return points, np.concatenate([lower[rises], upper[falls]])


def _slopes(rises: Floats, falls: Floats) -> tuple[Floats, Floats]:
    """Just above each breakpoint the slope is `behind − ahead`.

    The two sums run from opposite ends, so that a huge cost cannot swamp a small one.
    """
    return np.cumsum(rises), np.append(np.cumsum(falls[:0:-1])[::-1], 0.0)


def _is_level(behind: Floats, ahead: Floats) -> Mask:
    return behind >= ahead * (1 - _TIED)


def _is_rising(behind: Floats, ahead: Floats) -> Mask:
    return behind > ahead * (1 + _TIED)


def _by_histograms(r: Floats, lower: Floats, upper: Floats, epsilon: float) -> float:
    @cache
    def histogram(prefix: int, known: int, bits: int) -> Floats:
        return reduced(np.add, _histogram, r, lower, upper, epsilon, prefix, known, bits)

    ends = []
    for passed in (_is_level, _is_rising):
        prefix = known = 0
        for bits in _BITS:
            costs = histogram(prefix, known, bits)
            behind, ahead = (sums[1:-1] for sums in _slopes(*costs))
            used = np.flatnonzero(costs[:, 1:-1].any(axis=0))
            beyond = used[passed(behind[used], ahead[used])]
            prefix = prefix << bits | int(beyond[0] if len(beyond) else used[-1])
            known += bits
        key = np.uint64(prefix)
        ends.append((key ^ _SIGN if key & _SIGN else ~key).view(np.float64))
    return float(ends[0] + ends[1]) / 2


def _histogram(
    r: Floats, lower: Floats, upper: Floats, epsilon: float, prefix: int, known: int, bits: int
) -> Floats:
    """Both kinds of cost by the `bits` after `prefix`. The outer bins hold all other prefixes."""
    points, costs = _breakpoints(r, lower, upper, epsilon)
    raw = points.view(np.uint64)
    keys = np.where(raw & _SIGN, ~raw, raw | _SIGN) >> np.uint64(64 - known - bits)  # In order.
    start, count = np.uint64(prefix << bits), 1 << bits
    inside = np.minimum(keys - start, np.uint64(count)).astype(np.intp) + 1
    bins: Indices = np.where(keys < start, 0, inside)
    return np.array([np.bincount(bins, np.maximum(c, 0.0), count + 2) for c in (-costs, costs)])
