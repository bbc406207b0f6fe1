"""Users' text on a terminal."""

import re

# Control characters other than a line break, and the marks that reorder what follows them.
_ACTIVE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text`, with what a terminal would obey written out as an escape such as `\\x1b`."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)
