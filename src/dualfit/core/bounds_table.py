"""`Bounds` for thousands of class pairs or targets at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Mask
from dualfit.core.certificate import MAX_INFEASIBILITY, Bounds, Certificate, Status


class BoundsTable(NamedTuple):
    """The `Bounds` of many problems, judged by the same rules. Each array has an entry for each."""

    primal: Floats
    dual: Floats
    gap: Floats
    infeasibility: Floats
    exact_below: Floats

    @classmethod
    def of(cls, parts: Sequence[Bounds]) -> BoundsTable:
        rows = [(b.primal, b.dual, b.gap, b.infeasibility, b.exact_below) for b in parts]
        return cls(*np.array(rows, np.float64).T)

    def row(self, index: int) -> Bounds:
        return Bounds(*(float(values[index]) for values in self))

    @property
    def relative_gap(self) -> Floats:
        finite = np.isfinite(self.primal) & np.isfinite(self.gap)
        size, ratios = np.fmax(np.abs(self.primal), np.abs(self.dual)), np.ones(len(finite))
        with np.errstate(over="ignore", under="ignore"):
            np.divide(self.gap, size, out=ratios, where=finite & (size > 0))
        ratios[finite & ((self.gap == 0) | (self.primal <= self.exact_below))] = 0.0
        return ratios

    def meets(self, tol: float) -> Mask:
        return (np.abs(self.relative_gap) <= tol) & (self.infeasibility <= MAX_INFEASIBILITY)

    def certificate(
        self, tol: float, otherwise: Sequence[Status], units: Floats | float = 1.0
    ) -> Certificate:
        """With a part for each of several problems, whose values are multiplied by `units²`."""
        return Certificate.combine(self.certificates(tol, otherwise, units))

    def certificates(
        self, tol: float, otherwise: Sequence[Status], units: Floats | float = 1.0
    ) -> list[Certificate]:
        with np.errstate(over="ignore", under="ignore"):
            values = [part * units * units for part in (self.primal, self.dual, self.gap)]
        optimal, nonconvex = Status.OPTIMAL, Status.NONCONVEX
        statuses = [
            optimal if met and own is not nonconvex else own
            for met, own in zip(self.meets(tol).tolist(), otherwise, strict=True)
        ]
        columns = (part.tolist() for part in (*values, self.relative_gap, self.infeasibility))
        return list(map(_part, *columns, statuses))


def _part(
    primal: float, dual: float, gap: float, relative: float, infeasibility: float, status: Status
) -> Certificate:
    """In half the time of the frozen class's own constructor."""
    part = object.__new__(Certificate)
    own = part.__dict__
    own["primal"], own["dual"], own["gap"], own["relative_gap"] = primal, dual, gap, relative
    own["infeasibility"], own["status"], own["parts"] = infeasibility, status, ()
    return part
