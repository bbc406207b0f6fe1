"""REML's criterion around one model, as a function of `ρ = log α`, and its minimum.

    V(ρ) = F(P) + log|H|/2 − Σ rⱼρⱼ/2

`P` is the least penalised loss, summed over the rows, `H` its Hessian, `rⱼ` the number of a curve's
penalised coefficients, and `F` the `Family.profile`. The loss is replaced by its quadratic, and the
change of `log|H|` with the coefficients by its tangent. So `V` costs no pass over the rows, and has
the exact slope once the model is the best for its `ρ`. Wood, "Fast stable restricted maximum
likelihood and marginal likelihood estimation of semiparametric generalized linear models" (2011).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dualfit.core.arrays import Floats, Indices
from dualfit.models.additive.posterior import inverse_and_logdet

# A curve with fewer degrees of freedom than this beyond its line's is tried as a line.
_NEARLY_STRAIGHT = 0.02
_LONGEST_STEP, _MOST_STEPS, _SETTLED = 4.0, 200, 1e-9


class Quadratic(NamedTuple):
    """The loss after a step `d` from `beta` is `loss − descentᵀd + dᵀHd/2`, and half the log
    determinant of its Hessian has grown by `tiltᵀd`."""

    beta: Floats
    loss: float
    descent: Floats
    H: Floats
    tilt: Floats


class Trial(NamedTuple):
    """`step` leads to the best coefficients. `df` is each curve's freedom beyond its line's."""

    rho: Floats
    value: float
    step: Floats
    gradient: Floats
    hessian: Floats
    df: Floats


class Criterion:
    """`owners` has each coefficient's place in `ρ`, or −1. Those of −1 are eliminated once."""

    def __init__(
        self,
        model: Quadratic,
        owners: Indices,
        profile: Callable[[float], tuple[float, float, float]],
    ) -> None:
        self._curved, self._rest = curved, rest = owners >= 0, owners < 0
        self._members = 1.0 * (owners[curved] == np.arange(owners.max() + 1)[:, None])
        self._profile = profile
        inverse, logdet = inverse_and_logdet(model.H[rest][:, rest])
        across = model.H[rest][:, curved]
        self._follows, self._alone = inverse @ across, inverse @ model.descent[rest]
        self._constant = logdet / 2 + float(model.tilt[rest] @ self._alone)
        self._model = Quadratic(
            model.beta[curved],
            model.loss - float(model.descent[rest] @ self._alone) / 2,
            model.descent[curved] - self._alone @ across,
            model.H[curved][:, curved] - across.T @ self._follows,
            model.tilt[curved] - model.tilt[rest] @ self._follows,
        )

    def at(self, rho: Floats) -> Trial:
        (beta, loss, descent, H, tilt), members = self._model, self._members
        ridge, ranks = np.exp(rho) @ members, members.sum(axis=1)
        inverse, logdet = inverse_and_logdet(H + np.diag(ridge))
        d, roots = inverse @ (descent - ridge * beta), np.sqrt(ridge)
        z, M = roots * (beta + d), inverse * roots * roots[:, None]
        value, slope, decay = self._profile(float(loss - d @ (descent - H @ d / 2) + z @ z / 2))
        value += (logdet - ranks @ rho) / 2 + tilt @ d + self._constant
        Z, Q = members * z, members * (roots * (inverse @ tilt))
        penalties, traces, MZ = Z @ z / 2, members @ M.diagonal(), M @ Z.T
        own, coupled = slope * penalties + traces / 2 - Q @ z, Q @ MZ
        hessian = np.diag(own) + coupled + coupled.T - slope * (Z @ MZ)
        hessian += np.outer(slope * penalties, decay * penalties)
        hessian -= members @ (M * M) @ members.T / 2
        step = np.empty(len(self._curved))
        step[self._curved], step[self._rest] = d, self._alone - self._follows @ d
        return Trial(rho, float(value), step, own - ranks / 2, hessian, ranks - traces)

    def minimised(
        self, trial: Trial, least: Floats, most: Floats, out_of_time: Callable[[], bool]
    ) -> Trial:
        """By Newton's method within the bounds. At `most` a curve is as good as straight.

        Towards there `V` flattens like `exp(−ρ)`, where each Newton step would have length 1. So
        curves jump to that bound, and back from it.
        """
        for _ in range(_MOST_STEPS):
            if not math.isfinite(trial.value + trial.hessian.sum()):
                return self.at(most)
            rho, gradient = trial.rho, trial.gradient
            flat, falling = trial.df < _NEARLY_STRAIGHT, gradient < 0
            back = rho + np.log(np.maximum(trial.df, 1e-12) / (2 * _NEARLY_STRAIGHT))
            jump = np.where(flat, np.where(falling, most, np.maximum(back, least)), rho)
            if (jump != rho).any() and (other := self.at(jump)).value < trial.value - _SETTLED:
                trial = other
                continue
            moving = np.where(falling, rho < most, rho > least)
            values, vectors = np.linalg.eigh(trial.hessian[moving][:, moving])
            along = gradient[moving] @ vectors
            sizes = np.maximum(np.abs(values), np.abs(along) / _LONGEST_STEP + 1e-300)
            step, gain = np.zeros(len(rho)), float(along @ (along / sizes))
            step[moving] = -vectors @ (along / sizes)
            while gain > _SETTLED and not out_of_time():
                if (other := self.at(np.clip(rho + step, least, most))).value < trial.value:
                    break
                step, gain = step / 4, gain / 4
            else:
                break
            trial = other
        return trial
