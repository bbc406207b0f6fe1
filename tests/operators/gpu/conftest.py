"""A stand-in for CuPy, whose arrays lie on a device of array-api-strict that NumPy cannot read.

With DUALFIT_GPU=1 the tests use CuPy itself.
"""

import os
import sys
import threading
from dataclasses import dataclass, field
from importlib import import_module
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pytest
from array_api_strict._array_object import Array

from dualfit.core import devices


class Selection(threading.local):
    depth = 0


class Card(strict.Device):
    """`cupy.cuda.Device`, which selects a GPU for one thread."""

    mem_info, selection = (2**30, 2**31), Selection()

    def __init__(self, number):
        if number != 0:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        super().__init__("device1")
        self.id = number

    def __enter__(self):
        self.selection.depth += 1
        return self

    def __exit__(self, *_):
        self.selection.depth -= 1


@dataclass
class Gpu:
    """`made` has the size of each array made on the stand-in, and `fetched` of each copy back."""

    made: list = field(default_factory=list)
    fetched: list = field(default_factory=list)

    def put(self, values):
        device = devices.cuda()
        with device.active():
            return device.put(np.array(values))


def stand_in(gpu, monkeypatch):
    make = Array._new.__func__

    def made_while_selected(cls, values, /, device):
        if isinstance(device, Card):
            assert Card.selection.depth, "CuPy would compute this on the thread's own device"
            gpu.made.append(np.size(values))
        return make(cls, values, device)

    cupy = SimpleNamespace(
        ndarray=type("ndarray", (), {}),
        cuda=SimpleNamespace(Device=Card, runtime=SimpleNamespace(getDevice=lambda: 0)),
        get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0),
        asnumpy=lambda values: np.array(values.to_device(strict.Device())),
    )
    monkeypatch.setattr(Array, "_new", classmethod(made_while_selected))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", strict)
    monkeypatch.setitem(devices.LIBRARIES, "array_api_strict", devices.LIBRARIES["cupy"])


@pytest.fixture
def gpu(monkeypatch):
    gpu = Gpu()
    if not os.environ.get("DUALFIT_GPU"):
        stand_in(gpu, monkeypatch)
    cupy = import_module("cupy")
    fetch = cupy.asnumpy
    monkeypatch.setattr(cupy, "asnumpy", lambda A: gpu.fetched.append(A.size) or fetch(A))
    with strict.ArrayAPIStrictFlags(api_version="2024.12"):
        yield gpu


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
