"""A fitted model explained: on one HTML page, or in short in the terminal."""
