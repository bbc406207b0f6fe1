"""The fused loop against its plain NumPy twin."""

import math
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from dualfit.core.workers import Workers
from dualfit.kernels import (
    RBF,
    Chi2,
    Cosine,
    Custom,
    Laplacian,
    Linear,
    Matern,
    Min,
    Polynomial,
    Sigmoid,
)
from dualfit.operators.gram.column_cache import ColumnCache
from dualfit.operators.gram.fused import FusedGram, fast_gram
from dualfit.operators.gram.protocol import PlainGram
from dualfit.operators.simd.tiles import TILE_COLUMNS
from dualfit.operators.simd.vectors import lane_count

pytestmark = pytest.mark.slow

COMPOSITE = (RBF(0.3) + 2.0 * Linear()) * (Min() + Matern(2.0) * (Chi2(0.1) + Cosine()))
OF_DIFFERENCES = [
    RBF(0.3),
    Laplacian(0.2),
    *(Matern(1.7, nu) for nu in (0.5, 1.5, 2.5, 3.5, 4.5, math.inf)),
    0.5 * RBF(2.0) + Matern(3.0, 2.5) * Laplacian(0.1),
]
KERNELS = [
    *OF_DIFFERENCES,
    RBF(0.0),
    RBF(400.0),
    Linear(),
    Polynomial(0),
    Polynomial(5, 0.3, 0.5),
    Sigmoid(0.2, -0.4),
    Cosine(),
    Chi2(0.4),
    Min(),
    3.0 * RBF(0.3),
    COMPOSITE,
]
STORAGES = {"dense": (7, 1.0), "sparse": (60, 0.1), "wide": (100_000, 5e-5)}
ERRORS = {np.dtype(np.float64): 1e-13, np.dtype(np.float32): 2e-5}


@pytest.fixture
def workers():
    with Workers(2) as team:
        yield team


def rows_of(storage, count, seed=0):
    """Not negative, with a row of zeros and a repeated row."""
    random, (width, density) = np.random.default_rng(seed), STORAGES[storage]
    X = sparse.random_array((count - 2, width), density=density, random_state=random, format="csr")
    X = X + sparse.csr_array(np.where(random.random((count - 2, 1)) < 0.5, 0.7, 0)) @ (
        sparse.eye_array(1, width, format="csr")
    )
    X = sparse.vstack([X, sparse.csr_array((1, width)), X[[0]]], format="csr")
    return X.toarray() if storage == "dense" else X


def both_precisions(kernel, X, Z, workers):
    gram = fast_gram(kernel, X, Z, workers)
    assert isinstance(gram, FusedGram)
    return [twin for twin in (gram, gram.in_float32()) if twin is not None]


def assert_twins(gram, K, rows, columns):
    K = K[np.ix_(rows, columns)]
    a = np.random.default_rng(1).normal(size=(len(columns), 3))
    error = ERRORS[gram.dtype] * np.abs(K).max(initial=1)
    np.testing.assert_allclose(gram.block(rows, columns), K, 0, error)
    for weights in (a, a[:, 0]):
        found = gram.product(rows, columns, weights)
        assert (found.dtype, found.shape) == (np.float64, (K @ weights).shape)
        np.testing.assert_allclose(found, K @ weights, 0, error * np.linalg.norm(a))


def plain_matrix(kernel, X, Z):
    return PlainGram(kernel, X, Z).block(np.arange(X.shape[0]), np.arange(Z.shape[0]))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_every_kernel_matches_its_formula(kernel, storage, workers):
    X, random = rows_of(storage, 90), np.random.default_rng(2)
    for Z in (X, rows_of(storage, 61, seed=1)):
        K = plain_matrix(kernel, X, Z)
        for gram in both_precisions(kernel, X, Z, workers):
            assert_twins(gram, K, np.arange(90), np.arange(Z.shape[0]))
            assert_twins(gram, K, random.integers(90, size=70), random.integers(61, size=55))
            np.testing.assert_allclose(gram.diagonal, np.diag(kernel(X)), 1e-12)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("kernel", [RBF(0.3), COMPOSITE], ids=["rbf", "composite"])
