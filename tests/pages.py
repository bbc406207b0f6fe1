"""Reads a report back: its text, tables and pictures."""

import base64
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

SVG = "data:image/svg+xml;base64,"


class Page(HTMLParser):
    """`tables` and `pictures` are by title. A picture is the list of the texts that it draws."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.addresses, self.tables, self.pictures = "", set(), [], {}, {}
        self._title, self._start, self._hidden = "", 0, False
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.add(tag)
        self.addresses += [attrs[name] for name in ("src", "srcset", "href") if name in attrs]
        self._hidden = tag == "style"
        if tag in ("h3", "th", "td", "dt", "dd"):
            self.text += " "
            self._start = len(self.text)
        elif tag == "tr":
            self.tables.setdefault(self._title, []).append([])
        elif tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attrs["src"].removeprefix(SVG)))
            assert not svg.findall(".//{*}script")
            self.pictures[attrs["alt"]] = [text.text for text in svg.findall(".//{*}text")]

    def handle_endtag(self, tag):
        if tag == "h3":
            self._title = self.text[self._start :]
        elif tag in ("th", "td"):
            self.tables[self._title][-1].append(self.text[self._start :])

    def handle_data(self, data):
        self.text += "" if self._hidden else data

    def column(self, title, index=1):
        """One column of a table, by the names of its rows."""
        return {row[0]: row[index] for row in self.tables[title][1:]}


def as_number(text):
    return float(text.split()[0].replace(",", "").replace("−", "-").rstrip("%."))
