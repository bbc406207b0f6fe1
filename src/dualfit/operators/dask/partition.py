"""Formulas over the shards of a data set, and how they run: here, or as tasks on a Dask cluster.

One round runs one task for each shard. Values that would be dear to compute again are *kept* in
the shard's state, a dictionary that each round takes from the one before. No state is changed in
place, so Dask can replay the rounds of a shard whose worker has died.
"""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from dualfit.core.arrays import spans
from dualfit.operators.dask.places import Here, OnCluster

# A value at the end of a longer chain of formulas is kept at once, so that no chain is endless.
_LONGEST_CHAIN = 32
_NESTS = (tuple, list)
# The workers merge the results of more shards than this, so many at a time.
_FAN_IN = 16


@dataclass(frozen=True, eq=False)
class Chunks:
    """An argument that differs by shard. On a cluster the items may be futures."""

    items: Sequence[Any]


class Node:
    """`function(*arguments)` in each shard, which has `sizes` rows. An empty one holds `like`."""

    def __init__(
        self,
        partition: Partition,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        like: Any = None,
        sizes: tuple[int, ...] = (),
        kept: bool = False,
    ) -> None:
        self.partition, self.function, self.like, self.sizes = partition, function, like, sizes
        self.key = next(partition.keys)
        # Solvers go on changing their small arrays, and the formula runs later.
        self.arguments: tuple[Any, ...] | None = mapped(_snapshot, arguments)
        self.summaries: dict[Any, Any] = {}
        chains = (leaf.chain for leaf in leaves(arguments) if isinstance(leaf, Node))
        self.chain: int = 1 + max(chains, default=0)
        long = self.chain > _LONGEST_CHAIN
        if kept or long:
            self.chain, partition.kept[self.key] = 0, self
        if long:
            partition.flush()

    @property
    def empty(self) -> frozenset[int]:
        return frozenset(k for k, size in enumerate(self.sizes) if not size)


class Partition:
    """The shards of one call of `fit` or `verify`, or of one preconditioner."""

    def __init__(self, place: Here | OnCluster, count: int) -> None:
        self.place, self.keys = place, itertools.count()
        # A value leaves the shards' states in the round after Python has dropped its node.
        self.kept: WeakValueDictionary[int, Node] = WeakValueDictionary()
        self._states: Sequence[Any] = [({}, None)] * count

    def gather(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        skipped: Container[int] = (),
        combine: Callable[[Any, Any], Any] | None = None,
    ) -> list[Any]:
        """The results of the shards that are not `skipped`, which `combine` may have merged."""
        results = self.submit(function, arguments, skipped)
        results = [result for k, result in enumerate(results) if k not in skipped]
        while combine and len(results) > _FAN_IN:
            groups = [results[span] for span in spans(len(results), _FAN_IN)]
            results = self.place.map(partial(reduce, combine), groups)
        return self.place.gather(results)

    def submit(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], skipped: Container[int] = ()
    ) -> list[Any]:
        """One round. On a cluster its results are futures."""
        steps: dict[int, _Step] = {}
        inputs: list[Chunks] = []
        reference = partial(_reference, steps, inputs)
        last = _Step(function, mapped(reference, arguments), skipped, None)
        pending = [node for node in self.kept.values() if node.arguments is not None]
        mapped(reference, pending)
        stores = bool(pending)
        while pending:  # Let go of what only their formulas needed.
            pending.pop().arguments = None
        program = _Program(steps, last, frozenset(self.kept) if stores else None)
        shards = range(len(self._states))
        results = self.place.map(program, shards, self._states, *(c.items for c in inputs))
        if not stores:
            return results
        self._states = results
        return self.place.map(operator.itemgetter(1), results)

    def flush(self) -> None:
        """Start on every value that is to be kept."""
        self.submit(int, ())


@dataclass(frozen=True)
class _Value:
    """That of the node with this key, or of the round's input `~key`."""

    key: int


@dataclass(frozen=True)
class _Step:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    skipped: Container[int]
    otherwise: Any


def _reference(steps: dict[int, _Step], inputs: list[Chunks], leaf: Any) -> Any:
    """`leaf` in a form that can travel. What that needs is added to `steps` and `inputs`."""
    if isinstance(leaf, Chunks):
        inputs.append(leaf)
        return _Value(-len(inputs))
    if not isinstance(leaf, Node):
        return leaf
    if leaf.arguments is not None and leaf.key not in steps:
        arguments = mapped(partial(_reference, steps, inputs), leaf.arguments)
        steps[leaf.key] = _Step(leaf.function, arguments, leaf.empty, leaf.like)
    return _Value(leaf.key)


@dataclass(frozen=True)
class _Program:
    """With `kept`, it returns the next state beside the result of `last`."""

    __name__ = "shard_round"  # For Dask's dashboard.

    steps: dict[int, _Step]
    last: _Step
    kept: frozenset[int] | None

    def __call__(self, shard: int, state: tuple[dict[int, Any], Any], *inputs: Any) -> Any:
        run = _Run(self, shard, state[0] | {~k: value for k, value in enumerate(inputs)})
        with np.errstate(all="ignore"):  # The caller's own setting has ended by now.
            result = run.step(self.last)
            if self.kept is None:
                return result
            return {key: run.value(_Value(key)) for key in self.kept}, result


class _Run:
    """One shard's round. It computes each value once, and drops it after its last use."""

    def __init__(self, program: _Program, shard: int, values: dict[int, Any]) -> None:
        self._steps, self._shard, self._values = program.steps, shard, values
        read = leaves([step.arguments for step in (program.last, *program.steps.values())])
        self._uses = Counter(leaf.key for leaf in read if isinstance(leaf, _Value))
        self._uses.update(program.kept or ())

    def step(self, step: _Step) -> Any:
        if self._shard in step.skipped:
            return step.otherwise
        return step.function(*mapped(self.value, step.arguments))

    def value(self, leaf: Any) -> Any:
        if not isinstance(leaf, _Value):
            return leaf
        if leaf.key not in self._values:
            self._values[leaf.key] = self.step(self._steps[leaf.key])
        self._uses[leaf.key] -= 1
        return self._values[leaf.key] if self._uses[leaf.key] else self._values.pop(leaf.key)


def leaves(tree: Any) -> Iterator[Any]:
    """What nested tuples and lists hold."""
    for branch in tree if isinstance(tree, _NESTS) else [tree]:
        if isinstance(branch, _NESTS):
            yield from leaves(branch)
        else:
            yield branch


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same tuples and lists, with `function` of each leaf."""
    if not isinstance(tree, _NESTS):
        return function(tree)
    return getattr(tree, "_make", type(tree))([mapped(function, branch) for branch in tree])


def _snapshot(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
