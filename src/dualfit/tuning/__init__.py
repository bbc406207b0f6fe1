"""Choosing hyperparameters by cross-validation: folds, scores, the rule, and the estimators."""
