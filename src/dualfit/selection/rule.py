"""Which candidate wins a cross-validation.

`"best"` takes the highest mean score. `"one_se"` takes the simplest candidate whose mean is within
one standard error of it: Breiman, Friedman, Olshen and Stone, "Classification and Regression
Trees" (1984).
"""

from __future__ import annotations

import math

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.core.parameters import require_option


def require_rule(rule: object) -> None:
    require_option("rule", rule, ("best", "one_se"))


def select(scores: Floats, simplicity: Floats, rule: str) -> int:
    """The row of `scores`, which has a column per fold. Higher `simplicity` is more regularised.

    Of equal candidates the first wins, and one with a score that is not finite never does.
    """
    usable = np.flatnonzero(np.isfinite(scores).all(axis=1))
    if not len(usable):
        raise ValueError(
            "No candidate has a finite score in every fold. Use larger folds or another scoring, "
            "or, if predictions overflow, stronger penalties."
        )
    means, folds = scores[usable].mean(axis=1), scores.shape[1]
    best = int(np.argmax(means))
    if rule == "one_se" and folds > 1:
        error = scores[usable[best]].std(ddof=1) / math.sqrt(folds)
        close = np.flatnonzero(means >= means[best] - error)
        best = int(close[np.lexsort((-means[close], -simplicity[usable[close]]))[0]])
    return int(usable[best])
