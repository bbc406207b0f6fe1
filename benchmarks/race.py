"""Times dualfit against every solver of its peers, each at its loosest sufficient tolerance.

A solver is stopped once it is well behind the best peer, so a race costs a few times the winner's
time. It needs no table of settings.
"""

import math
import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.contestants import OURS
from benchmarks.isolation import deadline, isolated
from benchmarks.report import BLANK, Table, progress
from benchmarks.timing import SHORT_RUN_SECONDS, best_time, timed

ACCURACY = 1e-6
LADDER = [10 ** (-rung / 2) for rung in range(-6, 25)]
PATIENCE = 1.5  # a fit is stopped at this many times the best peer's time,
LONGEST = 4.0  # or, in a long race, at this many times dualfit's
_GRACE_SECONDS = 0.1


class Entrant(NamedTuple):
    """``prepare()`` converts the data, warms up, and returns the fit as a function of ``tol``.

    ``excess(model)`` is the share by which the objective lies above its optimum.
    """

    library: str
    settings: str
    prepare: Callable[[], Callable[[float], Any]]
    excess: Callable[[Any], float]
    first_tol: float

    def __str__(self) -> str:
        return f"{self.library} ({self.settings})"


class Lap(NamedTuple):
    """If the answer fell short, the solver needs more than ``seconds``, if any time will do."""

    seconds: float
    tol: float
    excess: float

    @property
    def finished(self) -> bool:
        return self.excess <= ACCURACY

    def __str__(self) -> str:
        return f"{'' if self.finished else '> '}{self.seconds:.3f}"


class Race(NamedTuple):
    seconds: float
    laps: Mapping[Entrant, Lap]


def certified(model: Any, arguments: tuple[Any, ...], warm_up: tuple[Any, ...]) -> Any:
    """dualfit's seconds and fitted model, from a process of its own, at a gap of ``ACCURACY``."""
    seconds, model = isolated(_fit_ours, model.set_params(tol=ACCURACY), arguments, warm_up)
    if model.certificate_.status != "optimal":
        raise RuntimeError(f"{model} ended {model.certificate_}")
    return seconds, model


def _fit_ours(model: Any, arguments: tuple[Any, ...], warm_up: tuple[Any, ...]) -> Any:
    model.fit(*warm_up)
    return best_time(partial(model.fit, *arguments))


def race(name: str, seconds: float, entrants: Iterable[Entrant], patient: bool = False) -> Race:
    """``seconds`` are dualfit's. The likeliest winners should come first."""
    progress(f"{name}, {OURS}: {seconds:.3f} s")
    limit, laps = 3600 if patient else max(LONGEST * seconds, SHORT_RUN_SECONDS), {}
    for entrant in entrants:
        laps[entrant] = lap = _in_a_fork(entrant, limit)
        progress(f"{name}, {entrant}: {lap} s, tol {lap.tol:.0e}, {lap.excess:.0e} above")
        if lap.finished:
            limit = min(limit, PATIENCE * lap.seconds + _GRACE_SECONDS)
    return Race(seconds, laps)


def _in_a_fork(entrant: Entrant, limit: float) -> Lap:
    """A fork starts at once, and can be ended inside compiled code. It comes from a server that
    has computed nothing, because OpenMP hangs in the fork of a process that has used it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sklearn.linear_model", "pandas"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_laps, args=(sender, entrant, limit))
    process.start()
    sender.close()
    found = []
    with suppress(EOFError):
        while True:
            found.append(receiver.recv())
    process.join()
    if process.exitcode > 0:
        raise RuntimeError(f"{entrant} failed")
    return min((lap for lap in found if lap.finished), default=None) or found[-1]


def _send_laps(sender: Any, entrant: Entrant, limit: float) -> None:
    for lap in laps(entrant, limit):
        sender.send(lap)


def laps(entrant: Entrant, limit: float) -> Iterator[Lap]:
    """Close in on the loosest rung that suffices.

    The excess falls about as the square of ``tol``, and each step goes half of the way that this
    predicts. Before each fit comes the lap that stands if the process is ended at ``limit``.
    """
    warnings.simplefilter("ignore")
    fit, excess = entrant.prepare(), math.inf
    short, enough = -1, len(LADDER)
    rung = min(range(enough), key=lambda k: abs(math.log(LADDER[k] / entrant.first_tol)))
    while short + 1 < enough:
        tol = LADDER[rung := min(max(rung, short + 1), enough - 1)]
        yield Lap(limit, tol, excess)
        with deadline(limit):
            seconds, model = timed(partial(fit, tol))
        lap = Lap(seconds, tol, entrant.excess(model))
        if lap.finished:
            best, enough = lap, rung
            yield lap
            if seconds > SHORT_RUN_SECONDS and lap.excess > ACCURACY / 10:
                break  # The next rung would fall short.
        elif seconds > limit / PATIENCE and enough == len(LADDER):
            yield lap
            return
        else:
            short, excess = rung, lap.excess
            rung += int(math.log10(min(1.0, excess) / ACCURACY) / 2)
    if enough == len(LADDER):  # No tolerance will do.
        yield lap._replace(seconds=math.inf)
    elif best.seconds < SHORT_RUN_SECONDS:
        for _ in range(2):
            yield best._replace(seconds=timed(partial(fit, best.tol))[0])


def tables(title: str, races: Mapping[str, Race]) -> Iterator[Table]:
    """Where the best peer was stopped, its time and the ratios are lower bounds."""
    rows, ratios, bounded = [], [], ""
    for name, (seconds, found) in races.items():
        if not found:
            rows.append([name, f"{seconds:.3f}", BLANK, BLANK, BLANK])
            continue
        entrant, lap = min(found.items(), key=lambda pair: pair[1].seconds)
        ratios.append(lap.seconds / seconds)
        more = "" if lap.finished else "> "
        bounded = bounded or more
        best = str(entrant) if lap.finished else "none finished"
        rows.append([name, f"{seconds:.3f}", best, str(lap), f"{more}{ratios[-1]:.2f}×"])
    if ratios:
        rows.append(["geometric mean", "", "", "", f"{bounded}{geometric_mean(ratios):.2f}×"])
    yield Table(title, ["Set", f"{OURS} (s)", "Best peer", "Its time (s)", f"peer / {OURS}"], rows)
    rows = [
        [name, str(entrant), str(lap), f"{lap.tol:.0e}", f"{lap.excess:.0e}"]
        for name, (_, found) in races.items()
        for entrant, lap in found.items()
    ]
    yield Table(f"{title}: every peer", ["Set", "Peer", "Seconds", "tol", "Excess"], rows)
