"""A kernel SVM's decision values, a few rows at a time: each row has one for every class pair."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dualfit.core.arrays import Floats, Floats2D, Indices, spans
from dualfit.inputs.class_pairs import by_pair
from dualfit.operators.gram.protocol import Gram
from dualfit.operators.simd.jit import compiled
from dualfit.operators.simd.vectors import item

# Decision values in a part: 4 MB, unless that leaves too few rows to fill the fused loop's vectors.
_PART_VALUES, _FEWEST_ROWS = 2**19, 16
# With fewer kernel values than this for each class, the classes share one block of them.
_PRODUCT_VALUES = 2**16


def parts(rows: int, values_per_row: int) -> Iterator[slice]:
    return spans(rows, max(_PART_VALUES // values_per_row, _FEWEST_ROWS))


def expansions(
    gram: Gram, rows: int, columns: Indices, dual_coef: Floats, sizes: Indices
) -> Iterator[Floats]:
    """`f` on each part of the rows. `columns` are the support vectors, `sizes` to a class."""
    count, edges = len(sizes), np.append(0, np.cumsum(sizes, dtype=np.intp))
    for part in parts(rows, count * len(dual_coef)):
        these = np.arange(part.start, part.stop)
        if count <= 2:  # One function, in which every support vector takes part.
            yield gram.product(these, columns, dual_coef[0])[:, None]
        elif len(these) * len(columns) > _PRODUCT_VALUES * count:
            runs = [slice(*ends) for ends in pairwise(edges)]
            yield by_pair([gram.product(these, columns[run], dual_coef[:, run].T) for run in runs])
        else:
            K = np.ascontiguousarray(gram.block(these, columns).T, np.float64)
            values = np.zeros((count * (count - 1) // 2, len(these)))
            _add_pairs(K, np.require(dual_coef, np.float64, ("C", "W")), edges, values)
            yield values.T


@compiled
def _add_pairs(K: Floats2D, dual_coef: Floats2D, edges: Indices, values: Floats2D) -> None:
    """`by_pair`, transposed, from a row of `K` for each support vector."""
    count = len(edges) - 1
    for line in range(count - 1):
        start = line * dual_coef.shape[1]
        for own in range(count):
            i, j = (own, line + 1) if own <= line else (line, own)
            pair, vectors = i * (2 * count - i - 3) // 2 + j - 1, range(edges[own], edges[own + 1])
            if K.shape[1] == 1:  # A loop over one row would cost more than its body.
                total = 0.0
                for s in vectors:
                    total += item(dual_coef, start + s) * item(K, s)
                values[pair, 0] += total
                continue
            for s in vectors:
                a = item(dual_coef, start + s)
                for row in range(K.shape[1] if a else 0):
                    values[pair, row] += a * K[s, row]
