"""One `α` of a path, with the best model found for it so far."""

from __future__ import annotations

from dataclasses import dataclass, field

from dualfit.core.arrays import EPS
from dualfit.core.certificate import Bounds, Status
from dualfit.core.solution import Solution
from dualfit.core.stopping import StallDetector
from dualfit.models.elastic_net.coefficients import SparseModel
from dualfit.models.elastic_net.duality_gap import Proof
from dualfit.models.elastic_net.penalty import Models

# A change of the primal value below this share of the gap is no progress.
_NEGLIGIBLE = 1e-4


@dataclass
class AlphaState:
    """It is done once it has a `status`."""

    alpha: float
    iterations: int = 0
    accuracy: float = 0.5  # what to ask of the working set's solver, as a share of `tol`
    model: Models = field(init=False)
    intercept: float = field(init=False)
    bounds: Bounds | None = None
    stall: StallDetector | None = None
    crawls: int = 0
    status: Status | None = None

    def offer(self, model: Models, proof: Proof, tol: float) -> bool:
        """Keep the better model, and say whether this one has a clearly lower primal value."""
        if proof.bounds.meets(tol):
            self.status = Status.OPTIMAL
        if self.bounds is None or self.status is Status.OPTIMAL:
            self.model, (self.bounds, self.intercept) = model, proof
            return True
        fall = self.bounds.primal - proof.bounds.primal
        negligible = _NEGLIGIBLE * self.bounds.gap + 16 * EPS * self.bounds.primal
        if fall > negligible or (fall >= -negligible and proof.bounds.gap < self.bounds.gap):
            self.model, (self.bounds, self.intercept) = model, proof
        return fall > negligible

    def solution(self) -> Solution[SparseModel]:
        assert self.bounds is not None
        assert self.status is not None
        unproven = Status.STALLED if self.status is Status.OPTIMAL else self.status
        point = SparseModel(self.model.columns, self.model.coefs[0], self.intercept)
        return Solution(point, self.bounds, unproven, self.iterations)
