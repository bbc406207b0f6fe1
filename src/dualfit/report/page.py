"""One self-contained HTML page: which panels a model gets, and their rendering."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from dualfit import __version__
from dualfit.io.tables.grid import quoted
from dualfit.io.training import OWN_ROWS, Scorecard
from dualfit.report.evidence import Evidence, Tested
from dualfit.report.facts import facts, notes, title
from dualfit.report.family import tweedie_power
from dualfit.report.figures.canvas import as_svg
from dualfit.report.figures.coefficients import coefficient_tables, how_to_read
from dualfit.report.figures.confusion import confusion_panels
from dualfit.report.figures.curve import curve_pictures
from dualfit.report.figures.maps import map_pictures
from dualfit.report.figures.margins import margin_pictures, outlier_picture
from dualfit.report.figures.path import path_pictures
from dualfit.report.figures.permutation_importance import importance_tables
from dualfit.report.figures.residuals import residual_panels
from dualfit.report.figures.roc_and_calibration import calibration_pictures, ranking_pictures
from dualfit.report.figures.terms import Terms
from dualfit.report.figures.tuning import tuning_pictures
from dualfit.report.panels import Panel, Picture
from dualfit.report.performance import Performance, metric_table, ranking_tables
from dualfit.report.ratios import ratio_tables, separation
from dualfit.report.subject import Subject
from dualfit.report.verdict import Verdict
from dualfit.report.wording import label, showable

_MOST_COEFFICIENTS, _MOST_OUTPUTS = 20, 10
_SHUFFLING = (
    "A kernel model has no coefficients. Instead, this shows how much worse it does when one "
    "column is shuffled among the rows. That shows what the model uses, not what causes what."
)


class Section(NamedTuple):
    title: str
    introduction: str
    panels: Sequence[Panel]


def page(
    subject: Subject,
    evidence: Evidence,
    tested: Tested,
    cards: Sequence[Scorecard],
    remarks: Sequence[str] = (),
) -> str:
    """`cards` are the metrics to show, and `remarks` join the notes kept with the model."""
    verdict = Verdict.of(subject.model.certificate_, subject.model.tol, separation(subject))
    kept = subject.training
    unseen = tested.seen is False or bool(kept and kept.metrics and kept.scored_on != OWN_ROWS)
    faults = [separation(subject)] if separation(subject) else []
    classes = getattr(subject.fitted, "classes_", ())
    positive = quoted(label(classes[tested.positive])) if len(classes) == 2 else ""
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
        performance=Performance.of(cards, unseen, faults, positive),
        scores=[metric_table(card) for card in cards],
        verdict=verdict,
        sections=[each for each in _sections(subject, evidence, tested) if each.panels],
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


def _sections(subject: Subject, evidence: Evidence, tested: Tested) -> Iterator[Section]:
    rows, drawn = tested.rows, f"Drawn from {tested.description}."
    if tested.seen:
        drawn += " The model has seen these rows, so expect it to do worse on new ones."
    calibration = calibration_pictures(rows, tested.positive, subject.target_name)
    yield Section("How it compares", "", ranking_tables(subject.training))
    if subject.is_regression:
        means = list(calibration) if tweedie_power(subject.fitted) else []
        yield Section("How well it predicts", drawn, [*means, *residual_panels(subject, rows)])
    elif subject.is_classification:
        panels = [*confusion_panels(rows), *ranking_pictures(rows, tested.positive), *calibration]
        yield Section("How well it classifies", drawn, panels)
    else:
        drawn = f"Drawn from {evidence.description}."
        yield Section("What it finds unusual", drawn, [outlier_picture(subject.fitted, evidence)])
    yield _learnt(subject, evidence, tested)
    pictures = [*tuning_pictures(subject, evidence), *path_pictures(subject, evidence)]
    yield Section("What other settings would give", "", pictures)


def _learnt(subject: Subject, evidence: Evidence, tested: Tested) -> Section:
    panels: list[Panel] = list(curve_pictures(subject, evidence)) if subject.is_regression else []
    introduction = ""
    if subject.shows("standard_errors"):
        panels += map_pictures(subject, evidence)
    if subject.shows("terms"):
        terms = Terms(subject, evidence)
        introduction, panels = terms.introduction(), [*panels, *terms.pictures()]
    elif subject.shows("coefficients"):
        introduction = how_to_read(subject)
        for tables in (ratio_tables, coefficient_tables):
            panels += tables(subject, evidence.deviations, _MOST_COEFFICIENTS, _MOST_OUTPUTS)
    elif subject.shows("kernel") and subject.spec.task != "outliers":
        importance = list(importance_tables(subject, tested))
        introduction, panels = _SHUFFLING * len(importance), panels + importance
    if subject.is_classification and subject.shows("margins"):
        panels += margin_pictures(subject, evidence)
    return Section("What it learnt", introduction, panels)
