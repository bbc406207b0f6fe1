"""From `train`'s options to a fitted model: its defaults, its encoder and its tuning."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import Pipeline

from dualfit.cli.data import Data
from dualfit.cli.held_out import FOLDS, cross_validated, splitter
from dualfit.cli.models import fit
from dualfit.cli.params import checked_settings
from dualfit.core.spec import three_digits
from dualfit.io.models import split_model
from dualfit.io.registry import ESTIMATORS
from dualfit.io.table_encoder import TableEncoder
from dualfit.io.tables.grid import listed, quoted
from dualfit.models import SINGLE_TASK, SPECS

# The grid that each parameter is chosen from, in a CV estimator.
_GRID_NAMES = {"C": "Cs", "alpha": "alphas", "gamma": "gammas"}


@dataclass
class Recipe:
    """`defaults` are the parameters that were set for the user, and `tuned` those chosen."""

    name: str
    settings: list[str]
    tune: bool
    scale: bool
    defaults: dict[str, Any] = field(default_factory=dict)
    tuned: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Refuses a wrong name or parameter before any data is read."""
        ESTIMATORS.class_of(self.name)
        if self.name not in SINGLE_TASK:
            raise ValueError(f"{self.name} needs several targets, so it is fitted from Python")
        self.tune |= SPECS[self.name].tunes is not None
        self.spec = SPECS[self.name].tunes or SPECS[self.name]
        self.plain, self.traits = ESTIMATORS.class_of(self.spec.key)(), self.spec.traits
        search = next((key for key, spec in SPECS.items() if spec.tunes is self.spec), None)
        self._search = ESTIMATORS.class_of(search)() if self.tune and search else None
        own = (self.plain if self._search is None else self._search).get_params()
        known = [name for name in own if name != "preprocessor"]  # That is the table's encoder.
        known += [one for one, grid in _GRID_NAMES.items() if grid in known]
        self._given = checked_settings(self.name, known, self.settings)
        if self.tune and self.spec.task == "outliers":
            raise ValueError(f"--tune needs a target to score, and {self.name} has none")

    def prepare(self, data: Data) -> dict[str, Any]:
        """Settle the encoder and the parameters, and return those that are set."""
        if data.is_table:
            defaults = self.traits.defaults(data.y, self._given, self._search is not None)
            self.defaults = {k: value for k, value in defaults.items() if k not in self._given}
        params = self.defaults | self._given
        self._encoder = self._encoder_for(data)
        if self._search is None:
            self.plain.set_params(**params)
        return params

    def fitted(self, data: Data) -> Any:
        """A pipeline for a table, and the bare estimator for a LIBSVM file."""
        params = self.prepare(data)
        if self._search is not None:
            return self._searched(data, params)
        own_choice = self.traits.chooses_alpha_unless
        if self.tune and not own_choice:
            self.tuned = self._best_of_grid(data)
        model = self.unfitted()
        fit(model, data.X, data.y)
        if self.tune and own_choice and own_choice.isdisjoint(params):
            chosen = vars(split_model(model)[1])  # An additive model has one for each column.
            self.tuned = {"alpha": chosen["alpha_"]} if "alpha_" in chosen else {}
        return model

    def unfitted(self, **changes: Any) -> Any:
        """The model at the parameters that `fitted` came to, without the search for them."""
        chosen = {} if self.traits.chooses_alpha_unless else self.tuned
        return _joined(self._encoder, clone(self.plain).set_params(**chosen | changes), fresh=True)

    def _encoder_for(self, data: Data) -> TableEncoder | None:
        if not data.is_table:
            return None
        if not self.traits.one_column:
            intercept = self._given.get("fit_intercept", True)
            return TableEncoder(self.scale, self.traits.unpenalised and intercept)
        if data.X.shape[1] > 1 or data.X.dtypes.iloc[0].kind not in "fM":
            raise ValueError(
                "it takes one column of numbers or dates; choose one with --use COLUMN "
                f"(there are {listed(map(quoted, data.X.columns))})"
            )
        return TableEncoder(scale=False)

    def _searched(self, data: Data, params: dict[str, Any]) -> Any:
        """The CV estimator fits the encoder inside each fold, and then hands it to the pipeline."""
        search: Any = self._search
        known = search.get_params()
        options = {"cv": splitter(data, self.plain, FOLDS)} | self.traits.grids(*data.X.shape)
        rows, most = data.X.shape[0] * (FOLDS - 1) / FOLDS, self.traits.tuning_rows
        if most and rows > most and "cv" not in params:
            tested = min(data.X.shape[0] // FOLDS, most)
            options["cv"] = ShuffleSplit(FOLDS, test_size=tested, train_size=most, random_state=0)
            data.notes.append(
                f"to save time, --tune compared fits to {most:,} rows each "
                f"(-p cv={FOLDS} uses all); the saved model is fitted to every row"
            )
        for name, value in params.items():
            if name not in known:
                name, value = _GRID_NAMES[name], value if isinstance(value, list) else [value]
            options[name] = value
        if type(options["cv"]) is int and options["cv"] > 1:
            options["cv"] = splitter(data, self.plain, options["cv"])
        fit(search.set_params(**options | {"preprocessor": self._encoder}), data.X, data.y)
        self.tuned = dict(search.best_params_)
        shared = getattr(search, "best_estimator_", search).get_params(deep=False)
        self.plain.set_params(**{k: shared[k] for k in self.plain.get_params() if k in shared})
        return _joined(*split_model(search))

    def _best_of_grid(self, data: Data) -> dict[str, Any]:
        """For a model without a CV estimator. Of equal candidates, the first is the simplest."""
        name, values = self.traits.candidates or (None, ())
        if name is None or name in self._given:
            data.notes.append(f"--tune had nothing to choose for {self.name}")
            return {}
        if name == "C":
            values = tuple(three_digits(self.plain.C * factor) for factor in values)
        losses, failure = {}, None
        for value in values:
            try:
                predicted = cross_validated(self.unfitted(**{name: value}), data, FOLDS)
                losses[value] = _loss(self.plain, data.y, predicted)
            except ValueError as error:  # Such as a nu that the classes' sizes rule out.
                failure = error
        if not losses:
            raise ValueError(failure)
        return {name: min(losses, key=losses.__getitem__)}


def _joined(encoder: Any, estimator: Any, fresh: bool = False) -> Any:
    if encoder is None:
        return estimator
    return Pipeline([("encoder", clone(encoder) if fresh else encoder), ("model", estimator)])


def _loss(estimator: Any, y: Any, predicted: Any) -> float:
    if is_classifier(estimator):
        return float(np.mean(predicted != y))
    residuals = y - predicted
    if (tau := getattr(estimator, "quantile", None)) is not None:
        return float(np.mean(np.maximum(tau * residuals, (tau - 1) * residuals)))
    return float(np.mean(residuals**2))
