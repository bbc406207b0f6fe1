"""Every loop over vectors, at each length that can be left over. `make test-bounds` checks indices.

The fused kernel loop has its own such tests.
"""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualfit import SVC, SVCCV, SVR, NuSVC, verify
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.kernels import RBF
from dualfit.linalg.cholesky_updates import add_multiple, inner
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.elastic_net.residuals import ElasticNetData
from dualfit.models.elastic_net.solvers.coordinate_descent import CoordinateDescent
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.gram.column_cache import ColumnCache
from dualfit.operators.gram.fused import fast_gram
from dualfit.operators.simd.vectors import lane_count, load, total

# Below one vector, and one vector with every remainder, in either precision.
LENGTHS = range(1, 2 * lane_count(np.float64) + 1)
SINGLE_LENGTHS = range(8, lane_count(np.float32) + 9)


def test_bounds_checking_covers_a_vector_load():
    checked = numba.njit(lambda x, start: total(load(x, start)), boundscheck=True)
    x = np.ones(lane_count(np.float64))
    assert checked(x, 0) == len(x)
    with pytest.raises(IndexError):
        checked(x, 1)


def test_dot_products_and_updates_touch_only_their_span():
    @numba.njit(boundscheck=True)
    def both(u, v, length):
        product = inner(u, 0, v, 3, length)
        add_multiple(u, 2.0, v, 3, length)
        return product

    for length in (0, *LENGTHS):
        u, v = np.random.default_rng(length).integers(-9, 9, (2, length + 6)) * 1.0
        wanted, product = u.copy(), u[:length] @ v[3 : 3 + length]
        wanted[:length] += 2 * v[3 : 3 + length]
        assert both(u, v, length) == product
        assert u.tolist() == wanted.tolist()


def test_coordinate_descent():
    for rows in LENGTHS:
        x, y, w = np.random.default_rng(rows).uniform(1, 2, (3, rows))
        family = ElasticNetData(PlainDesign(x[:, None], w, False), y, Penalty(1.0, np.ones(1)))
        descent = CoordinateDescent(family)
        descent.restart(np.arange(1), np.zeros(1), family.slope, y)
        beta, _ = descent.solve(0.5, 1e-9, 3, StoppingRule(1e-9))
        assert_allclose(beta, (w @ (x * y) - 0.5 * w.sum()) / (w @ x**2), 1e-13)


def test_cached_columns():
    with Workers(1) as workers:
        for count in SINGLE_LENGTHS:
            X, rows = np.random.default_rng(count).normal(size=(count, 3)), np.arange(count)
            double = fast_gram(RBF(0.3), X, X, workers)
            for gram in (double, double.in_float32()):
                found = ColumnCache(gram, rows, count).product(rows, rows, X[:, 0])
                assert_allclose(found, RBF(0.3)(X) @ X[:, 0], 0, 1e-4)


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(C=1e4, gamma=0.01, tol=1e-7), NuSVC(), SVR(), SVCCV(Cs=2, gammas=1, cv=2)],
    ids=["pairs", "newton", "two groups", "two sides", "grid"],
)
def test_the_kernel_solvers(model):
    for rows in SINGLE_LENGTHS:
        X, y = np.random.default_rng(rows).normal(size=(rows, 3)), np.arange(rows) % 2
        assert verify(model.fit(X, y), X, y).status == "optimal"
