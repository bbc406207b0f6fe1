"""A `MoreauEnvelope` whose rows stay in their shards.

Between two rounds a shard keeps five of its arrays. It makes the others again, which costs less
than reading a tenth of its columns.
"""

from __future__ import annotations

from operator import add, attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from dualfit.core.arrays import Floats
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.models.piecewise.solvers.moreau_envelope import MoreauEnvelope
from dualfit.operators.dask import VECTOR, reduced, rowwise


class _Terms(NamedTuple):
    lower: Floats
    upper: Floats
    dual_curvature: Floats
    epsilon: float
    weights: Floats
    sigma: float

    def envelope(self, r: Floats, a: Floats) -> MoreauEnvelope:
        loss = PiecewiseLoss(self.lower, self.upper, self.dual_curvature, self.epsilon)
        return MoreauEnvelope(loss, np.require(self.weights, requirements=["C", "W"]), r, a)

    def restored(self, state: tuple[Any, ...]) -> MoreauEnvelope:
        envelope = self.envelope(*state[:2])
        envelope.restore(self.sigma, *state[3:])
        return envelope


class ShardedEnvelope:
    def __init__(self, loss: PiecewiseLoss, weights: Floats, r: Floats, a: Floats) -> None:
        self._terms = _Terms(loss.lower, loss.upper, loss.softness, loss.epsilon, weights, 0.0)
        self.r, self.a = r, np.clip(a, loss.lower, loss.upper)
        self._state: Any = None
        self._reach = 0.0

    @property
    def curvature(self) -> Any:
        return rowwise(attrgetter("curvature"), self._restored(), like=VECTOR)

    def recentre(self, sigma: float) -> int:
        self._terms = self._terms._replace(sigma=sigma)
        envelopes = rowwise(_Terms.envelope, self._terms, self.r, self.a, like=VECTOR)
        return self._change(envelopes, MoreauEnvelope.recentre, sigma)

    def advance(self, v: Floats, step: float) -> int:
        return self._change(self._restored(), MoreauEnvelope.advance, v, step)

    def travelled(self) -> float:
        return reduced(add, MoreauEnvelope.travelled, self._restored())

    def probe(self, v: Floats, reach: float) -> tuple[float, ...]:
        self._reach = reach
        return tuple(map(float, reduced(np.add, MoreauEnvelope.probe, self._restored(), v, reach)))

    def rise(self, v: Floats, step: float) -> tuple[float, ...]:
        return tuple(map(float, reduced(np.add, _rise, self._restored(), v, self._reach, step)))

    def _restored(self) -> Any:
        return rowwise(_Terms.restored, self._terms, self._state, like=VECTOR)

    def _change(self, envelopes: Any, *call: Any) -> int:
        self._state = rowwise(_state_after, envelopes, *call, like=VECTOR, kept=True)
        self.r = rowwise(itemgetter(0), self._state, like=VECTOR)
        self.a = rowwise(itemgetter(1), self._state, like=VECTOR, kept=True)
        return int(reduced(add, itemgetter(2), self._state))


def _state_after(envelope: MoreauEnvelope, method: Any, *arguments: Any) -> tuple[Any, ...]:
    secants, rows = method(envelope, *arguments), envelope.rows
    # A view would keep the whole table alive.
    r, a, *rest = map(np.copy, (rows.r, rows.a, rows.z, rows.centre, rows.estimate))
    return r, a, secants, *rest


def _rise(envelope: MoreauEnvelope, v: Floats, reach: float, step: float) -> tuple[float, float]:
    envelope.probe(v, reach)
    return envelope.rise(v, step)
