"""Choose among thousands of genes with the lasso."""

import sys

import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.preprocessing import scale

table = pd.read_csv(sys.argv[1])
y = table.pop("y")
model = LassoCV(max_iter=10_000).fit(scale(table.to_numpy()), y)
print(f"alpha {model.alpha_:.4f}, {(model.coef_ != 0).sum()} genes")
