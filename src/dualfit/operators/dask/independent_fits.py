"""Independent fits: in turn, or wherever the user's joblib backend sends them."""

from __future__ import annotations

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, TypeVar

import joblib

from dualfit.core.stopping import StoppingRule
from dualfit.operators.dask.cluster import Cluster, Parcel, outside_backend

Task = TypeVar("Task")
Result = TypeVar("Result")

# For tasks that have limits of their own, or need none.
NO_LIMITS = StoppingRule(0.0)

_lock, _catching = threading.Lock(), ExitStack()
_caught: dict[int, list[Warning | str]] = {}


def leaves_process(tasks: Sequence[Any]) -> bool:
    """Whether `fit_each` would send these away. A lone task stays, and may send its products."""
    return len(tasks) > 1 and outside_backend() is not None


def fit_each(
    fit: Callable[[Task, StoppingRule], Result],
    tasks: Sequence[Task],
    rule: StoppingRule,
    shares: int = 0,
) -> list[Result]:
    """`fit(task, rule)` for each task. Its errors and warnings reach the caller from anywhere.

    `fit` should carry the data, because a worker gets it only once. With `shares`, the time is cut
    into that many equal parts, of which a task has one and what the earlier ones have left.
    """
    parts = [1 / (shares - index) if shares else 1.0 for index in range(len(tasks))]
    if not leaves_process(tasks):
        return [fit(t, rule.with_time_share(part)) for t, part in zip(tasks, parts, strict=True)]
    results: list[Result] = []
    for result, warned in _sent(fit, tasks, parts, rule):
        results.append(result)
        rule.show_share(len(results) / len(tasks), f"{len(results)} of {len(tasks)} tasks done")
        for warning in warned:
            warnings.warn(warning, stacklevel=2)
    return results


def _sent(fit: Any, tasks: Sequence[Any], parts: list[float], rule: StoppingRule) -> Iterator[Any]:
    from sklearn import get_config  # The LIBSVM tools start faster without scikit-learn.

    deadline = rule.time_left + time.time()
    job = _Job(fit, replace(rule, bar=None, deadline=deadline), get_config())
    pairs = zip(tasks, parts, strict=True)
    if cluster := Cluster.chosen():
        # `joblib.Parallel` would scatter the data, and not use a cluster of one thread at all.
        slots, parcel = cluster.slots(), cluster.send(job)
        futures = [
            cluster.submit(at, independent_fit, parcel, task, part * len(slots), priority=-k)
            for k, (at, (task, part)) in enumerate(zip(cycle(slots), pairs))
        ]
        try:
            for future in futures:
                yield from cluster.gather([future])
        finally:  # After an error or Ctrl-C, a traceback would keep the other tasks alive.
            for future in futures:
                future.release()
    else:
        count = joblib.effective_n_jobs(None)
        yield from joblib.Parallel()(joblib.delayed(job)(t, part * count) for t, part in pairs)


def independent_fit(parcel: Parcel, task: Any, share: float) -> Any:
    """Dask's dashboard shows this name."""
    return parcel.contents(task, share)


@dataclass(frozen=True)
class _Job:
    """`rule.deadline` is by the calendar, which is the only clock that machines share."""

    fit: Callable[[Any, StoppingRule], Any]
    rule: StoppingRule
    settings: dict[str, Any]

    def __call__(self, task: Any, share: float) -> tuple[Any, list[Warning | str]]:
        from sklearn import config_context

        rule = self.rule.with_time_left(self.rule.deadline - time.time())
        with (
            joblib.parallel_config("sequential"),
            config_context(**self.settings),
            _own_warnings() as warned,
        ):
            return self.fit(task, rule.with_time_share(share)), warned


@contextmanager
def _own_warnings() -> Iterator[list[Warning | str]]:
    """Those of this thread. The hook is the whole process's, so the last task to end lifts it."""
    with _lock:
        if not _caught:
            _catching.enter_context(warnings.catch_warnings(action="always"))
            show = warnings.showwarning

            def keep(message: Warning | str, *place: Any, **options: Any) -> None:
                if (own := _caught.get(threading.get_ident())) is None:
                    show(message, *place, **options)
                else:
                    own.append(message)

            warnings.showwarning = keep
        warned = _caught[threading.get_ident()] = []
    try:
        yield warned
    finally:
        with _lock:
            del _caught[threading.get_ident()]
            if not _caught:
                _catching.close()
