"""Standard errors, tests and ratios of unpenalised fits."""
