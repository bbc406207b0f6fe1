"""A seed's problem: data, dualfit's model and its peer, perhaps inside a meta-estimator."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from user_sweep.data import Data, draw, pick
from user_sweep.estimators import ADDITIVE_ROWS, FIRST_ROWS, PROCESS_ROWS, ROWS, SECOND_ROWS
from user_sweep.wrappers import WRAPPERS

# The classifiers have the most ways to go wrong, so they come up more often.
_FIRST = [*FIRST_ROWS, "SVC", "SVC", "NuSVC", "LinearSVC"]
_SECOND = [*SECOND_ROWS, "LogisticRegression", "LogisticRegression"]
# Estimators take turns within blocks of seeds, so a new block changes no earlier problem.
TURNS = 80 * _FIRST + 80 * _SECOND + 80 * [*ADDITIVE_ROWS] + 80 * [*PROCESS_ROWS]
_LINEAR = {"ElasticNet", "Lasso", "LinearSVC", "LinearSVR", "QuantileRegressor", "Ridge"}
_LINEAR |= {*SECOND_ROWS}


class Problem(NamedTuple):
    name: str
    ours: Any
    peer: Any
    data: Data


def first_seeds(turns, later_turns):
    blocks = [(_FIRST, turns), (_SECOND, later_turns), ([*ADDITIVE_ROWS], later_turns)]
    blocks.append(([*PROCESS_ROWS], turns))
    return [TURNS.index(names[0]) + k for names, count in blocks for k in range(count * len(names))]


def problem(seed):
    rng, name = np.random.default_rng(seed), TURNS[seed % len(TURNS)]
    row = ROWS[name]
    kinds = {"searches"} if row.searches else {row.task, "linear" * (name in _LINEAR)}
    suitable = [key for key, wrapper in WRAPPERS.items() if kinds & set(wrapper.suits)]
    inside = pick(rng, *suitable) if suitable and rng.random() < 0.5 else "nothing"
    wrapper = WRAPPERS[inside]
    data = draw(
        rng,
        row.task,
        targets=3 if inside == "MultiOutput" else _targets(rng, row, inside),
        fewest=3 if row.searches else wrapper.fewest,
        weighted=wrapper.takes_weights,
    )
    data.traits["inside"] = inside
    models = row.models(name, rng, data, wrapper.gives_weights or data.weights is not None)
    ours, peer = (wrapper.wrap(model, data) for model in models)
    if inside == "Pipeline" and data.traits["storage"] == "float32":
        peer.steps.insert(1, ("widen", FunctionTransformer(np.float64)))
    return Problem(name, ours, peer, data)


def _targets(rng, row, inside):
    if row.task == "tasks":
        return 3
    several = row.several_targets and inside in ("nothing", "Pipeline", "GridSearchCV")
    return pick(rng, 1, 1, 3) if several else 1
