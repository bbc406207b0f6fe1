"""Errors that carry their own proof."""

from __future__ import annotations

from typing import Any

from dualfit.core.arrays import Floats
from dualfit.core.spec import public


@public()
class NotSeparableError(ValueError):
    """No hard margin (`C=inf`) exists, because the two classes' convex hulls meet.

    Give `C` a finite value. The error's attributes prove the overlap.

    Parameters
    ----------
    witness : ndarray of shape (n_samples,)
        A weight per training row, not negative and summing to 1 in each class, whose two weighted
        means coincide in the kernel's feature space. Without an intercept the weights sum to 1 over
        all rows, and the weighted mean of `y·x` is the origin.
    distance : float
        How far apart the two means are, which is rounding error.

    Examples
    --------
    >>> from dualfit import LinearSVC, NotSeparableError
    >>> try:
    ...     LinearSVC(C=float("inf")).fit([[0], [1], [2]], [0, 1, 0])
    ... except NotSeparableError as error:
    ...     print(error.witness.round(2).tolist())
    [0.5, 1.0, 0.5]
    """

    def __init__(self, witness: Floats, distance: float) -> None:
        super().__init__(
            f"C=inf needs separable classes, but their convex hulls meet (to within {distance:.2g};"
            " this error's `witness` holds the weights that show it). Use a finite C."
        )
        self.witness, self.distance = witness, distance

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.witness, self.distance)
