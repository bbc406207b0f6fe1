"""The public names of `core/certificate.py`."""

from dualfit.core.certificate import MAX_INFEASIBILITY, NO_PROOF, Bounds, Certificate, Status

__all__ = ["MAX_INFEASIBILITY", "NO_PROOF", "Bounds", "Certificate", "Status"]
