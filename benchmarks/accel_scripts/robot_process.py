"""Fit a Gaussian process, with a length scale for each joint of a robot arm."""

import sys

import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

X = pd.read_csv(sys.argv[1], nrows=1700)
y = X.pop("y")
model = GaussianProcessRegressor(1.0 * RBF([1.0] * 8) + WhiteKernel(0.1)).fit(X[:700], y[:700])
_, std = model.predict(X[700:], return_std=True)
print(f"R² {model.score(X[700:], y[700:]):.4f}, mean std {std.mean():.4f}")
