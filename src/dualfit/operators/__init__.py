"""How problems and solvers see the data: `Design` for `X`, and `Gram` for the kernel matrix."""
