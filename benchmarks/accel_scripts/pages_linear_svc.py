"""Calibrate a linear classifier of web pages."""

import lzma
import sys

from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.svm import LinearSVC

with lzma.open(sys.argv[1]) as file:
    X, X_test, y, y_test = train_test_split(*load_svmlight_file(file), random_state=0)
model = CalibratedClassifierCV(LinearSVC()).fit(X, y)
print(f"log loss {log_loss(y_test, model.predict_proba(X_test)):.4f}")
