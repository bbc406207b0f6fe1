"""A file for each format, from its bytes to a table's cells."""
