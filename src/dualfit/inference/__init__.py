"""Standard errors, tests and intervals for fitted least squares models."""
