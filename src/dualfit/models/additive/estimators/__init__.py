"""`AdditiveRegressor` and `AdditiveClassifier`."""
