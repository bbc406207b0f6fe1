"""`Design` and `Gram` on a GPU."""
