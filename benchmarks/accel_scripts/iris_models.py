"""Compare a few classifiers on 150 flowers."""

from sklearn.datasets import load_iris
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

X, y = load_iris(return_X_y=True)
models = [
    SVC(kernel="linear"),
    RidgeClassifier(),
    LinearSVC(multi_class="crammer_singer", random_state=0),
    DecisionTreeClassifier(random_state=0),
]
print("accuracy", *(f"{cross_val_score(model, X, y).mean():.2f}" for model in models))
