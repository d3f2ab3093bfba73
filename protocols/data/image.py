"""Describes an image: its named axes, and where in it each frame belongs."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from pydantic import PositiveFloat, PositiveInt

from ..base import FrozenModel, Name, unless_default
from ..errors import InputError
from ..frames import CubeIndex
from ..plan import Mode

if TYPE_CHECKING:
    import numpy as np

# Two wavelengths closer than this are the same band.
WAVELENGTH_TOLERANCE_NM = 0.05

Bayer = Literal["RGGB", "BGGR", "GRBG", "GBRG"]
COLOURS = ("red", "green", "blue")

Axis = Literal["t", "p", "z", "c", "y", "x"]
"""Time point, position, focal plane, band, row and column."""
FrameAxes = tuple[Axis, Axis]
# Code that needs an algorithm for each layout keeps them in a table with these keys.
BAND_FRAMES: FrameAxes = ("y", "x")
LINE_FRAMES: FrameAxes = ("c", "x")


class _Layout(NamedTuple):
    frame_axes: FrameAxes
    scanned: int
    """The axis of (c, y, x) along which frames follow each other."""
    frame_noun: str
    tolerance_nm: float


_LAYOUTS = {
    "bands": _Layout(BAND_FRAMES, 0, "band", WAVELENGTH_TOLERANCE_NM),
    # A spectrograph's bands shift a little with each wavelength reference, and are known no better than this.
    "lines": _Layout(LINE_FRAMES, 1, "line", 0.5),
}


class ImageDescription(FrozenModel):
    """One acquisition of a scan, or another program's cube."""

    name: Name
    mode: Mode | None = None
    """How the counts are calibrated. None: the values are used as they are, times `scale`."""
    sweep: Literal["bands", "lines"] = "bands"
    """What a frame is: one band (rows, columns), or one line (bands, columns)."""
    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    """Bands, rows and columns of one cube."""
    size_t: PositiveInt = unless_default(1)
    """Time points. There is a cube for each time point, position and focal plane."""
    size_p: PositiveInt = unless_default(1)
    """Positions."""
    size_z: PositiveInt = unless_default(1)
    """Focal planes."""
    interval_s: PositiveFloat | None = unless_default(None)
    """Between time points, as planned."""
    z_step_um: PositiveFloat | None = unless_default(None)
    dtype: str
    wavelengths_nm: tuple[float, ...] | None = None
    """In stored order; None if unknown."""
    widths_nm: tuple[PositiveFloat | None, ...] | None = unless_default(None)
    """Each band's full width at half maximum, where the rig or the file states it."""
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
    declared: bool = unless_default(False)
    """Another program has calibrated it: its values times `scale` are of `mode`, but not yet registered."""
    adaptive: bool = False
    """It ends once its model's map has settled; the bands after that are spared, not missing."""

    def calibrated(self) -> "ImageDescription":
        """The image that calibration passes on, and that a model sees: a mosaic becomes three bands."""
        if self.bayer is None:
            return self
        if not self.band_by_band or self.shape[0] != 1 or min(self.shape[1:]) < 2:
            raise InputError(f"'{self.name}' is taken by a colour camera, which takes one whole frame.")
        shape = (len(COLOURS), *self.shape[1:])
        return self.replace(shape=shape, bayer=None, colour=True, wavelengths_nm=None, white_reflectance=None)

    def one_cube(self) -> "ImageDescription":
        """The image at one time point, position and focal plane, which is what a stage sees."""
        return self.model_copy(update={"size_t": 1, "size_p": 1, "size_z": 1})

    def select_bands(self, bands: Sequence[int]) -> "ImageDescription":
        return self.replace(
            shape=(len(bands), *self.shape[1:]),
            wavelengths_nm=self.wavelengths_nm and [self.wavelengths_nm[band] for band in bands],
            widths_nm=self.widths_nm and [self.widths_nm[band] for band in bands],
            white_reflectance=self.white_reflectance and [self.white_reflectance[band] for band in bands],
        )

    @property
    def sizes(self) -> dict[Axis, int]:
        """The length of each axis, slowest first."""
        return dict(zip(get_args(Axis), (self.size_t, self.size_p, self.size_z, *self.shape), strict=True))

    @property
    def cube_count(self) -> int:
        return self.size_t * self.size_p * self.size_z

    def cube_indices(self) -> Iterator[CubeIndex]:
        return map(CubeIndex._make, product(range(self.size_t), range(self.size_p), range(self.size_z)))

    def check_cube(self, at: CubeIndex) -> None:
        for axis, index, size in zip(at._fields, at, (self.size_t, self.size_p, self.size_z), strict=True):
            if not 0 <= index < size:
                raise InputError(f"'{self.name}' has no {axis}={index}: {axis} runs from 0 to {size - 1}.")

    @property
    def frame_axes(self) -> FrameAxes:
        """The two axes that a frame spans."""
        return _LAYOUTS[self.sweep].frame_axes

    @property
    def frame_noun(self) -> str:
        """What to call a frame in a message."""
        return _LAYOUTS[self.sweep].frame_noun

    @property
    def tolerance_nm(self) -> float:
        """How far one of its bands may lie from a wavelength, and still count as that band."""
        return _LAYOUTS[self.sweep].tolerance_nm

    def band_name(self, index: int) -> str:
        if self.wavelengths_nm:
            return f"{round(self.wavelengths_nm[index], 1):g} nm"
        return COLOURS[index] if self.colour else f"band {index}"

    @property
    def frame_count(self) -> int:
        """The number of frames in one cube."""
        return self.shape[_LAYOUTS[self.sweep].scanned]

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.shape[1 - _LAYOUTS[self.sweep].scanned], self.shape[2]

    @property
    def band_by_band(self) -> bool:
        """Whether each band is exposed on its own, so that bands can be moved, reordered or spared."""
        return self.frame_axes == BAND_FRAMES

    @property
    def needs_references(self) -> bool:
        """Whether its values are raw counts, which references turn into `mode`."""
        return self.mode is not None and not (self.prepared or self.declared)

    @property
    def in_register(self) -> bool:
        """Whether its bands lie on the same pixels without being registered."""
        return not self.band_by_band or self.colour or self.prepared

    def extent(self, index: int) -> tuple[slice, slice]:
        """The bands and rows that a frame covers: `cube[image.extent(index)] = image.block(pixels)`."""
        spans = [slice(0, size) for size in self.shape[:2]]
        spans[_LAYOUTS[self.sweep].scanned] = slice(index, index + 1)
        return spans[0], spans[1]

    def block(self, pixels: "np.ndarray") -> "np.ndarray":
        """Views a frame, or a part of one, as bands, rows and columns."""
        return pixels[None].swapaxes(0, _LAYOUTS[self.sweep].scanned)

    def frames_of(self, cube: "np.ndarray") -> "np.ndarray":
        """Views bands, rows and columns as a stack of frames, or such a stack as bands, rows and columns."""
        return cube.swapaxes(0, _LAYOUTS[self.sweep].scanned)

    def locate(self, band: Any, row: Any) -> tuple[Any, Any]:
        """Turns bands and rows (numbers or slices) into the frames that hold them, and the rows of those."""
        return (band, row) if self.band_by_band else (row, band)

    def band_of(self, index: int) -> int | None:
        """The band that a frame's exposure, transform and faults belong to; None if it has every band."""
        return index if self.band_by_band else None

    def reference_index(self, index: int) -> int:
        """The frame of a white, blank or flat that serves this one. One line serves all lines."""
        return self.extent(index)[0].start
