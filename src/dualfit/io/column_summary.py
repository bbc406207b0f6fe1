"""A column that is never whole in memory: summaries of its pieces, and the encoder they imply."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dualfit.core.arrays import Floats
from dualfit.io.labels import spelling_keys
from dualfit.io.table_encoder import MAX_CATEGORIES, TableEncoder

# Evenly spaced order statistics of each piece, whose weighted median is within 1% of the middle.
_RANKS = (np.arange(51) + 0.5) / 51
_EXAMPLES = {"number": 0.0, "date": np.datetime64(0, "us")}


class Spread(NamedTuple):
    """How many values there are, their mean and their standard deviation."""

    size: int
    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Floats, sizes: Any = None, deviations: Any = 0.0) -> Self:
        """Of single values, or of groups with these means, sizes and deviations."""
        if not len(values):
            return cls(0, 0.0, 0.0)
        # Squares must not overflow, and a constant must keep a deviation of exactly 0.
        unit = 2.0 ** (math.frexp(max(np.abs(values).max(), np.max(deviations)))[1] - 1)
        apart = values / unit - values[0] / unit
        shift = np.average(apart, weights=sizes)
        variance = np.average((apart - shift) ** 2 + (deviations / unit) ** 2, weights=sizes)
        size = len(values) if sizes is None else int(sizes.sum())
        return cls(size, float((values[0] / unit + shift) * unit), math.sqrt(variance) * unit)

    @classmethod
    def pooled(cls, parts: Iterable[Spread]) -> Self:
        sizes, means, deviations = np.reshape([part for part in parts if part.size], (-1, 3)).T
        return cls.of(means, sizes, deviations)


@dataclass(frozen=True)
class ColumnSummary:
    """`labels` counts a text column's values, but only until there are too many to encode.

    Dates count in days. `middles` are values with the number of rows that each stands for.
    """

    kind: str
    filled: int
    gaps: int
    labels: Counter[str]
    spread: Spread
    middles: Floats

    @classmethod
    def of(cls, column: Any) -> Self:
        """Of a `Series` as `Table.read` gives its values."""
        kind = {"f": "number", "M": "date"}.get(column.dtype.kind, "text")
        present, values, labels = column.dropna(), np.empty(0), Counter[str]()
        if kind == "text":
            counts = present.value_counts()
            labels.update(counts[counts > 0].head(MAX_CATEGORIES + 1).to_dict())
        elif kind == "date":
            values = (present.to_numpy() - _EXAMPLES[kind]) / np.timedelta64(1, "D")
        else:
            values = present.to_numpy()
        ranks = np.sort(values)[(_RANKS * len(values)).astype(int)] if len(values) else values
        middles = np.column_stack([ranks, np.full(len(ranks), len(values) / len(_RANKS))])
        gaps = len(column) - len(present)
        return cls(kind, len(present), gaps, labels, Spread.of(values), middles)

    @classmethod
    def pooled(cls, parts: Sequence[ColumnSummary]) -> Self:
        """The parts that hold values must be of one kind. A label gets its commonest spelling."""
        counts, labels, spelling = Counter[str](), Counter[str](), dict[str, str]()
        for part in parts:
            counts.update(part.labels)
        ranked = sorted(counts, key=lambda label: (-counts[label], label))
        for label, key in zip(ranked, spelling_keys(ranked), strict=True):
            labels[spelling.setdefault(key, label)] += counts[label]
        return cls(
            max(parts, key=lambda part: part.filled).kind,
            sum(part.filled for part in parts),
            sum(part.gaps for part in parts),
            labels,
            Spread.pooled(part.spread for part in parts),
            np.concatenate([part.middles for part in parts]),
        )

    @property
    def median(self) -> float:
        if not len(self.middles):
            return 0.0
        values, sizes = self.middles.T
        return float(np.quantile(values, 0.5, weights=sizes, method="inverted_cdf"))


def stand_in(columns: Mapping[str, ColumnSummary]) -> Any:
    """A small data frame with the same kinds, categories, commonest categories and gaps."""
    rows = 2 + max(len(column.labels) for column in columns.values())
    frame = {}
    for name, column in columns.items():
        text = column.kind == "text"
        ranked: list[Any] = sorted(column.labels, key=lambda label: (-column.labels[label], label))
        values = (ranked if text else [_EXAMPLES[column.kind]]) + [None] * (column.gaps > 0)
        values += values[:1] * (rows - len(values))
        dtype = "category" if text else np.asarray(values[0]).dtype
        frame[name] = pd.Series(values, dtype=dtype)
    return pd.DataFrame(frame)


def fit_encoder(encoder: TableEncoder, columns: Mapping[str, ColumnSummary]) -> None:
    """As `encoder.fit` on all rows, but for the medians, which are near, and a dense output."""
    encoder.fit(stand_in(columns))
    encoder.sparse_output_ = False
    for k in np.flatnonzero(np.isin(encoder.output_kinds_, list(_EXAMPLES))):
        column = columns[name := encoder.output_sources_[k]]
        median = encoder.medians_[name] = column.median
        if encoder.scale:
            whole = Spread.pooled([column.spread, Spread(column.gaps, median, 0.0)])
            encoder.offset_[k], encoder.scale_[k] = whole.mean, whole.deviation or 1.0
