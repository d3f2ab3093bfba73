"""How stored or streamed data is handed to the stages."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ..frames import Frame
from ..scan import ReferenceKind
from .image import ImageDescription

if TYPE_CHECKING:
    import numpy as np

# Where sensors of 10 to 16 bits clip, with their counts in the low or the high bits of a word.
FULL_SCALES = {(2**bits - 1) << shift for bits in (10, 12, 14, 15, 16) for shift in (0, 16 - bits)}
LEAST_CLIPPED_PIXELS = 2


def clipped_at(counts: "np.ndarray") -> float | None:
    """Gives the level at which a frame has clipped, if it has.

    Few files state their bit depth. A frame that stops dead at a usual full scale has clipped there.
    """
    import numpy as np

    top = np.fmax.reduce(counts, axis=None).item()
    usual = top == 255 if counts.dtype == "uint8" else top in FULL_SCALES
    return top if usual and np.count_nonzero(counts == top) >= LEAST_CLIPPED_PIXELS else None


@dataclass(frozen=True, slots=True)
class Dark:
    """A covered sensor reads `offset + rate * exposure_ms`; both are float32, a value for each pixel."""

    offset: "np.ndarray"
    rate: "np.ndarray"


class References(Protocol):
    """The references of one image, fetched for one frame at a time by that frame's index."""

    def dark(self, index: int) -> Dark | None: ...

    def white(self, index: int) -> Frame | None:
        """Gives the white reference as raw counts, with their own exposure in the header."""
        ...


@runtime_checkable
class FullReferences(References, Protocol):
    """References that may also hold a blank and a wavelength calibration."""

    def blank(self, index: int) -> Frame | None:
        """Gives raw counts of the view without its sample, with their own exposure in the header."""
        ...

    def wavelengths_nm(self) -> "np.ndarray | None":
        """The wavelength that falls on each pixel of a push-broom sensor."""
        ...


class KeptReferences:
    """Those kept with a scan, wherever `fetch` gets their frames from.

    A dark's two frames are its offset and rate. A white, a blank or a flat has the image's own bands, or one
    line; the flat is fluorescence's white. A wavelength reference's one frame holds each pixel's wavelength.
    """

    def __init__(
        self, image: ImageDescription, kinds: Container[str], fetch: Callable[[ReferenceKind, int], Frame]
    ) -> None:
        self._image = image
        self._kinds = kinds
        self._fetch = fetch
        self._fetch_once = cache(fetch)

    def dark(self, index: int) -> Dark | None:
        if "dark" not in self._kinds:
            return None
        return Dark(offset=self._fetch_once("dark", 0).pixels, rate=self._fetch_once("dark", 1).pixels)

    def white(self, index: int) -> Frame | None:
        return self._lit("flat" if "flat" in self._kinds else "white", index)

    def blank(self, index: int) -> Frame | None:
        return self._lit("blank", index)

    def wavelengths_nm(self) -> "np.ndarray | None":
        return self._fetch_once("wavelength", 0).pixels if "wavelength" in self._kinds else None

    def _lit(self, kind: ReferenceKind, index: int) -> Frame | None:
        if kind not in self._kinds:
            return None
        index = self._image.reference_index(index)
        # The first may serve every frame; to keep the others would hold a whole cube in memory.
        return self._fetch(kind, index) if index else self._fetch_once(kind, 0)


class FrameSource(Protocol):
    """One image on disk: a scan's acquisition, or another program's cube."""

    @property
    def name(self) -> str:
        """What to call it in a message."""
        ...

    @property
    def image(self) -> ImageDescription: ...

    @property
    def references(self) -> References | None: ...

    def frames(self) -> Iterator[Frame]:
        """The frames that exist, as stored, by index, one in memory at a time."""
        ...

    def band(self, index: int) -> "np.ndarray": ...

    def spectrum(self, x: int, y: int) -> "np.ndarray": ...
