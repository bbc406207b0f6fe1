"""What `dualfit train` knows beyond the model. It travels as the model's `training_`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# What `scored_on` says of metrics that are not from held-out rows.
OWN_ROWS = "the training data"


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
