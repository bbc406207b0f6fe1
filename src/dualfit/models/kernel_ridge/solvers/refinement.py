"""Iterative refinement of kernel ridge regression's linear systems, many columns at a time.

A round computes the true residuals in float64, whose squares are the gaps, and lets conjugate
gradients find a correction with whatever products and preconditioner it is given. So those may be
rough, and the answer is still the exact problem's: Carson and Higham, "Accelerating the solution of
linear systems by iterative refinement in three precisions" (2018).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.certificate import Bounds
from dualfit.core.devices import to_host
from dualfit.core.stopping import StallDetector, StoppingRule
from dualfit.linalg.conjugate_gradients import (
    AnySystem,
    ConjugateGradients,
    Preconditioner,
    SmoothedGradients,
    column_dots,
)


class Refinement(ABC):
    """A subclass holds the solution, and says how far each column must go."""

    rule: StoppingRule
    steps = 0
    gradients: type[ConjugateGradients] = ConjugateGradients

    @abstractmethod
    def unfinished(self) -> dict[int, float]:
        """The gap of each column that falls short."""

    @abstractmethod
    def residuals(self, columns: Indices) -> Floats: ...

    @abstractmethod
    def aims(self, columns: Indices, z: Floats, before: Floats, after: Floats) -> Floats:
        """The squared residuals that would do, given those `before` and `after` a correction.

        The three matrices lie on the system's device.
        """

    @abstractmethod
    def correct(self, columns: Indices, z: Floats) -> None: ...

    def refine(
        self,
        system: AnySystem,
        preconditioner: Callable[[AnySystem], Preconditioner],
        reach: float,
        patience: int,
        most: float,
    ) -> float:
        """Take at `most` so many steps, and return the least curvature that they met.

        A round ends once it has shrunk the residuals by `reach`, or after `patience` steps without
        progress. A column gets another round only if its last one made progress.
        """
        last, curvature = min(self.steps + most, self.rule.max_iter), math.inf
        stalls: dict[int, StallDetector] = defaultdict(lambda: StallDetector(patience=1))
        while self.steps < last:
            gaps = self.unfinished().items()
            columns = np.array([k for k, gap in gaps if not stalls[k].stalled(_above_zero(gap))])
            if not len(columns):
                break
            with system.device.select():
                z, met = self._descend(system, preconditioner, columns, reach, patience, last)
            curvature = min(curvature, met)
            self.correct(columns, z)
            if self.rule.out_of_time:
                break
        return curvature

    def _descend(
        self,
        system: AnySystem,
        preconditioner: Callable[[AnySystem], Preconditioner],
        columns: Indices,
        reach: float,
        patience: int,
        last: float,
    ) -> tuple[Floats, float]:
        """One round's correction, and its least curvature. It iterates on the system's device."""
        device, first, stall = system.device, self.residuals(columns), StallDetector(patience)
        z = np.zeros(first.shape, order="F" if np.isfortran(first) else "C")
        first, z, left = device.put(first), device.put(z), np.arange(len(columns))
        descent = SmoothedGradients(system.take(columns), preconditioner, first, self.gradients)
        sizes, curvature = host_dots(first, first), math.inf
        while True:
            curvature = min(curvature, descent.step())
            self.steps += 1
            squares = host_dots(descent.residual, descent.residual)
            aims = self.aims(columns[left], descent.z, first, descent.residual)
            kept = np.flatnonzero(squares > np.maximum(aims, reach**2 * sizes))
            stalled = stall.stalled(_above_zero(np.sum(squares[kept] / sizes[kept])))
            if stalled or not len(kept) or self.steps >= last or self.rule.out_of_time:
                break
            if len(kept) < len(left):
                z[:, device.put(left)] = descent.z
                left, first, sizes = left[kept], first[:, device.put(kept)], sizes[kept]
                descent.keep(kept)
        z[:, device.put(left)] = descent.z
        return device.get(z), curvature


def host_dots(u: Floats, v: Floats) -> Floats:
    """`column_dots` on the host, wherever the columns lie."""
    return np.asarray(to_host(column_dots(u, v)))


def _above_zero(squares: float) -> Bounds:
    """Those of a squared residual, whose least value is 0."""
    return Bounds(float(squares), 0.0, float(squares))
