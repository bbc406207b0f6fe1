"""The part of a `BoxQP` that an inner solver works on, with its kernel block in memory."""

from __future__ import annotations

import numpy as np

from dualfit.arrays import Floats, Indices
from dualfit.compute.simd import padded
from dualfit.problems import BoxQP
from dualfit.stopping import StoppingRule


class Subproblem:
    """The variables `chosen` (ascending) of `problem`, with the others held fixed.

    Each group is padded to whole vectors with variables whose box is the single point 0.
    `gradient` may be shifted by a constant per group; without the intercept it keeps more digits.
    """

    def __init__(
        self, problem: BoxQP, chosen: Indices, a: Floats, gradient: Floats, rule: StoppingRule
    ) -> None:
        groups = np.split(chosen, np.searchsorted(chosen, problem.ends[:-1]))
        lengths = [padded(len(group), np.float32) for group in groups]
        slots = np.concatenate([np.resize(g, n) for g, n in zip(groups, lengths, strict=True)])
        self._real = np.concatenate(
            [np.arange(n) < len(g) for g, n in zip(groups, lengths, strict=True)]
        )
        rows = problem.rows[slots]
        self.K = np.ascontiguousarray(problem.gram.block(rows, rows).T)
        self.ends = np.cumsum(lengths, dtype=np.intp)
        self.a, self.lower, self.upper, self.gradient = (
            np.where(self._real, values[slots], 0.0)
            for values in (a, problem.lower, problem.upper, gradient)
        )
        self.rule = rule
        self.steps = 0

    @property
    def solution(self) -> Floats:
        """The values of the chosen variables."""
        return self.a[self._real]
