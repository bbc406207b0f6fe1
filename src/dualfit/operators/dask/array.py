"""A stand-in for a NumPy array with one row for each row of the data, wherever those lie.

Problems and solvers are written for NumPy, and run unchanged on a `ShardedArray`. An operation
within rows only records its formula. A sum over rows sends the formulas behind it to every shard,
and brings back one small result from each. What has no such form is a `TypeError`, so no row can
travel by accident.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from dualfit.operators.dask.partition import Node, leaves, mapped

Result = TypeVar("Result")

# The `like` of a number for each row.
VECTOR = np.empty(0)

_WITHIN_ROWS = {
    *(np.clip, np.column_stack, np.nan_to_num, np.where),
    *(np.full_like, np.ones_like, np.zeros_like),
}
_OVER_ROWS = {np.sum: np.add, np.max: np.maximum, np.min: np.minimum}


def rowwise(function: Callable[..., Any], *arguments: Any, like: Any = None, **options: Any) -> Any:
    """`function(*arguments)`, where each row of the result depends on that row alone.

    Among `ShardedArray` arguments, the first gives the rows. `like` is a result of no rows, for a
    function that cannot be tried on none. `options` are those of `Node`.
    """
    first = next((leaf for leaf in leaves(arguments) if isinstance(leaf, ShardedArray)), None)
    if first is None:
        return function(*arguments)
    if like is None:
        like = function(*mapped(lambda x: x.like if isinstance(x, ShardedArray) else x, arguments))
    options.setdefault("sizes", first.sizes)
    return ShardedArray(first.partition, function, arguments, like, **options)


def reduced(
    combine: Callable[..., Any], function: Callable[..., Result], *arguments: Any
) -> Result:
    """`function(*arguments)`. If they are sharded, `combine` merges the shards' results."""
    first = next((leaf for leaf in leaves(arguments) if isinstance(leaf, ShardedArray)), None)
    if first is None:
        return function(*arguments)
    results = first.partition.gather(function, arguments, first.empty, combine)
    result: Result = reduce(combine, results)
    return result


class ShardedArray(Node, NDArrayOperatorsMixin):
    """It never changes: `a += b` binds `a` to a new one."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.sizes), *self.like.shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> list[ShardedArray]:
        """The columns of a matrix."""
        return [self[:, k] for k in range(self.shape[1])]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("The rows of a Dask collection cannot be used as one NumPy array here.")

    __bool__ = __iter__ = __array__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc is np.matmul and inputs[0].ndim == 1:
            return reduced(np.add, ufunc, *inputs)
        return rowwise(ufunc, *inputs)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function in _WITHIN_ROWS:
            return rowwise(partial(function, **options), *arguments)
        if function in _OVER_ROWS:
            return self._over_rows(_OVER_ROWS[function], *arguments[1:], **options)
        if function is np.einsum and arguments[0][0] not in arguments[0].partition("->")[2]:
            return reduced(np.add, function, *arguments)
        if function is np.flatnonzero:  # Each shard gets the places of its own rows.
            counts = self.partition.gather(np.count_nonzero, (self,))
            return rowwise(function, self, sizes=tuple(map(int, counts)))
        return NotImplemented

    def __getitem__(self, key: Any) -> Any:
        """Some columns; the rows that another `ShardedArray` picks; or, in NumPy, the first row."""
        if isinstance(key, ShardedArray):
            rows: Any = np.flatnonzero(key) if key.like.dtype == bool else key
            if rows.sizes == self.sizes:
                return self
            return rowwise(operator.getitem, self, rows, like=self.like, sizes=rows.sizes)
        if isinstance(key, tuple) and key[0] == slice(None):
            return rowwise(operator.itemgetter(key), self)
        if key in (0, slice(0, 1)):
            return self.in_first_shard(operator.itemgetter(key))
        raise TypeError(f"The rows of a Dask collection cannot be chosen by {key!r}.")

    def in_first_shard(self, function: Callable[[Any], Result]) -> Result:
        first = int(np.flatnonzero(self.sizes)[0])
        others = frozenset(range(len(self.sizes))) - {first}
        result: Result = self.partition.gather(function, (self,), others)[0]
        return result

    def _declined(self, _: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __iand__ = _declined

    def copy(self) -> ShardedArray:
        return self

    def reshape(self, rows: int, _: int) -> Any:
        """Only `reshape(len(y), -1)`, which makes a vector a column."""
        assert rows == len(self)
        return self if self.ndim == 2 else self[:, None]

    def sum(self, axis: int | None = None) -> Any:
        return self._over_rows(np.add, axis)

    def max(self, axis: int | None = None) -> Any:
        return self._over_rows(np.maximum, axis)

    def min(self, axis: int | None = None) -> Any:
        return self._over_rows(np.minimum, axis)

    def any(self) -> Any:
        return self._over_rows(np.logical_or)

    def _over_rows(self, ufunc: Any, axis: int | None = None) -> Any:
        assert axis in (None, 0)
        if (ufunc, axis) not in self.summaries:
            self.summaries[ufunc, axis] = reduced(ufunc, ufunc.reduce, self, axis)
        return self.summaries[ufunc, axis].copy()
