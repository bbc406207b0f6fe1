"""`Design`: the protocol, its plain twin, and a fast version for each kind of storage."""
