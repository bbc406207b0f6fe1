"""How large the rounding errors in `Ka` are: about `2·eps·size·√k(xᵢ, xᵢ)` in row `i`.

Each term `aⱼ k(·, xⱼ)` has the length `aⱼ √k(xⱼ, xⱼ)`, and an error in proportion. Unrelated errors
add as squares, and at worst they all add up. Two things put the truth in between:

- *Near duplicates*, which differ by less than the kernel can show, have the same errors.
- A long sum rounds its partial sums too, and on discrete data the same values recur. The
  geometric mean of the two extremes, less the smaller, covers that from 16 terms on. It is a rule
  of thumb, which the tests hold against extended precision.
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats, Indices, dot
from dualfit.operators.gram.protocol import Gram, capabilities

# Near duplicates agree in a weighted sum of their values at this many rows, but for these bits.
_PROBES, _LAST_BITS = 16, 8


def error_lengths(gram: Gram, rows: Indices) -> Floats:
    """`√k(x, x)`, and more for a `gram` whose values have larger errors than usual."""
    return np.sqrt(np.abs(gram.diagonal[rows]) * capabilities(gram).error_growth)


def error_size(gram: Gram, rows: Indices, terms: Floats) -> float:
    """For the signed lengths `terms` of distinct `rows`. It is at most `Σ|terms|`."""
    used = np.flatnonzero(terms)
    if not len(used):
        return 0.0
    rows, terms = rows[used], terms[used]
    probes = rows[:: len(rows) // _PROBES + 1]
    marks = gram.product(rows, probes, np.sqrt(np.arange(2.0, len(probes) + 2)))
    inverse = np.unique(marks.view(np.int64) >> _LAST_BITS, return_inverse=True)[1]
    sums = np.bincount(inverse, terms).astype(float)
    unrelated = math.sqrt(max(dot(terms, terms), dot(sums, sums)))
    return max(unrelated, math.sqrt(unrelated * float(np.abs(terms).sum())) - unrelated)
