"""What `SVCCV`, `SVRCV` and `KernelRidgeCV` share: a grid of a penalty and `gamma`."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from dualfit.arrays import Floats
from dualfit.certificate import Status
from dualfit.compute.workers import Workers
from dualfit.devices import chosen_device, to_host
from dualfit.estimators.fitting import stopping_rule
from dualfit.formulation.kernel_choice import chosen_kernel
from dualfit.formulation.kernel_data import class_labels, kernel_rows, real_targets
from dualfit.formulation.weights import sample_weights
from dualfit.kernels import Kernel
from dualfit.parameters import require_grid_size, require_number
from dualfit.problems.gram import PlainGram
from dualfit.problems.targets import require_target_range
from dualfit.stopping import StoppingRule
from dualfit.tuning.folds import Sample, detached, fitted_preprocessor, split, transformed
from dualfit.tuning.kernel_grid import Folds, KernelGrid
from dualfit.tuning.scoring import scorer
from dualfit.tuning.selection import require_rule, select

_KERNELS_WITH_GAMMA = ("chi2", "laplacian", "matern", "poly", "polynomial", "rbf", "sigmoid")
# The default gammas span these multiples of gamma="scale".
_GAMMA_RANGE = (1 / 16, 16)
# The share of `time_limit` that the search may take. The rest is the final fit's.
_SEARCH_SHARE = 0.8


class KernelSearch(BaseEstimator):  # type: ignore[misc]
    """Subclasses name the model, choose its penalties, and may score many of them at once.

    Whatever `_shared_scores` leaves out is fitted by the model itself, with warm starts.
    """

    _model: ClassVar[type[Any]]
    _penalty: ClassVar[str]
    # Whether a larger value of the penalty's parameter gives a simpler model.
    _larger_is_simpler: ClassVar[bool]
    device: str | None = None  # For pickles older than the parameter.

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` goes to `cv`, for a splitter that keeps groups of rows together."""
        require_rule(self.rule)
        scorer(self.scoring)
        with stopping_rule(self) as rule, Workers(self.n_jobs, chosen_device(self, X)) as workers:
            sample = self._sample(to_host(X), y, sample_weight)
            folds = split(self.cv, sample, groups, is_classifier(self))
            if is_classifier(self):  # No classifier can be fitted to one class.
                folds = [f for f in folds if len(np.unique(sample.y[f.train])) > 1] or folds
            preprocessor, whole = None, sample
            if self.preprocessor is not None:
                preprocessor, whole = fitted_preprocessor(self.preprocessor, sample)
            model = self._template(checked := self._checked(whole))
            if workers.device:  # The model is given the host's copy of `X`.
                model.set_params(device=workers.device.name)
            gammas = self._gammas(checked)
            penalties = self._penalties(model.set_params(**gammas[len(gammas) // 2]), checked)
            limited = rule.with_time_share(_SEARCH_SHARE)
            rows = checked if self.preprocessor is None else sample
            grid = KernelGrid(detached(self), model, rows, folds, penalties, gammas, workers)
            scores, seconds, endings = grid.search(limited)
        candidates = [{self._penalty: float(p), **gamma} for p in penalties for gamma in gammas]
        best = self._choose(scores, penalties, gammas, limited.out_of_time)
        self._warn_of(endings)
        left = None if self.time_limit is None else max(rule.deadline - time.monotonic(), 0.0)
        model.set_params(**candidates[best], time_limit=left).fit(*whole)

        self.best_estimator_ = model.set_params(time_limit=self.time_limit, device=self.device)
        self.best_index_, self.best_params_ = best, candidates[best]
        self.best_score_, self.n_splits_ = float(scores[best].mean()), len(folds)
        self.cv_results_ = _results(candidates, scores, seconds)
        self.preprocessor_, self.certificate_ = preprocessor, model.certificate_
        self.n_iter_ = model.n_iter_
        if is_classifier(self):
            self.classes_ = model.classes_
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The prediction of `best_estimator_`, after `preprocessor_`."""
        X = self._transformed(X)
        return np.asarray(self.best_estimator_.predict(X))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "best_estimator_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._model(kernel=self.kernel)).input_tags
        return tags

    def _penalties(self, model: Any, whole: Sample) -> Floats:
        raise NotImplementedError

    def _shared_scores(
        self, model: Any, folds: Folds, penalties: Floats, rule: StoppingRule, workers: Workers
    ) -> Floats:
        """A score for each penalty and fold, or NaN for one that `model` must fit itself."""
        raise NotImplementedError

    def _template(self, whole: Sample) -> Any:
        """The model, with the parameters that it shares with this search."""
        model, own = self._model(), self.get_params(deep=False)
        return model.set_params(**{name: own[name] for name in model.get_params() if name in own})

    def _transformed(self, X: Any) -> Any:
        check_is_fitted(self)
        return transformed(self.preprocessor_, X)

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        """`X` stays as it is: a preprocessor may need a data frame, and the model checks it."""
        if self.preprocessor is None:
            rows = kernel_rows(self, X, reset=True).shape[0]
        elif isinstance(self.kernel, str) and self.kernel == "precomputed":
            raise ValueError(
                "preprocessor must be None for kernel='precomputed': X holds kernel values, and "
                "they would no longer be those of a kernel."
            )
        else:
            (X,) = indexable(validate_data(self, X, skip_check_array=True))
            rows = X.shape[0] if hasattr(X, "shape") else len(X)
        y = (class_labels if is_classifier(self) else real_targets)(self, y, rows)
        if not is_classifier(self):
            require_target_range(y)  # The scores square it.
        return Sample(X, y, sample_weights(sample_weight, rows))

    def _checked(self, sample: Sample) -> Sample:
        return sample._replace(X=kernel_rows(self._model(kernel=self.kernel), sample.X, reset=True))

    def _gammas(self, whole: Sample) -> list[dict[str, float]]:
        """Each as the parameters to set, of which a kernel without `gamma` has none."""
        if not (isinstance(self.kernel, str) and self.kernel in _KERNELS_WITH_GAMMA):
            if self.gammas is not None:
                raise ValueError(
                    f"gammas must be None for kernel={self.kernel!r}: it has no gamma."
                )
            return [{}]
        scale: float = vars(chosen_kernel("rbf", "scale", 3, 0.0, whole.X, whole.weights))["gamma"]
        given = [self.gammas] if isinstance(self.gammas, str) else self.gammas
        if isinstance(given, list | tuple):
            named = {"scale": scale, "auto": 1 / whole.X.shape[1]}
            given = [
                named.get(gamma, gamma) if isinstance(gamma, str) else gamma for gamma in given
            ]
        return [{"gamma": float(g)} for g in grid_values("gammas", given, scale, _GAMMA_RANGE)]

    def _warn_of(self, endings: Counter[Status]) -> None:
        """One warning for all folds, where each fit would give its own."""
        if short := [f"{n} as '{end}'" for end, n in endings.items() if end is not Status.OPTIMAL]:
            warnings.warn(
                f"Some of {type(self).__name__}'s fits on folds ended uncertified "
                f"({', '.join(short)}), so their scores are less reliable.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _choose(
        self, scores: Floats, penalties: Floats, gammas: list[dict[str, float]], late: bool
    ) -> int:
        if late and (missing := np.isnan(scores).any(axis=1)).any():
            warnings.warn(
                f"{type(self).__name__} reached its time_limit with {missing.sum()} of "
                f"{len(scores)} candidates not scored. Raise time_limit, or use a smaller grid.",
                ConvergenceWarning,
                stacklevel=3,
            )
            if missing.all():
                return len(penalties) // 2 * len(gammas) + len(gammas) // 2
        # The penalty decides which is simpler, and then the wider kernel.
        strength = rankdata(penalties if self._larger_is_simpler else -penalties)
        width = rankdata([-gamma.get("gamma", 0.0) for gamma in gammas]) / (len(gammas) + 1)
        return select(scores, np.add.outer(strength, width).ravel(), self.rule)


def mean_diagonal(kernel: Kernel, sample: Sample) -> float:
    """The mean `k(x, x)`, which sets the scale of a penalty; 1 if that is 0."""
    diagonal = PlainGram(kernel, sample.X).diagonal
    return float(np.average(np.abs(diagonal), weights=sample.weights)) or 1.0


def rounded(value: float) -> float:
    """To three digits, for a parameter that is chosen for the user to read."""
    return float(f"{value:.3g}")


def grid_values(name: str, given: Any, unit: float, span: tuple[float, float]) -> Floats:
    """The values listed, or that many (by default 5) in even ratios over `span` times `unit`."""
    if given is None or isinstance(given, Integral):
        count = 5 if given is None else require_grid_size(name, given)
        ratios = np.geomspace(*span, count) if count > 1 else np.sqrt([span[0] * span[1]])
        return np.array([rounded(value) for value in unit * ratios])
    values = np.ravel(np.asarray(given, object)).tolist()
    if not values:
        raise ValueError(f"{name} must be None, a count, or a list of at least one value.")
    return np.array([require_number(f"each of {name}", value, above=0) for value in values])


def _results(candidates: list[dict[str, float]], scores: Floats, seconds: Floats) -> dict[str, Any]:
    """In the form of `GridSearchCV.cv_results_`."""
    means = scores.mean(axis=1)
    return {
        "mean_fit_time": seconds.mean(axis=1),
        "std_fit_time": seconds.std(axis=1),
        **{f"param_{name}": np.array([c[name] for c in candidates]) for name in candidates[0]},
        "params": candidates,
        **{f"split{k}_test_score": column.copy() for k, column in enumerate(scores.T)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(-np.nan_to_num(means, nan=-np.inf), "min").astype(np.int32),
    }
