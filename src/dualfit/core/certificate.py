"""The proof that comes with every fit: dual ≤ optimum ≤ primal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from operator import attrgetter

from dualfit.core.spec import public

# A dual point whose equality constraints are off by more than rounding bounds nothing.
MAX_INFEASIBILITY = 1e-12


@public()
class Status(StrEnum):
    """How a fit ended. From best to worst: `optimal`, `stalled` (float64 cannot do better),
    `max_iter`, `time_limit`, `nonconvex` (no bound is claimed), `separated` (no best model
    exists) and `unverified` (from `verify`)."""

    OPTIMAL = "optimal"
    STALLED = "stalled"
    MAX_ITER = "max_iter"
    TIME_LIMIT = "time_limit"
    NONCONVEX = "nonconvex"
    SEPARATED = "separated"
    UNVERIFIED = "unverified"


@dataclass(frozen=True)
class Bounds:
    """A problem's two values at one model and one dual point.

    `gap` is `primal - dual`, but summed from non-negative terms, so it keeps its digits when the
    two values nearly cancel. `exact_below` is the primal value under which a regression fits its
    targets to rounding, or another model is proven exact to rounding.
    """

    primal: float
    dual: float
    gap: float
    infeasibility: float = 0.0
    exact_below: float = -math.inf

    @property
    def relative_gap(self) -> float:
        if not (math.isfinite(self.primal) and math.isfinite(self.gap)):
            return 1.0
        if self.gap == 0 or self.primal <= self.exact_below:
            return 0.0
        size = max(abs(self.primal), abs(self.dual))
        return self.gap / size if size > 0 else 1.0

    @property
    def is_feasible(self) -> bool:
        return self.infeasibility <= MAX_INFEASIBILITY

    def meets(self, tol: float) -> bool:
        return abs(self.relative_gap) <= tol and self.is_feasible

    def certificate(self, tol: float, otherwise: Status) -> Certificate:
        """`optimal` if these bounds prove it, and never else.

        `NONCONVEX` always stands, because then the dual value is not a bound. So does `SEPARATED`,
        because then the gap can be tiny although no best model exists.
        """
        proven = self.meets(tol) and otherwise not in (Status.NONCONVEX, Status.SEPARATED)
        return Certificate(
            primal=float(self.primal),
            dual=float(self.dual),
            gap=float(self.gap),
            relative_gap=float(self.relative_gap),
            infeasibility=float(self.infeasibility),
            status=Status.OPTIMAL if proven else otherwise,
        )


@public()
@dataclass(frozen=True)
class Certificate:
    """How close a fitted model is to the best possible one.

    Attributes
    ----------
    primal : the objective at the returned model.
    dual : a lower bound on the objective of every model.
    gap : `primal - dual`.
    relative_gap : `gap / max(|primal|, |dual|)`.
    infeasibility : what rounding leaves of the dual's equality constraints, relative to the size
        of their terms.
    status : how the fit ended.
    parts : one certificate per class pair, class or target; empty for a single problem.
    """

    primal: float
    dual: float
    gap: float
    relative_gap: float
    infeasibility: float
    status: Status
    parts: tuple[Certificate, ...] = ()

    @classmethod
    def combine(cls, parts: Sequence[Certificate]) -> Certificate:
        """The certificate of independent problems: their summed values, and the worst verdict."""
        if len(parts) == 1:
            return parts[0]
        primal, dual, gap, relative_gap, infeasibility, statuses = (
            map(attrgetter(field.name), parts) for field in fields(cls)[:-1]
        )
        status = max(set(statuses), key=list(Status).index)
        worst = max(relative_gap, key=abs), max(infeasibility), status
        return cls(sum(primal), sum(dual), sum(gap), *worst, tuple(parts))

    def __str__(self) -> str:
        return (
            f"{self.status}: primal {self.primal:.10g}, dual {self.dual:.10g}, "
            f"relative gap {self.relative_gap:.2g}"
        )


# For a model of which nothing is known.
NO_PROOF = Certificate(math.inf, -math.inf, math.inf, 1.0, 0.0, Status.UNVERIFIED)
