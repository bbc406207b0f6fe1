"""What the user says about a table, where the file itself leaves it open."""

from __future__ import annotations

from dataclasses import dataclass

DATE_ORDERS = ("dmy", "mdy", "ymd")
KINDS = ("number", "date", "text")


@dataclass(frozen=True)
class Reading:
    """Each field is the command line's option of that name. `None` leaves it to the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    quotechar: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter takes one character, or tab; got {self.delimiter!r}")
        if self.quotechar not in (None, '"', "'", "none"):
            raise ValueError(f"--quotechar takes \" or ' or none; got {self.quotechar!r}")
        if self.header_row is not None and self.header_row < 1:
            raise ValueError(f"--header-row counts from 1; got {self.header_row}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes . or , but got {self.decimal!r}")
        if self.dates not in (None, *DATE_ORDERS):
            raise ValueError(f"--dates takes one of {', '.join(DATE_ORDERS)}; got {self.dates!r}")
