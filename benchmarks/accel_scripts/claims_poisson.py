"""Model the rate of insurance claims, weighted by each policy's time at risk."""

import sys

import pandas as pd
from sklearn.linear_model import PoissonRegressor

table = pd.read_csv(sys.argv[1])
factors = ["veh_body", "veh_age", "gender", "area", "agecat"]
X = pd.get_dummies(table[["veh_value", *factors]], columns=factors, dtype=float)
rate = table.numclaims / table.exposure
model = PoissonRegressor(alpha=1e-4, max_iter=1000).fit(X, rate, sample_weight=table.exposure)
print(f"D² {model.score(X, rate, sample_weight=table.exposure):.5f}")
