"""How well a model predicts: metrics, folds, the baseline and the threshold."""
