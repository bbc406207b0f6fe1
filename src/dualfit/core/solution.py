"""What every solver returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

from dualfit.core.certificate import Bounds, Certificate, Status

Point = TypeVar("Point")


@dataclass(frozen=True)
class Solution(Generic[Point]):
    """A `point` in the problem's own variables, and the `bounds` that the problem found for it.

    `ended` says why the solver stopped, should the bounds fall short.
    """

    point: Point
    bounds: Bounds
    ended: Status = Status.STALLED
    iterations: int = 1

    def certificate(self, tol: float) -> Certificate:
        return self.bounds.certificate(tol, self.ended)
