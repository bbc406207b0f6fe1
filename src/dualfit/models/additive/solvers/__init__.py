"""The choice of smoothness, and the compiled loops."""
