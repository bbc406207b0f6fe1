"""One file per suite, found by its name.

A suite has ``SETS``, a mapping from names to loaders, and ``run(options)``, which yields tables.
"""
