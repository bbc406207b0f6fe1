"""Support vector classifiers with any kernel."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from dualfit.core.arrays import Floats, Matrix
from dualfit.core.devices import chosen_device
from dualfit.core.parameters import keep_parameters, require_flag, require_option
from dualfit.core.spec import public
from dualfit.inputs import class_pairs
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.kernel_rows import class_labels, kernel_rows
from dualfit.inputs.weights import sample_weights
from dualfit.models.base.docstrings import documented
from dualfit.models.base.fitting import random_generator, warn_unless_optimal
from dualfit.models.base.mixins import Classifier
from dualfit.models.kernel_svm.estimators.base import IF_STALLED, KernelSVM
from dualfit.models.kernel_svm.probability import libsvm_sigmoids, probabilities
from dualfit.models.kernel_svm.tasks import PairTasks, SVMFit, SVMTask


def gives_probabilities(model: Any) -> bool:
    # scikit-learn's default is the word "deprecated", which programs copy through `get_params`.
    return bool(model.probability) and model.probability != "deprecated"


class KernelClassifier(Classifier, KernelSVM):
    """One SVM for each pair of classes, and a vote among them.

    Parameters
    ----------
    probability : bool
        Whether to calibrate `predict_proba` too, which takes a cross-validation inside `fit`.
    decision_function_shape : {"ovr", "ovo"}
        Whether `decision_function` has a column for each class, or for each pair of classes.
    break_ties : bool
        Whether a tied vote goes to the class with the highest `decision_function`, and not to the
        first. It needs "ovr".
    random_state : int or RandomState
        Shuffles the folds for `probability`. `None` gives the same folds on every run.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes that have weight.
    class_weight_ : ndarray of shape (n_classes,)
        The factor of each class.
    n_support_ : ndarray of shape (n_classes,)
        The number of support vectors in each class.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Each support vector's coefficient against each of the other classes.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        The columns' coefficients for each pair of classes. Only with the linear kernel.
    intercept_ : ndarray of shape (n_pairs,)
        The intercept of each pair of classes.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The sigmoids that turn scores into probabilities. They are empty without `probability`.
    margin_ : float
        For two classes, the width of the margin, `2/‖f‖`.
    multipliers_ : ndarray of shape (n_samples,)
        For two classes, each training row's Lagrange multiplier `λ`: 0 except for support vectors.
    slack_ : ndarray of shape (n_samples,)
        For two classes, by how much each training row falls short of the margin.
    certificate_ : Certificate
        The proof of how close to optimal the fit is, with a part for each of several pairs.
    n_iter_ : ndarray of shape (n_pairs,)
        The iterations that each pair took.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit until the relative duality gap of every pair of classes is within `tol`."""
        self._check_options()
        device, X = chosen_device(self, X), kernel_rows(self, X, reset=True)
        weights = sample_weights(sample_weight, X.shape[0])
        classes = Classes.of(class_labels(self, y, X.shape[0]), weights, self.class_weight)
        classes.require_room_for_pairs()
        count = len(classes.names)
        random = random_generator(self.random_state)
        with self._training(X, weights * (classes.labels >= 0), device) as (trainer, rule):
            merged = trainer.merged(classes.labels, classes.weights)
            folds = None
            if gives_probabilities(self):
                folds = trainer.folds(merged, classes.labels, weights, random)
            tasks = PairTasks(classes, merged, self._earlier_table(len(weights), count - 1), folds)
            fits = trainer.train(tasks, rule)

        support, self.n_support_, dual_coef = tasks.packed(fits)
        self._keep(trainer, X, support, dual_coef, fits)
        self.classes_, self.class_weight_ = classes.names, classes.factors
        self.n_iter_ = fits.iterations
        self.probA_, self.probB_ = libsvm_sigmoids(fits.sigmoids[: 0 if folds is None else None])
        if count == 2:
            self._keep_margins(X, classes, tasks[0], fits[0])
        warn_unless_optimal(type(self).__name__, self.certificate_, self.tol, IF_STALLED)
        return self

    def decision_function(self, X: Any) -> Floats:
        """`f + b`, positive for `classes_[1]`. With more classes, a column per class or pair."""
        X, count = self._checked(X), len(self.classes_)
        if count == 2 or self.decision_function_shape == "ovo":
            values: Floats = self._values(X)
            return values[:, 0] if count == 2 else values
        return np.asarray(self._values(X, partial(class_pairs.votes, count=count, break_ties=True)))

    def predict(self, X: Any) -> NDArray[Any]:
        """The class that wins the most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        X, count = self._checked(X), len(self.classes_)

        def winners(values: Floats) -> NDArray[Any]:
            if count == 2:
                return (values[:, 0] >= 0).astype(np.intp)
            return np.asarray(class_pairs.votes(values, count, self.break_ties).argmax(axis=1))

        return np.asarray(self.classes_[self._values(X, winners)])

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """A probability for each row and class. Needs `probability=True` at the fit."""
        X = self._checked(X)
        if not len(self.probA_):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False: fit again."
            )
        couple = partial(probabilities, A=self.probA_, B=self.probB_, count=len(self.classes_))
        return np.asarray(self._values(X, couple))

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def _check_options(self) -> None:
        require_option("probability", self.probability, (True, False, "deprecated"))
        require_option("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        require_flag("break_ties", self.break_ties)

    def _keep_margins(self, X: Matrix, classes: Classes, task: SVMTask, result: SVMFit) -> None:
        rows, labels = task.merged.rows, classes.labels
        self.margin_ = 2 / result.norm if result.norm else math.inf
        self.multipliers_ = np.bincount(rows, np.abs(result.coefficients), len(labels))
        decisions = np.bincount(rows, result.decisions, len(labels))
        idle = np.flatnonzero((classes.weights == 0) & (labels >= 0))
        if len(idle):
            decisions[idle] = self._values(X[idle])[:, 0]
        self.slack_ = np.maximum(1 - (2 * labels - 1) * decisions, 0.0) * (labels >= 0)


@public()
@documented()
class SVC(KernelClassifier):
    """The support vector classifier, which separates classes by a curved boundary.

    Minimises `½‖f‖² + Σ Cᵢ max(0, 1 − yᵢ(f(xᵢ) + b))` over the kernel's functions `f`, where `yᵢ`
    is ±1 and `Cᵢ` is `C` times the row's weight and its class's. More than two classes are fitted
    in pairs, which vote. Standardise the columns first.

    Parameters
    ----------
    C : float
        The cost of a row on the wrong side of the margin: a smaller value gives a smoother
        boundary. `inf` asks for the hard margin, and raises `NotSeparableError` if there is none.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_
    probA_, probB_, kernel_, function_, margin_, multipliers_, slack_, certificate_, fit_status_
    n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import SVC
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "other", "other"]
    >>> model = SVC(C=10).fit(X, y)
    >>> print(model.predict([[0.9, 0.9], [0.1, 0.9]]), model.certificate_.status)
    ['same' 'other'] optimal
    """

    _kind = "SVC"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: ArrayLike = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-4,
        cache_size: float | None = None,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())


