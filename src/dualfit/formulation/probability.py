"""Class probabilities from decision values.

A sigmoid per class pair: Platt, "Probabilistic outputs for support vector machines" (1999). The
pairs are coupled by the second method of Wu, Lin and Weng, "Probability estimates for multi-class
classification by pairwise coupling" (2004).
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from dualfit.arrays import Floats, dot, spans
from dualfit.formulation.class_pairs import pairs

# No pair is more certain than this, which keeps the coupled system regular and logarithms finite.
_DOUBT = 1e-7
_NEWTON_STEPS = 100


def fit_sigmoid(values: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """The most likely `A` and `B` in `P(y = 1) = 1 / (1 + exp(A·value + B))`."""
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
        p = expit(-line[0] * terms[0] - line[1])
        gradient = (terms * weights * (targets - p)).sum(axis=1)
        hessian = np.einsum("ik,jk->ij", terms * weights * p * (1 - p), terms)
        step, now = np.linalg.lstsq(hessian, gradient)[0], loss(line)
        if dot(step, gradient) <= 1e-14 * now:
            break
        while loss(line - step) > now:
            step /= 2
        line -= step
    return float(line[0] / unit), float(line[1])


def probabilities(decisions: Floats, A: Floats, B: Floats, count: int) -> Floats:
    """A column per class. Each pair's sigmoid gives the probability of its first class."""
    first = expit(-A * (-decisions if count == 2 else decisions) - B).clip(_DOUBT, 1 - _DOUBT)
    if count == 2:
        return np.hstack([first, 1 - first])
    parts = spans(len(first), 2**20 // count**2 + 1)
    return np.vstack([_coupled(first[part], count) for part in parts])


def _coupled(first: Floats, count: int) -> Floats:
    """Minimise `Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)²` over `Σp = 1`, where `rᵢⱼ` is how likely `i` is beside `j`."""
    i, j = np.array(pairs(count)).T
    r = np.zeros((len(first), count, count))
    r[:, i, j], r[:, j, i] = first, 1 - first
    Q = -r * r.transpose(0, 2, 1)
    Q[:, range(count), range(count)] = (r**2).sum(axis=1)
    # Q is singular when the pairs agree exactly. Adding 1 changes nothing on the plane Σp = 1.
    p = np.linalg.solve(Q + 1, np.ones((count, 1)))[..., 0].clip(min=np.finfo(float).tiny)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
