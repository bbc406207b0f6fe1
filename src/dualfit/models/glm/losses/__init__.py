"""The smooth losses. `protocol.py` says what a new one must give."""

from dualfit.models.glm.losses.logistic import Binomial, Multinomial
from dualfit.models.glm.losses.protocol import Curvature, Expansion, Loss, by_row, row_sums
from dualfit.models.glm.losses.tweedie import LogLink, tweedie_loss

__all__ = [
    "Binomial",
    "Curvature",
    "Expansion",
    "LogLink",
    "Loss",
    "Multinomial",
    "by_row",
    "row_sums",
    "tweedie_loss",
]
