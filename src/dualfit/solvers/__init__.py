"""A file per algorithm: a problem in, a solution with its certificate out."""
