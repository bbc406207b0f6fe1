"""Scores of several candidates from their leave-one-out residuals, as scikit-learn defines them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.models.least_squares.solvers.ridge_path import LeftOutResiduals


def score_tables(
    pieces: Iterable[LeftOutResiduals],
    targets: Floats,
    weights: Floats,
    count: int,
    scoring: Callable[[Floats, int | slice], float] | None,
    apart: bool,
    keep: bool,
) -> tuple[list[Floats], Floats | None]:
    """A table for `select`, or one for each target if `apart`, and with `keep`, `cv_results_`.

    `pieces` cover the rows of positive weight and `count` candidates. `scoring` takes their
    left-out values for one target or for all, and which. Without it the score is the squared error.
    """
    used = np.flatnonzero(weights)
    Y, w = targets.reshape(len(targets), -1)[used], weights[used]
    results = None
    if keep or scoring is not None:
        blank = 0.0 if scoring is None else math.nan
        results = np.full((len(targets), Y.shape[1], count), blank)
    sums, norms = np.zeros((2, Y.shape[1] if apart else 1, count))
    for rows, chosen, residuals in pieces:
        if scoring is None:
            if apart or keep:
                errors = values = w[rows, None, None] * residuals**2
            if not apart:
                errors = np.einsum("ijk,ijk->ik", residuals, residuals)[:, None]
                errors *= w[rows, None, None] / Y.shape[1]
            sums[:, chosen] += errors.sum(axis=0)
            norms[:, chosen] = np.hypot(norms[:, chosen], _lengths(errors))
        else:
            values = Y[rows, :, None] - residuals
        if results is not None:
            results[np.ix_(used[rows], np.arange(Y.shape[1]), chosen)] = values
    if results is None or scoring is None:
        tables = _as_two_folds(sums, norms, len(used))
        tables *= len(used) / len(targets)  # scikit-learn's mean counts rows of weight 0 too.
    else:
        parts: Iterable[int | slice] = (
            range(Y.shape[1]) if apart or Y.shape[1] == 1 else [slice(None)]
        )
        scores = [scoring(results[used, p, k], p) for p in parts for k in range(count)]
        tables = np.reshape(scores, (-1, count, 1))
    stored = results.reshape(*targets.shape, count) if keep and results is not None else None
    return list(tables), stored


def _lengths(errors: Floats) -> Floats:
    """Along the rows. These are squares already, so their own squares could overflow."""
    units = errors.max(axis=0) + np.finfo(np.float64).tiny
    scaled = errors / units
    return np.asarray(units * np.sqrt(np.einsum("ijk,ijk->jk", scaled, scaled)))


def _as_two_folds(sums: Floats, lengths: Floats, rows: int) -> Floats:
    """Two scores with the same mean and standard error as those of all the rows."""
    means = sums / rows
    level = means * math.sqrt(rows)
    deviation = np.sqrt(np.maximum(lengths - level, 0.0)) * np.sqrt(lengths + level)
    error = deviation / math.sqrt(rows * (rows - 1))
    return np.stack([-means - error, -means + error], axis=-1)
