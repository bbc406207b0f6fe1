"""Class probabilities from decision values.

A sigmoid per class pair: Platt, "Probabilistic outputs for support vector machines" (1999). The
pairs are coupled by the second method of Wu, Lin and Weng, "Probability estimates for multi-class
classification by pairwise coupling" (2004).
"""

from __future__ import annotations

import numpy as np

from dualfit.core.arrays import Floats, Indices, Mask, dot, run_sums, spans
from dualfit.inputs.class_pairs import pair_arrays
from dualfit.inputs.duplicates import Merged

# No pair is more certain than this, which keeps the coupled system regular and logarithms finite.
CLIP = 1e-7
_NEWTON_STEPS = 100
# As in LIBSVM, probabilities are calibrated on this many folds.
_FOLDS = 5
# Decision values that only calibrate a sigmoid need no more than this relative gap.
FOLD_TOL = 1e-3
# Rows repeat by nature if the average observation is one of this many equal ones, or if this
# fraction of the merged rows differs from another in its label alone.
_MANY_COPIES, _CONFLICTS = 4, 0.02
# Rows without copies are a table of frequencies if this fraction of them differs from another in
# its label alone, or if they have whole weights and are no more than this many.
_TABLE_CONFLICTS, _FEW_ROWS = 0.15, 32


def calibration_folds(
    merged: Merged, labels: Indices, weights: Floats, distinct: int, random: np.random.RandomState
) -> Floats:
    """The weight that each fold holds out of each merged row. `X` has `distinct` different rows.

    Held-out rows stand in for new ones. Where rows repeat by nature, as categorical ones do, a new
    row has copies in the training data, so equal observations are dealt out over the folds. A few
    copies that never disagree are taken for one observation, drawn or weighted more than once, and
    stay together. Each row is one observation, unless the rows are a table of frequencies.
    """
    weights, conflicts = weights[merged.rows], 1 - distinct / len(merged.leaders)
    counts, whole = merged.add(np.ones(len(weights))), not (weights % 1).any()
    is_table = conflicts >= _TABLE_CONFLICTS or (whole and len(counts) <= _FEW_ROWS)
    if is_table and len(counts) == len(weights):  # The rarest row was seen at least once.
        counts = weights if whole else np.round(np.minimum(weights / weights.min(), 2.0**52))
    if dot(counts / counts.sum(), counts) < _MANY_COPIES and conflicts < _CONFLICTS:
        counts = np.ones(len(counts))
    totals = merged.add(weights / weights.sum()) * counts.sum()
    # Dealing class by class spreads every class evenly.
    order = np.lexsort((random.random_sample(len(counts)), labels[merged.leaders]))
    rounds, rest = np.divmod(counts, _FOLDS)
    first = np.empty(len(counts))
    first[order] = np.cumsum(rest[order]) - rest[order]
    dealt = rounds + ((np.arange(_FOLDS)[:, None] - first) % _FOLDS < rest)
    return np.asarray(dealt / counts * totals)


def kept_fractions(folds: Floats, y: Floats, sizes: Indices) -> tuple[Floats, Mask]:
    """The part of each row that each fold trains on, for tasks of these `sizes` in turn; and for
    each fold and task, whether that is worth a fit.

    A fold that holds all of a class cannot be spared, and takes the whole model's values.
    """
    fractions = 1 - folds / folds.sum(axis=0)
    wanted = run_sums(fractions * (y > 0), sizes) > 0
    wanted &= run_sums(fractions * (y < 0), sizes) > 0
    return fractions, wanted & (run_sums(1 - fractions, sizes) > 0)


def held_out_sigmoids(values: Floats, y: Floats, folds: Floats, sizes: Indices) -> Floats:
    """`fit_sigmoids` to each fold's decision `values` at the rows that it holds out."""
    rows, which = folds.T.nonzero()
    counts = np.diff(np.searchsorted(rows, np.cumsum(sizes)), prepend=0)
    return fit_sigmoids(values[which, rows], y[rows], folds[which, rows], counts)


def libsvm_sigmoids(sigmoids: Floats) -> Floats:
    """`probA_` and `probB_`, which are for a pair's first class, even where the decision value is
    not. Turning both the value and the class round changes the sign of `B`."""
    return np.array((sigmoids * [1, -1] + 0.0 if len(sigmoids) == 1 else sigmoids).T, order="C")


