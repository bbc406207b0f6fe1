"""Seeded hostile problems for every estimator, judged in arithmetic of hundreds of digits."""
