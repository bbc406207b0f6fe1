"""Clarabel as a judge that shares no code with dualfit."""

import cvxpy as cp

# Clarabel's own answer is good to about this, relative to its size.
ACCURACY = 1e-7


def clarabel_optimum(objective, constraints=()):
    """The optimal value of a `cp.Minimize` or `cp.Maximize`."""
    problem = cp.Problem(objective, list(constraints))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    assert problem.status == cp.OPTIMAL, problem.status
    return problem.value


def assert_brackets(certificate, optimum):
    """dual ≤ optimum ≤ primal, as far as Clarabel can tell."""
    doubt = ACCURACY * abs(optimum) + 1e-10
    assert certificate.dual <= optimum + doubt, (certificate, optimum)
    assert optimum - doubt <= certificate.primal, (certificate, optimum)
