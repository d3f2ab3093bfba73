"""The verdict that ends a scan, while the subject is still there."""

from typing import Literal

from ..base import FrozenModel, unless_default
from ..frames import StageResult


class Retake(FrozenModel):
    acquisition: str
    index: int
    wavelength_nm: float | None = None
    why: str


class Quality(StageResult):
    """Of one image or, taking the worst of each figure, of a whole scan. Shares run from 0 to 1."""

    finding_name = "quality"
    verdict: Literal["good", "doubtful", "poor"]
    problems: tuple[str, ...] = ()
    motion_px: float = 0.0
    """The furthest that any point strayed from where the first band saw it."""
    saturation: float = 0.0
    """The largest share of a frame that clipped, glare aside."""
    glare: float = 0.0
    noise: float | None = None
    """Pixel noise over signal, in the median frame."""
    missing_frames: int = 0
    retake: tuple[Retake, ...] = ()
    """The frames worth taking again."""
    corrections: tuple[str, ...] = ()
    """Changes of light that were measured and taken out of the map. They do not lower the verdict."""

    def describe(self) -> str:
        return "; ".join([self.verdict, *self.problems, *self.corrections])


class ImageQuality(Quality):
    finding_name = "image-quality"
    sharpness: dict[int, float] = unless_default({})
    """By band, where it could be measured: the power of fine detail over that of coarse."""


class MapQuality(Quality):
    """Of a final map, or of the regions' verdicts."""

    finding_name = "map-quality"
