"""How one picture lies on another."""

from typing import TYPE_CHECKING, Literal

from ..frames import Affine, StageResult

if TYPE_CHECKING:
    import numpy as np


class Motion(StageResult):
    finding_name = "motion"
    transforms: dict[int, Affine | None]
    """By band: takes the reference band's x, y to that band's."""


class Alignment(StageResult):
    """A result for each image but a scan's first."""

    finding_name = "alignment"
    method: Literal["mi", "landmarks", "same-sweep"]
    transform: Affine | None = None
    """Takes the reference's x, y to this picture's. None if it could not be found."""
    error_px: float | None = None
    """The standard error at the least certain corner, where there is an estimate."""
    problem: str | None = None
    """Why there is no transform."""
    gain: float | None = None
    """For the second image of a join: what its values are multiplied by."""


class LandmarkAlignment(Alignment):
    """Overrules the automatic alignment."""

    finding_name = "landmark-alignment"


def as_affine(matrix: "np.ndarray") -> Affine:
    (a, b, c), (d, e, f) = matrix[:2].tolist()
    return (a, b, c), (d, e, f)
