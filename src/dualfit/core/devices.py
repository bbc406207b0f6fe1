"""Arrays on a GPU: which device a call uses, and every copy to or from it.

Only this module imports CuPy. Others make arrays with `Device.xp`, an Array API namespace, and call
NumPy's functions on them, which hand the work to CuPy. `HOST` lets the same code run without a GPU.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dualfit.core.arrays import Indices, Matrix
from dualfit.core.extras import optional
from dualfit.core.memory import TooLargeError
from dualfit.core.parameters import require_number

# A block of float64 and the temporaries that a formula makes from it.
_BYTES_PER_VALUE = 8 * 8
# Blocks of 128 MB outweigh the cost of a launch, and keep Ctrl-C prompt.
_LARGEST_BLOCK, _SMALLEST_BLOCK = 2**24, 2**8
# Threads take turns, so that only one block is alive at a time.
_TURN = threading.RLock()


@dataclass(frozen=True)
class Device:
    """`xp` is an Array API namespace, and `place` one of its devices. `budget` is in bytes.

    The standard has no way to copy an array to NumPy or to select a device: `get` and `select` do.
    """

    name: str
    xp: Any
    place: Any
    budget: int
    get: Callable[..., NDArray[Any]]
    select: Callable[[], AbstractContextManager[Any]]

    @contextmanager
    def active(self) -> Iterator[Any]:
        """Gives `xp`. CuPy computes on the calling thread's device, wherever the operands lie."""
        with _TURN, self.select():
            yield self.xp

    @property
    def block_values(self) -> int:
        """A power of two, so that small changes in free memory seldom change a sum's rounding."""
        fitting = min(max(self.budget // _BYTES_PER_VALUE, _SMALLEST_BLOCK), _LARGEST_BLOCK)
        return 1 << fitting.bit_length() - 1

    def put(self, values: Any) -> Any:
        """Without a copy, if they are here already."""
        if _is_cuda_tensor(values):
            values = self.xp.from_dlpack(values.detach())
        return self.xp.asarray(values, device=self.place)

    def floats(self, values: Any) -> Any:
        """The same in float64."""
        return self.xp.astype(self.put(values), self.xp.float64, copy=False)

    def beside(self, other: Any, values: Any) -> Any:
        """`values`, which lie here, in the place of `other`: here or on the host."""
        return values if on_device(other) else self.get(values)

    def contiguous(self, values: Any, dtype: DTypeLike) -> Any:
        """The same as a CUDA function reads them: of that type, and in C order."""
        return self.put(values).astype(dtype, order="C", copy=False)

    def launch(
        self, source: str, name: str, grid: tuple[int, ...], threads: int, arguments: Sequence[Any]
    ) -> None:
        """Start a function of CUDA `source`, whose whole-number parameters are `long long`."""
        typed = tuple(np.int64(value) if isinstance(value, int) else value for value in arguments)
        _function(optional("cupy", "gpu", "device='cuda'"), source, name)(grid, (threads,), typed)

    def part(self, X: Any, rows: Indices | slice, columns: Indices | slice = slice(None)) -> Any:
        """`X[rows, columns]`, where both may be NumPy's indices. It may be a view of `X`."""
        if isinstance(rows, slice) and isinstance(columns, slice):
            return X[rows, columns]
        if isinstance(rows, slice):
            return self.xp.take(X[rows, :], self.put(columns), axis=1)
        if isinstance(columns, slice):
            return self.xp.take(X[:, columns], self.put(rows), axis=0)
        return X[self.put(rows[:, None]), self.put(columns[None, :])]


class _Host(Device):
    """Its arrays are NumPy's, so nothing is copied and no thread waits."""

    def active(self) -> Any:
        return nullcontext(np)

    def put(self, values: Any) -> Any:
        return values

    def __reduce__(self) -> str:
        return "HOST"


HOST: Device = _Host("cpu", np, "cpu", 0, np.asarray, nullcontext)


def cuda(number: int | None = None) -> Device:
    """That GPU, or CuPy's current one, with a quarter of its free memory as the budget."""
    cupy = optional("cupy", "gpu", "device='cuda'")
    xp = optional("array_api_compat.cupy", "gpu", "device='cuda'")
    try:
        number = cupy.cuda.runtime.getDevice() if number is None else number
        with cupy.cuda.Device(number) as place:
            free = place.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
    except RuntimeError as error:
        raise ValueError(f"device='cuda' needs a GPU, but CuPy cannot use one: {error}") from error
    select = partial(_selected, cupy, number)
    return Device(f"cuda:{number}", xp, place, free // 4, cupy.asnumpy, select)


@contextmanager
def _selected(cupy: Any, number: int) -> Iterator[None]:
    try:
        with cupy.cuda.Device(number):
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise TooLargeError(
            f"The problem is too large for the memory of cuda:{number}. {error} Use fewer rows or "
            "columns, a smaller cache_size if the model has one, or device='cpu'."
        ) from None


@lru_cache(maxsize=256)
def _function(cupy: Any, source: str, name: str) -> Any:
    """CuPy compiles it for each GPU that calls it, and keeps the result on disk."""
    return cupy.RawKernel(source, name)


def on_device(X: Any) -> bool:
    return type(X) is not np.ndarray and (_package(X) == "cupy" or _is_cuda_tensor(X))


def device_of(X: Any) -> Device | None:
    """`None` is the host."""
    if _package(X) == "cupyx":
        raise ValueError(
            "X is a sparse matrix of CuPy's, which cannot be read where it lies. Pass X.toarray(), "
            "or X.get() with device='cuda'."
        )
    if not on_device(X):
        return None
    return cuda(X.device.index if _is_cuda_tensor(X) else X.device.id)


def chosen_device(model: Any, X: Any) -> Device | None:
    """Where `model` fits `X`: the place that its `device` names, by default the one of `X`."""
    name, device = model.device, device_of(X)
    if name is not None:
        if not (isinstance(name, str) and re.fullmatch(r"cpu|cuda(:[0-9]{1,3})?", name)):
            raise ValueError(
                f"device must be None, 'cpu', 'cuda' or a numbered GPU such as 'cuda:1'; "
                f"got {name!r}."
            )
        if name == "cpu":
            return None
        if device is None:
            device = cuda(None if name == "cuda" else int(name.partition(":")[2]))
        elif name not in ("cuda", device.name):
            raise ValueError(f"device is {name!r}, but X lies on {device.name!r}.")
    return within_cache_size(device, model)


def within_cache_size(device: Device | None, model: Any) -> Device | None:
    """With no larger a budget than `model` allows."""
    if device is None or getattr(model, "cache_size", None) is None:
        return device
    allowed = require_number("cache_size", model.cache_size, above=0) * 2**20
    return replace(device, budget=int(min(device.budget, allowed)))


def to_host(values: Any) -> Any:
    """A NumPy copy of an array on a device. Anything else comes back as it is."""
    if (device := device_of(values)) is None:
        return values
    with device.active():
        return device.get(device.put(values))


def rows_at(X: Matrix, rows: Indices | slice) -> Matrix:
    """`X[rows]`, in the place of `X`."""
    if (device := device_of(X)) is None:
        return X[rows]
    with device.active():
        return device.part(device.put(X), rows)


def _is_cuda_tensor(X: Any) -> bool:
    return _package(X) == "torch" and bool(getattr(X, "is_cuda", False))


def _package(X: Any) -> str:
    """The one that defines its class, which can be read without importing anything."""
    return str(type(X).__module__).partition(".")[0]