def fit_sigmoids(values: Floats, y: Floats, weights: Floats, sizes: Indices) -> Floats:
    """A row for each run of those `sizes`, with the most likely `A ≤ 0` and `B` in
    `P(y = 1) = 1 / (1 + exp(A·value + B))`. No run affects another."""
    ones, others = run_sums(weights * (y > 0), sizes), run_sums(weights * (y < 0), sizes)
    # Targets short of 0 and 1 keep the slope finite when the classes are separated.
    high, low = np.repeat([(ones + 1) / (ones + 2), 1 / (others + 2)], sizes, axis=1)
    targets = np.where(y > 0, high, low)
    units = np.maximum.reduceat(np.abs(values), np.cumsum(sizes) - sizes)
    units[units == 0] = 1.0
    lines = np.array([np.zeros(len(sizes)), np.log((others + 1) / (ones + 1))])
    _descend(lines, np.array([values / np.repeat(units, sizes), targets, weights]), sizes)
    # Where the folds did worse than chance, that is no reason to bet against the model.
    if (wrong := lines[0] > 0).any():
        odds = run_sums(weights * (1 - targets), sizes) / run_sums(weights * targets, sizes)
        lines[0, wrong], lines[1, wrong] = 0.0, np.log(odds[wrong])
    return np.column_stack([lines[0] / units, lines[1]])


def _descend(lines: Floats, data: Floats, sizes: Indices) -> None:
    """Newton's method on every line at once. A step that does not lower the loss is halved."""
    going, (losses, steps, gains) = np.arange(len(sizes)), _newton(lines, data, sizes)
    for _ in range(_NEWTON_STEPS):
        if not (kept := gains > 1e-14 * losses).all():
            if not kept.any():
                return
            data, sizes, going = data.compress(np.repeat(kept, sizes), 1), sizes[kept], going[kept]
            losses, steps, gains = losses[kept], steps[:, kept], gains[kept]
        tried = lines[:, going] - steps
        after, onward, promised = _newton(tried, data, sizes)
        fell = after <= losses
        lines[:, going[fell]] = tried[:, fell]
        losses, gains = np.where(fell, after, losses), np.where(fell, promised, gains / 2)
        steps = np.where(fell, onward, steps / 2)


def _newton(lines: Floats, data: Floats, sizes: Indices) -> tuple[Floats, Floats, Floats]:
    """Each line's loss, the step to subtract from it, and that step times the gradient."""
    (x, targets, weights), (slopes, heights) = data, np.repeat(lines, sizes, axis=1)
    z = slopes * x + heights
    small = np.exp(-np.abs(z))
    likelier = 1 / (1 + small)
    terms = np.empty((6, len(x)))
    terms[0] = np.maximum(z, 0.0) + np.log1p(small) - (1 - targets) * z
    terms[1] = targets - np.where(z > 0, small * likelier, likelier)
    terms[3] = small * likelier * likelier
    terms[2], terms[4], terms[5] = terms[1] * x, terms[3] * x, terms[3] * x * x
    losses, g1, g0, h11, h01, h00 = run_sums(terms * weights, sizes)
    # Equal values leave the slope open, and this keeps its step short.
    ridge = 1e-14 * (h00 + h11)
    h00, h11 = h00 + ridge, h11 + ridge
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]) / (h00 * h11 - h01 * h01)
    return losses, steps, steps[0] * g0 + steps[1] * g1


def probabilities(decisions: Floats, A: Floats, B: Floats, count: int) -> Floats:
    """A column per class. Each pair's sigmoid gives the probability of its first class."""
    first = _expit(-A * (-decisions if count == 2 else decisions) - B).clip(CLIP, 1 - CLIP)
    if count == 2:
        return np.hstack([first, 1 - first])
    parts = spans(len(first), 2**20 // count**2 + 1)
    return np.vstack([_coupled(first[part], count) for part in parts])


def _coupled(first: Floats, count: int) -> Floats:
    """Minimise `Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)²` over `Σp = 1`, where `rᵢⱼ` is how likely `i` is beside `j`."""
    i, j = pair_arrays(count)
    r = np.zeros((len(first), count, count))
    r[:, i, j], r[:, j, i] = first, 1 - first
    Q = -r * r.transpose(0, 2, 1)
    Q[:, range(count), range(count)] = (r**2).sum(axis=1)
    # Q is singular when the pairs agree exactly. Adding 1 changes nothing on the plane Σp = 1.
    p = np.linalg.solve(Q + 1, np.ones((count, 1)))[..., 0].clip(min=np.finfo(float).tiny)
    return np.asarray(p / p.sum(axis=1, keepdims=True))


def _expit(x: Floats) -> Floats:
    from scipy.special import expit  # slow to import, and LIBSVM's tools seldom need it

    return np.asarray(expit(x))
