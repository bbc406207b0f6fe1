"""An `MoreauEnvelope` whose rows stay in their shards.

Between two rounds a shard keeps five of its arrays. It makes the others again, which costs less
than reading a tenth of its columns.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.models.piecewise.solvers.moreau_envelope import MoreauEnvelope
from dualfit.operators.dask import VECTOR, reduced, rowwise


class _Terms(NamedTuple):
    lower: Floats
    upper: Floats
    softness: Floats
    epsilon: float
    weights: Floats
    sigma: float

    def envelope(self, r: Floats, a: Floats) -> MoreauEnvelope:
        loss = PiecewiseLoss(self.lower, self.upper, self.softness, self.epsilon)
        return MoreauEnvelope(loss, np.require(self.weights, requirements=["C", "W"]), r.copy(), a)


class ShardedEnvelope:
    def __init__(self, loss: PiecewiseLoss, weights: Floats, r: Floats, a: Floats) -> None:
        self._terms = _Terms(loss.lower, loss.upper, loss.softness, loss.epsilon, weights, 0.0)
        self.r, self.a = r, np.clip(a, loss.lower, loss.upper)
        self._state: Any = None
        self._reach = 0.0

    @property
    def curvature(self) -> Any:
        return rowwise(operator.attrgetter("curvature"), self._restored(), like=VECTOR)

    def recentre(self, sigma: float) -> int:
        self._terms = self._terms._replace(sigma=sigma)
        self._follow(rowwise(_recentred, self._terms, self.r, self.a, like=VECTOR))
        return self._secants()

    def advance(self, v: Floats, step: float) -> int:
        self._follow(rowwise(_advanced, self._restored(), v, step, like=VECTOR))
        return self._secants()

    def travelled(self) -> float:
        return reduced(operator.add, MoreauEnvelope.travelled, self._restored())

    def probe(self, v: Floats, reach: float) -> tuple[int, float, float, float]:
        self._reach = reach
        count, steady, rise, rate = reduced(np.add, _probed, self._restored(), v, reach).tolist()
        return int(count), steady, rise, rate

    def rise(self, v: Floats, step: float) -> tuple[float, float]:
        rise, rate = reduced(np.add, _risen, self._restored(), v, self._reach, step).tolist()
        return rise, rate

    def _restored(self) -> Any:
        return rowwise(_restored, self._state, self._terms, like=VECTOR)

    def _follow(self, changed: Any) -> None:
        """Keep what is needed of each shard's envelope and count of secants."""
        self._state = rowwise(_state, changed, like=VECTOR, kept=True)
        self.a = rowwise(_multipliers, changed, like=VECTOR, kept=True)
        self.r = rowwise(operator.itemgetter(0), self._state, like=VECTOR)

    def _secants(self) -> int:
        return int(reduced(operator.add, operator.itemgetter(-1), self._state))


def _recentred(terms: _Terms, r: Floats, a: Floats) -> tuple[MoreauEnvelope, int]:
    envelope = terms.envelope(r, a)
    return envelope, envelope.recentre(terms.sigma)


def _advanced(envelope: MoreauEnvelope, v: Floats, step: float) -> tuple[MoreauEnvelope, int]:
    return envelope, envelope.advance(v, step)


def _state(changed: tuple[MoreauEnvelope, int]) -> tuple[Any, ...]:
    rows = changed[0].rows
    return rows.r, rows.z, rows.centre, rows.estimate, changed[1]


def _multipliers(changed: tuple[MoreauEnvelope, int]) -> Floats:
    return changed[0].a


def _restored(state: tuple[Any, ...], terms: _Terms) -> MoreauEnvelope:
    r, z, centre, estimate, _ = state
    envelope = terms.envelope(r, centre)
    envelope.restore(terms.sigma, z, centre, estimate)
    return envelope


def _probed(envelope: MoreauEnvelope, v: Floats, reach: float) -> Floats:
    return np.array(envelope.probe(v, reach))


def _risen(envelope: MoreauEnvelope, v: Floats, reach: float, step: float) -> Floats:
    envelope.probe(v, reach)
    return np.array(envelope.rise(v, step))
