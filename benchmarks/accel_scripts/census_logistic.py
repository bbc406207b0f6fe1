"""Choose the penalty of a logistic regression on sparse census data."""

import lzma
import sys

from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

with lzma.open(sys.argv[1]) as file:
    X, y = load_svmlight_file(file)
search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [0.1, 1, 10]}, scoring="roc_auc")
print(f"AUC {search.fit(X, y).best_score_:.4f}")
