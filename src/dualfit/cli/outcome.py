"""What a command found, shown to a person or as JSON."""

from __future__ import annotations

import copy
import dataclasses
import json
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from dualfit.cli.exit_status import ExitStatus
from dualfit.core.certificate import Certificate, Status
from dualfit.io.files import descriptor
from dualfit.io.registry import ESTIMATORS
from dualfit.io.training import Scorecard
from dualfit.report.performance import metric_lines
from dualfit.report.wording import assignments, showable_lines

if TYPE_CHECKING:
    from dualfit.report.subject import Subject


@dataclass(frozen=True)
class Outcome:
    """`in_full` adds what the model's training record holds."""

    model: Any
    shape: tuple[int, int] | None
    warnings: list[str]
    certificate: Certificate | None = None
    card: Scorecard = field(default_factory=Scorecard)
    written: Path | None = None
    notes: list[str] = field(default_factory=list)
    # What was decided for the user, by label.
    choices: dict[str, str] = field(default_factory=dict)
    report: Path | None = None
    in_full: bool = False

    def finish(self, as_json: bool, *, stdout_taken: bool = False) -> typer.Exit:
        """Show the outcome, and return the exit for the command to raise."""
        if as_json:
            print(json.dumps(_strict(self._record()), indent=2, allow_nan=False))
        else:
            outputs = map(descriptor, filter(None, [self.written, self.report]))
            self._print_summary(stderr=stdout_taken or 1 in outputs)
            for label, messages in (("note", self.notes), ("warning", self._warnings())):
                for message in messages:
                    print(f"{label}: {showable_lines(message)}", file=sys.stderr)
        failed = self.certificate is not None and self.certificate.status is not Status.OPTIMAL
        return typer.Exit(ExitStatus.NOT_CERTIFIED if failed else ExitStatus.DONE)

    @cached_property
    def _subject(self) -> Subject:
        from dualfit.report.subject import Subject

        return Subject.of(self.model)

    @property
    def _separated(self) -> bool:
        own = self.certificate and _described(self.model)[1].certificate_
        return bool(own and own.status is Status.SEPARATED)

    def _warnings(self) -> list[str]:
        found = [*self.warnings, *self.card.warnings]
        if self._separated:
            from dualfit.report.ratios import separation

            found.append(separation(self._subject))
        return found

    def _record(self) -> dict[str, Any]:
        name, estimator = _described(self.model)
        params = estimator.get_params(deep=False) | getattr(estimator, "best_params_", {})
        record, card = {"model": name, "params": params}, self.card
        if self.shape:
            record["rows"], record["features"] = self.shape
        if self.certificate:
            record["certificate"] = dataclasses.asdict(self.certificate)
        folded = {"cross_validated": True} if card.cross_validated else {}
        more = {"metrics": card.metrics and card.metrics | folded}
        more |= {"spread": card.spread, "baseline": card.baseline}
        if self.in_full:
            more |= _details(self._subject)
        if self._separated:
            from dualfit.report.ratios import separating_columns

            record["separated_by"] = separating_columns(self._subject)
        record |= {key: value for key, value in more.items() if value not in (None, {}, [])}
        return record | {"warnings": self.notes + self._warnings()}

    def _print_summary(self, stderr: bool) -> None:
        from rich.console import Console
        from rich.text import Text

        console, lines = Console(stderr=stderr, soft_wrap=True, highlight=False), [*self._lines()]
        width = max(14, *(len(label) + 2 for label, _, _ in lines))
        for label, text, style in lines:
            console.print(
                Text.assemble((f"{label:<{width}}", "bold"), (showable_lines(text), style))
            )
        if self.in_full:
            from dualfit.report.terminal import findings

            for block in findings(self._subject):
                console.print(Text(), block, sep="\n", soft_wrap=False)

    def _lines(self) -> Iterator[tuple[str, str, str]]:
        """Label, text and style of each line."""
        yield "Model", _call(_described(self.model)[1]), ""
        for label, text in self.choices.items():
            yield label, text, ""
        if self.shape:
            sizes = zip(self.shape, ("row", "feature"), strict=True)
            yield "Data", ", ".join(f"{n:,} {noun}{'s' * (n != 1)}" for n, noun in sizes), ""
        if self.in_full:
            from dualfit.report.facts import training_facts

            yield from ((label, text, "") for label, text in training_facts(self._subject))
        yield from ((label, text, "") for label, text in metric_lines(self.card))
        if certificate := self.certificate:
            colour = "green" if certificate.status is Status.OPTIMAL else "red"
            yield "Status", certificate.status, f"bold {colour}"
        if certificate and math.isfinite(certificate.dual) and not self._separated:
            parts = f" (the worst of {len(certificate.parts)} parts)" if certificate.parts else ""
            yield "Primal", f"{certificate.primal:.10g}", ""
            yield "Dual", f"{certificate.dual:.10g}", ""
            yield "Relative gap", f"{certificate.relative_gap:.2g}{parts}", ""
        for path in filter(None, [self.written, self.report]):
            yield "Wrote", str(path), ""


def _details(subject: Subject) -> dict[str, Any]:
    from dualfit.report.ratios import statistics, terms

    found: dict[str, Any] = {"coefficients": terms(subject), "inference": statistics(subject)}
    if kept := subject.training:
        found |= {"metric": kept.metric, "columns": kept.roles, "ranking": kept.ranking}
        if len(getattr(subject.fitted, "classes_", ())) == 2:
            found |= {
                "positive": subject.fitted.classes_.tolist()[kept.positive],
                "threshold": kept.threshold,
            }
    return found


def _described(model: Any) -> tuple[str | None, Any]:
    """The `--model` name, and the estimator at the end of any pipeline."""
    from dualfit.io.models import last_step, training_of

    estimator, training = last_step(model), training_of(model)
    return training.model_name if training else ESTIMATORS.name_of(estimator), estimator


def _call(estimator: Any) -> str:
    """The estimator as Python would build it, or for a search, its class and what it chose."""
    if chosen := getattr(estimator, "best_params_", None):
        return f"{type(estimator).__name__}, which chose {assignments(chosen)}"
    if getattr(estimator, "feature_groups", None) is not None:  # It has a label for each column.
        estimator = copy.copy(estimator).set_params(feature_groups=...)
    return " ".join(repr(estimator).split()).replace("=Ellipsis", "=...")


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
