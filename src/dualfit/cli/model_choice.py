"""The model for a user who names none, and whether a target suits a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from dualfit.cli.data import Data
from dualfit.io.tables.grid import counted, listed, quoted

# A kernel SVM trains a model for each pair of classes.
MAX_CLASSES = 1000

# Whole numbers are classes if there are at most this many: in a table, and in a LIBSVM file, where
# they are the only way to name a class.
_TABLE_CLASSES, _LIBSVM_CLASSES = 10, 200

# The time of a kernel model grows with the square of the rows. Up to here it is seconds.
_KERNEL_SVM_ROWS, _KERNEL_RIDGE_ROWS = 50_000, 10_000

# With more columns than this, or under this many rows for each, distances say little.
_MANY_COLUMNS, _ROWS_PER_COLUMN = 50, 20

# Whole numbers that are all above this are amounts, such as prices, more likely than counts.
_SMALL_COUNT = 10


class Choice(NamedTuple):
    """The regressions are always tuned, because no penalty suits every target."""

    name: str
    reason: str
    tune: bool = False


class Candidate(NamedTuple):
    """A model for `compare` to try, with any `-p` settings."""

    name: str
    settings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return " -p ".join([self.name, *self.settings])


def candidates(data: Data, metric: str | None, chances: bool = False) -> list[Candidate]:
    """The models that suit the target, the data's shape and the metric, the simplest first.

    With `chances`, classifiers must have probabilities.
    """
    (rows, columns), y = data.X.shape, np.asarray(data.y)
    wide = columns > _MANY_COLUMNS or rows < _ROWS_PER_COLUMN * columns
    sparse = [("l1_ratio=1",)] * wide
    curves = data.is_table and not wide and any(kind.kind in "fM" for kind in data.X.dtypes)
    if holds_classes(pd.unique(y), rows, data.is_table) and not _holds_counts(data, metric):
        found = [Candidate("logistic-regression", settings) for settings in (*sparse, ())]
        chances |= metric == "log_loss"
        if data.offset is None and not chances:
            found.append(Candidate("linear-svc"))
        found += [Candidate("additive-classifier")] * curves
        if data.offset is None and rows <= _KERNEL_SVM_ROWS:
            found.append(Candidate("svc", ("probability=true",) * chances))
        return found
    if metric == "pinball":
        return [Candidate("quantile-regressor")]
    family = _family(y)
    if data.offset is not None or metric in ("deviance", "d2"):
        found = [Candidate(family or "tweedie-regressor", each) for each in (*sparse, ())]
        curves &= (own := family.partition("-")[0]) in ("poisson", "gamma")
        return found + [Candidate("additive-regressor", (f"family={own}",))] * curves
    names = ["linear-regression"] * (not wide) + ["lasso", "ridge"]
    names += ["huber-regressor"] * (not wide) + [family] * bool(family)
    if columns == 1 and (not data.is_table or data.X.dtypes.iloc[0].kind in "fM"):
        names.append("smoothing-spline")
    elif curves:
        names.append("additive-regressor")
    return [*map(Candidate, names + ["kernel-ridge"] * (rows <= _KERNEL_SVM_ROWS))]


def _holds_counts(data: Data, metric: str | None) -> bool:
    """Whether the options say that a few whole numbers are no classes."""
    numeric = metric in ("deviance", "d2", "rmse", "mae", "r2", "pinball")
    return np.asarray(data.y).dtype != object and (numeric or "exposure" in data.roles)


def _family(y: Any) -> str:
    """The model with a log link that suits these numbers, if any does."""
    if y.dtype == object or y.min() < 0 or not y.any():
        return ""
    if not np.any(y % 1) and y.min() <= _SMALL_COUNT:
        return "poisson-regressor"
    return "gamma-regressor" if y.min() > 0 else "tweedie-regressor"


def choose(data: Data) -> Choice:
    """From the target and the data's shape, and whether there is an offset."""
    rows, columns = data.X.shape
    y = np.asarray(data.y)[data.labelled]
    count = len(distinct := pd.unique(y))
    if data.offset is not None:
        return with_offset(distinct, data.roles)
    if holds_classes(distinct, len(y), data.is_table):
        classes = f"the target has {count:,} classes" + " (whole numbers)" * (y.dtype != object)
        if data.is_table and rows > _KERNEL_SVM_ROWS:
            return Choice("linear-svc", f"{classes}, and there are too many rows for a kernel")
        if data.is_table and columns > rows:
            return Choice("linear-svc", f"{classes}, and columns outnumber rows")
        return Choice("svc", classes)
    numeric = "the target is a number, and there"
    if columns == 1 and (not data.is_table or data.X.dtypes.iloc[0].kind in "fM"):
        return Choice("smoothing-spline", f"{numeric} is one column to learn from")
    if columns > _MANY_COLUMNS or rows < _ROWS_PER_COLUMN * columns:
        shape = f"{counted(columns, 'column')} for {counted(rows, 'row')}"
        return Choice("lasso", f"{numeric} are {shape}", tune=True)
    if rows > _KERNEL_RIDGE_ROWS or not data.is_table:
        return Choice("ridge", f"{numeric} are many more rows than columns", tune=True)
    return Choice("kernel-ridge", f"{numeric} are few enough rows for a kernel", tune=True)


def with_offset(distinct: Any, roles: dict[str, str]) -> Choice:
    """From the target's different values."""
    if distinct.dtype == object or (len(distinct) == 2 and "exposure" not in roles):
        return Choice("logistic-regression", "the target holds classes, and there is an offset")
    name = _family(distinct) or "tweedie-regressor"
    holds = {"p": "counts", "g": "positive amounts", "t": "amounts"}[name[0]]
    return Choice(name, f"the target holds {holds}, and there is an offset")


def holds_classes(distinct: Any, rows: int, is_table: bool = True) -> bool:
    """Whether a target with these different values looks like classes."""
    most = min(_TABLE_CLASSES, max(rows // 5, 2)) if is_table else _LIBSVM_CLASSES
    return bool(distinct.dtype == object or (len(distinct) <= most and not np.any(distinct % 1)))


def suited(data: Data, estimator: Any, name: str) -> Data:
    """The data with whole-number classes as integers. Refuses what the model cannot learn."""
    y, target = data.y, f"the target {quoted(data.target)}" if data.target else "the target"
    if y is None:
        return data
    if is_regressor(estimator) and y.dtype == object:
        examples = listed(map(quoted, pd.unique(y)), 4)
        raise ValueError(
            f"{name} predicts numbers, but in {data.path} {target} holds {examples}; use a "
            "classifier such as --model svc, or --missing for a word that marks a gap"
        )
    if not is_classifier(estimator):
        return data
    count = len(pd.unique(y))
    if count > MAX_CLASSES or (y.dtype != object and np.any(y % 1)):
        limit = f"above the limit of {MAX_CLASSES:,}" if count > MAX_CLASSES else "with fractions"
        raise ValueError(
            f"{name} predicts classes, but in {data.path} {target} has {count:,} different "
            f"values, {limit}; to predict a number, use a model such as --model ridge"
        )
    if y.dtype == object:
        return data
    if np.abs(y).max() >= 2**53:
        cure = f"give --type {quoted(f'{data.target}=text')}" if data.target else "renumber them"
        raise ValueError(
            f"{name} predicts classes, but in {data.path} {target} holds numbers too long to keep "
            f"every digit; {cure}, or use a model such as --model ridge"
        )
    return replace(data, y=y.astype(np.int64)) if data.is_table else data
