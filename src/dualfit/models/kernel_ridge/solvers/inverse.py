"""A factor or preconditioner of one `RidgeSystem`, kept to solve for new right-hand sides."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.core.stopping import StoppingRule
from dualfit.linalg.conjugate_gradients import BlockGradients, Preconditioner
from dualfit.linalg.tiled_cholesky import TiledCholesky
from dualfit.models.kernel_ridge.solvers.plan import Planner
from dualfit.models.kernel_ridge.solvers.refinement import Refinement, host_dots
from dualfit.models.kernel_ridge.solvers.system import RidgeSystem
from dualfit.models.kernel_ridge.variance import VarianceProblem, Variances

# The width of a bracket that will do, as a share of its upper end.
WIDTH = 0.01
# A round aims this far inside it, so that one pass in float64 usually confirms it.
_INSIDE = 0.9
# A share of a variance that leaves its root seven digits.
_NEGLIGIBLE = 2e-7


class RidgeInverse:
    """Planned for about so many `columns`. It goes on to a dearer method only if one falls short.

    Building raises `LinAlgError` if the kernel proves indefinite.
    """

    def __init__(self, system: RidgeSystem, planner: Planner, columns: int) -> None:
        self._system, self.columns = system, columns
        self._methods = list(planner.definite(system, columns))
        self._built: Preconditioner | None = None

    @property
    def is_factor(self) -> bool:
        return self._methods[0].is_factor

    def variances(self, problem: VarianceProblem) -> tuple[Variances, bool]:
        """And whether all are within `WIDTH`, or as narrow as rounding allows."""
        system, factor = self._system, self._preconditioner()
        whole = isinstance(factor, TiledCholesky) and factor.shift == system.shift
        if whole and not system.constrained and problem.backward_error < _NEGLIGIBLE:
            assert isinstance(factor, TiledCholesky)  # This takes a quarter of the arithmetic.
            return problem.from_factor(factor.half_solve(system.s[:, None] * problem.k)), True
        del factor
        points = _Points(problem, system)
        while True:
            self._try(points)
            if not points.unfinished() or len(self._methods) == 1:
                z, r, lower, upper, *_ = points.found
                return Variances(lower, upper, z, problem.k + r), not points.unfinished()
            self._methods, self._built = self._methods[1:], None

    def _preconditioner(self) -> Preconditioner:
        self._built = self._built or self._methods[0].build(StoppingRule(WIDTH))
        return self._built

    def _try(self, points: _Points) -> None:
        (system, _, reach, patience, most, _), precondition = (
            self._methods[0],
            self._preconditioner(),
        )
        if self.is_factor:  # One step gives every digit, also where fewer would do.
            every = np.arange(len(points.found.gap))
            points.correct(every, system.solved(precondition, points.residuals(every)))
        points.refine(system, lambda _: precondition, reach, patience, most)


class _Points(Refinement):
    """A column for each point, whose gap is the width of its bracket."""

    gradients = BlockGradients

    def __init__(self, problem: VarianceProblem, system: RidgeSystem) -> None:
        self._problem, self._system, self.rule = problem, system, StoppingRule(WIDTH)
        self.found = problem.at_start()

    def unfinished(self) -> dict[int, float]:
        _, _, lower, upper, gap, rounding_bound = self.found
        points = np.flatnonzero((upper - lower > WIDTH * upper) & (gap > rounding_bound))
        return dict(zip(points.tolist(), gap[points].tolist(), strict=True))

    def residuals(self, columns: Indices) -> Floats:
        return self._system.project(self._system.s[:, None] * self.found.r[:, columns])

    def aims(self, columns: Indices, z: Floats, before: Floats, after: Floats) -> Floats:
        # Running sums predict the upper end; only `correct` proves it.
        upper = self.found.upper[columns] - host_dots(z, before) - host_dots(z, after)
        least = self.found.rounding_bound[columns] / 4
        return np.asarray(self._system.shift * np.maximum(_INSIDE * WIDTH * upper, least))

    def correct(self, columns: Indices, z: Floats) -> None:
        old, z = self.found, self._system.s[:, None] * self._system.project(z)
        new = self._problem.take(columns).brackets(np.add(z, old.z[:, columns], out=z))
        # Every bracket holds the variance, so each end is the best so far.
        new = new._replace(
            lower=np.fmax(new.lower, old.lower[columns]),
            upper=np.fmin(new.upper, old.upper[columns]),
        )
        better = new.gap < old.gap[columns]
        if len(columns) == len(old.gap) and better.all():
            self.found = new
            return
        for kept, part in zip(old, new, strict=True):
            kept[..., columns[better]] = part[..., better]
