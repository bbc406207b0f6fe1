"""From `train`'s options to a fitted model: its defaults, its encoder and its tuning."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ShuffleSplit

from dualfit.cli.data import Data
from dualfit.cli.models import fit, joined
from dualfit.cli.params import checked_settings
from dualfit.cli.roles import OFFSETS
from dualfit.cli.scoring.choice import Aims, class_sizes, rare_class
from dualfit.cli.scoring.folds import (
    FOLDS,
    folds_of,
    has_own_folds,
    mixed,
    possible_folds,
    splitter,
)
from dualfit.cli.scoring.held_out import fitted_clone, in_folds
from dualfit.cli.scoring.metrics import RANKING, Scoring
from dualfit.core.spec import three_digits
from dualfit.io.models import split_model
from dualfit.io.registry import ESTIMATORS
from dualfit.io.table_encoder import TableEncoder
from dualfit.io.tables.grid import listed, quoted
from dualfit.models import SINGLE_TASK, SPECS
from dualfit.report.family import has_log_link, is_unpenalised
from dualfit.report.wording import METRICS
from dualfit.selection.folds import Fold

# The grid that each parameter is chosen from, in a CV estimator.
_GRID_NAMES = {"C": "Cs", "alpha": "alphas", "gamma": "gammas", "l1_ratio": "l1_ratios"}
# With `--metric`, what the `alpha` that a fit chose for itself is multiplied by.
_NEARBY = tuple(10.0**k for k in range(3, -4, -1))


@dataclass
class Recipe:
    """`defaults` are the parameters that were set for the user, and `tuned` those chosen.

    `references` and `grouped` are the options `--reference` and `--group-categories`.
    `nested` is for a part of the rows, which may have too few groups or times for all folds.
    """

    name: str
    settings: list[str]
    tune: bool
    scale: bool
    aims: Aims = field(default_factory=Aims)
    grouped: bool = False
    references: dict[str, str] = field(default_factory=dict)
    tuning_rows: int | None = None
    nested: bool = False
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
        if self.aims.metric and "scoring" in self._given:
            raise ValueError("--metric and -p scoring both say what to tune by; give one")
        if self.grouped and ("feature_groups" not in own or "feature_groups" in self._given):
            raise ValueError(
                "--group-categories sets the parameter feature_groups, which "
                + ("-p sets too" if "feature_groups" in own else f"{self.name} does not have")
            )

    @property
    def can_tune(self) -> bool:
        searched = any(spec.tunes is self.spec for spec in SPECS.values())
        return searched or bool(self.traits.candidates or self.traits.chooses_alpha_unless)

    def require_roles(self, roles: dict[str, str]) -> None:
        if (role := next(filter(roles.get, OFFSETS), None)) and not self.spec.offset:
            takers = (key for key, spec in SPECS.items() if spec.offset and not spec.tunes)
            raise ValueError(f"--{role} is for the models {', '.join(takers)}; not {self.name}")

    def prepare(self, data: Data, sizes: Any = None) -> dict[str, Any]:
        """Settle the encoder, the parameters and the metric, and return the parameters set.

        `sizes` are those of the classes, if `data` only stands in for the rows.
        """
        self.require_roles(data.roles)
        if data.is_table:
            defaults = self.traits.defaults(data.y, self._given, self._search is not None)
            self.defaults = {k: value for k, value in defaults.items() if k not in self._given}
        params, own = self.defaults | self._given, self.plain.get_params()
        self.plain.set_params(**{name: value for name, value in params.items() if name in own})
        if "exposure" in data.roles and not has_log_link(self.plain):
            cure = "link=log" if hasattr(self.plain, "link") else "family=poisson"
            raise ValueError(f"--exposure needs the log link; give -p {cure}, or use --offset")
        self._encoder = self._encoder_for(data)
        if sizes is None and is_classifier(self.plain):
            sizes = class_sizes(data.y, data.weights)
        if is_classifier(self.plain) and len(sizes) > 2 and any(map(data.roles.get, OFFSETS)):
            raise ValueError(f"an offset needs two classes, but the target has {len(sizes):,}")
        self.scoring, self._sizes = self.aims.scoring(self.plain, self.name, sizes), sizes
        if self.grouped:
            params["feature_groups"] = self.plain.feature_groups = self._groups(data, params)
        return params

    def fitted(self, data: Data) -> Any:
        """A pipeline for a table, and the bare estimator for a LIBSVM file."""
        params = self.prepare(data)
        if self._search is not None:
            return self._searched(data, params)
        own_choice = self.traits.chooses_alpha_unless
        if self.tune and not own_choice:
            self.tuned = self._best_of_grid(data, *self._candidates(data))
        model = self._fit(data)
        if self.tune and own_choice and own_choice.isdisjoint(params):
            alpha = getattr(split_model(model)[1], "alpha_", None)
            self.tuned = {} if alpha is None else {"alpha": alpha}
            if self.aims.metric and alpha is not None:
                nearby = tuple(three_digits(alpha * factor) for factor in _NEARBY)
                self.tuned = self._best_of_grid(data, "alpha", nearby)
                return self._fit(data)
            if self.aims.metric:
                data.notes.append(f"{self.name} chooses by its likelihood; --metric only judges it")
        return model

    def unfitted(self, **changes: Any) -> Any:
        return clone(joined(self._encoder, clone(self.plain).set_params(**changes)))

    def _fit(self, data: Data) -> Any:
        fit(model := self.unfitted(**self.tuned), data.X, data.y, **data.fit_options)
        return model

    def _encoder_for(self, data: Data) -> TableEncoder | None:
        if not data.is_table:
            return None
        if "terms" in self.spec.panels:
            encoder: TableEncoder = TableEncoder(False, True, references=self.references or None)
            encoder.set_output(transform="pandas")
            return encoder
        if not self.traits.one_column:
            free = self.traits.unpenalised or (
                "ratios" in self.spec.panels and is_unpenalised(self.plain)
            )
            drop = (free and self._given.get("fit_intercept", True)) or bool(self.references)
            return TableEncoder(self.scale, drop, references=self.references or None)
        if data.X.shape[1] > 1 or data.X.dtypes.iloc[0].kind not in "fM":
            raise ValueError(
                "it takes one column of numbers or dates; choose one with --use COLUMN "
                f"(there are {listed(map(quoted, data.X.columns))})"
            )
        return TableEncoder(scale=False)

    def _groups(self, data: Data, params: dict[str, Any]) -> dict[str, str]:
        """By name, which holds for a fold that lacks a category or has another reference."""
        if self._encoder is None:
            raise ValueError("--group-categories is for a table's text columns")
        ratios = [params.get(k, getattr(self.plain, k, 1.0)) for k in ("l1_ratio", "l1_ratios")]
        if not np.any(ratios["l1_ratios" in params]) and params.get("penalty") != "l1":
            raise ValueError("--group-categories needs an L1 penalty; add -p l1_ratio=1")
        encoder = clone(self._encoder).fit(data.X)
        pairs = zip(encoder.output_names_, encoder.output_sources_, strict=True)
        return {name: source for name, source in pairs if source in encoder.categories_}

    def _searched(self, data: Data, params: dict[str, Any]) -> Any:
        """The CV estimator fits the encoder inside each fold, and then hands it to the pipeline."""
        search: Any = self._search
        known, options = search.get_params(), self.traits.grids(*data.X.shape)
        for name, value in params.items():
            if name not in known:
                name, value = _GRID_NAMES[name], value if isinstance(value, list) else [value]
            options[name] = value
        count, saved = options.get("cv", FOLDS), {}
        if type(count) is int and count > 1:
            saved["cv"], options["cv"] = self._folds(data, count, sampled="cv" not in params)
        elif has_own_folds(data):
            raise ValueError("with --group or --time, -p cv takes a number of folds")
        if "scoring" not in params and self._tunes_by_metric(data):
            metric, count = self.scoring.metric, 0 if self._sizes is None else len(self._sizes)
            scorer = METRICS[metric].scorer
            # scikit-learn's scorers of a class take 1 for the positive one, and their checks are
            # slow. But a kernel search shares its work only with a scorer's name.
            shared = metric == "roc_auc" and count == 2 and "kernel" in known
            own = metric in (*RANKING, "f1") and not shared
            options["scoring"] = self.scoring if own or scorer is None else scorer
            saved["scoring"] = "roc_auc_ovr" if metric == "roc_auc" and count > 2 else scorer
        search.set_params(**options | {"preprocessor": self._encoder})
        fit(search, data.X, data.y, **data.fit_options)
        if "ratios" in self.spec.panels and saved.get("scoring") and not self.aims.metric:
            search.set_params(Cs=_near_the_best(search.cv_results_))
            saved["scoring"] = search.scoring = METRICS["log_loss"].scorer
            fit(search, data.X, data.y, **data.fit_options)
        self.tuned = dict(search.best_params_)
        # A model file holds no code, and should not hold a number for each row.
        return joined(*split_model(search.set_params(**saved)))

    def _tunes_by_metric(self, data: Data) -> bool:
        """Whether that is another than the model's own. A note tells of one that nobody named."""
        if self.aims.metric is None and self.scoring.metric in RANKING:
            cause = rare_class(self._sizes) or "--threshold decides the classes"
            how = (
                "roc_auc, and among near equals by log_loss,"
                if "ratios" in self.spec.panels
                else "roc_auc"
            )
            data.notes.append(
                f"{cause}, so tuning chose by {how} and not by accuracy (--metric names another)"
            )
        return self.scoring.metric != Scoring.of(self.plain).metric or bool(self.aims.metric)

    def _folds(self, data: Data, count: int, sampled: bool = True) -> tuple[Any, list[Fold]]:
        """A splitter that describes the folds to tune on, and those folds."""
        classifier, rows = is_classifier(self.plain), data.X.shape[0]
        if self.nested:
            data, count = possible_folds(data, count)
        how, folds = splitter(data, classifier, max(count, 2)), folds_of(data, classifier, count)
        most = self.tuning_rows or self.traits.tuning_rows
        if sampled and most and rows * (count - 1) / count > most:
            if classifier or has_own_folds(data):
                some = np.random.default_rng(0).permutation
                folds = [Fold(*(np.sort(some(side)[:most]) for side in fold)) for fold in folds]
            else:
                tested = min(rows // count, most)
                how = ShuffleSplit(count, test_size=tested, train_size=most, random_state=0)
                folds = [Fold(*pair) for pair in how.split(data.X)]
            data.notes.append(
                f"to save time, --tune compared fits to {most:,} rows each "
                f"(-p cv={FOLDS} uses all); the saved model is fitted to every row"
            )
        if self.scoring.metric in (*RANKING, "f1"):
            usable = [fold for fold in folds if all(mixed(data, side) for side in fold)]
            if not usable and self.aims.metric:
                raise ValueError(f"--metric {self.aims.metric} needs a fold with two classes")
            if not usable:
                self.scoring = replace(self.scoring, metric="accuracy")
            folds = usable or folds
        return how, folds

    def _candidates(self, data: Data) -> tuple[str | None, tuple[float, ...]]:
        """They are multiples of a default `C`, or of a default that the traits set above 0."""
        name, values = self.traits.candidates or (None, ())
        defaults = self.traits.defaults(data.y, self._given, False) if name != "C" else {}
        unit = self.plain.C if name == "C" else defaults.get(name or "")
        if unit and name not in self._given:
            values = tuple(three_digits(unit * factor) for factor in values)
        return name, values

    def _best_of_grid(self, data: Data, name: str | None, values: Any) -> dict[str, Any]:
        """For a model without a CV estimator. Of equal candidates, the first is the simplest."""
        if name is None or name in self._given:
            data.notes.append(f"--tune had nothing to choose for {self.name}")
            return {}
        folds = self._folds(data, FOLDS)[1]
        self._tunes_by_metric(data)
        scores, metric = {}, self.scoring.metric
        failure: object = f"no candidate has a {metric} on held-out rows"
        for value in values:
            try:
                fitted = partial(fitted_clone, self.unfitted(**{name: value}))
                score = self.scoring.value(metric, in_folds(fitted, data, folds).rows)
            except ValueError as error:  # Such as a nu that the classes' sizes rule out.
                score, failure = math.nan, error
            if not math.isnan(score):
                scores[value] = METRICS[metric].sign * score
        if not scores:
            raise ValueError(failure)
        return {name: max(scores, key=scores.__getitem__)}


def _near_the_best(results: dict[str, Any]) -> list[float]:
    """The values of `C` within a standard error of the best. A penalty that flattens every
    probability ranks the rows about as well as the right one, so ranking alone cannot choose."""
    means, best = results["mean_test_score"], np.nanargmax(results["mean_test_score"])
    near = means >= means[best] - results["std_test_score"][best] / math.sqrt(FOLDS - 1)
    return sorted(set(results["param_C"][near].tolist()))
