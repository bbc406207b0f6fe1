"""Copies of pipelines, searches and meta-estimators in which dualfit's objects are replaced."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


def is_ours(value: Any) -> bool:
    """Whether its class is dualfit's, or derives from one."""
    return any(kind.__module__.partition(".")[0] == "dualfit" for kind in type(value).__mro__)


class Replacer:
    """Calls `replace` on each of our objects. A part that holds none is shared, not copied."""

    def __init__(self, replace: Callable[[Any, Replacer], Any]) -> None:
        self._replace = replace
        # By `id`, each original and its replacement. Keeping the original reserves its `id`.
        self.seen: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, str | float | int | type):
            return value
        if id(value) not in self.seen:
            self.seen[id(value)] = value, value  # A part may refer back to its owner.
            found = self._replace(value, self) if is_ours(value) else self.within(value)
            self.seen[id(value)] = value, found
        return self.seen[id(value)][1]

    def within(self, value: Any) -> Any:
        """`value` with its parts replaced."""
        if type(value) in (list, tuple):
            changes = self._changes(enumerate(value))
            parts = (changes.get(k, part) for k, part in enumerate(value))
            return type(value)(parts) if changes else value
        if isinstance(value, dict):
            changes = self._changes(value.items())
        elif isinstance(value, np.ndarray) and value.dtype == object:
            changes = self._changes(np.ndenumerate(np.asarray(value)))
        elif isinstance(value, BaseEstimator) or type(value).__module__.startswith("sklearn."):
            state = getattr(value, "__dict__", {})
            if changes := self._changes((k, v) for k, v in state.items() if k != "training_"):
                value = object.__new__(type(value))  # `copy` would ask a frozen one's estimator.
                vars(value).update(state | changes)
            return value
        else:
            return value
        changed = copy.copy(value) if changes else value
        for key, part in changes.items():
            changed[key] = part
        return changed

    def _changes(self, items: Any) -> dict[Any, Any]:
        return {key: new for key, old in items if (new := self(old)) is not old}
