"""Additive models: a curve, a line or a set of levels for each column."""
