from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from dualfit.core.workers import Workers
from dualfit.linalg.double_double import DoubleDouble
from dualfit.models.base.linear import projection as projection_module
from dualfit.models.base.linear.projection import Projection
from dualfit.operators.design import (
    class_products,
    plain as plain_module,
    protocol as design_module,
    sparse as sparse_module,
)
from dualfit.operators.design.fast import fast_design
from dualfit.operators.design.plain import PlainDesign

STORAGES = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
}


@pytest.fixture(params=["plain", "fast", "fast in one block", "fast without BLAS"])
def build(request, monkeypatch):
    if request.param != "fast in one block":
        monkeypatch.setattr(design_module, "BLOCK_VALUES", 200)
        monkeypatch.setattr(design_module, "CACHED_VALUES", 70)
        monkeypatch.setattr(plain_module, "CACHED_VALUES", 70)
        monkeypatch.setattr(plain_module, "_GRAM_ROWS", 3)
        monkeypatch.setattr(sparse_module, "_THREADED_TERMS", 1)
        monkeypatch.setattr(sparse_module, "_PART_TERMS", 10)
        monkeypatch.setattr(sparse_module, "_COMPILED_TERMS", 1)
        monkeypatch.setattr(sparse_module, "_GRAM_TERMS", 100)
    if request.param == "fast without BLAS":
        monkeypatch.setattr(sparse_module, "_BLAS_ADVANTAGE", 0)
    with Workers(2) as workers:
        yield PlainDesign if request.param == "plain" else lambda *a: fast_design(*a, workers)


def unpacked(slab, length):
    if not len(slab.indices):
        return slab.values.reshape(-1, length)
    return sparse.csr_array(slab[:3], shape=(len(slab.starts) - 1, length)).toarray()


@pytest.mark.parametrize("storage", ["csr", "csc"])
def test_sparse_products_with_every_remainder_of_vectors(build, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 9)) * (rng.random((30, 9)) < 0.4)
    design = build(STORAGES[storage](X), None, False)
    for count in range(1, 18):
        B, U = rng.normal(size=(9, count)), rng.normal(size=(30, count))
        assert_allclose(design.product(B), X @ B, atol=1e-13)
        assert_allclose(design.adjoint(U), X.T @ U, atol=1e-13)


@pytest.mark.parametrize("storage", ["csr", "csc"])
def test_sparse_products_in_many_parts_are_alike_on_any_number_of_threads(storage, monkeypatch):
    for name in ("_THREADED_TERMS", "_PART_TERMS", "_COMPILED_TERMS"):
        monkeypatch.setattr(sparse_module, name, 100)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 500)) * (rng.random((600, 500)) < 0.5)
    beta, u, found = rng.normal(size=(500, 3)), rng.normal(size=(600, 3)), []
    for threads in (1, 3, 16):
        with Workers(threads) as workers:
            design = fast_design(STORAGES[storage](X), None, False, workers)
            vectors = design.product(beta[:, 0]), design.adjoint(u[:, 0])
            found.append(
                np.r_[np.c_[vectors[0], design.product(beta)], np.c_[vectors[1], design.adjoint(u)]]
            )
    assert max(design._cuts) >= 16
    assert_allclose(found[0], np.r_[X @ beta, X.T @ u][:, [0, 0, 1, 2]], atol=1e-12)
    assert all(np.array_equal(found[0], other) for other in found[1:])


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("offset", [0, 2**20])
def test_every_call_agrees_with_the_explicit_matrix(build, storage, centred, offset):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 20, (83, 7)) * (rng.random((83, 7)) < 0.4) + 0.0
    X[:, 2] += offset * centred
    w = rng.integers(0, 4, 83) / 3
    Z = X - X[0] * centred
    Z -= np.average(Z, axis=0, weights=w) * centred
    design = build(STORAGES[storage](X), w, centred)
    some, others, rows = np.array([5, 2, 0]), np.array([2, 6]), np.array([7, 3, 60])
    B, U, v = rng.normal(size=(7, 2)), rng.normal(size=(83, 2)), rng.integers(0, 2, 83) * 0.7
    R, A = design.triangle(some, U), np.column_stack([Z[:, some], U])
    by_columns, by_rows = design.local_columns(some), design.local_rows(rows)
    for found, expected in [
        (design.means, (X - Z)[0]),
        (design.norms, np.sqrt(w @ Z**2)),
        (design.product(B), Z @ B),
        (design.product(B[:, 0]), Z @ B[:, 0]),
        (design.product(B[:3, 0], some), Z[:, some] @ B[:3, 0]),
        (design.product(B[:0, 0], some[:0]), np.zeros(83)),
        (design.adjoint(U), Z.T @ U),
        (design.adjoint(U[:, 0]), Z.T @ U[:, 0]),
        (design.adjoint(U[:, 0], some), Z[:, some].T @ U[:, 0]),
        (design.adjoint(np.eye(83)[4]), Z[4]),
        (design.gram(), Z.T * w @ Z),
        (design.gram(some, others), Z[:, some].T * w @ Z[:, others]),
        (design.gram(some, weights=v), Z[:, some].T * v @ Z[:, some]),
        (design.gram(weights=0 * v), np.zeros((7, 7))),
        (design.row_gram(), Z @ Z.T),
        (design.row_gram(rows), Z[rows] @ Z[rows].T),
        (np.triu(R).T @ R, A.T * w @ A),
        (design.block(rows, some), Z[np.ix_(rows, some)]),
        (unpacked(by_columns, 83).T - by_columns.shifts, Z[:, some]),
        (unpacked(by_rows, 7) - by_rows.shifts, Z[rows]),
    ]:
        assert found.dtype == np.float64
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=0, atol=1e-13 * np.abs(expected).max())


