import numpy as np
import pytest
from linear_oracle import exact_fit, exact_objective, plain_data
from numpy.testing import assert_allclose

from dualfit.problems import LeastSquaresProblem, PlainDesign, RidgeProblem

X, y, w = plain_data(0)


def problem_for(alpha, intercept=True):
    design = PlainDesign(X, w, intercept)
    return RidgeProblem(design, y, alpha) if alpha else LeastSquaresProblem(design, y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 2])
def test_one_newton_step_reaches_the_optimum_where_the_two_values_meet(alpha, intercept):
    problem, best = problem_for(alpha, intercept), exact_fit(X, y, w, alpha, intercept)
    optimum = float(exact_objective(X, y, best, w, alpha))
    terms = np.append(float(intercept), np.ones(5))
    start = float(exact_objective(X, y, terms, w, alpha))
    assert problem.primal(terms[1:], terms[0]) == pytest.approx(start)
    assert problem.bounds(terms[1:], terms[0]).gap == pytest.approx(start - optimum)
    step = np.linalg.solve(problem.hessian(), problem.gradient(terms[1:], terms[0]))
    terms[-len(step) :] -= step
    assert_allclose(terms, best.astype(float), 1e-11)
    assert problem.dual(w * (y - terms[0] - X @ terms[1:])) == pytest.approx(optimum)


def test_the_hessian_is_the_textbook_one():
    A = np.column_stack([np.ones(len(y)), X])
    assert_allclose(problem_for(0).hessian(), 2 * A.T @ (w[:, None] * A))


def test_infeasible_points_have_infinite_values():
    assert problem_for(0).dual(y - y.mean()) == problem_for(2).dual(y) == -np.inf
    assert np.isfinite(problem_for(2).dual(y - y.mean()))
    assert RidgeProblem(PlainDesign(X), y, positive=True).primal(-np.ones(5)) == np.inf
