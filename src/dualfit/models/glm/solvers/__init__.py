"""Solvers of a `GLMProblem`."""
