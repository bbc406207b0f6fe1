"""The meta-estimators, each of which goes around dualfit's model and its peer alike."""

from collections.abc import Callable
from typing import NamedTuple

from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def _bagging(model, data):
    kind = ensemble.BaggingClassifier if is_classifier(model) else ensemble.BaggingRegressor
    return kind(model, n_estimators=4, random_state=0)


def _boosting(model, data):
    kind = ensemble.AdaBoostClassifier if is_classifier(model) else ensemble.AdaBoostRegressor
    return kind(model, n_estimators=3, random_state=0)


def _stacking(model, data):
    if is_classifier(model):
        return ensemble.StackingClassifier(
            [("model", model)], LogisticRegression(solver="newton-cholesky"), cv=3
        )
    return ensemble.StackingRegressor([("model", model)], Ridge(), cv=3)


def _scaled(model, data):
    return make_pipeline(StandardScaler(with_mean=data.traits["storage"][:2] != "cs"), model)


def _grid_search(model, data):
    given = model.get_params()
    name = next(name for name in ("alpha", "C", "nu", "fit_intercept") if name in given)
    values = [True, False] if name == "fit_intercept" else [0.9 * given[name], given[name]]
    if name in ("alpha", "C"):
        values = [given[name] / 5, given[name], 5 * given[name]]
    return GridSearchCV(model, {name: values}, cv=3, error_score="raise")


def _selection(model, data):
    last = LogisticRegression(solver="newton-cholesky") if is_classifier(model) else Ridge()
    return make_pipeline(SelectFromModel(model), last)


class Wrapper(NamedTuple):
    """`suits` names the tasks, or "linear" for models with `coef_`. `fewest` is a class's rows."""

    wrap: Callable
    suits: tuple[str, ...] = ("classes", "values", "amounts")
    takes_weights: bool = True
    gives_weights: bool = False
    fewest: int = 1


WRAPPERS = {
    "nothing": Wrapper(lambda model, _: model, ()),
    "Pipeline": Wrapper(_scaled, ("classes", "values", "amounts", "tasks", "outliers", "searches")),
    "Bagging": Wrapper(_bagging, takes_weights=False, gives_weights=True),
    "AdaBoost": Wrapper(_boosting, gives_weights=True),
    "Stacking": Wrapper(_stacking, fewest=3),
    "GridSearchCV": Wrapper(_grid_search, ("classes", "values", "amounts", "tasks"), fewest=3),
    "OneVsRest": Wrapper(lambda model, _: OneVsRestClassifier(model), ("classes",), False),
    "OneVsOne": Wrapper(lambda model, _: OneVsOneClassifier(model), ("classes",), False),
    "CalibratedClassifierCV": Wrapper(
        lambda model, _: CalibratedClassifierCV(model, cv=3), ("classes",), fewest=3
    ),
    "MultiOutput": Wrapper(lambda model, _: MultiOutputRegressor(model), ("values", "amounts")),
    "TransformedTarget": Wrapper(
        lambda model, _: TransformedTargetRegressor(model, transformer=StandardScaler()),
        ("values",),
    ),
    "RFE": Wrapper(lambda model, _: RFE(model, step=0.25), ("linear",)),
    "SelectFromModel": Wrapper(_selection, ("linear",), takes_weights=False),
}
