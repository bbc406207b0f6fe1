"""The tests run on a stand-in for CuPy, or with DUALFIT_GPU=1 on CuPy itself."""

import os
import sys
from dataclasses import dataclass
from importlib import import_module

import emulated_gpu
import numpy as np
import pytest
from emulated_gpu.arrays import Log

from dualfit.core import devices


@dataclass
class Gpu:
    """On CuPy itself, the log has only what was `sent` and `fetched` as arrays."""

    log: Log
    is_emulated: bool

    def put(self, values):
        device = devices.cuda()
        with device.active():
            return device.put(np.array(values))


@pytest.fixture
def gpu(monkeypatch):
    if not os.environ.get("DUALFIT_GPU"):
        return Gpu(emulated_gpu.install(monkeypatch), is_emulated=True)
    cupy, log = import_module("cupy"), Log()
    fetch, send = cupy.asnumpy, devices.Device.put

    def fetched(values, **keywords):
        log.fetched.append(values.size)
        return fetch(values, **keywords)

    def sent(device, values):
        if not devices.on_device(values):
            log.sent.append(np.size(values))
        return send(device, values)

    monkeypatch.setattr(cupy, "asnumpy", fetched)
    monkeypatch.setattr(devices.Device, "put", sent)
    return Gpu(log, is_emulated=False)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
