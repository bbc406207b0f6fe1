"""What the linear families share: their estimators' base, and normal equations on a `Design`."""
