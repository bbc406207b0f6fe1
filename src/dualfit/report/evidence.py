"""The rows that a page's pictures are drawn from, with the model's answers for them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dualfit.core.arrays import Floats, Indices, Matrix, spans
from dualfit.io.tables.grid import counted
from dualfit.report.predictions import Predictions
from dualfit.report.subject import Subject

# No picture gains from more rows, and a kernel model's answers take time.
MOST_ROWS = 50_000
# The most decision values held at once.
_BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Evidence:
    """`X` is encoded. It holds `rows`, which are all or a sample of the `total` in `source`.

    `training` is whether the model was fitted to those rows, or `None` if that is not known.
    """

    X: Matrix
    y: NDArray[Any]
    predicted: NDArray[Any]
    rows: Indices
    source: str
    total: int
    training: bool | None
    weights: Any = None
    offset: Any = None

    @property
    def description(self) -> str:
        rows = counted(self.total, "training row" if self.training else "row")
        sample = f"a sample of {len(self.y):,} of " if len(self.y) < self.total else ""
        return f"{sample}the {rows} in {self.source}"

    @cached_property
    def deviations(self) -> Floats:
        """Each column's standard deviation."""
        if not sparse.issparse(self.X):
            return np.asarray(np.std(self.X, axis=0))
        means, squares = (np.asarray(X.mean(axis=0)).ravel() for X in (self.X, self.X.power(2)))
        return np.asarray(np.sqrt(np.maximum(squares - means**2, 0)))


class Trial(NamedTuple):
    """A model, some encoded rows, and what it said of them."""

    subject: Subject
    X: Matrix
    rows: Predictions


@dataclass(frozen=True)
class Tested:
    """The predictions that show how well the model predicts: held-out ones, where there are any.

    `seen` is whether the models that made them were fitted to these rows, or `None` if that is
    not known. `loss` is `metric` with lower as better, and `trials` gives those models.
    """

    rows: Predictions
    description: str
    seen: bool | None
    positive: int
    metric: str
    loss: Callable[[Predictions], float]
    trials: Callable[[], list[Trial]]


def sampled(total: int) -> Indices:
    """The same rows on every run, in their order."""
    if total <= MOST_ROWS:
        return np.arange(total)
    return np.sort(np.random.default_rng(0).choice(total, MOST_ROWS, replace=False))


def in_blocks(model: Any, rows: int, answer: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
    """Answers for a few rows at a time, as a model may hold a value for each pair of classes."""
    step = max(_BLOCK_VALUES // np.size(getattr(model, "intercept_", 0)), 1)
    return np.concatenate([answer(block) for block in spans(rows, step)])
