"""How one picture lies on another."""

from typing import TYPE_CHECKING, Literal

from ..base import FrozenModel
from ..frames import Affine

if TYPE_CHECKING:
    import numpy as np

# Findings of each image but a scan's first. One from landmarks overrules the automatic one.
ALIGNMENT = "alignment"
LANDMARK_ALIGNMENT = "landmark-alignment"


class Alignment(FrozenModel):
    method: Literal["mi", "landmarks", "same-sweep"]
    transform: Affine | None = None
    """Takes the reference's x, y to this picture's. None if it could not be found."""
    error_px: float | None = None
    """The standard error at the least certain corner, where there is an estimate."""
    problem: str | None = None
    """Why there is no transform."""
    gain: float | None = None
    """For the second image of a join: what its values are multiplied by."""


def as_affine(matrix: "np.ndarray") -> Affine:
    (a, b, c), (d, e, f) = matrix[:2].tolist()
    return (a, b, c), (d, e, f)
