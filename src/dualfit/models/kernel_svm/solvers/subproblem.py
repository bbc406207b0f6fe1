"""The part of a `BoxQP` that an inner solver works on, with its kernel block in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.devices import HOST, on_device
from dualfit.core.stopping import StoppingRule
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.operators.gram.column_cache import combine, gather
from dualfit.operators.gram.protocol import Gram, capabilities
from dualfit.operators.simd.vectors import aligned, padded

# Values in the first memory. So few come from pages that the allocator has used before.
_FIRST_ROOM = 6_000_000

# Above this cost of a kernel value, copying one beats computing it again.
_WORTH_COPYING = 500


class Blocks:
    """Square blocks of `gram`, each written over the last, because fresh pages are slow to get."""

    def __init__(self, gram: Gram, largest: int) -> None:
        self._gram: Any = gram
        self._most = padded(largest, np.float32) ** 2
        self._memory: Floats = np.empty(0)

    def square(self, rows: Indices) -> Floats:
        """The rows are whole vectors."""
        gram, size = self._gram, len(rows) ** 2
        if not capabilities(gram).fills_in_place:
            return np.ascontiguousarray(gram.block(rows, rows).T)
        if len(self._memory) < size:
            # Blocks that have grown once will grow again, and untouched pages cost nothing.
            room = max(size, self._most if len(self._memory) else min(self._most, _FIRST_ROOM))
            self._memory = np.empty(0)  # The new one must not be made beside it.
            self._memory = aligned((room,), gram.dtype)
        if capabilities(gram).cost > _WORTH_COPYING:  # A regression has two variables for a row.
            distinct, places = np.unique(rows, return_inverse=True)
            if len(distinct) < 0.75 * len(rows):
                distinct = np.resize(distinct, padded(len(distinct), np.float32))
                block = self._memory[:size].reshape(len(rows), -1)
                gather(
                    np.ascontiguousarray(gram.block(distinct, distinct).T), places, places, block
                )
                return block
        return np.asarray(gram.block(rows, rows, self._memory[:size]).T)


class Subproblem:
    """The variables `chosen` (ascending) of `problem`, with the others held fixed.

    Each group is padded to whole vectors with variables whose box is the single point 0.
    `gradient` may be shifted by a constant per group; without the intercept it keeps more digits.
    The arguments may lie on the device of the problem's `Gram`; what is kept is on the host.
    """

    def __init__(
        self,
        problem: BoxQP,
        chosen: Indices,
        a: Floats,
        gradient: Floats,
        rule: StoppingRule,
        blocks: Blocks,
    ) -> None:
        device = capabilities(problem.gram).device if on_device(a) else HOST
        chosen = device.get(chosen)
        groups = np.split(chosen, np.searchsorted(chosen, problem.ends[:-1]))
        lengths = [padded(len(group), np.float32) for group in groups]
        slots = np.concatenate([np.resize(g, n) for g, n in zip(groups, lengths, strict=True)])
        self._real = np.concatenate(
            [np.arange(n) < len(g) for g, n in zip(groups, lengths, strict=True)]
        )
        slots = device.put(slots)
        self.K = blocks.square(device.get(problem.rows[slots]))
        self.ends = np.cumsum(lengths, dtype=np.intp)
        self.a, self.lower, self.upper, self.gradient = (
            np.where(self._real, device.get(values[slots]), 0.0)
            for values in (a, problem.lower, problem.upper, gradient)
        )
        self.rule = rule
        self.steps = 0

    @property
    def solution(self) -> Floats:
        """The values of the chosen variables."""
        return self.a[self._real]

    def shift(self, change: Floats) -> Floats:
        """`K @ change`, over the chosen variables."""
        moved, sums = change != 0, np.zeros(len(self.K))
        places = np.flatnonzero(self._real)[moved]
        combine(self.K, places, change[moved].astype(self.K.dtype), 0, len(sums), sums)
        return sums[self._real]
