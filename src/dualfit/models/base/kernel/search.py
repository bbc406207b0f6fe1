"""What `SVCCV`, `SVRCV` and `KernelRidgeCV` share: a grid of a penalty and `gamma`."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from dualfit.core.arrays import Floats
from dualfit.core.certificate import Status
from dualfit.core.devices import chosen_device, to_host
from dualfit.core.parameters import require_grid_size, require_number
from dualfit.core.spec import three_digits
from dualfit.core.stopping import StoppingRule
from dualfit.core.workers import Workers
from dualfit.inputs.kernel_rows import class_labels, kernel_rows, real_targets
from dualfit.inputs.weights import sample_weights
from dualfit.kernels import Kernel
from dualfit.kernels.by_name import chosen_kernel
from dualfit.models.base.fitting import stopping_rule
from dualfit.models.base.kernel.grid import Folds, KernelGrid
from dualfit.models.base.kernel.scored_grid import ScoredGrid
from dualfit.models.base.mixins import KernelEstimator
from dualfit.models.base.targets import require_target_range
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.gram.protocol import PlainGram
from dualfit.selection.folds import Sample, detached, fitted_preprocessor, split, transformed
from dualfit.selection.routing import RoutesGroups
from dualfit.selection.rule import require_rule, select
from dualfit.selection.scoring import scorer

_KERNELS_WITH_GAMMA = ("chi2", "laplacian", "matern", "poly", "polynomial", "rbf", "sigmoid")
# The power of a column's unit in the distance, for the kernels that see only differences.
_DISTANCE_POWERS = {"laplacian": 1, "matern": 2, "rbf": 2}
# The default gammas span these multiples of `_middle_gamma`.
_GAMMA_RANGE = (1 / 16, 16)
# A default grid grows by its own ratio, and by at most this many values at either end.
_GROWTH = {"C": (10.0, 2), "alpha": (10.0, 2), "gamma": (4.0, 4)}
# The fraction of `time_limit` that the search may take. The rest is the final fit's.
_SEARCH_FRACTION = 0.8


class KernelSearch(KernelEstimator, RoutesGroups):
    """Subclasses name the model, choose its penalties, and may score many of them at once.

    Whatever `_shared_scores` leaves out is fitted by the model itself, with warm starts.
    """

    _model: ClassVar[type[Any]]
    _penalty: ClassVar[str]
    # Whether a larger value of the penalty's parameter gives a simpler model.
    _larger_is_simpler: ClassVar[bool]
    device: str | None = None  # For pickles older than the parameter.

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the parameters by cross-validation, and fit all rows with them."""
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
            model.set_params(**{name: float(each[len(each) // 2]) for name, each in gammas.items()})
            axes = {self._penalty: self._penalties(model, checked)} | gammas
            limited = rule.with_time_share(_SEARCH_FRACTION)
            rows = checked if self.preprocessor is None else sample
            tasks = partial(KernelGrid, detached(self), model, rows, folds, workers)
            grid = self._grown(tasks, axes, limited)
        candidates, best = grid.candidates, self._choose(grid, limited.out_of_time)
        self._warn_of(grid)
        left = None if self.time_limit is None else rule.time_left
        model.set_params(**candidates[best], time_limit=left).fit(*whole)

        self.best_estimator_ = model.set_params(time_limit=self.time_limit, device=self.device)
        self.best_index_, self.best_params_ = best, candidates[best]
        self.best_score_, self.n_splits_ = float(grid.table[best].mean()), len(folds)
        self.cv_results_ = grid.results()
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

    def _shared_bytes(self, model: Any, folds: Folds, penalties: Floats) -> float:
        """The `cache_size` that `_shared_scores` needs, if several may run side by side."""
        return math.inf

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

    def _gammas(self, whole: Sample) -> dict[str, Floats]:
        """That axis of the grid, which a kernel without `gamma` lacks."""
        if not (isinstance(self.kernel, str) and self.kernel in _KERNELS_WITH_GAMMA):
            if self.gammas is not None:
                raise ValueError(
                    f"gammas must be None for kernel={self.kernel!r}: it has no gamma."
                )
            return {}
        scale: float = vars(chosen_kernel("rbf", "scale", 3, 0.0, whole.X, whole.weights))["gamma"]
        given = [self.gammas] if isinstance(self.gammas, str) else self.gammas
        if isinstance(given, list | tuple):
            named = {"scale": scale, "auto": 1 / whole.X.shape[1]}
            given = [
                named.get(gamma, gamma) if isinstance(gamma, str) else gamma for gamma in given
            ]
        middle = _middle_gamma(self.kernel, whole) or scale
        return {"gamma": grid_values("gammas", given, middle, _GAMMA_RANGE)}

    def _grown(
        self, tasks: Callable[..., KernelGrid], axes: dict[str, Floats], rule: StoppingRule
    ) -> ScoredGrid:
        """Score `axes`, and then one more value at a time beyond a default grid's rising edges."""
        grid, added = tasks(axes).search(rule), Counter[tuple[str, int]]()
        while not rule.out_of_time:
            for edge in grid.rising_edges():
                name, direction, value = edge
                ratio, most = _GROWTH[name]
                if getattr(self, f"{name}s") is None and added[name, direction] < most:
                    added[name, direction] += 1
                    beyond = {name: np.array([three_digits(value * ratio**direction)])}
                    grid = grid.joined(tasks(grid.axes | beyond).search(rule), edge)
                    break
            else:
                break
        return grid

    def _warn_of(self, grid: ScoredGrid) -> None:
        """Of rising edges; and once for all folds, where each fit would give its own warning."""
        for name, direction, value in grid.rising_edges():
            warnings.warn(
                f"{type(self).__name__}'s score is still rising at the edge of its grid, "
                f"{name}={value:g}. Try {'larger' if direction > 0 else 'smaller'} {name}s.",
                stacklevel=3,
            )
        endings = grid.endings
        if short := [f"{n} as '{end}'" for end, n in endings.items() if end is not Status.OPTIMAL]:
            warnings.warn(
                f"Some of {type(self).__name__}'s fits on folds ended uncertified "
                f"({', '.join(short)}), so their scores are less reliable.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _choose(self, grid: ScoredGrid, late: bool) -> int:
        scores, penalties = grid.table, grid.axes[self._penalty]
        gammas = grid.axes.get("gamma", np.zeros(1))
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
        width = rankdata(-gammas) / (len(gammas) + 1)
        return select(scores, np.add.outer(strength, width).ravel(), self.rule)


def _middle_gamma(kernel: str, sample: Sample) -> float | None:
    """For a distance kernel. `gamma="scale"` would count the gaps between the columns' means."""
    if kernel not in _DISTANCE_POWERS:
        return None
    deviations = PlainDesign(sample.X, sample.weights).norms / np.sqrt(sample.weights.sum())
    # A shift of the columns changes the last digits, and must not change the grid.
    total = float(f"{np.sum(deviations ** _DISTANCE_POWERS[kernel]):.6e}")
    return 1 / total if total else 1.0


def mean_diagonal(kernel: Kernel, sample: Sample) -> float:
    """The mean `k(x, x)`, which sets the scale of a penalty; 1 if that is 0."""
    diagonal = PlainGram(kernel, sample.X).diagonal
    return float(np.average(np.abs(diagonal), weights=sample.weights)) or 1.0


def grid_values(name: str, given: Any, unit: float, span: tuple[float, float]) -> Floats:
    """The values listed, or that many (by default 5) in even ratios over `span` times `unit`."""
    if given is None or isinstance(given, Integral):
        count = 5 if given is None else require_grid_size(name, given)
        ratios = np.geomspace(*span, count) if count > 1 else np.sqrt([span[0] * span[1]])
        return np.array([three_digits(value) for value in unit * ratios])
    values = np.ravel(np.asarray(given, object)).tolist()
    if not values:
        raise ValueError(f"{name} must be None, a count, or a list of at least one value.")
    return np.array([require_number(f"each of {name}", value, above=0) for value in values])
