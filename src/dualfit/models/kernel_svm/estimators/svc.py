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
from dualfit.models.base.fitting import random_generator, warn_unless_optimal
from dualfit.models.base.mixins import Classifier
from dualfit.models.kernel_svm.estimators.base import IF_STALLED, KernelSVM
from dualfit.models.kernel_svm.probability import libsvm_sigmoids, probabilities
from dualfit.models.kernel_svm.tasks import PairTasks, SVMFit, SVMTask


def gives_probabilities(model: Any) -> bool:
    # scikit-learn's default is the word "deprecated", which programs copy through `get_params`.
    return bool(model.probability) and model.probability != "deprecated"


class KernelClassifier(Classifier, KernelSVM):
    """One SVM for each pair of classes, and a vote among them."""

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
class SVC(KernelClassifier):
    """The support vector classifier: minimises `½‖f‖² + Σ Cᵢ (1 − yᵢ(f(xᵢ) + b))₊`.

    It takes the parameters of scikit-learn's `SVC` and has its attributes, and these besides.

    Parameters
    ----------
    C : the cost of slack. `inf` asks for the hard margin, and raises `NotSeparableError` if there
        is none.
    kernel : a name, one of `dualfit.kernels`, "precomputed", or a function of two matrices.
    tol : the relative duality gap to reach.
    cache_size : the memory budget in MB; by default up to a quarter of what is available.
    time_limit : seconds after which the fit returns the model so far, with its true gap.
    warm_start : start from the previous fit's multipliers, if it had as many rows and classes.
    n_jobs : the number of threads; by default every core. It changes the model only where
        BLAS makes the products, as with the linear kernel, and there in the last digits.
    device : "cuda" fits on a GPU, and "cpu" does not; by default the fit runs where `X` lies.

    Attributes
    ----------
    certificate_ : the primal and dual values that bracket the optimum, and how the fit ended.
    kernel_ : the kernel, with `gamma` as a number, or one for each column.
    margin_, multipliers_, slack_ : for two classes, `2/‖f‖`, and λ and γ for each training row.
    function_ : for two classes, `f` as a `KernelFunction`.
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
class NuSVC(KernelClassifier):
    """The classifier in which `nu` bounds the fraction of margin errors from above, and that of
    support vectors from below. The other parameters and the attributes are those of `SVC`.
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
