"""CuPy's array, on NumPy's memory.

It refuses what CuPy refuses: a NumPy array as an operand, and reading by `np.asarray`. It also
refuses what CuPy would do in silence: to copy NumPy's indices, and to compute in a thread that has
not selected the device. A reduction gives an array, not a number.

Add a function or a keyword to the lists here only after finding it in CuPy's source.
"""

import inspect
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

import array_api_compat.numpy as standard
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# NumPy's functions that CuPy has under the same name, with the parameters that may be given.
FUNCTIONS = {
    "append": "arr values",
    "argmax": "a",
    "argpartition": "a kth",
    "argsort": "a",
    "bincount": "x weights",
    "broadcast_to": "array shape",
    "concatenate": "arrays",
    "count_nonzero": "a",
    "cumsum": "a",
    "einsum": "operands",
    "flatnonzero": "a",
    "outer": "a b",
    "ptp": "a",
    "searchsorted": "a v",
    "vstack": "tup",
    "where": "condition x y",
    "zeros_like": "a dtype shape",
}
METHODS = {
    "astype": "order copy",
    "copy": "order",
    "diagonal": "",
    "max": "axis",
    "min": "axis",
    "reshape": "",
    "sum": "axis dtype",
}
# The Array API's, which array-api-compat gives CuPy and NumPy by the same wrappers.
STANDARD = (
    "abs all any arange astype concat empty exp full isfinite max maximum min minimum sqrt sum "
    "take tanh where zeros"
)


@dataclass
class Log:
    """The bytes of each array `made` on the device, and the size of each `sent` or `fetched`."""

    made: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    fetched: list = field(default_factory=list)
    largest_bytes: float = np.inf


log = Log()


class OutOfMemoryError(MemoryError):
    pass


class _Selection(threading.local):
    depth = 0


class Card:
    """`cupy.cuda.Device`, which selects a GPU for one thread."""

    mem_info, selection = (2**30, 2**31), _Selection()

    def __init__(self, number):
        if number != 0:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self.id = number

    def __enter__(self):
        self.selection.depth += 1
        return self

    def __exit__(self, *_):
        self.selection.depth -= 1


def require_selected():
    assert Card.selection.depth, "CuPy would compute this on the thread's own device"


def _inside(value):
    if isinstance(value, ndarray):
        return value.memory
    if isinstance(value, np.ndarray):
        raise TypeError("A NumPy array met one on the device.")
    if isinstance(value, slice):
        assert not any(isinstance(end, ndarray) for end in (value.start, value.stop))
    if isinstance(value, list | tuple):
        return type(value)(map(_inside, value))
    return value


def _outside(value):
    if isinstance(value, tuple):
        return type(value)(*map(_outside, value))
    value = np.asarray(value)
    if value.base is None:
        if value.nbytes > log.largest_bytes:
            raise OutOfMemoryError(f"Out of memory allocating {value.nbytes:,} bytes.")
        log.made.append(value.nbytes)
    return ndarray(value)


def _run(function, *arguments, **keywords):
    require_selected()
    keywords = {key: _inside(value) for key, value in keywords.items()}
    with np.errstate(all="ignore"):  # A GPU does not warn.
        return _outside(function(*_inside(arguments), **keywords))


class ndarray(NDArrayOperatorsMixin):  # noqa: N801
    __module__, device = "cupy", Card(0)

    def __init__(self, memory):
        self.memory = memory

    def __getattr__(self, name):
        if name in ("dtype", "nbytes", "ndim", "shape", "size", "strides"):
            return getattr(self.memory, name)
        if name == "T":
            return ndarray(self.memory.T)
        if name not in METHODS:
            raise AttributeError(name)

        def method(*arguments, **keywords):
            assert set(keywords) <= set(METHODS[name].split()), (name, keywords)
            return _run(getattr(self.memory, name), *arguments, **keywords)

        return method

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        assert method == "__call__"
        assert set(keywords) <= {"out"}
        return _run(ufunc, *inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        allowed = FUNCTIONS[function.__name__].split()
        if keywords or len(arguments) > len(allowed):
            assert set(inspect.signature(function).bind(*arguments, **keywords).arguments) <= set(
                allowed
            )
        return _run(function, *arguments, **keywords)

    def __getitem__(self, key):
        return _run(self.memory.__getitem__, key)

    def __setitem__(self, key, values):
        require_selected()
        self.memory[_inside(key)] = _inside(values)

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        raise TypeError("A loop over an array on the device would launch a kernel for each entry.")

    def __bool__(self):
        return bool(asnumpy(self))

    def __int__(self):
        return int(asnumpy(self))

    def __float__(self):
        return float(asnumpy(self))


def asarray(values, /, *, device):
    assert isinstance(device, Card)
    if isinstance(values, ndarray):
        return values
    require_selected()
    log.sent.append(np.size(values))
    return _outside(np.array(values))


def asnumpy(values, out=None):
    if not isinstance(values, ndarray):
        return np.asarray(values)
    log.fetched.append(values.size)
    if out is None:
        return np.array(values.memory, order="C")
    assert (out.shape, out.dtype, out.flags.c_contiguous) == (values.shape, values.dtype, True)
    out[...] = values.memory
    return out


def from_dlpack(tensor):
    require_selected()
    return ndarray(np.from_dlpack(tensor))


def _standard(function):
    def call(*arguments, device=None, **keywords):
        assert device is None or isinstance(device, Card)
        result = _run(function, *arguments, **keywords)
        if function is standard.empty and result.dtype.kind == "f":
            result.memory[...] = np.nan  # Whatever reads it before writing it will show.
        return result

    return call


NAMESPACE = {
    **{name: _standard(getattr(standard, name)) for name in STANDARD.split()},
    "asarray": asarray,
    "from_dlpack": from_dlpack,
    "isdtype": standard.isdtype,
    "float32": np.float32,
    "float64": np.float64,
    "linalg": SimpleNamespace(
        diagonal=_standard(standard.linalg.diagonal), qr=_standard(standard.linalg.qr)
    ),
}
