"""An additive model as a `GLMProblem`.

    P = [deviance + Σ αⱼ ∫fⱼ″²] / 2W

In the basis of `splines.py` each integral is a sum of squared coefficients, so this is a ridge
penalty with a factor for each. Straight parts, lines and factors have none.
"""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from dualfit.core.arrays import Floats
from dualfit.core.devices import to_host
from dualfit.inputs.class_pairs import Classes
from dualfit.inputs.targets import require_present, require_target
from dualfit.inputs.weights import sample_weights
from dualfit.models.additive.columns import Columns
from dualfit.models.additive.design import TermDesign
from dualfit.models.additive.families import family_of
from dualfit.models.additive.terms import curved_owners
from dualfit.models.elastic_net.penalty import Penalty
from dualfit.models.glm.losses import Binomial, Loss, tweedie_loss
from dualfit.models.glm.parameters import checked_offset, require_targets
from dualfit.models.glm.problem import GLMProblem
from dualfit.operators.dask import gathered, in_step
from dualfit.operators.design.protocol import Design


class AdditiveData(NamedTuple):
    """The checked rows of positive weight. More than two classes have a loss and an offset each,
    for that class against the rest."""

    columns: Columns
    losses: list[Loss]
    offsets: list[Floats | None]
    weights: Floats
    classes: Any

    @classmethod
    def of(
        cls, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, reset: bool
    ) -> AdditiveData:
        family, name = family_of(model), type(model).__name__
        require_target(model, y)
        X, y, sample_weight, offset = map(gathered, in_step(X, y, sample_weight, offset))
        columns = Columns(model, X, reset)
        y = column_or_1d(to_host(y), warn=True)
        check_consistent_length(range(columns.count), y)
        require_present(y)
        weights, names = sample_weights(sample_weight, len(y)), None
        outputs: tuple[int, ...] = ()
        if is_classifier(model):
            check_classification_targets(y)
            classes = Classes.of(y, weights, model.class_weight)
            classes.require_room(8 * len(y), len(classes.names))
            y, weights, names = classes.labels, classes.weights, classes.names
            outputs = names.shape if len(names) > 2 else ()
        else:
            y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
            require_targets(y, weights, family.power, f"{name}(family={family.name!r})")
        offset = checked_offset(offset, y, outputs)
        columns.rows = rows = slice(None) if weights.min() > 0 else np.flatnonzero(weights)
        y, losses = y[rows], list[Loss]()
        if names is not None:
            losses += [Binomial(2.0 * (y == k) - 1) for k in (range(*outputs) if outputs else [1])]
        elif family.power and not y.max() > 0:
            raise ValueError(f"y has no positive count, so {name} has no best fit.")
        else:
            losses.append(tweedie_loss(y, family.power, family.power > 0))
        offsets = [None] * len(losses) if offset is None else [*np.atleast_2d(offset[rows].T)]
        return cls(columns, losses, offsets, weights[rows], names)

    def problem(self, output: int, design: TermDesign, alphas: Floats) -> GLMProblem:
        owners = curved_owners(design.terms)
        penalty = Penalty(0.0, np.where(owners < 0, 0.0, alphas[owners]))
        loss, strength = self.losses[output], 1 / float(self.weights.sum())
        return GLMProblem(cast(Design, design), loss, strength, penalty, self.offsets[output])
