"""What the kernel families share: the search over a penalty and `gamma`."""
