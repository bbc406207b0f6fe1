"""Predict house values from a table with gaps and a text column."""

import sys

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR

table = pd.read_csv(sys.argv[1])
values = table.pop("median_house_value") / 100_000
X, X_test, y, y_test = train_test_split(table, values, train_size=0.5, random_state=0)
columns = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["ocean_proximity"]),
    remainder=make_pipeline(SimpleImputer(), StandardScaler()),
)
print(f"R² {make_pipeline(columns, SVR()).fit(X, y).score(X_test, y_test):.4f}")
