"""The methods that are replaced in scikit-learn's classes, and how a worker learns of that."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from joblib.parallel import BatchedCalls

from dualfit.accel.delegation import REFUSALS, KeptCertificate, fit, forget, our_svm
from dualfit.interop.counterparts.estimators import family_of, sklearn_class
from dualfit.models import SPECS

_INHERITED = object()
# Within a fit that went to scikit-learn, the fits that it makes itself go there too.
_declined = ContextVar("declined", default=False)


@dataclass
class Patch:
    verbose: bool = False
    # For each class and name, what the class itself had there.
    _replaced: dict[tuple[type, str], Any] = field(default_factory=dict)

    @property
    def applied(self) -> bool:
        return bool(self._replaced)

    def apply(self, verbose: bool) -> None:
        self.verbose = verbose
        if self.applied:
            return
        # All are made first: a class must wrap the method that it inherits, not another wrapper.
        new: dict[tuple[type, str], Any] = {(BatchedCalls, "__reduce__"): self._reduce()}
        for key, spec in SPECS.items():
            if (kind := sklearn_class(key)) is None:
                continue
            new |= {(kind, "fit"): self._fit(kind, key), (kind, "certificate_"): KeptCertificate()}
            for name in ("predict", "decision_function") * (family_of(spec) == "kernel_svm"):
                if hasattr(kind, name):
                    new[kind, name] = _predicting(kind, key, name)
        for (kind, name), value in new.items():
            if callable(value):  # pickle finds a function by these, and it may wrap a base's.
                value.__module__, value.__qualname__ = kind.__module__, f"{kind.__name__}.{name}"
            self._replaced[kind, name] = vars(kind).get(name, _INHERITED)
            setattr(kind, name, value)

    def undo(self) -> None:
        while self._replaced:
            (kind, name), value = self._replaced.popitem()
            if value is _INHERITED:
                delattr(kind, name)
            else:
                setattr(kind, name, value)

    def _fit(self, kind: type[Any], key: str) -> Callable[..., Any]:
        original = kind.fit

        @wraps(original)
        def accelerated(model: Any, *arguments: Any, **keywords: Any) -> Any:
            if _declined.get():
                forget(model)
                return original(model, *arguments, **keywords)
            try:
                if type(model) is not kind:
                    raise ValueError(f"it is a subclass of {kind.__name__}")
                certificate = fit(model, key, original, arguments, keywords)
            except REFUSALS as refusal:
                self._say(model, f"scikit-learn: {str(refusal).strip().partition(chr(10))[0]}")
            else:
                self._say(
                    model, f"dualfit: {certificate.status}, gap {certificate.relative_gap:.1e}"
                )
                return model
            token = _declined.set(True)
            try:
                return accelerated(model, *arguments, **keywords)
            finally:
                _declined.reset(token)

        return accelerated

    def _say(self, model: Any, text: str) -> None:
        if self.verbose:
            sys.stderr.write(f"dualfit.accel: {type(model).__name__}.fit went to {text}\n")

    def _reduce(self) -> Callable[..., Any]:
        """joblib pickles a batch of calls for each task of a worker process."""
        original = BatchedCalls.__reduce__
        return lambda batch: (_PatchedBatch, (_Arrival(self.verbose), *original(batch)))


def _predicting(kind: type[Any], key: str, name: str) -> Callable[..., Any]:
    original = getattr(kind, name)

    @wraps(original)
    def accelerated(model: Any, X: Any) -> Any:
        if type(model) is kind and (svm := our_svm(model, key, X)) is not None:
            try:
                return getattr(svm, name)(X)
            except REFUSALS:
                pass  # scikit-learn will give its own error.
        return original(model, X)

    return accelerated


@dataclass
class _Arrival:
    """Is unpickled ahead of a batch, so that a call such as `model.fit` is bound to the patch."""

    verbose: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.verbose,)


def _arrive(verbose: bool) -> tuple[bool, bool]:
    """`verbose`, and whether the process was patched before."""
    if not (applied := PATCH.applied):
        PATCH.apply(verbose)
    return verbose, applied


class _PatchedBatch:
    """Workers are reused, so one is patched only while it runs the calls of a patched process."""

    def __init__(self, arrival: Any, make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._verbose, applied = arrival
        if not applied:
            PATCH.undo()
        self._batch = make(*arguments)

    def __len__(self) -> int:
        return len(self._batch)

    def __call__(self) -> Any:
        if PATCH.applied:
            return self._batch()
        PATCH.apply(self._verbose)
        try:
            return self._batch()
        finally:
            PATCH.undo()


PATCH = Patch()
