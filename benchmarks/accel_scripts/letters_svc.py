"""Recognise letters with a support vector machine."""

import sys

import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

table = pd.read_csv(sys.argv[1])
X, X_test, y, y_test = train_test_split(table.drop(columns="letter"), table.letter, random_state=0)
model = make_pipeline(StandardScaler(), SVC(C=10)).fit(X, y)
print(f"accuracy {model.score(X_test, y_test):.4f}")
