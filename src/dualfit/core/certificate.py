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
    """How a fit ended. Each member is a string too, so `status == "optimal"` works.

    From best to worst:

    - `optimal`: the model is proven to be within `tol` of the best possible.
    - `stalled`: float64 cannot do better. Scale the data, or raise `tol`.
    - `max_iter` and `time_limit`: that limit came first.
    - `nonconvex`: the problem is not convex, so no bound is claimed.
    - `separated`: no best model exists, because the loss falls for ever. Add a penalty.
    - `unverified`: `verify` could not prove that the model is within `tol`.

    Examples
    --------
    >>> from dualfit import Ridge, Status
    >>> status = Ridge().fit([[0], [1], [2]], [1, 3, 5]).certificate_.status
    >>> status is Status.OPTIMAL, status == "optimal"
    (True, True)
    """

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

    A fit minimises an objective. The least value that any model can reach lies between `dual` and
    `primal`, so the model misses it by at most `gap`. That speaks of the training objective, and
    not of accuracy on new rows. Every fitted model has one as `certificate_`.

    Parameters
    ----------
    primal : float
        The objective at the returned model.
    dual : float
        A lower bound on the objective of every model.
    gap : float
        The duality gap, `primal - dual`.
    relative_gap : float
        `gap / max(|primal|, |dual|)`, which is what `tol` limits. With parts, the largest of
        theirs.
    infeasibility : float
        What rounding leaves of the dual's equality constraints, relative to the size of their
        terms.
    status : Status
        How the fit ended. With parts, the worst of theirs.
    parts : tuple of Certificate, default=()
        One certificate per class pair, class or target; empty for a single problem.

    Examples
    --------
    >>> from dualfit import Ridge
    >>> certificate = Ridge().fit([[0], [1], [2]], [1, 3, 5]).certificate_
    >>> print(certificate.status, round(certificate.primal, 4), round(certificate.dual, 4))
    optimal 2.6667 2.6667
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

    def __repr__(self) -> str:
        """The parts are only counted. The status is last, where a notebook's table keeps it."""
        parts = f"parts=<{len(self.parts):,} certificates>, " if self.parts else ""
        return (
            f"Certificate(primal={self.primal:.10g}, dual={self.dual:.10g}, gap={self.gap:.2g}, "
            f"relative_gap={self.relative_gap:.2g}, {parts}status='{self.status}')"
        )

    def __str__(self) -> str:
        return (
            f"{self.status}: primal {self.primal:.10g}, dual {self.dual:.10g}, "
            f"relative gap {self.relative_gap:.2g}"
        )


# For a model of which nothing is known.
NO_PROOF = Certificate(math.inf, -math.inf, math.inf, 1.0, 0.0, Status.UNVERIFIED)
