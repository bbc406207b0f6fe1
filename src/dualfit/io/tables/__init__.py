"""Tables as people save them: CSV, TSV, xlsx and Parquet. docs/tables.md states the rules.

A file becomes a `Grid` of cells (`delimited`, `workbook`, `parquet`), loses the rows that are not
data (`header`, `non_data_rows`), and gets a kind for each column that is asked for (`table`,
`numbers`, `dates`). Whatever is skipped or assumed leaves a note, and whatever is ambiguous raises
a `ValueError` that names the option.
"""

from dualfit.io.tables.sources import is_table
from dualfit.io.tables.table import Table, read_table

__all__ = ["Table", "is_table", "read_table"]
