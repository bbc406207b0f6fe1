"""Tune a classifier of digits in two worker processes."""

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

X, y = load_digits(return_X_y=True)
grid = {"C": [1, 10], "gamma": [0.0003, 0.001, 0.003]}
print(f"accuracy {GridSearchCV(SVC(), grid, n_jobs=2).fit(X, y).best_score_:.4f}")
