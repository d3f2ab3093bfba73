"""Cubes whose frames are worked out from another cube's when they are read."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..protocols.data.image import ImageDescription
from ..protocols.frames import Frame
from .cube import Cube

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class DerivedFrames:
    """A source of calibrated frames that a function makes from those of `parent`."""

    references = None

    def __init__(
        self, parent: Cube, image: ImageDescription, frames: Callable[[], Iterator[Frame]], quantity: str
    ) -> None:
        self.parent, self.name, self.image, self.quantity = parent, parent.name, image, quantity
        self._frames = frames

    def frames(self) -> Iterator[Frame]:
        return self._frames()

    def band(self, index: int) -> np.ndarray:
        return Cube(self).band(index)

    def spectrum(self, x: int, y: int) -> np.ndarray:
        return Cube(self).spectrum(x, y)


class DerivedCube(Cube):
    """A cube that knows what its derived values are, such as absorbance."""

    def __init__(self, source: DerivedFrames) -> None:
        super().__init__(source)
        self._quantity = source.quantity

    @property
    def quantity(self) -> str:
        return self._quantity


def mapped(cube: Cube, function: Callable[[Frame], np.ndarray], quantity: str | None = None) -> Cube:
    """Gives each frame new pixels. With a `quantity`, they are no longer of the cube's mode."""

    def frames() -> Iterator[Frame]:
        return (Frame(frame.header, function(frame)) for frame in cube.frames() if frame.header.usable)

    image = cube.image.replace(mode=None) if quantity else cube.image
    return DerivedCube(DerivedFrames(cube, image, frames, quantity or cube.quantity))


def mixed(
    cube: Cube, weights: "dict[int, csr_array]", image: ImageDescription, quantity: str | None = None
) -> Cube:
    """Multiplies axes (0 for bands, 1 rows, 2 columns) by sparse matrices, which gives `image`.

    NaN spreads only to the values that it has a share in. Only frames that are still needed are held.
    """
    from scipy.sparse import csr_array, eye_array

    scanned = image.locate(0, 1)[0]
    across = weights[scanned] if scanned in weights else csr_array(eye_array(image.frame_count))
    sources = np.split(across.indices, across.indptr[1:-1])
    shares = np.split(across.data.astype(np.float32), across.indptr[1:-1])
    last_use = {int(source): index for index, own in enumerate(sources) for source in own}

    def within(pixels: np.ndarray) -> np.ndarray:
        pixels = weights[1 - scanned] @ pixels if 1 - scanned in weights else pixels
        return np.array((weights[2] @ pixels.T).T if 2 in weights else pixels, np.float32, order="C")

    def frames() -> Iterator[Frame]:
        held, index = dict[int, Frame](), 0
        for frame in cube.frames():
            at = frame.header.index
            if frame.header.usable and at in last_use:
                held[at] = Frame(frame.header, within(frame.pixels))
            while index < len(sources) and sources[index].max() <= at:
                if all(source in held for source in sources[index]):
                    parts = [held[source] for source in sources[index]]
                    pixels = sum(w * part.pixels for w, part in zip(shares[index], parts, strict=True))
                    band, nm = image.band_of(index), image.wavelengths_nm
                    wavelength = nm[band] if nm and band is not None else None
                    header = parts[0].header.replace(index=index, number=index, wavelength_nm=wavelength)
                    yield Frame(header, np.asarray(pixels))
                held = {source: kept for source, kept in held.items() if last_use[source] > index}
                index += 1
            if index == len(sources):
                return

    image = image.replace(mode=None) if quantity else image
    return DerivedCube(DerivedFrames(cube, image, frames, quantity or cube.quantity))
