"""What `models/base/targets.py` does for one target, for all columns of `Y` at once."""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.models.base.targets import exact_size, require_target_range


def centred_columns(Y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """`centred` for each column."""
    w, total = weights[:, None], weights.sum()
    means = (w * Y).sum(axis=0) / total
    means += (w * (Y - means)).sum(axis=0) / total
    deviations = Y - means
    deviations -= (w * deviations).sum(axis=0) / total
    return deviations, means


def exact_residuals(Y: Floats, weights: Floats) -> Floats:
    """`exact_residual` for each column. The weights are positive."""
    deviations = Y - np.einsum("i,ij->j", weights, Y) / weights.sum()
    deviations -= np.einsum("i,ij->j", weights, deviations) / weights.sum()
    spreads = np.sqrt(np.einsum("i,ij,ij->j", weights, deviations, deviations) / weights.sum())
    return exact_size(spreads, np.abs(Y).max(axis=0))


def checked_sizes(Y: Floats) -> Floats:
    """`max|y|` of each column, once all are known to be in range."""
    sizes = np.maximum(Y.max(axis=0), -Y.min(axis=0))
    require_target_range(np.array([[sizes.max(), sizes.min(where=sizes > 0, initial=1.0)]]))
    return np.asarray(sizes)
