"""The searches, which choose a penalty by cross-validation along its path."""
