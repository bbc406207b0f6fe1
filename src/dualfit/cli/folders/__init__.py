"""Training and predicting on a folder of files, piece by piece."""
