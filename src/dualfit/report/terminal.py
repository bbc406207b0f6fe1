"""The short version of a report, for the terminal. It needs no data."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dualfit.report import panels
from dualfit.report.facts import facts, notes, title
from dualfit.report.figures.coefficients import coefficient_tables
from dualfit.report.subject import Subject
from dualfit.report.verdict import Verdict
from dualfit.report.wording import METRICS, showable

_MOST_COEFFICIENTS, _MOST_OUTPUTS = 10, 3


def summary(subject: Subject) -> RenderableType:
    first, *others = _blocks(subject)
    return Group(first, *(part for block in others for part in (Text(), block)))


def _blocks(subject: Subject) -> Iterator[RenderableType]:
    yield _text(title(subject), "bold")
    lines = list(facts(subject))
    if kept := subject.training:
        for name, value in kept.metrics.items():
            heading, shown, _ = METRICS[name].shown(value)
            lines.append((heading, f"{shown} on {kept.scored_on}"))
    yield _grid(lines)

    verdict = Verdict.of(subject.model.certificate_, subject.model.tol)
    headline = _text(verdict.headline + ". ", "bold green" if verdict.proven else "bold red")
    yield Text.assemble(headline, verdict.explanation)
    yield _grid([(name, f"{value} ({remark})") for name, value, remark in verdict.figures])

    for table in coefficient_tables(subject, None, _MOST_COEFFICIENTS, _MOST_OUTPUTS):
        yield Text.assemble(_text(table.title + ". ", "bold"), _text(table.caption))
        if table.rows:
            yield _table(table)
    if remarks := notes(subject):
        yield _grid([("Note", remark) for remark in remarks])


def _text(text: str, style: str = "") -> Text:
    """Rich reads markup and emoji codes in a `str`, and never in a `Text`."""
    return Text(showable(text), style, overflow="fold")


def _grid(lines: list[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    for name, text in lines:
        grid.add_row(_text(name), _text(text))
    return grid


def _table(table: panels.Table) -> Table:
    grid = Table.grid(padding=(0, 2), pad_edge=True)
    grid.add_column()
    grid.add_column(justify="right", no_wrap=True)
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid
