"""The user's rows, targets, classes and weights, checked and stored as the operators need them."""
