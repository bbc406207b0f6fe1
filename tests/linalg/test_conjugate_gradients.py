import numpy as np
import pytest
from numpy.testing import assert_allclose

from dualfit.linalg.conjugate_gradients import ConjugateGradients


@pytest.mark.parametrize("shape", [(6,), (6, 3)])
def test_as_many_steps_as_unknowns_solve_the_system(shape):
    rng = np.random.default_rng(0)
    M, b = rng.normal(size=(20, 6)), rng.normal(size=shape)
    A, descent = M.T @ M, ConjugateGradients(b)
    for _ in range(6):
        assert np.all(descent.step(A.dot, np.copy) > 0)
        assert_allclose(descent.r, b - A @ descent.x, atol=1e-12)
    assert_allclose(descent.x, np.linalg.solve(A, b))
