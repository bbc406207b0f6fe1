"""The algorithms. They propose points, and the problem judges them."""
