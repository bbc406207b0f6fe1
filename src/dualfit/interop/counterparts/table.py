"""A `TableEncoder` out of scikit-learn's transformers and pandas's methods."""

from __future__ import annotations

from collections import Counter
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from dualfit.interop.table_layout import Column, columns_of

# A code point that Unicode reserves for a program's own use. Alone, it stands for a gap.
_MARK = "\uffff"

# A transformer, and for each column that it makes the place among the encoder's outputs, if any.
_Branch = tuple[Pipeline, list[int | None]]


def sklearn_encoder(encoder: Any) -> Any:
    if not encoder.__sklearn_is_fitted__():
        return _unfitted(encoder.scale)
    columns, branches, made = list(columns_of(encoder)), [], []
    rows = pd.DataFrame({column.name: _two_rows(column) for column in columns})
    for kind in ("number", "date", "text"):
        if own := [column for column in columns if column.kind == kind]:
            steps, places = _text(own) if kind == "text" else _numbers(own)
            branches.append((kind, steps, [column.name for column in own]))
            made += places
    options = {"sparse_threshold": float(encoder.sparse_output_)}
    order = sorted((k for k, at in enumerate(made) if at is not None), key=lambda k: made[k] or 0)
    whole = Pipeline(
        [
            ("frame", FunctionTransformer(pd.DataFrame)),
            ("names", _method("rename", columns=str)),
            ("columns", ColumnTransformer(branches, **options)),
            ("order", ColumnTransformer([("kept", "passthrough", order)], **options)),
        ]
    ).fit(rows)
    for step in whole[:2]:  # They take any columns, in any order.
        del step.n_features_in_, step.feature_names_in_
    for kind in {"number", "date"}.intersection(fitted := whole["columns"].named_transformers_):
        own = [column for column in columns if column.kind == kind]
        imputer, scaler = fitted[kind][-2:]
        imputer.statistics_ = np.array([column.median for column in own])
        scaler.mean_ = np.array([column.offset for column in own] + [0.0] * len(own))
        scaler.scale_ = np.array([column.scale for column in own] + [1.0] * len(own))
        scaler.var_ = scaler.scale_**2
    return whole


def _method(name: str, *arguments: Any, **keywords: Any) -> Any:
    """A step that calls this method of a data frame."""
    return FunctionTransformer(methodcaller(name, *arguments, **keywords))


def _two_rows(column: Column) -> list[Any]:
    """A value and a gap, from which scikit-learn's transformers take their shapes."""
    return [{"number": 0.0, "date": "2000-01-01", "text": "text"}[column.kind], None]


def _numbers(columns: list[Column]) -> _Branch:
    steps = [_method("astype", "float64")]
    if columns[0].kind == "date":
        steps = [
            _method("apply", pd.to_datetime, utc=True, format="ISO8601"),
            _method("sub", pd.Timestamp("1970-01-01", tz="UTC")),
            _method("div", pd.Timedelta(days=1)),
        ]
    steps += [SimpleImputer(strategy="median", add_indicator=True), StandardScaler()]
    return make_pipeline(*steps), [c.value for c in columns] + [c.gap for c in columns]


def _text(columns: list[Column]) -> _Branch:
    """Labels are compared in one letter case. Those that differ only in case are marked first."""
    marks, aliases, categories, places = {}, {}, [], list[int | None]()
    for column in columns:
        counts = Counter(label.casefold() for label in column.categories)
        key = {
            label: label.casefold() if counts[label.casefold()] == 1 else f"{_MARK}{k}"
            for k, label in enumerate(column.categories)
        }
        if marked := {label: mark for label, mark in key.items() if mark.startswith(_MARK)}:
            marks[column.name] = marked
        others = [label for label in column.spellings if label not in counts]
        pairs = zip(others, column.category_of(others), strict=True)
        if known := {label: key[category] for label, category in pairs if category is not None}:
            aliases[column.name] = known
        categories.append([*(key[label] for label in column.indicators), _MARK])
        places += [*column.indicators.values(), column.gap]
    steps = [_method("astype", "string"), _method("fillna", _MARK)]
    steps += [_method("replace", marks)] * bool(marks)
    steps += [_method("map", str.casefold), *[_method("replace", aliases)] * bool(aliases)]
    indicators = OneHotEncoder(categories=categories, handle_unknown="ignore")
    return make_pipeline(*steps, indicators), places


def _unfitted(scale: bool) -> Any:
    """For the estimator that a search was given. It does not know its columns yet."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True),
        StandardScaler(with_mean=scale, with_std=scale),
    )
    return ColumnTransformer(
        [("number", numbers, make_column_selector(dtype_include="number"))],
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
