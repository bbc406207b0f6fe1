"""A file for each kind of picture or table in a report."""
