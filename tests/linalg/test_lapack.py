import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

from dualfit.linalg import lapack

rng = np.random.default_rng(0)
A, B = rng.normal(size=(90, 70)), rng.normal(size=(70, 3))
G = A.T @ A
R = np.linalg.cholesky(G).T


@pytest.fixture(autouse=True, params=["brief", "long"])
def path(request, monkeypatch):
    """A long call must not reach SciPy's wrappers, which hold the GIL."""
    if request.param == "long":
        monkeypatch.setattr(lapack, "_BRIEF_TERMS", 0)
        monkeypatch.setattr(lapack, "lapack", None)


def test_cholesky():
    assert_allclose(lapack.cholesky(G), R, atol=1e-12)
    assert lapack.cholesky(-G) is None


def test_pivoted_cholesky_finds_the_rank():
    singular = A[:20].T @ A[:20]
    U, order, rank = lapack.pivoted_cholesky(singular, 1e-9)
    assert rank == 20
    U = np.triu(U[:rank])
    assert_allclose(U.T @ U, singular[np.ix_(order, order)], atol=1e-12)


def test_triangular_inverse():
    assert_allclose(lapack.triangular_inverse(R) @ R, np.eye(70), atol=1e-12)


@pytest.mark.parametrize("b", [B, B[:, 0], np.asfortranarray(B), B[:, :0]])
def test_solves_leave_their_input_alone(b):
    kept = b.copy()
    assert_allclose(R @ lapack.triangular_solve(R, b, False), kept, atol=1e-12)
    assert_allclose(R.T @ lapack.triangular_solve(R, b, True), kept, atol=1e-12)
    if b.size:
        assert_allclose(G @ lapack.cholesky_solve(R, b), kept, atol=1e-12)
    assert np.array_equal(b, kept)


@pytest.mark.parametrize("M", [A, A.T, A[:, :3], A[:0]])
def test_qr_triangle(M):
    U = lapack.qr_triangle(M.copy())
    assert U.shape == (min(M.shape), M.shape[1])
    assert not np.tril(U, -1).any()
    assert_allclose(U.T @ U, M.T @ M, atol=1e-11)


def test_short_calls_take_one_thread_and_give_the_others_back():
    def counts():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    before = counts()
    with lapack.sparing_threads(200, 200, 200):
        lapack.cholesky(np.eye(200))
        assert set(counts()) == {1}
    with lapack.sparing_threads(5000, 5000, 5000):
        assert counts() == before