@public()
@documented()
class NuSVC(KernelClassifier):
    """A support vector classifier that is tuned by a share of the rows, `nu`, in place of `C`.

    More than two classes are fitted in pairs, which vote. Standardise the columns first.

    Parameters
    ----------
    nu : float
        Above 0 and at most 1. At most this share of the rows violate the margin, and at least this
        share are support vectors.
    class_weight : None
        Any other value is refused, because scikit-learn's ignores it. Pass `sample_weight`.

    Attributes
    ----------
    classes_, class_weight_, support_, support_vectors_, n_support_, dual_coef_, coef_, intercept_
    probA_, probB_, kernel_, function_, margin_, multipliers_, slack_, certificate_, fit_status_
    n_iter_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from dualfit import NuSVC
    >>> model = NuSVC(nu=0.5).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> print(model.predict([[1.5], [3.5]]), model.certificate_.status)
    ['low' 'high'] optimal
    """

    _kind = "NuSVC"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: ArrayLike = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-4,
        cache_size: float | None = None,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int | None = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        keep_parameters(self, locals())

    def _check_options(self) -> None:
        super()._check_options()
        if self.class_weight is not None:
            raise ValueError(
                "NuSVC does not take class_weight, which scikit-learn's ignores. Pass "
                "sample_weight to fit, or use SVC."
            )
