"""A `TableEncoder` as a graph, with an input for each column."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from dualfit.interop.onnx.graph import Tensor
from dualfit.interop.table_layout import Column, columns_of
from dualfit.io.tables.kinds import NULLS

_GAP, _UNSEEN = -1, -2


def encoded(encoder: Any, read: Callable[[str], Tensor], as_in_files: bool = False) -> Tensor:
    """`read` gives a column by name: strings for text, and otherwise numbers of any type.

    `as_in_files` is for a model of `dualfit train`, which saw cells without their outer spaces, and
    words such as NA as gaps.
    """
    parts, places = list[Tensor](), list[int]()
    for column in columns_of(encoder):
        made: Any = partial(_text, as_in_files) if column.kind == "text" else _numbers
        for part, at in made(column, read(column.name).reshape(-1, 1)):
            parts.append(part)
            places += at
    return parts[0].beside(*parts[1:]).take(np.argsort(places))


def _numbers(column: Column, x: Tensor) -> Iterator[tuple[Tensor, list[int]]]:
    gaps = (x := x.cast()).apply("IsNaN")
    if column.value is not None:
        yield (gaps.apply("Where", column.median, x) - column.offset) / column.scale, [column.value]
    if column.gap is not None:
        yield gaps.cast(), [column.gap]


def _text(as_in_files: bool, column: Column, x: Tensor) -> Iterator[tuple[Tensor, list[int]]]:
    """ONNX cannot fold letter case without a locale, so the usual cases are listed."""
    words = [*column.categories, *column.spellings]
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    labels = list(dict.fromkeys(case(word) for case in cases for word in words))
    codes = dict.fromkeys(["", *sorted(NULLS) * as_in_files], _GAP) | {
        label: column.indicators.get(category, _UNSEEN)
        for label, category in zip(labels, column.category_of(labels), strict=True)
        if category is not None
    }
    for form in ("{} ", " {}", " {} ") * as_in_files:
        codes = {form.format(k): code for k, code in codes.items() if k == k.strip()} | codes
    found = x.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=_UNSEEN,
    )
    wanted = {at: at for at in column.indicators.values()}
    wanted |= {} if column.gap is None else {_GAP: column.gap}
    yield found.apply("Equal", np.array(list(wanted), np.int64)).cast(), list(wanted.values())
