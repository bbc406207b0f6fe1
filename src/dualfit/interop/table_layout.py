"""What a fitted `TableEncoder` does to each column, for the libraries that must repeat it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from dualfit.io.labels import BOOLEANS, places


class Column(NamedTuple):
    """`value`, `gap` and `indicators` are places among the outputs. A dropped output has none."""

    name: str
    kind: str
    value: int | None
    gap: int | None
    categories: list[str]
    indicators: dict[str, int]
    median: float
    offset: float
    scale: float

    @property
    def spellings(self) -> list[str]:
        """Labels that may stand for a category, in any letter case, though they are none."""
        floats = [f"{label}.0" for label in self.categories if label.lstrip("-").isdecimal()]
        return [*BOOLEANS, *floats]

    def category_of(self, labels: list[str]) -> list[str | None]:
        """A gap turns whole numbers into floats, whose text then ends in ".0"."""
        whole = {f"{c}.0": c for c in self.categories if c.lstrip("-").isdecimal()}
        found = zip(labels, places(labels, self.categories), strict=True)
        return [self.categories[k] if k >= 0 else whole.get(label) for label, k in found]


def columns_of(encoder: Any) -> Iterator[Column]:
    """Those that have an output."""
    outputs = zip(encoder.output_sources_, encoder.output_names_, strict=True)
    place = {output: at for at, output in enumerate(outputs)}
    for name, kind in zip(encoder.feature_names_in_, encoder.kinds_, strict=True):
        known = encoder.categories_.get(name, [])
        named = {label: (name, f"{name}={label}") for label in known}
        indicators = {label: place[key] for label, key in named.items() if key in place}
        value, gap = place.get((name, name)), place.get((name, f"{name} is missing"))
        units = (0.0, 1.0) if value is None else (encoder.offset_[value], encoder.scale_[value])
        if indicators or (value, gap) != (None, None):
            median = encoder.medians_.get(name, 0.0)
            yield Column(name, kind, value, gap, known, indicators, median, *units)
