"""The compiled loops' toolkit, and the fused loop that computes kernel values."""
