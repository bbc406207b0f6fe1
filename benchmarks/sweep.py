"""Finds the settings in which a peer is fastest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from benchmarks.contestants import Settings
from benchmarks.isolation import TooSlowError

PATIENCE = 1.1  # a trial is stopped once it has taken this many times the best so far
LONGEST_TRIAL_SECONDS = 3600


def search(
    seconds_for: Callable[[Settings, float | None], float],
    start: Settings,
    choices: Mapping[str, Sequence[Any]],
) -> Iterator[tuple[Settings, float | None]]:
    """Vary one field at a time around the best settings so far, yielding each trial's seconds.

    ``seconds_for(settings, limit)`` may raise ``TooSlowError``; that trial's seconds are ``None``.
    """
    best, best_seconds = start, seconds_for(start, None)
    yield best, best_seconds
    for field, values in choices.items():
        for trial in [best._replace(**{field: v}) for v in values if v != getattr(best, field)]:
            try:
                seconds = seconds_for(trial, min(PATIENCE * best_seconds, LONGEST_TRIAL_SECONDS))
            except TooSlowError:
                yield trial, None
                continue
            yield trial, seconds
            if seconds < best_seconds:
                best, best_seconds = trial, seconds
