"""What `dualfit train` knows beyond the model. It travels as the model's `training_`."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

# What `scored_on` says of metrics that are not from held-out rows.
OWN_ROWS = "the training data"


@dataclass(frozen=True)
class Scorecard:
    """How well a model predicts some rows. The metric that it is judged by comes first."""

    metrics: dict[str, float] = field(default_factory=dict)
    scored_on: str = ""
    cross_validated: bool = False
    # Each metric's standard deviation over the folds.
    spread: dict[str, float] = field(default_factory=dict)
    # The metrics of giving every row the same answer, and that answer in words.
    baseline: dict[str, float] = field(default_factory=dict)
    baseline_name: str = ""
    # Reasons not to use the model.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Training:
    """Files hold these fields by name, so a new one needs a default."""

    model_name: str
    source: str
    target: str | None
    rows: int
    # Empty for a folder.
    fingerprint: str
    # The certificate's primal value, which shows whether the model was fitted again since.
    primal: float
    metrics: dict[str, float] = field(default_factory=dict)
    scored_on: str = ""
    cross_validated: bool = False
    tuned: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # How the training file wrote decimals and dates, for a later file that leaves it open.
    conventions: dict[str, str] = field(default_factory=dict)
    # The rest of its `Scorecard`.
    spread: dict[str, float] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    baseline_name: str = ""
    warnings: list[str] = field(default_factory=list)
    # The columns that `--weight`, `--offset`, `--exposure`, `--group` and `--time` named.
    roles: dict[str, str] = field(default_factory=dict)
    folds: int = 5
    # The metric that the model is judged by.
    metric: str | None = None
    # Of two classes, the place in `classes_` of the one to find. The command line predicts it where
    # its probability, or else its score, is at least `threshold`, which `goal` may have chosen.
    positive: int = 1
    threshold: float | None = None
    goal: str | None = None
    # For a linear model, an array of how many training rows have each feature other than 0.
    nonzero_rows: Any = None
    # For a fit without a penalty: arrays of standard errors and intervals, and its deviance.
    inference: dict[str, Any] = field(default_factory=dict)
    # From `dualfit compare`: each model that was tried, the best first.
    ranking: list[dict[str, Any]] = field(default_factory=list)

    @property
    def scorecard(self) -> Scorecard:
        return Scorecard(**{each.name: getattr(self, each.name) for each in fields(Scorecard)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle gets the defaults of the fields that it lacks."""
        vars(self).update(vars(Training(**state)))
