"""The lazy cube, through which every interface gets its values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..protocols.data.cube import FrameSource
from ..protocols.data.image import COLOURS
from ..protocols.display import Displayed, draw_plane, thinning
from ..protocols.errors import InputError
from ..protocols.frames import FIRST_CUBE, CubeIndex, Frame
from ..protocols.plan import JOINED
from ..protocols.products import Product, ProductHeader
from ..store.cubes import as_stored, foreign_cube, recorded_subject, stored_scan
from ..store.formats.cube import ForeignCube
from ..store.formats.referenced import ReferencedCube
from .means import RegionSpectra, Window, region_statistics
from .stored import StoredFrames

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

    from ..store.labels import LabelRegion
    from ..store.scan import StoredScan
    from .calibrated import CalibratedFrames
    from .joined import JoinedFrames

# The most that a picture reads of a file which keeps each pixel's bands together.
PICTURE_VALUES = 2**26


class Cube(Displayed):
    """A spectral image of bands, rows and columns, whose values are read when they are asked for.

    Get one from `bandloom.open`, and index it as a numpy array. Its values are float32, calibrated and
    registered to the first usable band, with NaN wherever there is no true value: in glare, outside the
    view, and in bands that were not taken or cannot be aligned. One thread at a time may read it.

    Attributes:
        name: The path that it was opened from.
        raw: Whether it gives the values as stored instead.
        image: The description of its values, with their pixel size in µm.
        scan: The scan that it belongs to, or None for another program's cube.
        at: Its time point, position and focal plane; see `select`.
        stored: Its frames as stored, with their references. A joined image is not stored, and gives itself.
    """

    def __init__(self, source: FrameSource, raw: bool = False, joined: bool = False) -> None:
        """Wraps a source of frames. With `joined`, it is the join of the scan that `source` belongs to."""
        self.name, self.raw, self.scan = source.name, raw, stored_scan(source)
        if raw and joined:
            raise InputError(f"{self.name}: '{JOINED}' has no raw counts; open one of its two acquisitions.")
        if raw and isinstance(source, ReferencedCube):
            source = source.counts()
        self.at: CubeIndex = getattr(foreign_cube(source) or source, "at", FIRST_CUBE)
        self.stored: FrameSource = self if joined else source
        self.references = source.references if raw else None
        image = self.scan.description.image(JOINED) if joined and self.scan else source.image
        plain = {"dtype": "float32", "scale": 1.0, "saturation": None, "white_reflectance": None}
        self.image = image if raw else image.one_cube().calibrated().replace(prepared=True, **plain)

    @classmethod
    def of_scan(cls, scan: "StoredScan", acquisition: str | None = None) -> "Cube":
        """Opens an image of a scan, with a place for every planned band."""
        joined = acquisition == JOINED
        return cls(scan.cube(None if joined else acquisition), joined=joined)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of bands, rows and columns."""
        return self.image.shape

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis by name: the acquisition's `t`, `p` and `z`, then `c` (bands), `y`, `x`."""
        whole = self.scan.description.image(self.image.name) if self.scan else self.image
        file = foreign_cube(self)
        return {**whole.sizes, **(file.source.further if file else {}), "c": len(self)}

    @property
    def dtype(self) -> np.dtype:
        """Float32, or for raw counts the stored type, if no frame is missing."""
        whole = not self.raw or len(self._frames_as_stored.taken()) == self.image.frame_count
        return np.dtype(self.image.dtype) if whole else np.result_type(self.image.dtype, np.float32)

    @property
    def wavelengths_nm(self) -> np.ndarray | None:
        """Each band's wavelength in nm, in stored order; None if unknown."""
        return np.array(self.image.wavelengths_nm) if self.image.wavelengths_nm else None

    @property
    def quantity(self) -> str:
        """What the values are: `reflectance`, `transmittance`, `fluorescence`, `raw counts` or
        `as in the file`.
        """
        image = self.image
        return "raw counts" if image.needs_references else image.mode or "as in the file"

    @property
    def products(self) -> list[ProductHeader]:
        """The headers of the products that are stored with its scan, for every acquisition."""
        from ..store.scan import results

        return results.list_products(self.scan.path) if self.scan else []

    def product(self, name: str, acquisition: str | None = None, index: int | None = None) -> Product:
        """Reads the stored product `name`, of `acquisition` if several have one; with `index`, that part."""
        from ..store.scan import results

        if self.scan is None:
            raise InputError(f"{self.name} is not a Bandloom scan, so it has no products.")
        return results.load_product(self.scan.path, name, acquisition, index)

    def select(self, t: int = 0, p: int = 0, z: int = 0) -> "Cube":
        """Gives the cube at a time point, position and focal plane. A scan opens at the first."""
        at, joined = CubeIndex(t, p, z), self.stored is self
        if (file := foreign_cube(self)) and file.reopen and file.source.further:
            return Cube(file.reopen(at), self.raw)
        if self.scan is None:
            self.image.check_cube(at)
            return self
        return Cube(self.scan.cube(None if joined else self.image.name, at).as_taken(), self.raw, joined)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A cube is read from disk, so it cannot be viewed without a copy.")
        return np.asarray(self[...], dtype)

    def __getitem__(self, key: Any) -> Any:
        """Reads what numpy would index, holding no more than a frame of the rest."""
        (bands, rows, columns), key = _split_index(key, self.shape)
        dtype = self.dtype
        shape = len(bands), len(rows), len(columns)
        block = np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
        indices, within = self.image.locate(bands, rows)
        if block.size:
            top, stack = within[0], self.image.frames_of(block)
            for frame in self._read(indices.tolist(), slice(top, within[-1] + 1)):
                pixels = _picked(_picked(frame.pixels, within - top, 0), columns, 1)
                stack[np.searchsorted(indices, frame.header.index)] = pixels
        return block[key]

    def band(self, index: int) -> np.ndarray:
        """Reads one band, as rows and columns."""
        return self[index]

    def spectrum(self, x: int, y: int, radius: int = 0) -> np.ndarray:
        """Reads a spot's value in each band.

        Args:
            x: Its column, from 0.
            y: Its row, from 0.
            radius: The pixels this near along both axes are averaged, as by `mean`.
        """
        _, rows, columns = self.shape
        if not (0 <= x < columns and 0 <= y < rows):
            raise InputError(f"Pixel {x},{y} is outside {self.name}, which is {columns} x {rows} pixels.")
        if radius < 0:
            raise InputError(f"A radius cannot be negative, as {radius} is.")
        down = slice(max(y - radius, 0), min(y + radius + 1, rows))
        across = slice(max(x - radius, 0), min(x + radius + 1, columns))
        inside = np.ones((down.stop - down.start, across.stop - across.start), bool)
        return self._statistics([((down, across), inside)]).means[0]

    def mean(self, mask: np.ndarray) -> np.ndarray:
        """Averages the spectra of a region.

        Every band is the mean of the same pixels, so that glare which clips in some cannot bend the
        spectrum. A band that over a fifth of the pixels lack is NaN.

        Args:
            mask: Booleans for the rows and columns, true inside the region.
        """
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != self.shape[1:] or not mask.any():
            raise InputError(
                f"`mask` must be booleans of shape {self.shape[1:]}, with at least one true; "
                f"it is {mask.dtype} of shape {mask.shape}."
            )
        down, across = (slice(at.min(), at.max() + 1) for at in mask.nonzero())
        return self._statistics([((down, across), mask[down, across])]).means[0]

    def region_spectra(self, regions: "Sequence[LabelRegion]") -> RegionSpectra:
        """Gives `means`, as `mean` does, and standard `deviations`, with a row for each region."""
        return self._statistics([(region.window, region.inside) for region in regions])

    def to_xarray(self) -> "xarray.DataArray":
        """Reads the whole cube, with coordinates `wavelength` in nm, and `y` and `x` in µm.

        Without wavelengths the first axis is `band`; without a pixel size, `y` and `x` count pixels.
        """
        import xarray

        image, names = self.image, list(COLOURS) if self.image.colour else np.arange(len(self))
        nm, size_um = self.wavelengths_nm, image.pixel_size_um
        coordinates: list[Any] = [("band", names) if nm is None else ("wavelength", nm, {"units": "nm"})]
        for axis, count, step in zip("yx", self.shape[1:], size_um or (1, 1), strict=True):
            coordinates.append((axis, np.arange(count) * step, {"units": "um" if size_um else "px"}))
        return xarray.DataArray(self[...], coordinates, name=image.name, attrs={"quantity": self.quantity})

    def frames(self) -> Iterator[Frame]:
        """Reads the frames that exist, one at a time: bands, or the lines of a push-broom image."""
        return self._reader.frames()

    def facts(self) -> dict[str, object]:
        nm, size_um = self.image.wavelengths_nm, self.image.pixel_size_um
        return {
            "Size": "{} bands x {} rows x {} columns".format(*self.shape),
            "Wavelengths": f"{min(nm):g}-{max(nm):g} nm" if nm else "unknown",
            "Values": self.quantity,
            "Subject": recorded_subject(self) or None,
            "State": "incomplete" if self.scan and not self.scan.complete else None,
            "Pixel size": size_um and "{:g} x {:g} um".format(*size_um[::-1]),
            "File": self.name,
        }

    def draw(self, axes: "Axes") -> None:
        """Draws the middle band as stored, since to register it could take all the bands before it."""
        source = self.scan.cube(None) if self.scan and self.stored is self else self.stored
        source = source.raw if isinstance(source, ReferencedCube) else source
        (bands, rows, columns), title = source.image.shape, "as stored"
        if isinstance(source, ForeignCube) and source.source.unchosen:
            source, title = ForeignCube(source.name, replace(source.source, unchosen=None)), "first cube"
        if isinstance(source, ForeignCube) and (file := source.source).axes[file.strips] != "b":
            most = 1 + PICTURE_VALUES // (bands * columns)
            shape = [min(file.size(axis), most) if axis == "y" else file.size(axis) for axis in file.axes]
            source = ForeignCube(source.name, replace(file, shape=tuple(shape)))
            title += f", first {most} rows" if most < rows else ""
        stored = Cube(source, raw=True)
        taken = sorted(stored._frames_as_stored.taken()) if source.image.band_by_band else ()
        band = taken[len(taken) // 2] if taken else len(stored) // 2
        step, nm = thinning(stored.shape), stored.wavelengths_nm
        draw_plane(axes, stored[band, ::step, ::step], step, cmap="gray")
        axes.set_title(f"Band {band}, {title}" if nm is None else f"{nm[band]:g} nm, {title}")

    def _statistics(self, regions: Sequence[tuple[Window, np.ndarray]]) -> RegionSpectra:
        spans = [rows for (rows, _), _ in regions] or [slice(0, 1)]
        top, bottom = min(at.start for at in spans), max(at.stop for at in spans)
        indices, within = self.image.locate(range(len(self)), range(top, bottom))
        rows = slice(within.start, within.stop)
        return region_statistics(self.image, lambda: self._read(indices, rows), regions, rows.start)

    def _read(self, indices: Sequence[int], rows: slice) -> Iterator[Frame]:
        frames = self._reader.read(indices, rows)
        if self.raw:
            return (Frame(frame.header.replace(usable=True), frame.pixels) for frame in frames)
        return (frame for frame in frames if frame.header.usable)

    @cached_property
    def _frames_as_stored(self) -> StoredFrames:
        return StoredFrames(self.stored)

    @cached_property
    def _reader(self) -> "StoredFrames | CalibratedFrames | JoinedFrames":
        """The reader of the cube's frames.

        The compiler takes time to load, so it waits until calibrated values are asked for.
        """
        if self.raw:
            return self._frames_as_stored
        if self.stored is self and self.scan:
            from .joined import JoinedFrames

            return JoinedFrames(self.scan, self.at)
        from .calibrated import CalibratedFrames

        return CalibratedFrames(self.stored)


def as_cube(source: FrameSource) -> Cube:
    """The calibrated cube of any source of frames."""
    return source if isinstance(source, Cube) and not source.raw else Cube(as_stored(source))


def _picked(pixels: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    return pixels if len(places) == pixels.shape[axis] else pixels.take(places, axis)


def _split_index(key: Any, shape: tuple[int, ...]) -> tuple[list[np.ndarray], tuple[Any, ...]]:
    """Gives the rising places that a numpy index touches on each axis, and the index into just those."""
    np.broadcast_to(False, shape)[key]  # Raises numpy's own errors.
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        is_mask = np.ndim(part) > 0 and np.asarray(part).dtype == bool
        parts += np.nonzero(part) if is_mask else [part]
    places = [np.arange(size) for size in shape]
    indexing = [at for at, part in enumerate(parts) if not (part is None or np.asarray(part).dtype == bool)]
    axis = 0
    for at in indexing:
        if (part := parts[at]) is Ellipsis:
            axis += len(shape) - len(indexing) + 1
            continue
        wanted = places[axis][part if isinstance(part, slice) else np.asarray(part, np.intp)]
        places[axis], inverse = np.unique(wanted, return_inverse=True)
        parts[at] = np.s_[:: np.sign(part.step or 1)] if isinstance(part, slice) else inverse[()]
        axis += 1
    return places, tuple(parts)
