import numpy as np
from numpy.testing import assert_allclose

from dualfit.linalg.cholesky import (
    cholesky_above,
    safe_cholesky,
    semidefinite_factor,
    with_least_shift,
)
from dualfit.linalg.lapack import cholesky


def test_a_nearly_singular_matrix_is_refused_whatever_its_units():
    units = np.outer([1e-8, 1e8], [1e-8, 1e8])
    fair, poor = (units * [[1, c], [c, 1]] for c in (0.5, 1 - 1e-14))
    for R in (safe_cholesky(fair)[0], cholesky_above(fair, 1e-11)):
        assert_allclose(R.T @ R, fair)
    assert safe_cholesky(poor)[0] is None
    assert cholesky_above(poor, 1e-11) is None


def test_the_least_shift_that_works_is_taken():
    for factorise in (cholesky, np.linalg.cholesky):

        def shifted(shift, factorise=factorise):
            return factorise(np.array([[shift - 1.0]]))

        assert with_least_shift(shifted, [10, 0, 5]) == 2
        assert with_least_shift(shifted, [0, 1]) is None


def test_a_semidefinite_factor_has_a_row_for_each_unit_of_rank():
    A = np.random.default_rng(0).normal(size=(3, 8))
    R = semidefinite_factor(A.T @ A, 1e-12)
    assert R.shape == (3, 8)
    assert_allclose(R.T @ R, A.T @ A, atol=1e-12)
