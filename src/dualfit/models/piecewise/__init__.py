"""Linear models with a piecewise loss: the linear SVMs and quantile regression."""
