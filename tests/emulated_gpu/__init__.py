"""A stand-in for CuPy, which runs the real CUDA text on the processor.

`arrays.py` allows only what CuPy does, and less: nothing reaches or leaves the device but by a
counted call. `compiler.py` builds a CUDA function with a C++ compiler, as a loop over its threads.
"""

import sys
from types import ModuleType, SimpleNamespace

from emulated_gpu import arrays
from emulated_gpu.compiler import RawKernel


def _module(name, **contents):
    module = ModuleType(name)
    vars(module).update(contents)
    return module


CUPY = _module(
    "cupy",
    ndarray=arrays.ndarray,
    asnumpy=arrays.asnumpy,
    RawKernel=RawKernel,
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
    cuda=SimpleNamespace(
        Device=arrays.Card,
        runtime=SimpleNamespace(getDevice=lambda: 0),
        memory=SimpleNamespace(OutOfMemoryError=arrays.OutOfMemoryError),
    ),
)
NAMESPACE = _module("array_api_compat.cupy", **arrays.NAMESPACE)


def install(monkeypatch):
    """Returns the log of what the device does from now on."""
    monkeypatch.setitem(sys.modules, "cupy", CUPY)
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", NAMESPACE)
    monkeypatch.setattr(arrays, "log", arrays.Log())
    return arrays.log
