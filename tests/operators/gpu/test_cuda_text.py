"""The real CUDA text: run as C++, also under sanitizers, and compiled by NVIDIA's own compiler."""

import ctypes
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from emulated_gpu import remainders
from emulated_gpu.compiler import compiler, functions

from dualfit import kernels
from dualfit.operators.gpu.source import rows_source, tile_source
from dualfit.operators.simd import recipes

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kernel", remainders.KERNELS, ids=repr)
def test_every_remainder_of_a_tile(gpu, kernel):
    remainders.check(kernel)


def sanitized(*arguments):
    asked = [compiler(), "-print-file-name=libasan.so"]
    library = Path(subprocess.run(asked, capture_output=True, text=True).stdout.strip())
    if sys.platform != "linux" or not library.is_absolute():
        pytest.skip("the C++ compiler has no address sanitizer to preload")
    settings = {"DUALFIT_SANITIZE": "1", "LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "emulated_gpu.remainders", *arguments]
    tests = Path(__file__).parents[2]
    return subprocess.run(
        command, env=os.environ | settings, cwd=tests, capture_output=True, text=True
    )


def test_no_thread_strays_from_its_arrays():
    run = sanitized()
    assert run.returncode == 0, run.stderr


def test_the_sanitizer_would_see_it():
    assert "heap-buffer-overflow" in sanitized("overrun").stderr


@pytest.fixture(scope="module")
def nvrtc():
    try:
        found = {file.name: file.locate() for file in metadata.files("nvidia-cuda-nvrtc-cu12")}
    except metadata.PackageNotFoundError:
        pytest.skip("no NVRTC to compile the CUDA text: install nvidia-cuda-nvrtc-cu12")
    for name, path in found.items():
        if name.startswith("libnvrtc-builtins.so"):  # NVRTC looks for it by name.
            ctypes.CDLL(str(path))
    return ctypes.CDLL(str(found["libnvrtc.so.12"]))


def compile_log(nvrtc, text, generation):
    """With the options that CuPy gives, and the assembler's report."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert not nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), text.encode(), b"a.cu", 0, None, None
    )
    options = [f"-arch={generation}".encode(), b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v"]
    failed = nvrtc.nvrtcCompileProgram(program, 4, (ctypes.c_char_p * 4)(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, log.value.decode()
    return log.value.decode()


def text_of(kernel, dtype):
    """Float64 takes distances from differences."""
    steps = recipes.recipe(kernel)
    if dtype is np.float64:
        expands = [step.longest < np.inf for step in steps]
        steps = [
            step._replace(measure=recipes.SQUARED_DIFFERENCE) if wanted else step
            for step, wanted in zip(steps, expands, strict=True)
        ]
    return tile_source(steps, dtype).text


EVERY_STEP = (
    2.0 * kernels.Matern(nu=2.5) * kernels.Chi2()
    + kernels.Laplacian() * kernels.Min()
    + kernels.Polynomial() * kernels.Sigmoid() * kernels.Cosine() * kernels.Matern(nu=0.5)
)


@pytest.mark.parametrize("generation", ["sm_80", "sm_90"], ids=["A100", "H100"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", [None, kernels.RBF(), EVERY_STEP], ids=["rows", "rbf", "all"])
def test_nvrtc_keeps_every_tile_in_registers(nvrtc, kernel, dtype, generation):
    text = text_of(kernel, dtype) if kernel else rows_source(dtype)
    log = compile_log(nvrtc, text, generation)
    assert set(re.findall(r"entry function '(\w+)'", log)) == set(functions(text))
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", log)) == {"0"}, log
    assert "warning" not in log
