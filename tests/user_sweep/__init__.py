"""Seeded ordinary problems for every estimator, judged on held-out rows against scikit-learn."""
