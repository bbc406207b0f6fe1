"""The one stopping rule: gap, iterations, time and stall, with the progress bar that shows them.

Ctrl-C needs no code here. Solvers return to Python at least every 100 ms or so, where the
interpreter raises `KeyboardInterrupt`.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dualfit.core.certificate import Bounds, Status

if TYPE_CHECKING:
    from rich.progress import Progress

# A round also makes progress when either value has moved by this share of the gap. Early in a fit
# the gap can rise for many rounds while one value improves steadily.
_VALUE_SHARE = 1e-3

# The seconds of all finished pauses, and the moment at which the present one began.
_pauses = (0.0, math.inf)


@contextmanager
def clocks_paused() -> Iterator[None]:
    """Time in here counts against no fit's limit. It is for compiling, in one thread at a time."""
    global _pauses
    _pauses = (_paused_seconds(), time.monotonic())
    try:
        yield
    finally:
        _pauses = (_paused_seconds(), math.inf)


def _paused_seconds() -> float:
    finished, since = _pauses
    return finished + max(time.monotonic() - since, 0.0)


@dataclass(frozen=True)
class StoppingRule:
    """The limits of one fit. A fit of several problems shares one rule among them.

    With `violation`, a kernel SVM stops by LIBSVM's rule instead of the gap: once no pair of
    variables violates the optimality conditions by more than that. `optimal` still needs `tol`.
    """

    tol: float
    max_iter: float = math.inf
    deadline: float = math.inf
    bar: Progress | None = None
    violation: float | None = None
    _paused: float = field(default_factory=_paused_seconds, repr=False, compare=False)

    @classmethod
    @contextmanager
    def start(
        cls,
        tol: float,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: bool | int = False,
    ) -> Iterator[StoppingRule]:
        """Start the clock, and with `verbose` show a bar on standard error until the fit ends."""
        rule = cls(
            min(tol, 2.0),  # No relative gap is larger, and solvers take powers of `tol`.
            math.inf if max_iter is None or max_iter < 0 else max_iter,
            math.inf if time_limit is None else time.monotonic() + time_limit,
        )
        if verbose:
            with _progress_bar() as bar:
                yield replace(rule, bar=bar)
        else:
            yield rule

    @property
    def time_left(self) -> float:
        """Seconds to the `deadline`, which each pause since this rule was made has put off."""
        return max(self.deadline + (_paused_seconds() - self._paused) - time.monotonic(), 0.0)

    @property
    def out_of_time(self) -> bool:
        return self.time_left == 0

    def with_time_left(self, seconds: float) -> StoppingRule:
        return replace(self, deadline=time.monotonic() + seconds, _paused=_paused_seconds())

    def with_time_share(self, share: float) -> StoppingRule:
        """The same rule, ending after that share of the time now left."""
        if self.deadline == math.inf:
            return self
        return self.with_time_left(self.time_left * min(share, 1.0))

    def distance(self, relative_gap: float, violation: float) -> float:
        """Whichever of the two this rule stops by, in units where `tol` is its limit."""
        if self.violation is None:
            return relative_gap
        return self.tol * (max(violation, 0.0) / self.violation)

    def limit_reached(self, iterations: int) -> Status | None:
        if iterations >= self.max_iter:
            return Status.MAX_ITER
        return Status.TIME_LIMIT if self.out_of_time else None

    def show(self, relative_gap: float) -> None:
        """Fill the bar by the digits of `tol` that the gap has reached."""
        if self.bar is not None:
            digits = math.log(max(abs(relative_gap), self.tol, 1e-16))
            wanted = math.log(min(max(self.tol, 1e-16), 0.5))
            self.bar.update(
                self.bar.task_ids[0],
                completed=max(digits / wanted, 0.0),
                description=f"relative gap {relative_gap:.1e} (tol {self.tol:g})",
            )

    def show_share(self, share: float, text: str) -> None:
        """Fill the bar for work that has no one gap, such as a search over a grid."""
        if self.bar is not None:
            self.bar.update(self.bar.task_ids[0], completed=share, description=text)


class StallDetector:
    """Tells when `patience` rounds in a row have brought no progress. `idle` counts them.

    A round makes progress when it brings the gap below `ratio` times its best so far.
    """

    def __init__(self, patience: int, ratio: float = 0.9) -> None:
        self._patience, self._ratio = patience, ratio
        self.reset()

    def reset(self) -> None:
        self.idle = 0
        self._gap, self._primal, self._dual = math.inf, math.inf, -math.inf

    def stalled(self, bounds: Bounds) -> bool:
        gap = abs(bounds.gap)
        step = max(_VALUE_SHARE * min(gap, abs(bounds.dual) or gap), 4 * math.ulp(bounds.dual))
        fell = bounds.primal < self._primal - max(step, (1 - self._ratio) * gap)
        stalled = self._count(gap, fell or bounds.dual > self._dual + step)
        if not self.idle:
            self._primal = min(self._primal, bounds.primal)
            self._dual = max(self._dual, bounds.dual)
        return stalled

    def stalled_at(self, gap: float, gain: float = 0.0) -> bool:
        """The same from a solver's own estimates of the gap, and of the round's gain in value."""
        return self._count(abs(gap), gain > _VALUE_SHARE * abs(gap))

    def _count(self, gap: float, moved: bool) -> bool:
        self.idle += 1
        if moved or gap < self._ratio * self._gap:
            self.idle, self._gap = 0, min(self._gap, gap)
        return self.idle >= self._patience


def _progress_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("starting", total=1.0)
    return bar
