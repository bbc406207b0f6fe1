"""Which rows are held out together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

from dualfit.cli.data import Data
from dualfit.io.tables.grid import counted, quoted
from dualfit.selection.folds import Fold

FOLDS = 5
# Balancing the classes takes a step in Python for each group, and many groups balance themselves.
_MOST_STRATIFIED_GROUPS = 1000


def splitter(data: Data, classifier: bool, count: int) -> Any:
    """Shuffled, because files are often sorted; seeded, so that a run can be repeated.

    With `--group` or `--time` it only names the kind of folds, which `folds_of` gives.
    """
    if data.times is not None:
        return TimeSeriesSplit(count)
    if data.groups is not None:
        return GroupKFold(count, shuffle=True, random_state=0)
    rows = data.X.shape[0]
    if rows < count:
        raise ValueError(f"{count} folds need as many rows, but there are only {rows}")
    stratified = classifier and _commonest(data) >= count
    return (StratifiedKFold if stratified else KFold)(count, shuffle=True, random_state=0)


def folds_of(data: Data, classifier: bool, count: int) -> list[Fold]:
    if data.times is not None:
        folds = _in_time(data, count)
    else:
        how = splitter(data, classifier, count)
        if data.groups is not None:
            groups = _require_distinct(data, "group", data.groups, count, count)
            if classifier and groups <= _MOST_STRATIFIED_GROUPS and _commonest(data) >= count:
                how = StratifiedGroupKFold(count, shuffle=True, random_state=0)
        labels = pd.factorize(data.y)[0] if classifier else None
        folds = [Fold(*pair) for pair in how.split(data.X, labels, data.groups) if len(pair[1])]
    if classifier and has_own_folds(data):  # Early rows, or some groups, may be of one class.
        folds = [fold for fold in folds if mixed(data, fold.train)] or folds
    return folds


def possible_folds(data: Data, count: int) -> tuple[Data, int]:
    """As many as its times or groups allow. One time, or one group, keeps no rows apart."""
    if data.times is not None and (times := len(np.unique(data.times))) > 1:
        return data, min(count, times - 1)
    if data.groups is not None and (groups := len(np.unique(data.groups))) > 1:
        return replace(data, times=None), min(count, groups)
    return replace(data, times=None, groups=None), count


def has_own_folds(data: Data) -> bool:
    return data.groups is not None or data.times is not None


def mixed(data: Data, rows: Any) -> bool:
    """Whether these rows are of more than one class."""
    labels = np.asarray(data.y)[rows]
    return bool(np.any(labels != labels[0]))


def description(data: Data, count: int) -> str:
    text = f"held-out rows, cross-validated in {counted(count, 'fold')}"
    kept = [
        words.format(quoted(data.roles[role]))
        for role, words in (("group", "by {}"), ("time", "in the order of {}"))
        if role in data.roles
    ]
    return " ".join([text, *kept])


def _commonest(data: Data) -> int:
    return int(np.bincount(pd.factorize(data.y)[0]).max())


def _in_time(data: Data, count: int) -> list[Fold]:
    """Periods of about equal size, each predicted from those before it. No time is in two."""
    times, places, sizes = np.unique(data.times, return_inverse=True, return_counts=True)
    _require_distinct(data, "time", times, count + 1, count)
    before, ends = np.cumsum(sizes), [0]
    for left in range(count, 0, -1):  # Each period has a time, and leaves one for each later one.
        done = before[ends[-1] - 1] if ends[-1] else 0
        nearest = np.abs(before - done - (before[-1] - done) / (left + 1)).argmin() + 1
        ends.append(int(np.clip(nearest, ends[-1] + 1, len(times) - left)))
    periods, folds = np.searchsorted(ends[1:], places, "right"), []
    for period in range(1, count + 1):
        train, test = periods < period, periods == period
        if data.groups is not None:
            train &= ~np.isin(data.groups, data.groups[test])
        if train.any():
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    if not folds:
        raise ValueError(
            f"every {quoted(data.roles['group'])} recurs in later rows, so --group with --time "
            "leaves no rows to train on; give one of the two"
        )
    return folds


def _require_distinct(data: Data, role: str, values: Any, least: int, count: int) -> int:
    if (found := len(np.unique(values))) < least:
        raise ValueError(
            f"{count} folds need {least} different values in the --{role} column "
            f"{quoted(data.roles[role])}, but it has {found}"
        )
    return found
