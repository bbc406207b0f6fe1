"""Cross-validation: folds, scores, and the rule that picks a winner."""
