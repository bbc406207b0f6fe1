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

from dualfit.certificate import Certificate, Status
from dualfit.cli.exit_status import ExitStatus
from dualfit.io.registry import ESTIMATORS

# Each metric's label and number format.
_METRICS = {
    "accuracy": ("Accuracy", ".2%"),
    "outliers": ("Outliers", ".2%"),
    "rmse": ("RMSE", ".6g"),
    "mae": ("MAE", ".6g"),
    "r2": ("R²", ".4f"),
}


@dataclass(frozen=True)
class Outcome:
    model: Any
    shape: tuple[int, int]
    warnings: list[str]
    certificate: Certificate | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    scored_on: str = ""
    written: Path | None = None

    def finish(self, as_json: bool, *, stdout_taken: bool = False) -> typer.Exit:
        """Show the outcome, and return the exit for the command to raise."""
        if as_json:
            print(json.dumps(_strict(self._record()), indent=2, allow_nan=False))
        else:
            self._print_summary(stderr=stdout_taken)
            for message in self.warnings:
                print(f"warning: {message}", file=sys.stderr)
        failed = self.certificate is not None and self.certificate.status is not Status.OPTIMAL
        return typer.Exit(ExitStatus.NOT_CERTIFIED if failed else ExitStatus.DONE)

    def _record(self) -> dict[str, Any]:
        record = {
            "model": ESTIMATORS.name_of(self.model),
            "params": self.model.get_params(deep=False),
            "rows": self.shape[0],
            "features": self.shape[1],
        }
        if self.certificate:
            record["certificate"] = dataclasses.asdict(self.certificate)
        if self.metrics:
            record["metrics"] = self.metrics
        return record | {"warnings": self.warnings}

    def _print_summary(self, stderr: bool) -> None:
        from rich.console import Console
        from rich.text import Text

        console = Console(stderr=stderr, soft_wrap=True)
        for label, text, style in self._lines():
            console.print(Text.assemble((f"{label:<14}", "bold"), (text, style)))

    def _lines(self) -> Iterator[tuple[str, str, str]]:
        """Label, text and style of each line."""
        yield "Model", " ".join(repr(self.model).split()), ""
        yield "Data", "{:,} rows, {:,} features".format(*self.shape), ""
        if certificate := self.certificate:
            colour = "green" if certificate.status is Status.OPTIMAL else "red"
            parts = f" (the worst of {len(certificate.parts)} parts)" if certificate.parts else ""
            yield "Status", certificate.status, f"bold {colour}"
            yield "Primal", f"{certificate.primal:.10g}", ""
            yield "Dual", f"{certificate.dual:.10g}", ""
            yield "Relative gap", f"{certificate.relative_gap:.2g}{parts}", ""
        for name, value in self.metrics.items():
            label, spec = _METRICS[name]
            yield label, f"{value:{spec}} on {self.scored_on}", ""
        if self.written:
            yield "Wrote", str(self.written), ""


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
