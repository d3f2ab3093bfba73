"""What is known about an image before its first frame."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from ..base import FrozenModel, Name
from ..errors import InputError
from ..plan import Mode

# Two wavelengths closer than this are the same band.
WAVELENGTH_TOLERANCE_NM = 0.05

Bayer = Literal["RGGB", "BGGR", "GRBG", "GBRG"]
COLOURS = ("red", "green", "blue")


class ImageDescription(FrozenModel):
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
    colour: bool = False
    """The bands are red, green and blue, from one exposure."""
    prepared: bool = False
    """The frames are calibrated and registered already, as those of a joined image are."""
    adaptive: bool = False
    """It ends once its model's map has settled; the bands after that are spared, not missing."""

    def calibrated(self) -> "ImageDescription":
        """The image that calibration passes on, and that a model sees: a mosaic becomes three bands."""
        if self.bayer is None:
            return self
        if self.sweep != "bands" or self.shape[0] != 1 or min(self.shape[1:]) < 2:
            raise InputError(f"'{self.name}' is taken by a colour camera, which takes one whole frame.")
        shape = (len(COLOURS), *self.shape[1:])
        return self.replace(shape=shape, bayer=None, colour=True, wavelengths_nm=None, white_reflectance=None)

    def first_bands(self, count: int) -> "ImageDescription":
        return self.replace(
            shape=(count, *self.shape[1:]),
            wavelengths_nm=self.wavelengths_nm and self.wavelengths_nm[:count],
            white_reflectance=self.white_reflectance and self.white_reflectance[:count],
        )

    @property
    def in_register(self) -> bool:
        """Whether its bands lie on the same pixels without being registered."""
        return self.sweep == "lines" or self.colour or self.prepared

    @property
    def frame_count(self) -> int:
        return self.shape[0 if self.sweep == "bands" else 1]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.shape[1 if self.sweep == "bands" else 0], self.shape[2]