def test_every_remainder_of_rows_and_columns(kernel, storage, workers):
    most = max(lane_count(np.float32), TILE_COLUMNS) + 8
    X = rows_of(storage, most)
    K = plain_matrix(kernel, X, X)
    for gram in both_precisions(kernel, X, X, workers):
        for count in range(most + 1):
            assert_twins(gram, K, np.arange(count), np.arange(most - count))


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 127, 128, 129, 257])
def test_every_remainder_of_features(width, workers):
    X = np.random.default_rng(0).normal(size=(40, width))
    for kernel in (RBF(1 / width), Laplacian(1 / width)):
        for gram in both_precisions(kernel, X, X, workers):
            assert_twins(gram, kernel(X), np.arange(40), np.arange(40))


@pytest.mark.parametrize("storage", ["dense", "sparse"])
@pytest.mark.parametrize("count", [1983, 2048, 2049])
def test_a_symmetric_product_needs_only_one_triangle(storage, count, workers):
    X, random = rows_of(storage, 2100), np.random.default_rng(3)
    rows, a = random.permutation(2100)[:count], random.normal(size=(count, 2))
    kernel = RBF(0.3) if count % 2 else RBF(0.3) + Linear()
    wanted = PlainGram(kernel, X).product(rows, rows, a)
    for gram in both_precisions(kernel, X, X, workers):
        error = ERRORS[gram.dtype] * np.abs(wanted).max()
        np.testing.assert_allclose(gram.product(rows, rows, a), wanted, 0, error)


def test_a_product_with_more_columns_than_one_sweep_takes(workers):
    X = np.random.default_rng(0).normal(size=(1100, 2000))
    K = RBF(1e-4)(X[:40], X)
    for gram in both_precisions(RBF(1e-4), X[:40], X, workers):
        assert_twins(gram, K, np.arange(40), np.arange(1100)[::-1])


@pytest.mark.parametrize("repeated", ["nothing", "rows", "columns"])
def test_a_product_whose_rows_and_columns_overlap(repeated, workers):
    X, random = rows_of("dense", 2100), np.random.default_rng(4)
    rows, columns = random.permutation(2100)[:1900], random.permutation(2100)[:1800]
    if repeated != "nothing":
        {"rows": rows, "columns": columns}[repeated][:50] = 7
    a = random.normal(size=1800)
    wanted = PlainGram(RBF(0.3), X).product(rows, columns, a)
    for gram in both_precisions(RBF(0.3), X, X, workers):
        error = ERRORS[gram.dtype] * np.abs(wanted).max()
        np.testing.assert_allclose(gram.product(rows, columns, a), wanted, 0, error)


@pytest.mark.parametrize("kernel", OF_DIFFERENCES, ids=str)
@pytest.mark.parametrize("layout", ["offset", "two clusters", "outlier", "sparse offset"])
def test_far_rows_keep_their_digits(kernel, layout, workers):
    X = rows_of("sparse" if layout == "sparse offset" else "dense", 80)
    if layout == "sparse offset":
        X = sparse.hstack([X, np.random.default_rng(0).random((80, 1)) + 1e9], format="csr")
    else:
        X[{"offset": slice(None), "two clusters": slice(40), "outlier": 5}[layout]] += 1e12
    grams = both_precisions(kernel, X, X, workers)
    for gram in grams if layout == "offset" else grams[:1]:
        assert_twins(gram, plain_matrix(kernel, X, X), np.arange(80), np.arange(80))


def test_a_kernel_that_is_not_shift_invariant_is_not_centred(workers):
    X, kernel = rows_of("dense", 50) + 1e4, RBF(0.3) * (1e-9 * Linear())
    assert_twins(fast_gram(kernel, X, X, workers), kernel(X), np.arange(50), np.arange(50))


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_any_storage_gives_float64_values_and_is_left_alone(storage, workers):
    X = rows_of(storage, 50).astype(np.float32)
    Z = np.asfortranarray(X if storage == "dense" else X.toarray())
    Z.flags.writeable, before = False, X.copy()
    assert_twins(fast_gram(RBF(0.3), X, Z, workers), RBF(0.3)(X), np.arange(50), np.arange(50))
    assert (before != X).sum() == 0


