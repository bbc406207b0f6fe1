"""What the solvers of a squared loss return: the linear models of all targets, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualfit.core.arrays import Floats, Indices
from dualfit.core.bounds_table import BoundsTable
from dualfit.core.certificate import Certificate, Status
from dualfit.inputs.empty_columns import UsedColumns


class Fits(NamedTuple):
    """The last axis of each array goes by target. A method is a value of `solver_`, and `ended`
    has the `Status` that stands if the bounds fall short."""

    bounds: BoundsTable
    coef: Floats
    intercept: Floats
    methods: NDArray[np.object_]
    ended: NDArray[np.object_]
    iterations: Indices

    @classmethod
    def of(
        cls,
        bounds: BoundsTable,
        coef: Floats,
        intercept: Floats,
        method: str,
        ended: Status = Status.STALLED,
        iterations: int = 1,
    ) -> Fits:
        """Of targets that were solved together."""
        methods, statuses = np.array([[method], [ended]], object).repeat(len(intercept), axis=1)
        return cls(bounds, coef, intercept, methods, statuses, np.full(len(intercept), iterations))

    @classmethod
    def joined(cls, parts: Sequence[Fits]) -> Fits:
        if len(parts) == 1:
            return parts[0]
        bounds, *others = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        return cls(BoundsTable(*bounds), *others)

    def take(self, targets: Indices) -> Fits:
        arrays: list[Any] = [np.asarray(each)[..., targets] for each in self]
        return Fits(BoundsTable(*arrays[0]), *arrays[1:])

    def or_better(self, other: Fits, tol: float) -> Fits:
        """For each target the first that meets `tol`, or else the one with the smaller gap."""
        first, second, count = self.bounds, other.bounds, len(self.intercept)
        replaced = ~first.meets(tol) & (second.meets(tol) | (second.gap < first.gap))
        return Fits.joined([self, other]).take(np.arange(count) + count * replaced)

    def meet(self, tol: float) -> bool:
        return bool(self.bounds.meets(tol).all())

    def certificate(self, tol: float) -> Certificate:
        return self.bounds.certificate(tol, self.ended.tolist())


def warm_coefficients(model: Any, used: UsedColumns, targets: int) -> Floats | None:
    """A column for each target: the last fit's, if they are wanted and suit the data's shape."""
    if model.warm_start and hasattr(model, "coef_"):
        last = np.atleast_2d(np.asarray(model.coef_, np.float64))
        if last.shape == (targets, used.width) and np.isfinite(last).all():
            return used.taken(last).T
    return None
