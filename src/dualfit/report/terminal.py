"""The short version of a report, for the terminal. It needs no data."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dualfit.io.training import Scorecard
from dualfit.report import panels
from dualfit.report.facts import facts, notes, title
from dualfit.report.figures.coefficients import coefficient_tables
from dualfit.report.performance import metric_lines, ranking_tables
from dualfit.report.ratios import ratio_tables, separation
from dualfit.report.subject import Subject
from dualfit.report.verdict import Verdict
from dualfit.report.wording import showable

_MOST_COEFFICIENTS, _MOST_OUTPUTS = 10, 3


def summary(subject: Subject) -> RenderableType:
    first, *others = _blocks(subject)
    return Group(first, *(part for block in others for part in (Text(), block)))


def findings(subject: Subject) -> Iterator[RenderableType]:
    """The tables that `train` and `compare` print."""
    ratios = ratio_tables(subject, None, _MOST_COEFFICIENTS, _MOST_OUTPUTS)
    return map(_table, ranking_tables(subject.training) or ratios)


def _blocks(subject: Subject) -> Iterator[RenderableType]:
    yield _text(title(subject), "bold")
    card = subject.training.scorecard if subject.training else Scorecard()
    for warning in card.warnings:
        yield Text.assemble(_text("Warning. ", "bold red"), _text(warning))
    yield _grid([*facts(subject), *metric_lines(card)])

    verdict = Verdict.of(subject.model.certificate_, subject.model.tol, separation(subject))
    headline = _text(verdict.headline + ". ", "bold green" if verdict.proven else "bold red")
    yield Text.assemble(headline, _text(verdict.explanation))
    yield _grid([(name, f"{value} ({remark})") for name, value, remark in verdict.figures])

    yield from map(_table, ranking_tables(subject.training))
    for tables in (ratio_tables, coefficient_tables):
        yield from map(_table, tables(subject, None, _MOST_COEFFICIENTS, _MOST_OUTPUTS))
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


def _table(table: panels.Table) -> RenderableType:
    heading = Text.assemble(_text(table.title + ". ", "bold"), _text(table.caption))
    if not table.rows:
        return heading
    grid = Table.grid(padding=(0, 2), pad_edge=True)
    grid.add_column()
    for _ in table.headers[1:]:
        grid.add_column(justify="right", no_wrap=True)
    grid.add_row(*map(_text, table.headers), style="dim")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return Group(heading, Text(), grid)
