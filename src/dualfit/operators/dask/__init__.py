"""Arrays whose rows stay in the shards of a Dask collection. Dask is imported only for those."""

from dualfit.operators.dask.array import VECTOR, ShardedArray, reduced, rowwise
from dualfit.operators.dask.collections import beside, exported, gathered, is_lazy
from dualfit.operators.dask.shuffles import in_step

__all__ = [
    "VECTOR",
    "ShardedArray",
    "beside",
    "exported",
    "gathered",
    "in_step",
    "is_lazy",
    "reduced",
    "rowwise",
]