@pytest.mark.parametrize("gamma", [1e-6, 0.01, 0.3])
@pytest.mark.parametrize("layout", ["dense", "sparse", "two clusters", "long", "one value"])
def test_the_drafts_error_stays_within_its_bound(layout, gamma, workers):
    X, random = rows_of("sparse" if layout == "sparse" else "dense", 200), np.random.default_rng(0)
    if layout == "two clusters":
        X[:100] += 6
    if layout == "long":
        X = random.random((200, 900))
    if layout == "one value":  # All roundings go the same way.
        X = np.repeat(random.choice([-0.7, 0.7], (200, 1)), 500, axis=1)
    gram_float32, every = both_precisions(RBF(gamma), X, X, workers)[1], np.arange(200)
    K, errors = plain_matrix(RBF(gamma), X, X), gram_float32.value_errors
    bounds = errors[:, None] + errors
    assert errors.max() < 2e-3
    assert (np.abs(gram_float32.block(every, every) - K) <= bounds).all()
    assert (np.abs(gram_float32.product(every, every, K[0]) - K @ K[0]) <= bounds @ K[0]).all()


def test_no_bound_is_claimed_for_other_kernels_or_far_rows(workers):
    X = rows_of("dense", 20)
    for kernel in (Polynomial(2), 2.0 * RBF(), RBF(1e4)):
        assert np.isinf(both_precisions(kernel, X, X, workers)[1].value_errors).all()


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_float32_is_not_offered_beyond_its_range(scale, workers):
    X = rows_of("dense", 10)
    assert fast_gram(Linear(), scale * X, scale * X, workers).in_float32() is None
    assert fast_gram(RBF() + scale * RBF(), X, X, workers).in_float32() is None


def test_formulas_that_the_loop_does_not_know_take_the_plain_path(workers):
    class Doubled(RBF):
        def matrix(self, X, Z):
            return 2 * super().matrix(X, Z)

    X = rows_of("dense", 10)
    for kernel in (Doubled(), Matern(nu=0.7), RBF() + Custom(Linear()), Doubled() * Min()):
        block = fast_gram(kernel, X, X, workers).block(np.arange(10), np.arange(10))
        np.testing.assert_array_equal(block, kernel(X))


@pytest.mark.parametrize("kernel", [Min(), Chi2(), RBF() + 2 * Min()], ids=str)
def test_rows_outside_the_domain_are_refused(kernel, workers):
    X = rows_of("dense", 10)
    for pair in ((X, -X), (-X, X)):
        with pytest.raises(ValueError, match="not negative"):
            fast_gram(kernel, *pair, workers)


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_results_do_not_depend_on_the_number_of_threads(storage):
    X, rows = rows_of(storage, 4000), np.arange(4000)
    a, results = np.random.default_rng(0).normal(size=4000), []
    for threads in (1, 2, 5):
        with Workers(threads) as team:
            grams = both_precisions(RBF(0.3), X, X, team)
            results.append([g.product(r, rows, a) for g in grams for r in (rows, rows[::-1])])
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def peak_bytes(run):
    run()  # Compiling takes memory too.
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("storage", STORAGES)
def test_a_product_stores_no_kernel_values(storage, workers):
    X, rows = rows_of(storage, 6000), np.arange(6000)
    peak = peak_bytes(lambda: fast_gram(RBF(), X, X, workers).product(rows, rows, np.ones(6000)))
    assert peak < 0.02 * 8 * 6000**2


def test_the_column_cache_keeps_to_its_capacity_and_forgets_nothing_it_needs(workers):
    X, random = rows_of("dense", 3000), np.random.default_rng(0)
    gram, universe = fast_gram(RBF(0.3), X, X, workers).in_float32(), np.arange(0, 3000, 2)

    def run():
        cache = ColumnCache(gram, universe, 200)
        for count in (150, 200, 30, 201, 150):
            rows, columns = random.choice(universe, 100), random.choice(universe, count, False)
            a = random.normal(size=count)
            wanted = gram.product(rows, columns, a)
            np.testing.assert_allclose(cache.product(rows, columns, a), wanted, 0, 1e-4)
            mixed = np.append(columns[:100], random.choice(universe, 150))  # Some are not kept.
            np.testing.assert_allclose(cache.block(rows, mixed), gram.block(rows, mixed), 0, 1e-6)

    assert peak_bytes(run) < 2 * 4 * 200 * len(universe)
    roomy, rows = ColumnCache(gram, universe, len(universe)), universe[:300]
    np.testing.assert_allclose(roomy.block(rows, rows), gram.block(rows, rows), 0, 1e-6)


def test_a_processor_without_wide_vectors_agrees_and_stays_in_bounds(request):
    chosen = "(remainder_of_rows and composite) or (symmetric and 1983-dense)"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen],
        env={**os.environ, **generic, "PYTEST_ADDOPTS": ""},
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    assert "3 passed" in result.stdout
