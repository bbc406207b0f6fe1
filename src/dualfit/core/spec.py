"""What the rest of dualfit knows of an estimator. Reading it imports nothing heavy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, TypeVar

Params: TypeAlias = dict[str, Any]
Public = TypeVar("Public")
# What a report can show beyond the errors or the confusions that the task decides.
Panel: TypeAlias = Literal[
    "coefficients",  # `coef_`. A kernel SVM has them only with the linear kernel.
    "ratios",  # odds or rate ratios, with intervals where the fit has no penalty
    "kernel",  # `kernel_`, and the importance of each column
    "support_vectors",  # their number, and one problem for each pair of classes
    "margins",
    "quantile",  # the share of rows below the prediction
    "smoothing",  # degrees of freedom, and a Bayesian band
    "confidence_band",
    "standard_errors",  # from `return_std`: a band for one column, and maps for two
    "terms",  # each column's curve or levels, in its own units and under its own name
    "elastic_net_path",
    "ridge_path",
    "scores_by_alpha",  # from `score_path_`
    "scores_left_out",  # by leaving one row out
    "scores_on_grid",  # from `cv_results_`
]

# What `--tune` multiplies a default `C` by.
COSTS = ("C", (1e-3, 0.01, 0.1, 1, 10, 100))


@dataclass(frozen=True)
class Traits:
    """How `dualfit train` sets the model up."""

    # Where the class's own default would give a useless model of a standardised table. It is given
    # `y`, the user's parameters, and whether a CV estimator will run.
    defaults: Callable[[Any, Params, bool], Params] = lambda *_: {}
    # For its CV estimator, where scikit-learn's default grid is too small to call the result tuned.
    # It is given the numbers of rows and columns.
    grids: Callable[[int, int], Params] = lambda *_: {}
    # A search compares fits to at most this many rows.
    tuning_rows: int | None = None
    # What --tune tries without a CV estimator, simplest first.
    candidates: tuple[str, tuple[float, ...]] | None = None
    # Its own fit chooses `alpha`, unless one of these is given.
    chooses_alpha_unless: frozenset[str] = frozenset()
    # Beside an intercept, an indicator for every category would leave it many solutions.
    unpenalised: bool = False
    # It takes one column, and its parameters are in that column's units.
    one_column: bool = False


@dataclass(frozen=True)
class ModelSpec:
    """`key` names the estimator in model files and after `--model`, so it never changes.

    `path` is the class and `verifier` a function `(model, X, y, sample_weight, tol)` that gives a
    `Certificate`, both as "module:name". With `sklearn_tol`, `verify` also takes scikit-learn's
    class of the same name, by default at that relative gap.
    """

    key: str
    path: str
    title: str
    task: Literal["regression", "classification", "outliers"]
    verifier: str
    panels: tuple[Panel, ...] = ()
    traits: Traits = Traits()
    sklearn_tol: float | None = None
    shards: bool = False  # It leaves the rows of a Dask collection on their workers.
    gpu: bool = False
    offset: bool = False  # `fit`, `predict` and the verifier take `offset=`.
    tunes: ModelSpec | None = None  # The model whose parameters this search chooses.

    @property
    def name(self) -> str:
        return self.path.partition(":")[2]

    def search(self, path: str, panel: Panel, sklearn_tol: float | None = None) -> ModelSpec:
        """The spec of this model's CV estimator, which takes all rows in memory."""
        named = replace(self, key=f"{self.key}-cv", path=path, panels=(*self.panels, panel))
        return replace(named, sklearn_tol=sklearn_tol, shards=False, tunes=self)


def public(module: str = "dualfit") -> Callable[[Public], Public]:
    """A class or function pickles under the module that exports it, wherever its file moves."""

    def rename(value: Public) -> Public:
        value.__module__ = module
        return value

    return rename


def three_digits(value: float) -> float:
    """For a parameter that is chosen for the user to read."""
    return float(f"{value:.3g}")


def in_target_units(y: Any, given: Params, _: bool) -> Params:
    """An SVR with `C` and `epsilon` times `s` is the SVR of the target divided by `s`, so the
    target itself can stay in its own units. A squared loss has no units to match."""
    import numpy as np

    spread = three_digits(float(np.std(np.asarray(y))) or 1.0)
    return {} if "squared" in str(given.get("loss")) else {"C": spread}
