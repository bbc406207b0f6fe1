"""Bound the age of abalone between two quantiles."""

import lzma
import sys

from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import QuantileRegressor

with lzma.open(sys.argv[1]) as file:
    X, y = load_svmlight_file(file)
X = X.toarray()
low, high = (QuantileRegressor(quantile=q, alpha=0).fit(X, y).predict(X) for q in (0.05, 0.95))
print(f"mean width {(high - low).mean():.4f}")
