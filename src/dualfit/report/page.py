"""One self-contained HTML page: which panels a model gets, and their rendering."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from dualfit import __version__
from dualfit.io.training import OWN_ROWS
from dualfit.report.evidence import Evidence
from dualfit.report.facts import facts, notes, title
from dualfit.report.figures.canvas import as_svg
from dualfit.report.figures.coefficients import coefficient_tables, how_to_read
from dualfit.report.figures.confusion import confusion_panels
from dualfit.report.figures.curve import curve_pictures
from dualfit.report.figures.margins import margin_pictures, outlier_picture
from dualfit.report.figures.path import path_pictures
from dualfit.report.figures.permutation_importance import importance_tables
from dualfit.report.figures.residuals import residual_panels
from dualfit.report.figures.tuning import tuning_pictures
from dualfit.report.panels import Panel, Picture
from dualfit.report.subject import Subject
from dualfit.report.verdict import Verdict
from dualfit.report.wording import METRICS, showable

_MOST_COEFFICIENTS, _MOST_OUTPUTS = 20, 10
_SHUFFLING = (
    "A kernel model has no coefficients. Instead, this shows how much its error rises when one "
    "column is shuffled among the rows. That shows what the model uses, not what causes what."
)


class Section(NamedTuple):
    title: str
    introduction: str
    panels: Sequence[Panel]


def page(
    subject: Subject, evidence: Evidence, metrics: dict[str, float], remarks: Sequence[str] = ()
) -> str:
    """`metrics` are those of the evidence, and `remarks` join the notes kept with the model."""
    environment = Environment(
        loader=PackageLoader("dualfit.report", "templates"),
        autoescape=True,
        finalize=lambda value: showable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "laid_out": _laid_out}
    environment.tests["picture"] = lambda panel: isinstance(panel, Picture)
    return environment.get_template("page.html").render(
        title=title(subject),
        source=evidence.source,
        facts=list(facts(subject)),
        verdict=Verdict.of(subject.model.certificate_, subject.model.tol),
        scores=list(_scores(subject, evidence, metrics)),
        sections=[section for section in _sections(subject, evidence) if section.panels],
        notes=list(dict.fromkeys([*notes(subject), *remarks])),
        version=__version__,
    )


def _laid_out(panels: Sequence[Panel]) -> Iterator[tuple[Panel, bool]]:
    """Each panel, and whether it has a row to itself, as the last of an odd number does."""
    halves = [panel for panel in panels if not (isinstance(panel, Picture) and panel.wide)]
    paired = halves[: len(halves) // 2 * 2]
    for panel in panels:
        yield panel, not any(panel is other for other in paired)


def _embedded(picture: Picture, wide: bool = False) -> str:
    """As an image, an SVG runs no script and shares no names with the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(picture, wide)).decode()


def _scores(
    subject: Subject, evidence: Evidence, metrics: dict[str, float]
) -> Iterator[tuple[str, list[tuple[str, str, str]]]]:
    scored = {evidence.description: metrics}
    if (kept := subject.training) and not (evidence.training and kept.scored_on == OWN_ROWS):
        scored = {kept.scored_on: kept.metrics} | scored
    for source, values in scored.items():
        if values:
            yield f"On {source}", [METRICS[name].shown(value) for name, value in values.items()]


def _sections(subject: Subject, evidence: Evidence) -> Iterator[Section]:
    model, drawn = subject.fitted, f"Drawn from {evidence.description}."
    if evidence.training:
        drawn += " The model has seen these rows, so expect it to do worse on new ones."
    if subject.is_regression:
        panels = [*curve_pictures(subject, evidence), *residual_panels(subject, evidence)]
        yield Section("How well it predicts", drawn, panels)
    elif subject.is_classification:
        panels = [
            *confusion_panels(model.classes_, evidence),
        ]
        panels += margin_pictures(subject, evidence) if subject.shows("margins") else []
        yield Section("How well it classifies", drawn, panels)
    else:
        yield Section("What it finds unusual", drawn, [outlier_picture(model, evidence)])
    if subject.shows("coefficients"):
        tables = coefficient_tables(subject, evidence.deviations, _MOST_COEFFICIENTS, _MOST_OUTPUTS)
        yield Section("What it learnt", how_to_read(subject), tables)
    elif subject.shows("kernel") and subject.spec.task != "outliers":
        yield Section("What it learnt", _SHUFFLING, list(importance_tables(subject, evidence)))
    pictures = [*tuning_pictures(subject, evidence), *path_pictures(subject, evidence)]
    yield Section("What other settings would give", "", pictures)
