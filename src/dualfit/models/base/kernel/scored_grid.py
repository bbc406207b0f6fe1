"""A kernel search's table of scores, the edges at which they still rise, and its growth."""

from __future__ import annotations

from collections import Counter
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Status

# A rise counts if it exceeds both these fractions: of the best score, and of its standard error.
_SCORE_SHARE, _ERROR_SHARE = 1e-3, 0.1


class Edge(NamedTuple):
    """The highest value of a parameter if `direction` is 1, and the lowest if it is -1."""

    name: str
    direction: int
    value: float


class ScoredGrid(NamedTuple):
    """`axes` has the values of the penalty, and then those of `gamma` if the kernel has one.

    `scores` and `seconds` have a dimension for each of them, and a last one for the folds.
    `endings` counts how the model's own fits ended.
    """

    axes: dict[str, Floats]
    scores: Floats
    seconds: Floats
    endings: Counter[Status]

    @property
    def candidates(self) -> list[dict[str, float]]:
        points = product(*(values.tolist() for values in self.axes.values()))
        return [dict(zip(self.axes, point, strict=True)) for point in points]

    @property
    def table(self) -> Floats:
        """The scores by candidate and fold."""
        return self.scores.reshape(-1, self.scores.shape[-1])

    def rising_edges(self) -> list[Edge]:
        """Those that hold the best score, if it clearly beats all at the next value inwards.

        Of two values either is an edge, which says nothing.
        """
        usable = np.isfinite(self.scores).all(axis=-1)
        if not usable.any():
            return []
        means = np.where(usable, self.scores.mean(axis=-1), -np.inf)
        best, edges = np.unravel_index(means.argmax(), means.shape), []
        error = self.scores[best].std() / np.sqrt(max(self.scores.shape[-1] - 1, 1))
        margin = max(_SCORE_SHARE * abs(means[best]), _ERROR_SHARE * error)
        for axis, (name, values) in enumerate(self.axes.items()):
            levels, value = np.unique(values), float(values[best[axis]])
            if len(levels) > 2 and value in (levels[0], levels[-1]):
                direction, inner = (-1, levels[1]) if value == levels[0] else (1, levels[-2])
                if margin < means[best] - means.compress(values == inner, axis).max() < np.inf:
                    edges.append(Edge(name, direction, value))
        return edges

    def joined(self, beyond: ScoredGrid, edge: Edge) -> ScoredGrid:
        """With the grid that lies beyond `edge`. The values of that parameter must be rising."""
        low, high = (self, beyond)[:: edge.direction]
        axis = list(self.axes).index(edge.name)
        return ScoredGrid(
            self.axes | {edge.name: np.append(low.axes[edge.name], high.axes[edge.name])},
            np.concatenate([low.scores, high.scores], axis),
            np.concatenate([low.seconds, high.seconds], axis),
            self.endings + beyond.endings,
        )

    def results(self) -> dict[str, Any]:
        """In the form of `GridSearchCV.cv_results_`."""
        scores, candidates, means = self.table, self.candidates, self.table.mean(axis=1)
        ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), "min")
        return {
            "mean_fit_time": self.seconds.mean(axis=-1).ravel(),
            "std_fit_time": self.seconds.std(axis=-1).ravel(),
            **{f"param_{name}": np.array([c[name] for c in candidates]) for name in self.axes},
            "params": candidates,
            **{f"split{k}_test_score": column.copy() for k, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks.astype(np.int32),
        }
