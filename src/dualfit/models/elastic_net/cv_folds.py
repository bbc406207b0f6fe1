"""The elastic net's paths on the training rows of a fold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Certificate
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.linalg.lapack import sparing_threads
from dualfit.models.elastic_net.coefficients import CoefficientPath
from dualfit.models.elastic_net.moments import Moments
from dualfit.models.elastic_net.multi_task.problem import data_of
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.elastic_net.solvers.gram_cache import GramCache
from dualfit.models.elastic_net.solvers.targets import fitted_path
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.protocol import MAX_FACTORED_COLUMNS, Design

# Moments pay once the data hold this many times their values...
_TALL = 4
# ...unless the columns outnumber the fits this many times: most would never enter a working set.
_COLUMNS_PER_FIT = 4

CertifiedPath = tuple[CoefficientPath, list[Certificate]]


class AlphaGrid(NamedTuple):
    """The alphas to try with one `l1_ratio`."""

    penalty: Penalty
    alphas: Floats


def paths(
    design: Design, y: Floats, grids: Sequence[AlphaGrid], rule: StoppingRule
) -> list[CertifiedPath]:
    grams, found = GramCache(design), []
    for done, (penalty, alphas) in enumerate(grids):
        share = rule.with_time_share(1 / (len(grids) - done))
        path, fits = fitted_path(data_of(design, y, penalty), alphas, share, None, grams)
        found.append((path, [fit.certificate(rule.tol) for fit in fits]))
    return found


def moments_pay(design: Design, fits: int, targets: int = 1) -> bool:
    width = design.shape[1] + targets - 1
    narrow = width <= min(_COLUMNS_PER_FIT * fits, MAX_FACTORED_COLUMNS)
    return narrow and design.stored_values >= _TALL * width**2


def paths_from_moments(
    moments: Moments, grids: Sequence[AlphaGrid], rule: StoppingRule, workers: Workers
) -> list[CertifiedPath] | None:
    """`None` if the rounding of the moments could have moved a gap by `tol`."""
    if any(grid.alphas[-1] == 0 or len(grid.penalty.free) for grid in grids):
        return None  # A dependence among unpenalised columns is more than moments can resolve.
    X, y = moments.stand_in()
    with sparing_threads(*X.shape, X.shape[1]):  # Once, and not for each of its many factors.
        found = paths(fast_design(X, None, False, workers), y, grids, rule)
    rms = np.sqrt(np.maximum(moments.scatter.diagonal(), 0.0) / moments.weight)
    (column_rms, y_rms), y_means = np.split(rms, [moments.width]), moments.means[moments.width :]
    for (penalty, alphas), (path, certificates) in zip(grids, found, strict=True):
        levels = y_rms + (np.abs(path.coefs) @ column_rms[path.columns]).reshape(len(alphas), -1)
        level = np.hypot.reduce(levels, axis=1)  # over the tasks
        primal = np.array([certificate.primal for certificate in certificates])
        steepest = np.max(penalty.entry_penalties(column_rms))
        errors = moments.noise * level
        if np.any((errors * level > rule.tol * primal) | (errors * steepest > rule.tol * alphas)):
            return None
        path.intercepts[:] = y_means - path.coefs @ moments.means[path.columns]
    return found
