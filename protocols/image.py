"""What is known about an image before its first frame."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from .base import Frozen, Name
from .plan import Mode

# Two wavelengths closer than this are the same band.
WAVELENGTH_TOLERANCE_NM = 0.05

Bayer = Literal["RGGB", "BGGR", "GRBG", "GBRG"]


class ImageDescription(Frozen):
    """One acquisition of a scan, or another program's cube."""

    name: Name
    mode: Mode | None = None
    """How the counts are calibrated. None: the values are used as they are, times `scale`."""
    sweep: Literal["bands", "lines"] = "bands"
    """What a frame is: one band (rows, columns), or one line (bands, columns)."""
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    """Bands, rows, columns."""
    dtype: str
    wavelengths_nm: tuple[float, ...] | None = None
    """In stored order; None if unknown."""
    pixel_size_um: tuple[PositiveFloat, PositiveFloat] | None = None
    """Along rows, then along columns."""
    saturation: float | None = None
    """Counts at or above this are clipped."""
    bayer: Bayer | None = None
    """The frames are colour mosaics with this pattern."""
    scale: float = 1.0
    white_reflectance: tuple[float, ...] | None = None
    """The white target's certified reflectance in each band."""

    @property
    def frame_count(self) -> int:
        return self.shape[0 if self.sweep == "bands" else 1]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.shape[1 if self.sweep == "bands" else 0], self.shape[2]
