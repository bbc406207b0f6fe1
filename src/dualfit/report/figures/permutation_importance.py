"""Which columns a kernel model relies on: how much worse it does when one is shuffled.

This is the permutation importance of Breiman, "Random forests" (2001).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from dualfit.core.arrays import Floats, dense
from dualfit.io.tables.grid import counted
from dualfit.report.evidence import Evidence, in_blocks
from dualfit.report.panels import Table
from dualfit.report.subject import Subject
from dualfit.report.wording import signed

_FEWEST_ROWS, _MOST_ROWS = 200, 2000
_MOST_FEATURES, _MOST_SHUFFLES, _MOST_LISTED = 1000, 100, 15
# Multiplications for all shuffles together: a second or two.
_WORK = 2e10
# A kernel value costs about this many multiplications beyond its dot product.
_KERNEL_OVERHEAD = 30


def importance_tables(subject: Subject, evidence: Evidence) -> Iterator[Table]:
    """Nothing, if the columns are too many to shuffle quickly."""
    model, width = subject.fitted, len(subject.columns)
    if width > _MOST_FEATURES or get_tags(model).input_tags.pairwise:
        return
    groups, names = pd.factorize(np.array([subject.columns.source(j) for j in range(width)]))
    kept = next(name for name in ("support_", "dual_coef_", "X_train_") if hasattr(model, name))
    centres = len(getattr(model, kept))
    each = (len(names) + 1) * max(centres, 1) * (width + _KERNEL_OVERHEAD)
    count = int(min(_WORK / each, _MOST_ROWS, len(evidence.y)))
    if not 1 < len(names) <= _MOST_SHUFFLES or count < min(_FEWEST_ROWS, len(evidence.y)):
        return
    random = np.random.default_rng(0)
    rows, order = random.choice(len(evidence.y), count, replace=False), random.permutation(count)
    X, y = dense(evidence.X[rows]), evidence.y[rows]

    def error(X: Floats) -> float:
        predicted: Any = in_blocks(model, count, lambda block: model.predict(X[block])).ravel()
        if subject.is_regression:
            return float(np.sqrt(np.mean((predicted - y) ** 2)))
        return float(100 * np.mean(predicted.astype(object) != y.astype(object)))

    # A text column's indicators move together, so that each row keeps one category.
    rises = np.array([error(np.where(groups == k, X[order], X)) for k in range(len(names))])
    rises -= error(X)
    listed = np.argsort(-rises, kind="stable")[:_MOST_LISTED]
    unit = "" if subject.is_regression else " points"
    caption = f"From one shuffle of {counted(count, 'row')}, so small differences are noise."
    if len(listed) < len(names):
        caption += f" These are the first {len(listed)} of {len(names)} columns."
    yield Table(
        "Importance of each column",
        caption,
        ["Column", "RMSE" if subject.is_regression else "Error rate"],
        [[names[k], signed(rises[k], 3 if subject.is_regression else 2) + unit] for k in listed],
        (rises[listed] / (np.abs(rises).max() or 1.0)).tolist(),
    )
