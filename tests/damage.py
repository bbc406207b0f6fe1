"""Seeded damage of the kinds that files meet: cuts, lost and repeated pieces, and wrong words."""

import io
import json
import re
from zipfile import ZipFile

import numpy as np

WORDS = [
    *("", " ", "\t", "\n", "\r", "\0", '"', "'", ",", ";", ":", "::", "#", "-", "+", ".", "%", "="),
    *("0", "-0", "-1", "1.5", "7", "1e308", "-1e308", "1e-320", "1e999", "nan", "inf", "-inf"),
    *("2147483648", "9" * 19, "9" * 400, "0x1f", "1_0", "1,5", "٣", "²", "\ufeff", "x", "SV", "y"),
    *("None", "True", "[]", "[1,", "[[1]]", "{}", "{1:-1}", "()", "0000-00-00", "31/02/9999"),
]
# What an entry of `model.json` may be replaced by.
_ENTRIES = [
    None,
    True,
    -1,
    0,
    2.5,
    10**30,
    "",
    "x",
    [],
    [[]],
    {},
    {"type": "float", "value": "nan"},
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def damaged_bytes(rng, content):
    start, end = np.sort(rng.integers(len(content) + 1, size=2))
    return pick(
        rng,
        [
            content[:start],
            content[end:],
            content[:start] + content[end:],
            content[:end] + content[start:],
            content[:start] + bytes(end - start) + content[end:],
            *[content[:start] + rng.bytes(1) + content[start + 1 :]] * 3,
        ],
    )


def damaged_text(rng, content):
    """One to three words or lines changed, or else damage that takes no notice of them."""
    if rng.random() < 0.2:
        return damaged_bytes(rng, content)
    for _ in range(rng.integers(1, 4)):
        by_lines = rng.random() < 0.25
        pieces = content.splitlines(True) if by_lines else re.split(rb"([\s:,<>\"])", content)
        at = int(len(pieces) * rng.random() ** 2)  # Headers come first, and have the most rules.
        word = pick(rng, WORDS).encode()
        pieces[at] = pick(rng, [word, word, pieces[at] + word, pieces[at] * 2, pick(rng, pieces)])
        content = b"".join(pieces) or b"\n"
    return content


def damaged_zip(rng, content):
    """A sound archive of which one member is damaged, so that the checksums do not stop it."""
    if rng.random() < 0.15:
        return damaged_bytes(rng, content)
    with ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    main = [name for name in members if name.endswith(("model.json", "sheet1.xml"))]
    name = pick(rng, main if rng.random() < 0.5 else list(members))
    harm = {"json": _damaged_json, ".npy": _damaged_array}.get(name[-4:], damaged_text)
    members[name] = harm(rng, members[name])
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return file.getvalue()


def _damaged_json(rng, content):
    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    every = list(places(root := json.loads(content)))
    (node, key), (other, other_key) = pick(rng, every), pick(rng, every)
    moved = json.loads(json.dumps(other[other_key]))
    node[key] = moved if rng.random() < 0.3 else pick(rng, _ENTRIES)
    if rng.random() < 0.2:
        del node[key]
    return json.dumps(root).encode()


def _damaged_array(rng, content):
    if rng.random() < 0.2:
        return damaged_text(rng, content)
    a = np.atleast_1d(np.load(io.BytesIO(content)))
    wrong = [a[:-1], a[..., :1], a[:0], a.T, a[None], a.ravel(), a[::-1], np.tile(a, 2)]
    wrong += [a.astype(str), *(np.full(a.shape, value) for value in (np.nan, -1, 10**9, 1j))]
    np.save(file := io.BytesIO(), pick(rng, wrong))
    return file.getvalue()
