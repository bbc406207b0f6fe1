"""Which variables of a `BoxQP` to work on next, and which to set aside."""

from __future__ import annotations

import copy
import os

import numpy as np

from dualfit.arrays import Floats, Indices, Mask
from dualfit.problems import BoxQP

T = lambda k, v: float(os.environ.get(k, v))


class Violations:
    """How far each variable is from the optimality conditions, at the best intercepts."""

    def __init__(self, problem: BoxQP, a: Floats, gradient: Floats) -> None:
        self.groups = problem.groups
        self.residuals = r = problem.residuals(gradient, problem.intercepts(a, gradient))
        self.gap = problem.gap(a, r)
        self.free = (a < problem.upper) & (a > problem.lower)
        # The gain per unit from raising and from lowering each variable.
        self.rise = np.where(a < problem.upper, r, -np.inf)
        self.fall = np.where(a > problem.lower, -r, -np.inf)
        self.worst = max(
            float(self.rise[g].max(initial=-np.inf) + self.fall[g].max(initial=-np.inf))
            for g in self.groups
        )

    def restricted(self, kept: Indices, problem: BoxQP) -> Violations:
        other = copy.copy(self)
        other.groups = problem.groups
        other.residuals, other.free = self.residuals[kept], self.free[kept]
        other.rise, other.fall = self.rise[kept], self.fall[kept]
        return other

    def settled(self) -> Mask:
        return np.maximum(self.rise, self.fall) < -T("SET", 0.5) * self.worst

    def working_set(self, size: int, recent: Indices, now: int) -> Indices:
        count = len(self.free)
        if count <= size:
            return np.arange(count)
        taken = np.zeros(count, bool)
        keep = np.flatnonzero(self.free & (recent == now - 1) & (recent > 0))
        room = int(size * T("KEEP", 0.5))
        if len(keep) > room:
            keep = keep[np.argpartition(-np.abs(self.residuals[keep]), room)[:room]]
        taken[keep] = True
        sides = [(side, g) for g in self.groups for side in (self.rise, self.fall)]
        left = size - len(keep)
        for done, (side, g) in enumerate(sides):
            scores = np.where(taken[g], -np.inf, side[g])
            share = min(left // (len(sides) - done), len(scores))
            best = np.argpartition(-scores, share - 1)[:share]
            best = best[scores[best] > -np.inf]
            taken[g][best] = True
            left -= len(best)
        return np.flatnonzero(taken)
