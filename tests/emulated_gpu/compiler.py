"""`cupy.RawKernel` by a C++ compiler: the threads of a launch run one after another.

That is exact for functions whose threads never talk to each other. With DUALFIT_SANITIZE=1 they
are built with the address and undefined-behaviour sanitizers, whose library must be preloaded.
"""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from emulated_gpu import arrays

CACHE = Path(__file__).parent / "__pycache__"
_TALK = r"__shared__|__syncthreads|_sync\b|atomic[A-Z]"
_C_TYPES = {"T": None, "Pack": None, "float": "f4", "double": "f8", "int": "i4", "Index": "i8"}
# CUDA overloads these for both precisions. C++'s own header would triple the time to compile.
_MATHS = {"exp": 1, "exp2": 1, "fabs": 1, "fma": 3, "fmax": 2, "fmin": 2, "sqrt": 1, "tanh": 1}
_PRELUDE = """
#define __global__
#define __device__
static thread_local struct { unsigned x, y; } blockIdx, blockDim, threadIdx;
namespace cuda {
"""
_LAUNCH = """
extern "C" void launch_%s(unsigned across, unsigned down, unsigned threads, void** p) {
    blockDim.x = threads;
    for (blockIdx.y = 0; blockIdx.y < down; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < across; blockIdx.x++)
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) %s(%s);
}
"""


def compiler():
    if not (found := shutil.which("g++") or shutil.which("clang++")):
        pytest.skip("no C++ compiler to run the CUDA text: install g++")
    return found


def functions(source):
    """For each, its parameters' types, such as ("Index", False) or ("T", True) for a pointer."""
    found = re.findall(r'extern "C" __global__ void (\w+)\((.*?)\)', source, re.DOTALL)
    kinds = r"(?:const )?(\w+)(\*?) \w+"
    return {name: [(k, bool(star)) for k, star in re.findall(kinds, own)] for name, own in found}


@cache
def _library(source):
    assert not re.search(_TALK, source), "threads must be independent"
    text = _PRELUDE
    for name, count in _MATHS.items():
        for kind, suffix in (("float", "f"), ("double", "")):
            declared, passed = (", ".join(f"{k} x{i}" for i in range(count)) for k in (kind, ""))
            text += f"inline {kind} {name}({declared}) "
            text += f"{{ return __builtin_{name}{suffix}({passed}); }}\n"
    text += source
    for name, own in functions(source).items():
        passed = (f"*({kind}{'*' * star}*)p[{i}]" for i, (kind, star) in enumerate(own))
        text += _LAUNCH % (name, name, ", ".join(passed))
    flags = ["-O2", "-fno-math-errno", "-march=native"]
    if os.environ.get("DUALFIT_SANITIZE"):
        flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    path = CACHE / f"{hashlib.sha256(f'{flags}{text}'.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        command = [compiler(), "-std=c++17", "-shared", "-fPIC", *flags, "-xc++", "-", "-o", draft]
        plain = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
        subprocess.run(command, input=text + "}", text=True, check=True, env=plain)
        draft.replace(path)
    return ctypes.CDLL(str(path))


class RawKernel:
    """CUDA checks no argument, so this does: their number, their types and their layout."""

    def __init__(self, code, name):
        self._code, self._name, self._parameters = code, name, functions(code)[name]
        self._working = _C_TYPES[re.match(r"typedef (\w+) T;", code)[1]]

    def __call__(self, grid, block, arguments):
        arrays.require_selected()
        assert type(grid) is type(block) is type(arguments) is tuple
        (across, down), (threads,) = (*grid, 1)[:2], block
        assert (0 < across < 2**31, 0 < down < 2**16, 0 < threads <= 1024) == (True,) * 3
        cells = []
        for k, (value, (kind, pointer)) in enumerate(zip(arguments, self._parameters, strict=True)):
            assert isinstance(value, arrays.ndarray if pointer else np.generic), (self._name, k)
            assert value.dtype == (_C_TYPES[kind] or self._working), (self._name, k)
            if pointer:
                strided = k == 0 and self._name.startswith("from_float")
                assert strided or value.memory.flags.c_contiguous, (self._name, k)
            cells.append(np.array(value.memory.ctypes.data if pointer else value))
        addresses = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        getattr(_library(self._code), f"launch_{self._name}")(across, down, threads, addresses)
