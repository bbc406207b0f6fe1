"""The folds that `svm-train` draws on Linux, so that `-v` gives its very figures."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from dualfit.core.arrays import Floats, Indices


def labels_in_order(y: Floats) -> Floats:
    """By first appearance, except that −1 and +1 alone put +1 first."""
    labels, first = np.unique(y, return_index=True)
    return labels[::-1] if labels.tolist() == [-1, 1] else labels[np.argsort(first)]


def draw_folds(y: Floats, count: int, by_class: bool) -> list[Indices]:
    """Each group of rows is shuffled, and then cut into `count` runs."""
    groups = [np.arange(len(y))]
    if by_class and count < len(y):
        groups = [np.flatnonzero(y == label) for label in labels_in_order(y)]
    numbers = _glibc_rand()
    runs = [
        np.split(_shuffled(rows, numbers), np.arange(1, count) * len(rows) // count)
        for rows in groups
    ]
    return [np.concatenate(fold) for fold in zip(*runs, strict=True)]


def _shuffled(rows: Indices, numbers: Iterator[int]) -> Indices:
    order = rows.tolist()
    for i in range(len(order)):
        j = i + next(numbers) % (len(order) - i)
        order[i], order[j] = order[j], order[i]
    return np.array(order, np.intp)


def _glibc_rand() -> Iterator[int]:
    """`rand()` without a seed: `rᵢ = rᵢ₋₃ + rᵢ₋₃₁ mod 2³²`, started from the powers of 16807."""
    state = deque((pow(16807, (i + 3) % 31, 2**31 - 1) for i in range(31)), maxlen=31)

    def numbers() -> Iterator[int]:
        while True:
            state.append((state[0] + state[-3]) % 2**32)
            yield state[-1] >> 1

    return islice(numbers(), 310, None)
