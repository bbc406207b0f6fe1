"""From Dask's arrays and data frames to `ShardedArray`s, and back."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dualfit.core.arrays import Floats, dense
from dualfit.core.extras import optional
from dualfit.operators.dask.array import ShardedArray
from dualfit.operators.dask.partition import Chunks, Partition
from dualfit.operators.dask.places import Here, OnCluster, chosen_place

# Chunks are made apart from each other while that repeats no more than this multiple of the tasks.
_REPEATS = 3
# Data that fill no more than this share of the memory are read once, and otherwise in every pass.
_HELD_SHARE = 0.3
# So many rows of one chunk show whether the source gives the same rows twice.
_SAMPLED = 64
_UNSTABLE = (
    "X gives other rows each time it is computed, and a fit reads it more than once. Seed its "
    "random steps, or persist the collection before you take X and y from it."
)


def is_lazy(values: Any) -> bool:
    """Whether it is a Dask array, data frame or series."""
    return type(values).__module__.startswith("dask.") and hasattr(values, "to_delayed")


def gathered(values: Any) -> Any:
    """A Dask collection computed. Anything else comes back as it is."""
    return values.compute() if is_lazy(values) else values


def whole_rows(values: Any) -> Any:
    """An array in chunks of whole rows, whose width is known; a data frame as it is."""
    if not hasattr(values, "chunks") or values.ndim != 2:
        return values
    if np.isnan(values.shape[1]):
        values = values.copy().compute_chunk_sizes()
    return values.rechunk({1: -1})


def shard_rows(
    X: Any, convert: Callable[[Any], Any], like: Any, check: Callable[[Any, int], object]
) -> ShardedArray:
    """`convert` of each chunk of `X`, which a first pass measures and checks.

    `check` is given a chunk and the number of its first row, and raises `ValueError`.
    """
    place = chosen_place()
    chunks, recipes = _chunks(place, whole_rows(X))
    partition = Partition(place, len(chunks.items))
    measures = partition.gather(_measured, (convert, check, chunks))
    sizes, held, sound = zip(*measures, strict=True)
    rows = ShardedArray(partition, _opened, (convert, chunks), like, sizes)
    if not all(sound):  # Only now can its message count the rows above.
        others = set(range(len(sizes))) - {sound.index(False)}
        partition.gather(check, (rows, first_rows(rows)), others)
        raise ValueError(_UNSTABLE)
    largest = chunks.items[int(np.argmax(sizes))]
    if recipes and not place.gather(place.map(_repeats, [convert], [largest]))[0]:
        raise ValueError(_UNSTABLE)
    if recipes and sum(held) <= _HELD_SHARE * place.memory():
        chunks = Chunks(place.map(_opened, [convert] * len(sizes), chunks.items))
    return ShardedArray(partition, _opened, (convert, chunks), like, sizes)


def beside(X: Any, values: Any, name: str, convert: Callable[[Any], Any] = np.asarray) -> Any:
    """`convert(values)`, which have an entry for each row of `X`, sharded as that is."""
    if not isinstance(X, ShardedArray):
        return convert(gathered(values))
    if hasattr(values, "map_partitions"):
        values = values.map_partitions(np.asarray, meta=np.asarray(values._meta))
    if not is_lazy(values):
        values = np.asarray(values)
    elif np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    if values.shape[:1] != (len(X),):
        raise ValueError(f"{name} has shape {values.shape}, but X has {len(X)} rows.")
    place = X.partition.place
    if is_lazy(values):
        chunks, _ = _chunks(place, values.rechunk((X.sizes, *values.shape[1:])))
    else:
        chunks = Chunks(place.put([values[a:b] for a, b in pairwise(np.cumsum((0, *X.sizes)))]))
    like = np.empty((0, *values.shape[1:]))
    return ShardedArray(X.partition, _opened, (convert, chunks), like, X.sizes, kept=True)


def first_rows(X: ShardedArray) -> Chunks:
    """The number of each shard's first row, for messages."""
    return Chunks(np.cumsum((0, *X.sizes[:-1])).tolist())


def exported(values: Any) -> Any:
    """A `ShardedArray` as a Dask array that stays on the workers. NumPy's come back as they are."""
    if not isinstance(values, ShardedArray):
        return values
    parts = values.partition.submit(np.asarray, (values,))
    place = values.partition.place
    place.gather(place.map(len, parts))  # A fit has not ended before they exist.
    array, dask = optional("dask.array", "dask", "A Dask collection"), sys.modules["dask"]
    return array.concatenate(
        [
            array.from_delayed(dask.delayed(part), (size, *values.shape[1:]), meta=values.like)
            for part, size in zip(parts, values.sizes, strict=True)
        ]
    )


def mapped_rows(function: Callable[[Any], Any], X: Any, like: Any) -> Any:
    """A lazy Dask array of `function` of each chunk. `like` is its result for no rows."""
    X = whole_rows(X)
    if not hasattr(X, "chunks"):
        return X.map_partitions(function, meta=like)
    if like.ndim == 1:
        return X.map_blocks(function, drop_axis=list(range(1, X.ndim)), meta=like)
    return X.map_blocks(function, chunks=(X.chunks[0], like.shape[1:]), meta=like)


@dataclass(frozen=True)
class _Recipe:
    """The tasks that make one chunk. A round runs them within its own task, so a worker's thread
    holds one chunk at a time, and never sends it to another."""

    graph: dict[Any, Any]
    key: Any


def _chunks(place: Here | OnCluster, collection: Any) -> tuple[Chunks, bool]:
    """Recipes if the chunks can be made apart, and otherwise Dask's own results; and which."""
    parts = np.ravel(np.asarray(collection.to_delayed(), object)).tolist()
    graph, cull = dict(parts[0].dask), sys.modules["dask"].optimization.cull
    if isinstance(place, Here) or not sys.modules["distributed"].futures_of(collection):
        recipes, room = [], _REPEATS * len(graph)
        for part in parts:
            recipes.append(_Recipe(cull(graph, [part.key])[0], part.key))
            if (room := room - len(recipes[-1].graph)) < 0:
                break
        else:
            return Chunks(place.put(recipes)), True
    return Chunks(place.compute(parts)), False


def _opened(convert: Callable[[Any], Any], chunk: Any) -> Any:
    if isinstance(chunk, _Recipe):
        chunk = optional("dask", "dask", "A Dask collection").get(chunk.graph, chunk.key)
    return convert(chunk)


def _measured(
    convert: Callable[[Any], Any], check: Callable[[Any, int], object], chunk: Any
) -> tuple[int, int, bool]:
    """Its rows, its bytes, and whether it passes the check."""
    rows = _opened(convert, chunk)
    size = optional("dask.sizeof", "dask", "A Dask collection").sizeof(rows)
    try:
        check(rows, 0)
    except ValueError:
        return rows.shape[0], size, False
    return rows.shape[0], size, True


def _repeats(convert: Callable[[Any], Any], chunk: Any) -> bool:
    def sample() -> Floats:
        rows = _opened(convert, chunk)
        return dense(rows[:: rows.shape[0] // _SAMPLED + 1]).copy()

    first, second = sample(), sample()
    return first.shape == second.shape and np.allclose(first, second, atol=0, equal_nan=True)