@pytest.mark.parametrize("storage", STORAGES)
def test_a_normal_product_is_a_product_and_its_adjoint(build, storage):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, size=(50, 9)) * (rng.random((50, 9)) < 0.4) + 100.0 * np.eye(9)[3]
    beta, h, Z = rng.normal(size=9), rng.random(50), X - X.mean(axis=0)
    design = build(STORAGES[storage](X), None, True)
    image, sums, total = design_module.normal_product(design, beta, 0.5, h)
    assert_allclose(image, Z @ beta + 0.5, atol=1e-12)
    assert_allclose(np.append(sums, total), h * image @ np.c_[Z, np.ones(50)], atol=1e-11)


@pytest.mark.parametrize(("rows", "classes"), [(2048, 3), (2049, 8), (2053, 9), (2052, 26)])
def test_a_coupled_product_is_the_multinomial_hessians(rows, classes, monkeypatch):
    monkeypatch.setattr(class_products, "_PART_TERMS", 1)
    rng = np.random.default_rng(0)
    X, h, p = rng.random((rows, 37)), rng.random(rows), rng.dirichlet(np.ones(classes), rows)
    A, d = np.c_[X - X.mean(axis=0), np.ones(rows)], rng.normal(size=(38, classes))
    with Workers(2) as workers:
        design = fast_design(X, None, True, workers)
        image, sums, total = design_module.coupled_product(design, d[:-1], d[-1], h, p)
    assert_allclose(image, A @ d, atol=1e-12)
    u = h[:, None] * p * (image - (p * image).sum(axis=1, keepdims=True))
    assert_allclose(np.vstack([sums, total]), A.T @ u, atol=1e-10)


@pytest.mark.parametrize("storage", ["dense", "csr"])
def test_a_constant_column_is_centred_to_exact_zeros(build, storage):
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.normal(size=50), np.full(50, 123456789012.7), np.full(50, 0.1)])
    design = build(STORAGES[storage](X), rng.random(50), True)
    assert not design.block()[:, 1:].any()
    assert not design.norms[1:].any()


@pytest.mark.parametrize("storage", STORAGES)
def test_precise_products_agree_with_exact_arithmetic(build, storage):
    rng = np.random.default_rng(5)
    exact, scales = np.frompyfunc(Fraction, 1, 1), 10.0 ** rng.integers(-9, 9, 6)
    stored = STORAGES[storage]((rng.normal(size=(40, 6)) + 9 * np.eye(6)[2]) * scales)
    X, design = exact(sparse.csr_array(stored).toarray().astype(float)), build(stored, None, True)
    beta, u = rng.normal(size=(6, 2)) / scales[:, None], rng.normal(size=(40, 2))
    for call, A, B in [(design.precise_product, X, beta), (design.precise_adjoint, X.T, u)]:
        high, low = call(DoubleDouble(B, B * 1e-17))
        error = exact(high) + exact(low) - A @ (exact(B) + exact(B * 1e-17))
        assert np.all(abs(error) < 1e-27 * (abs(A) @ abs(B)))


@pytest.mark.parametrize("degree", [3, 8, 11])
def test_projection_removes_even_the_weakest_direction(build, degree):
    x = np.arange(40.0, 80.0)
    X = np.vander(x / 64, degree + 1, increasing=True)[:, 1:]
    u = np.random.default_rng(2).normal(size=40)
    exact = [Fraction(value) for value in u]
    done = []
    for column in [np.ones(40), *X.T, u]:  # Gram-Schmidt in exact arithmetic
        exact = np.array([Fraction(value) for value in column])
        for q in done:
            exact = exact - q * (q @ exact / (q @ q))
        done.append(exact)
    project = Projection(build(X, None, True))
    assert project.infeasibility(project(u)) < 1e-13
    assert_allclose(project(u), exact.astype(float), atol=10.0 ** (degree - 14))


@pytest.mark.parametrize("factored", [0, 100])
def test_projection_of_dependent_sparse_columns(build, monkeypatch, factored):
    monkeypatch.setattr(projection_module, "MAX_FACTORED_COLUMNS", factored)
    rng = np.random.default_rng(3)
    X = np.column_stack([np.eye(6)[rng.integers(0, 6, 90)], rng.normal(size=(90, 3)) * 1e6])
    w, u, free = rng.random(90) + 0.1, rng.normal(size=90), np.arange(8)
    project = Projection(build(sparse.csr_array(X), w, True), free)
    A = X[:, free] / np.abs(X[:, free]).max(axis=0) * np.sqrt(w)[:, None]
    expected = u - np.sqrt(w) * (A @ np.linalg.lstsq(A, u / np.sqrt(w))[0])
    assert_allclose(project(u), expected, atol=1e-11)
    assert project.infeasibility(project(u)) < 1e-13 < project.infeasibility(u)


def test_projection_gives_zero_when_the_columns_span_everything(build):
    rng = np.random.default_rng(4)
    assert not Projection(build(rng.normal(size=(9, 20)), None, True))(rng.normal(size=9)).any()
