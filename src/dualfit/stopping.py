"""The public names of `core/stopping.py`."""

from dualfit.core.stopping import StallDetector, StoppingRule

__all__ = ["StallDetector", "StoppingRule"]
