"""dualfit against its peers, on the same machine, cores and data: ``python -m benchmarks``."""
