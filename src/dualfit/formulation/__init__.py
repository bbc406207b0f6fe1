"""From public parameters and attributes to a problem and its solution, and back."""
