"""A certificate in plain words."""

from __future__ import annotations

import math
from dataclasses import dataclass

from dualfit.core.certificate import MAX_INFEASIBILITY, Certificate, Status
from dualfit.report.wording import number

_ENDINGS = {
    Status.STALLED: (
        "rounding stopped the fit",
        "Standardise the columns, use a stronger penalty, or raise tol.",
    ),
    Status.MAX_ITER: ("the fit ran out of iterations", "Raise max_iter, or leave it unset."),
    Status.TIME_LIMIT: ("the fit ran out of time", "Raise time_limit, or leave it unset."),
    Status.NONCONVEX: ("the problem may not be convex", "A kernel such as rbf can be certified."),
    Status.SEPARATED: ("the rows are separated", ""),
    Status.UNVERIFIED: ("no check has confirmed it", "Fit the model again, with dualfit."),
}


@dataclass(frozen=True)
class Verdict:
    """`figures` holds a label, a value and a remark for each number worth showing."""

    proven: bool
    headline: str
    explanation: str
    figures: list[tuple[str, str, str]]

    @classmethod
    def of(cls, certificate: Certificate, tol: float, separation: str = "") -> Verdict:
        """`separation` names the columns, for a fit that ended so."""
        proven = certificate.status is Status.OPTIMAL
        figures = [("Objective", number(certificate.primal, 10), "primal: this model")]
        if _bounds_the_optimum(certificate):
            worst = f"worst of {len(certificate.parts):,} parts; " if certificate.parts else ""
            figures += [
                ("Lower bound", number(certificate.dual, 10), "dual: no model is below it"),
                ("Relative gap", f"{certificate.relative_gap:.2g}", f"{worst}tolerance {tol:g}"),
            ]
        if proven:
            return cls(True, "Certified optimal", _claim(certificate), figures)
        cause, cure = _ENDINGS[certificate.status]
        explanation = f"{_claim(certificate)} {cure or separation}".strip()
        return cls(False, f"Not certified: {cause}", explanation, figures)


def _bounds_the_optimum(certificate: Certificate) -> bool:
    attained = certificate.status not in (Status.NONCONVEX, Status.SEPARATED)
    return attained and certificate.infeasibility <= MAX_INFEASIBILITY


def _claim(certificate: Certificate) -> str:
    if certificate.status is Status.SEPARATED:
        return "No best model exists."
    if not _bounds_the_optimum(certificate):
        return "The fit proved no lower bound, so nothing is known of how near the best it came."
    gap = abs(certificate.relative_gap)
    rivals = "model of this kind, with these settings,"
    if not gap < 1:
        return f"The bound is too loose to rule out a far better {rivals} on the training data."
    if gap == 0:
        return f"No {rivals} has a lower objective on the training data, beyond rounding."
    return f"No {rivals} beats its objective on the training data by more than {_fraction(gap)}."


def _fraction(gap: float) -> str:
    """A round figure that is never below `gap`, so that the claim stays true."""
    if gap > 1e-3:
        return f"{math.ceil(gap * 1000) / 10:g}%"
    for size, name in ((1e12, "a trillion"), (1e9, "a billion"), (1e6, "a million")):
        if gap * size <= 100:
            parts = math.ceil(gap * size)
            return f"{parts} part{'s' * (parts > 1)} in {name}"
    return "1 part in a thousand"
