"""Which columns a kernel model relies on: how much worse it does when one is shuffled.

This is the permutation importance of Breiman, "Random forests" (2001).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.utils import get_tags

from dualfit.core.arrays import Floats, dense
from dualfit.io.tables.grid import counted
from dualfit.report.evidence import Tested, Trial
from dualfit.report.panels import Table
from dualfit.report.predictions import Predictions
from dualfit.report.subject import Subject
from dualfit.report.wording import METRICS, signed

_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_MOST_FEATURES, _MOST_SHUFFLES, _MOST_LISTED = 1000, 100, 15
# Multiplications for all shuffles together: a second or two.
_WORK = 2e10
# A kernel value costs about this many multiplications beyond its dot product.
_KERNEL_OVERHEAD = 30
# The rows are shuffled in about this many parts, whose differences show the noise.
_PARTS, _LEVEL = 10, 0.99
# A full bar is at least this many times its own noise.
_FULL_BAR = 3


def importance_tables(subject: Subject, tested: Tested) -> Iterator[Table]:
    """Nothing, if the columns are too many to shuffle quickly."""
    model, width, total = subject.fitted, len(subject.columns), len(tested.rows)
    if width > _MOST_FEATURES or get_tags(model).input_tags.pairwise:
        return
    names = list(dict.fromkeys(subject.columns.source(j) for j in range(width)))
    kept = next(name for name in ("support_", "dual_coef_", "X_train_") if hasattr(model, name))
    centres = len(getattr(model, kept))
    each = (len(names) + 1) * max(centres, 1) * (width + _KERNEL_OVERHEAD)
    count = int(min(_WORK / each, _MOST_ROWS, total))
    if not 1 < len(names) <= _MOST_SHUFFLES or count < min(_FEWEST_ROWS, total):
        return
    trials, random, table = tested.trials(), np.random.default_rng(0), []
    for trial in trials:
        rows = random.permutation(len(trial.rows))[: math.ceil(count / len(trials))]
        parts = np.array_split(rows, min(math.ceil(_PARTS / len(trials)), -(-len(rows) // 2)))
        table += [_rises(trial, part, names, tested, random) for part in parts]
    known = np.array([rises for rises in table if np.isfinite(rises).all()])
    if len(known) < 2:
        return
    rises = known.mean(axis=0)
    noise = stats.t.ppf(_LEVEL, len(known) - 1) * known.std(axis=0) / math.sqrt(len(known) - 1)
    clear = rises > noise
    listed = np.lexsort((-rises, ~clear))[:_MOST_LISTED]
    longest = max(rises[listed[0]], _FULL_BAR * noise[listed[0]]) or 1.0
    metric = METRICS[tested.metric]
    unit, digits = (" points", 2) if metric.spec.endswith("%") else ("", 3)
    changes = -metric.sign * rises * (100 if unit else 1)
    caption = (
        f"From {counted(count, 'row')} of {tested.description}. A column within noise has no bar: "
        "these rows do not show that the model gains from it."
    )
    if len(listed) < len(names):
        caption += f" These are the first {len(listed)} of {len(names)} columns."
    yield Table(
        "Importance of each column",
        caption,
        ["Column", metric.label],
        [[names[k], signed(changes[k], digits) + unit] for k in listed],
        (rises * clear / longest)[listed].tolist(),
        ["" if clear[k] else "within noise" for k in listed],
    )


def _rises(trial: Trial, rows: Any, names: list[str], tested: Tested, random: Any) -> Floats:
    """By how much each column's shuffling worsens the metric, in some of one model's rows."""
    subject, truth = trial.subject, trial.rows.take(rows)
    X, order = dense(trial.X[rows]), random.permutation(len(rows))
    sources = pd.Index([subject.columns.source(j) for j in range(X.shape[1])])

    def loss(X: Floats) -> float:
        said = Predictions.of(subject.fitted, X, truth.offset, truth.scores is not None)
        own = replace(said, values=said.values.ravel(), y=truth.y, weights=truth.weights)
        return tested.loss(own.among(truth.classes))

    # A text column's indicators move together, so that each row keeps one category.
    shuffled = [loss(np.where(sources == name, X[order], X)) for name in names]
    return np.asarray(np.subtract(shuffled, loss(X)))
