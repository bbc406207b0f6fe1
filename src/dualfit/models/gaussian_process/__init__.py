"""Gaussian process regression: kernel ridge regression whose kernel and noise are fitted."""
