"""Each call of the device's `Gram` and `Design` against the plain one's."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dualfit import kernels
from dualfit.core.arrays import dense
from dualfit.core.devices import cuda, on_device, to_host
from dualfit.linalg.double_double import DoubleDouble
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.gpu.design import DeviceDesign
from dualfit.operators.gpu.gram import device_gram
from dualfit.operators.gram.protocol import PlainGram

KERNELS = [
    kernels.Linear(),
    kernels.RBF(np.float64(0.3)),
    kernels.Laplacian(0.3),
    kernels.Chi2(0.5),
    kernels.Polynomial(np.int64(3), 0.2, 1),
    kernels.Sigmoid(0.1, -0.5),
    kernels.Cosine(),
    kernels.Min(),
    *(kernels.Matern(2.0, nu) for nu in (0.5, 1.5, 3.5, np.inf)),
    2.0 * kernels.RBF(0.1) + kernels.Min() * kernels.Linear(),
    kernels.RBF((0.3, 0.1, 2.0)),
    kernels.RBF((0.3, 0.1, 2.0)) + kernels.Laplacian(0.3),
    kernels.Precomputed(),
]


@pytest.fixture(params=[1, 2**28], ids=["many blocks", "one block"])
def device(request, gpu):
    return replace(cuda(), budget=request.param)


def test_numpy_cannot_read_an_array_on_the_device(gpu):
    with pytest.raises((RuntimeError, TypeError)):
        np.asarray(gpu.put([1.0]))


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.slow
def test_a_gram_agrees_with_the_plain_one(gpu, device, kernel, dtype):
    rng = np.random.default_rng(0)
    X, Z = (rng.random((n, 3)) * (rng.random((n, 3)) < 0.7) for n in (45, 30))
    X[3] = Z[4] = 0
    X = (X @ X.T if isinstance(kernel, kernels.Precomputed) else X).astype(dtype)
    gram, plain = device_gram(device, kernel, gpu.put(X), Z), PlainGram(kernel, X.astype(float), Z)
    rows, columns, A = rng.integers(45, size=40), rng.integers(30, size=35), rng.random((35, 3))
    assert_allclose(gram.diagonal, plain.diagonal, rtol=1e-13)
    for i, j in [(rows, columns), (rows[:1], columns[:1]), (rows[:0], columns), (rows, rows[:0])]:
        assert_allclose(gram.block(i, j), plain.block(i, j), rtol=1e-12, atol=1e-15, strict=True)
        for a in (A[: len(j)], A[: len(j), :2], A[: len(j), 0]):
            assert_allclose(gram.product(i, j, a), plain.product(i, j, a), 1e-12, strict=True)
    there = [gpu.put(part) for part in (rows, columns, A)]
    for found, expected in [
        (gram.block(*there[:2]), gram.block(rows, columns)),
        (gram.product(*there), gram.product(rows, columns, A)),
    ]:
        assert on_device(found)
        assert_array_equal(to_host(found), expected)


@pytest.mark.parametrize("kernel", KERNELS[1:-2], ids=repr)
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.slow
def test_float32_is_near_the_plain_gram(gpu, kernel, storage):
    rng = np.random.default_rng(0)
    X, every, a = rng.random((50, 3)) * (rng.random((50, 3)) < 0.7), np.arange(50), rng.random(50)
    held, K = storage(X), kernel(X)
    single = device_gram(cuda(), kernel, held, held).in_float32()
    assert single.block(every, every).dtype == np.float32
    assert_allclose(single.block(every, every), K, rtol=1e-5, atol=1e-6)
    assert_allclose(single.product(every, every, a), K @ a, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("width", [1, 7, 300])
@pytest.mark.parametrize("reach", [0.01, 1, 8])
def test_float32s_errors_are_within_their_bounds(gpu, storage, width, reach):
    """Half the rows are near copies, whose values are large and cancel the most."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (60, width)) * reach / np.sqrt(width)
    X = np.vstack([X, X + 1e-3 * rng.normal(size=X.shape)]) + 1e3 * (storage is np.array)
    held, every, a = storage(X), np.arange(120), rng.normal(size=120)
    K = np.exp(-np.square(X[:, None] - X).sum(axis=2))
    single = device_gram(cuda(), kernels.RBF(1.0), held, held).in_float32()
    bounds = single.value_errors[:, None] + single.value_errors
    assert (np.abs(single.block(every, every) - K) <= bounds).all()
    assert (np.abs(single.product(every, every, a) - K @ a) <= bounds @ np.abs(a)).all()
    assert bounds.max() < 1e-5 + 2e-7 * (width + 16) * reach**2


