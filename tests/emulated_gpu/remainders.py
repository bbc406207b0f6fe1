"""The CUDA functions at every remainder of their tiles. As a program, it runs on the stand-in.

`python -m emulated_gpu.remainders overrun` reads one row too many, for a sanitizer to catch.
"""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import emulated_gpu
from dualfit import kernels
from dualfit.core.devices import cuda
from dualfit.operators.gpu.gram import device_gram
from dualfit.operators.gram.protocol import PlainGram

# With one measure, and with three, which make a tile's width odd.
KERNELS = [kernels.RBF(0.3), kernels.Laplacian(0.2) + kernels.Min() * kernels.Cosine()]


def check(kernel):
    """A block has 128 rows, its warps 64 columns together, and a load four features."""
    device, rng = cuda(), np.random.default_rng(0)
    for n in range(1, 132):
        m, width = n % 67 + 1, n % 9 + 1
        X = rng.integers(0, 5, (n, width)) / 4 + np.eye(n, width)
        Z = rng.random((m, width))
        with device.active():
            backwards = device.put(np.asfortranarray(X[::-1]))[::-1, :]
        held = [X, X.astype(np.float32), backwards, sparse.csr_array(X)][n % 4]
        rows, columns, a = rng.permutation(n), rng.permutation(m), rng.random(m)
        gram, K = device_gram(device, kernel, held, Z), PlainGram(kernel, X, Z).block(rows, columns)
        for version, tolerance in ((gram, 1e-13), (gram.in_float32(), 1e-5)):
            assert_allclose(version.block(rows, columns), K, rtol=tolerance)
            assert_allclose(version.product(rows, columns, a), K @ a, rtol=tolerance)


if __name__ == "__main__":
    emulated_gpu.install(pytest.MonkeyPatch())
    if "overrun" in sys.argv:
        X = np.ones((500, 3))
        device_gram(cuda(), KERNELS[0], X, X).block(np.array([500]), np.array([0]))
    else:
        for kernel in KERNELS:
            check(kernel)
