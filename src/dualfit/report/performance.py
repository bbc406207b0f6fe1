"""How well a model predicts, in plain words and as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dualfit.io.training import OWN_ROWS, Scorecard, Training
from dualfit.report.panels import Table
from dualfit.report.wording import METRICS, share


class Performance(NamedTuple):
    """What a page opens with. `tone` is "good", "bad" or "unknown"."""

    tone: str
    headline: str
    lines: list[str]

    @classmethod
    def of(
        cls, cards: Sequence[Scorecard], unseen: bool, faults: Sequence[str], positive: str
    ) -> Performance:
        """`unseen` is whether some of `cards` are known not to be from the training rows.

        `faults` join their warnings, and `positive` names the class to find.
        """
        if warned := [*faults, *(warning for card in cards for warning in card.warnings)]:
            return cls("bad", "This model is not ready to use", list(dict.fromkeys(warned)))
        if not unseen:
            seen = all(card.scored_on == OWN_ROWS for card in cards)
            how = "are from" if seen else "may be from"
            line = f"These figures {how} rows that the model was fitted to, which flatter it."
            return cls("unknown", "Not tested on new rows", [line] * bool(cards))
        tested = (card for card in cards if card.scored_on != OWN_ROWS)
        lines = [
            _lead(card, positive) for card in tested if next(iter(card.metrics)) in card.baseline
        ]
        if not lines:
            return cls("unknown", "There is no baseline to compare it with", [])
        return cls("good", "It clearly beats the baseline", lines)


def _lead(card: Scorecard, positive: str) -> str:
    """With its size in plain terms, because a lead may be clear and still small."""
    (name, own), *_ = card.metrics.items()
    metric, other = METRICS[name], card.baseline[name]
    text = (
        f"On {card.scored_on}, its {metric.noun} is {metric.text(own)}, against "
        f"{metric.text(other)} for {card.baseline_name}."
    )
    if metric.sign < 0 and other:
        text += f" That is {share(other - own, other)} less error."
    if {"recall", "precision"} <= set(card.metrics):
        text += (
            f" It finds {share(card.metrics['recall'])} of the {positive} rows, and "
            f"{share(card.metrics['precision'])} of its {positive} predictions are right."
        )
    return text


def metric_table(card: Scorecard) -> Table:
    headers = ["Metric", "Model"] + ["±"] * bool(card.spread) + ["Baseline"] * bool(card.baseline)
    columns = [(card.metrics, 4), (card.spread, 2), (card.baseline, 4)]
    rows = [
        [METRICS[name].label]
        + [METRICS[name].text(c[name], digits) if name in c else "–" for c, digits in columns if c]
        for name in card.metrics
    ]
    caption = f"The baseline is {card.baseline_name}." * bool(card.baseline)
    caption += " ± is the standard deviation over the folds." * bool(card.spread)
    meanings = [METRICS[name].meaning for name in card.metrics]
    return Table(f"On {card.scored_on}", caption.strip(), headers, rows, remarks=meanings)


def metric_lines(card: Scorecard) -> list[tuple[str, str]]:
    """For a terminal: a label and a text for each line."""
    if not card.metrics:
        return []
    table = metric_table(card)
    lines = [("Scored on", card.scored_on + " (± is the spread over folds)" * bool(card.spread))]
    lines += [("Baseline", card.baseline_name)] * bool(card.baseline)
    own = [" ± ".join(row[1 : 2 + bool(card.spread)]).removesuffix(" ± –") for row in table.rows]
    for name, row, text in zip(card.metrics, table.rows, own, strict=True):
        beside = f"{text:<{max(map(len, own))}}  baseline {row[-1]}"
        lines.append((row[0], beside if name in card.baseline else text))
    return lines


def ranking_tables(training: Training | None) -> list[Table]:
    """What `dualfit compare` found."""
    if training is None or not training.ranking:
        return []
    metric, rows = METRICS[str(training.metric)], []
    better = "Higher" if metric.sign > 0 else "Lower"
    caption = (
        f"{better} is better. Each score is a mean over the same folds, from rows that had no part "
        "in the fit or in its tuning."
    )
    for row in training.ranking:
        if "mean" in row:
            name = row["model"] + " (chosen)" * row["chosen"]
            rows.append([name, metric.text(row["mean"]), metric.text(row["spread"], 2)])
        else:
            caption += f" {row['model']} has no score: {row['failure'].rstrip('.')}."
    return [Table("Models compared", caption, ["Model", metric.label, "±"], rows)]
