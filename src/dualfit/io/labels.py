"""Which labels mean the same category or class."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

BOOLEANS = dict.fromkeys(["true", "yes", "1", "1.0"], 1.0)
BOOLEANS |= dict.fromkeys(["false", "no", "0", "0.0"], 0.0)

# Shorter labels that differ in letter case are codes, such as the genotypes AA, Aa and aa.
_SHORTEST_WORD = 3


def booleans(labels: Sequence[str]) -> list[float]:
    """1 or 0 for each label, or an empty list unless all are spellings of true and false."""
    if all(label.casefold() in BOOLEANS for label in labels):
        return [BOOLEANS[label.casefold()] for label in labels]
    return []


def spelling_keys(labels: Sequence[str]) -> list[str]:
    """For each label of one column, what the spellings of its category have in common."""
    words = [label.casefold() if len(label) >= _SHORTEST_WORD else label for label in labels]
    return list(map(str, booleans(labels))) or words


def places(labels: Iterable[str], known: Sequence[str]) -> list[int]:
    """Each label's index in `known`, or -1: as it is, in another case, or as the same boolean."""
    exact = {label: k for k, label in enumerate(known)}
    loose: dict[str, int] = {}
    for label, k in exact.items():
        loose[label.casefold()] = -1 if label.casefold() in loose else k
    if truths := booleans(known):
        loose = {word: truths.index(v) for word, v in BOOLEANS.items() if v in truths} | loose
    return [exact.get(label, loose.get(label.casefold(), -1)) for label in labels]