def test_float32_claims_no_bound_that_is_not_proven(gpu):
    X = np.random.default_rng(0).normal(size=(30, 2))
    for kernel, Z in [(kernels.RBF(1e3), X), (kernels.RBF(), X + 1), (kernels.Laplacian(), X)]:
        assert device_gram(cuda(), kernel, X, Z).in_float32().value_errors is None
    assert device_gram(cuda(), kernels.RBF(), 1e7 * X, X).in_float32() is None


def test_rows_far_from_zero_lose_no_digits_of_the_rbf_kernel(device):
    X, every = np.random.default_rng(0).normal(size=(30, 2)), np.arange(30)
    X[::2] += 1e7
    expected = np.exp(-np.square(X[:, None] - X).sum(axis=2))
    found = device_gram(device, kernels.RBF(1.0), X, X).block(every, every)
    assert_allclose(found, expected, atol=1e-14)


@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, np.float32, sparse.csc_array])
@pytest.mark.parametrize(("centred", "offset"), [(False, 0), (True, 0), (True, 2**20)])
def test_a_design_agrees_with_the_plain_one(gpu, device, storage, centred, offset):
    rng = np.random.default_rng(0)
    X, w = rng.integers(-9, 20, (83, 7)) + 0.0, rng.integers(0, 4, 83) / 3
    X[:, 2] += offset
    some, others, rows = np.array([5, 2, 0]), np.array([2, 6]), np.array([7, 3, 60])
    B, U, v = rng.normal(size=(7, 2)), rng.normal(size=(83, 2)), rng.integers(0, 2, 83) * 0.7

    def answers(design):
        yield from (design.shape, design.stored_values, design.means, design.norms)
        yield from (design.product(B), design.product(B[:, 0]), design.product(B[:3], some))
        yield from (design.adjoint(U), design.adjoint(U[:, 0]), design.adjoint(U, some))
        yield from (design.product(B[:0, 0], some[:0]), design.adjoint(U, some[:0]))
        yield from (design.gram(), design.gram(some), design.gram(some, others, v))
        yield from (design.gram(weights=v), design.gram(weights=0 * v), design.gram(some[:0]))
        yield from (design.row_gram(), design.row_gram(rows), design.row_gram(rows[:0]))
        yield from (design.block(), design.block(rows, some), design.block(slice(80, 99)))
        yield from (*design.local_columns(some), *design.local_rows(rows), *design.local_rows())
        for R in (design.triangle(), design.triangle(some, U), design.triangle(some[:0], U[:, 0])):
            yield from (np.tril(R, -1), R.T @ R)

    held = storage(X) if storage is sparse.csc_array else gpu.put(storage(X))
    ours, plain = DeviceDesign(device, held, w, centred), PlainDesign(X, w, centred)
    for found, expected in zip(answers(ours), answers(plain), strict=True):
        assert_allclose(found, expected, rtol=1e-12, atol=1e-10, strict=True)
    assert_array_equal(dense(to_host(held)), X)


def test_a_centred_constant_column_is_exactly_zero(device):
    w = np.random.default_rng(0).random(500)
    design = DeviceDesign(device, np.full((500, 3), [0.1, 1e9 / 3, -7e-9]), w, centred=True)
    assert not design.norms.any()


def test_precise_products_keep_the_digits_that_float64_loses(device):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5)) * [1e-8, 1, 1, 1e3, 1e9]
    ours, plain = DeviceDesign(device, X, None, True), PlainDesign(X)
    for call, length in [("precise_product", 5), ("precise_adjoint", 200)]:
        operand = DoubleDouble.of(rng.normal(size=(length, 2))).times(1 / 3)
        found, expected = getattr(ours, call)(operand), getattr(plain, call)(operand)
        assert np.abs(found.minus(expected).high / expected.high).max() < 1e-24
        assert found.low.any()
