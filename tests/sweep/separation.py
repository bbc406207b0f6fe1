"""Whether a logistic or Tweedie objective has a minimiser, and whether a direction refutes that.

It has none exactly if some direction of the unpenalised unknowns raises a margin, lowers none,
and leaves alone the rows with a positive count or amount.
"""

from decimal import Decimal, localcontext
from typing import NamedTuple

import numpy as np

from sweep.exact import INFINITY, Program, exact, solve

# What is below this share of a column's size rests on the rounding of the data.
ROUNDING = Decimal("1e-13")


class Cone(NamedTuple):
    """The directions `d` with `rows @ d ≥ 0`, and with equality where `fixed`."""

    rows: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, terms, y, classifies):
        """From the rows' own terms."""
        if not classifies:
            return cls(np.array([-term.A[0] for term in terms]), y > 0)
        rows = []
        for (_, _, A), label in zip(terms, y.astype(int), strict=True):
            scores = np.vstack([0 * A, A]) if len(A) == 1 else A
            rows.extend(scores[label] - np.delete(scores, label, axis=0))
        return cls(np.array(rows), np.zeros(len(rows), bool))

    def opening(self, free):
        """The length of the shortest `Σ uᵢ rowᵢ` with `u ≥ 1` wherever a row is not fixed.

        By Stiemke's lemma that is 0 exactly if a minimiser exists.
        """
        A = self.rows[:, free & (self.rows != 0).any(axis=0)]
        if self.fixed.all() or not A.size:
            return 0
        with localcontext(prec=480):
            A = A / np.abs(A).max(axis=0)
            m, bounds = A[~self.fixed].sum(axis=0), np.full(len(A), INFINITY)
            lower = np.where(self.fixed, -bounds, Decimal(0))
            program = Program(A @ A.T, -A @ m, lower, bounds, A.T[:0], m[:0])
            squared = m @ m - 2 * solve(program).value
            return squared.sqrt() if squared > Decimal("1e-80") else 0

    def contains(self, direction, free):
        """Whether it clearly raises a margin, and does no harm beyond rounding."""
        d = exact(direction)
        margins, size = self.rows @ d, np.abs(self.rows).max(axis=0) @ np.abs(d)
        harm = np.where(self.fixed, np.abs(margins), -margins).max()
        gain = margins[~self.fixed].max(initial=0)
        return not d[~free].any() and harm <= ROUNDING * size and gain > max(100 * harm, 0)
