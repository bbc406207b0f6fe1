"""What a command found, shown to a person or as JSON."""

from __future__ import annotations

import dataclasses
import json
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import typer

from dualfit.cli.exit_status import ExitStatus
from dualfit.core.certificate import Certificate, Status
from dualfit.io.files import descriptor
from dualfit.io.registry import ESTIMATORS
from dualfit.report.wording import METRICS, assignments, showable_lines


@dataclass(frozen=True)
class Outcome:
    model: Any
    shape: tuple[int, int] | None
    warnings: list[str]
    certificate: Certificate | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    scored_on: str = ""
    written: Path | None = None
    notes: list[str] = field(default_factory=list)
    # What was decided for the user, by label.
    choices: dict[str, str] = field(default_factory=dict)
    cross_validated: bool = False
    report: Path | None = None

    def finish(self, as_json: bool, *, stdout_taken: bool = False) -> typer.Exit:
        """Show the outcome, and return the exit for the command to raise."""
        if as_json:
            print(json.dumps(_strict(self._record()), indent=2, allow_nan=False))
        else:
            outputs = map(descriptor, filter(None, [self.written, self.report]))
            self._print_summary(stderr=stdout_taken or 1 in outputs)
            for label, messages in (("note", self.notes), ("warning", self.warnings)):
                for message in messages:
                    print(f"{label}: {showable_lines(message)}", file=sys.stderr)
        failed = self.certificate is not None and self.certificate.status is not Status.OPTIMAL
        return typer.Exit(ExitStatus.NOT_CERTIFIED if failed else ExitStatus.DONE)

    def _record(self) -> dict[str, Any]:
        name, estimator = _described(self.model)
        params = estimator.get_params(deep=False) | getattr(estimator, "best_params_", {})
        record = {"model": name, "params": params}
        if self.shape:
            record["rows"], record["features"] = self.shape
        if self.certificate:
            record["certificate"] = dataclasses.asdict(self.certificate)
        if self.metrics:
            record["metrics"] = self.metrics | (
                {"cross_validated": True} if self.cross_validated else {}
            )
        return record | {"warnings": self.notes + self.warnings}

    def _print_summary(self, stderr: bool) -> None:
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=stderr, soft_wrap=True)
        for label, text, style in self._lines():
            console.print(Text.assemble((f"{label:<14}", "bold"), (showable_lines(text), style)))

    def _lines(self) -> Iterator[tuple[str, str, str]]:
        """Label, text and style of each line."""
        yield "Model", _call(_described(self.model)[1]), ""
        for label, text in self.choices.items():
            yield label, text, ""
        if self.shape:
            sizes = zip(self.shape, ("row", "feature"), strict=True)
            yield "Data", ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in sizes), ""
        if certificate := self.certificate:
            colour = "green" if certificate.status is Status.OPTIMAL else "red"
            yield "Status", certificate.status, f"bold {colour}"
        if certificate and math.isfinite(certificate.dual):
            parts = f" (the worst of {len(certificate.parts)} parts)" if certificate.parts else ""
            yield "Primal", f"{certificate.primal:.10g}", ""
            yield "Dual", f"{certificate.dual:.10g}", ""
            yield "Relative gap", f"{certificate.relative_gap:.2g}{parts}", ""
        for name, value in self.metrics.items():
            label, spec, _ = METRICS[name]
            yield label, f"{value:{spec}} on {self.scored_on}", ""
        for path in filter(None, [self.written, self.report]):
            yield "Wrote", str(path), ""


def _described(model: Any) -> tuple[str | None, Any]:
    """The `--model` name, and the estimator at the end of any pipeline."""
    from dualfit.io.models import last_step, training_of

    estimator, training = last_step(model), training_of(model)
    return training.model_name if training else ESTIMATORS.name_of(estimator), estimator


def _call(estimator: Any) -> str:
    """The estimator as Python would build it, or for a search, its class and what it chose."""
    if chosen := getattr(estimator, "best_params_", None):
        return f"{type(estimator).__name__}, which chose {assignments(chosen)}"
    return " ".join(repr(estimator).split())


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Gather each distinct warning's text, without Python's file names and source lines."""
    messages: list[str] = []

    def collect(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in messages:
            messages.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = collect
        yield messages


def _strict(value: Any) -> Any:
    """The value in JSON's own types. JSON has no infinity or NaN, so they become strings."""
    match value:
        case dict():
            return {str(key): _strict(item) for key, item in value.items()}
        case list() | tuple():
            return [_strict(item) for item in value]
        case float():
            return value if math.isfinite(value) else str(value)
        case None | int() | str():
            return value
    return _strict(value.tolist()) if hasattr(value, "tolist") else repr(value)
