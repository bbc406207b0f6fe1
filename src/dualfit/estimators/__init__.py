"""scikit-learn classes: check the input, pick a solver, name the results."""
