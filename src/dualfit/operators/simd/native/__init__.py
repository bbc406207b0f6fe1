"""From a loop's Python source to machine code. Numba is imported only to compile."""
