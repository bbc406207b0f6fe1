"""Class probabilities from decision values.

A sigmoid per class pair: Platt, "Probabilistic outputs for support vector machines" (1999). The
pairs are coupled by the second method of Wu, Lin and Weng, "Probability estimates for multi-class
classification by pairwise coupling" (2004).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot, spans
from dualfit.inputs.class_pairs import pair_arrays
from dualfit.inputs.duplicates import Merged
from dualfit.models.kernel_svm.tasks import SVMFit, SVMTask

# No pair is more certain than this, which keeps the coupled system regular and logarithms finite.
_CLIP = 1e-7
_NEWTON_STEPS = 100
# As in LIBSVM, probabilities are calibrated on this many folds.
_FOLDS = 5
# Rows repeat by nature if the average observation is one of this many equal ones, or if this
# fraction of the merged rows differs from another in its label alone.
_MANY_COPIES, _CONFLICTS = 4, 0.02
# Among more rows than this, large weights alone are no sign of repeats: they may mark importance.
_FEW_ROWS = 32


def calibration_folds(
    merged: Merged, labels: Indices, weights: Floats, distinct: int, random: np.random.RandomState
) -> Floats:
    """The weight that each fold holds out of each merged row. `X` has `distinct` different rows.

    Held-out rows stand in for new ones. Where rows repeat by nature, as categorical ones do, a new
    row has copies in the training data, so equal observations are dealt out over the folds. A few
    copies that never disagree are taken for one observation, drawn or weighted more than once, and
    stay together. Whole weights count observations; otherwise each row is one.
    """
    weights = weights[merged.rows]
    counts = merged.add(np.ones(len(weights)) if (weights % 1).any() else weights)
    totals = merged.add(weights / weights.sum()) * counts.sum()
    seen = counts if len(counts) <= _FEW_ROWS else merged.add(np.ones(len(weights)))
    copies = dot(seen / seen.sum(), seen)
    if copies < _MANY_COPIES and distinct > (1 - _CONFLICTS) * len(counts):
        counts = np.ones(len(counts))
    # Dealing class by class spreads every class evenly.
    order = np.lexsort((random.random_sample(len(counts)), labels[merged.leaders]))
    rounds, rest = np.divmod(counts, _FOLDS)
    first = np.empty(len(counts))
    first[order] = np.cumsum(rest[order]) - rest[order]
    dealt = rounds + ((np.arange(_FOLDS)[:, None] - first) % _FOLDS < rest)
    return np.asarray(dealt / counts * totals)


def fit_sigmoids(tasks: Sequence[SVMTask], results: Sequence[SVMFit]) -> Floats:
    """`A` and `B` as two rows, with a column for each task that has folds."""
    # LIBSVM's sigmoids are for a pair's first class, even where the decision value is not.
    sign, sigmoids = -1 if len(tasks) == 1 else 1, []
    for task, result in zip(tasks, results, strict=True):
        if task.folds is not None and result.held_out is not None:
            held = task.folds.nonzero()
            values, y = sign * result.held_out[held], sign * task.y[held[1]]
            sigmoids.append(fit_sigmoid(values, y, task.folds[held]))
    return np.reshape(sigmoids, (-1, 2)).T.copy()


def fit_sigmoid(values: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """The most likely `A ≤ 0` and `B` in `P(y = 1) = 1 / (1 + exp(A·value + B))`."""
    ones, others = weights[y > 0].sum(), weights[y < 0].sum()
    # Targets short of 0 and 1 keep the slope finite when the classes are separated.
    targets = np.where(y > 0, (ones + 1) / (ones + 2), 1 / (others + 2))
    unit = float(np.abs(values).max()) or 1.0
    terms = np.array([values / unit, np.ones(len(values))])

    def loss(line: Floats) -> float:
        z = line[0] * terms[0] + line[1]
        return dot(weights, np.logaddexp(0, z) - (1 - targets) * z)

    line = np.array([0.0, np.log((others + 1) / (ones + 1))])
    for _ in range(_NEWTON_STEPS):
        p = _expit(-line[0] * terms[0] - line[1])
        gradient = (terms * weights * (targets - p)).sum(axis=1)
        hessian = np.einsum("ik,jk->ij", terms * weights * p * (1 - p), terms)
        step, now = np.linalg.lstsq(hessian, gradient)[0], loss(line)
        if dot(step, gradient) <= 1e-14 * now:
            break
        while loss(line - step) > now:
            step /= 2
        line -= step
    if line[0] > 0:  # The folds did worse than chance, which is no reason to bet against the model.
        prior = dot(weights, targets) / weights.sum()
        return 0.0, float(np.log((1 - prior) / prior))
    return float(line[0] / unit), float(line[1])


def probabilities(decisions: Floats, A: Floats, B: Floats, count: int) -> Floats:
    """A column per class. Each pair's sigmoid gives the probability of its first class."""
    first = _expit(-A * (-decisions if count == 2 else decisions) - B).clip(_CLIP, 1 - _CLIP)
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
