"""Turns registered frames, or strips of lines, into a model's bands: transformed, with short gaps imputed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.errors import BandloomError
from ...protocols.frames import Frame
from ...protocols.models.model import Preprocessing
from ..compute.buffers import FramePool, kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .imputation import SPAN, Imputer

# Of the typical level. Keeps the logarithm of dark, noisy pixels within bounds.
LOG_FLOOR = 0.02
STRIP_VALUES = 2**24


@dataclass(frozen=True, slots=True)
class Band:
    position: int
    """In the model's order."""
    values: np.ndarray
    """Float32, finite everywhere."""
    sources: tuple[tuple[int, float], ...]
    """The positions that the values were measured at, each with its share: others, if this one was lost."""


class BandStream:
    """Takes one image's frames, and gives each of the model's bands once."""

    def __init__(self, indices: Sequence[int], shape: tuple[int, ...], preprocessing: Preprocessing) -> None:
        self._positions = {index: position for position, index in enumerate(indices)}
        self._preprocessing = preprocessing
        self._shape, self._imputer = tuple(shape), Imputer(shape)
        self._pool = FramePool(shape, len(indices))
        self._previous: Band | None = None
        self._arrived: set[int] = set()
        self._waiting: list[int] = []
        self._reach = max(2, len(indices) // 25)
        self.lost: list[int] = []
        """Positions whose frames were unusable."""

    def push(self, frame: Frame) -> list[Band]:
        position = self._positions.get(frame.header.index)
        if position is None:
            return []
        if position in self._arrived:
            raise BandloomError(f"Band {frame.header.index} came twice: start the stages again to retake it.")
        self._arrived.add(position)
        if not frame.header.usable:
            self.lost.append(position)
            self._waiting.append(position)
            return []
        previous = self._previous
        band = self.band(position, frame.pixels)
        return [*self._stand_ins(previous, band), band]

    def band(self, position: int, pixels: np.ndarray) -> Band:
        """Takes the next usable band."""
        self._arrived.add(position)
        self._previous = Band(position, self._imputed(pixels), ((position, 1.0),))
        return self._previous

    def finish(self) -> list[Band]:
        stand_ins = self._stand_ins(self._previous, None)
        self._previous = None
        return stand_ins

    def seen_enough(self, where: tuple[slice, slice] = (slice(None), slice(None))) -> np.ndarray:
        """The pixels whose gaps so far are short enough to trust."""
        return self._imputer.seen_enough(len(self._arrived) - len(self.lost), where)

    def sparsely_observed(self) -> np.ndarray:
        """The pixels that were measured in enough bands to confirm what their neighbours show."""
        return self._imputer.sparsely_observed(len(self._arrived) - len(self.lost))

    def shortfall(self) -> str | None:
        """Says, after `finish`, why the bands given do not make a whole spectrum, if they do not."""
        needed = len(self._positions)
        if len(self._arrived) < needed:
            return f"only {len(self._arrived)} of the {needed} bands needed were taken"
        if self._waiting or len(self.lost) > tolerated_losses(needed):
            return (
                f"{len(self.lost)} of the {needed} bands needed are blank or could not be aligned, "
                "which is too many, or too many in a row, to bridge"
            )
        return None

    def _imputed(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape != self._shape:
            raise BandloomError(f"A frame of {pixels.shape} came for an image of {self._shape}.")
        pixels, values = kernel_input(pixels), self._pool.take()
        gain = np.float32(1 / self._preprocessing.level)
        logarithm, spans = self._preprocessing.transform == "log", self._imputer.spans
        in_halves(
            lambda rows: _transform(pixels[rows], gain, logarithm, values[rows], spans[rows]),
            len(values),
            values.size,
        )
        self._imputer.impute(values, None if self._previous is None else self._previous.values)
        return values

    def _stand_ins(self, previous: Band | None, following: Band | None) -> list[Band]:
        """Interpolates the lost bands that lie near enough to the measured ones around them."""
        bands = []
        for position in list(self._waiting):
            around = [band for band in (previous, following) if band is not None]
            distances = [abs(band.position - position) for band in around]
            if not around or min(distances) > self._reach:
                continue
            total = sum(1 / distance for distance in distances)
            shares = [(band, 1 / distance / total) for band, distance in zip(around, distances, strict=True)]
            values = np.asarray(sum(band.values * share for band, share in shares))
            bands.append(Band(position, values, tuple((band.position, share) for band, share in shares)))
            self._waiting.remove(position)
        return bands


def tolerated_losses(bands: int) -> int:
    return (bands + 2) // 10


@compiled(error_model="numpy")
def _transform(
    pixels: np.ndarray, gain: np.float32, logarithm: bool, out: np.ndarray, gaps: np.ndarray
) -> None:
    f = np.float32
    for y in range(pixels.shape[0]):
        source, target = pixels[y], out[y]
        if logarithm:
            for x in range(source.size):
                value = source[x] * gain
                # The library's logarithm does not vectorise: split off the exponent, and sum a series.
                bits = np.float32((value if value > 0 else f(0)) + f(LOG_FLOOR)).view(np.int32)
                exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
                mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
                s = (mantissa - f(1)) / (mantissa + f(1))
                series = s * (f(2) + s * s * (f(2 / 3) + s * s * f(0.41)))
                target[x] = series + f(exponent) * f(0.6931471805599453) + (value - value)
        else:
            for x in range(source.size):
                value = source[x] * gain
                target[x] = value + (value - value)
        for span in range(source.size // SPAN):
            found, start = np.int32(0), np.uint64(span * SPAN)
            for i in range(np.uint64(SPAN)):
                found = np.int32(found | (target[start + i] != target[start + i]))
            gaps[y, span] = found
        if source.size % SPAN:
            gaps[y, -1] = np.isnan(target[source.size // SPAN * SPAN :].sum())


def untransformed(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Undoes the logarithm: values in units of the typical level."""
    out = np.exp(values, out=out)
    out -= np.float32(LOG_FLOOR)
    return out


@dataclass(frozen=True, slots=True)
class Strip:
    top: int
    stream: BandStream
    bands: Iterator[Band]
    """To be used up before the next line is pushed."""


class Strips:
    """Gathers a line scan's lines into strips.

    A line that is unusable, or skipped, is missing in every band.
    """

    def __init__(self, image: ImageDescription, indices: Sequence[int], preprocessing: Preprocessing) -> None:
        self._image, self._indices, self._preprocessing = image, np.array(indices), preprocessing
        _, self._rows, columns = image.shape
        self.height = max(1, min(self._rows // 10, STRIP_VALUES // (len(indices) * columns)))
        self._values = np.empty((len(indices), self.height, columns), np.float32)
        self._next, self._arrived = 0, 0

    def push(self, frame: Frame) -> Iterator[Strip]:
        index = frame.header.index
        if not self._next <= index < self._rows:
            raise BandloomError(f"Line {index} came twice or out of turn: start the stages again.")
        if frame.pixels.shape != self._image.frame_shape:
            raise BandloomError(f"A line of {frame.pixels.shape} came for {self._image.frame_shape}.")
        self._arrived += 1
        while self._next <= index:
            row, usable = self._next % self.height, self._next == index and frame.header.usable
            self._values[:, row] = frame.pixels[self._indices] if usable else np.nan
            self._next += 1
            if row + 1 == self.height or self._next == self._rows:
                values = self._values[:, : row + 1]
                stream = BandStream(range(len(values)), values.shape[1:], self._preprocessing)
                yield Strip(self._next - row - 1, stream, map(stream.band, range(len(values)), values))

    def shortfall(self) -> str | None:
        return (
            f"only {self._arrived} of its {self._rows} lines were taken" if self._next < self._rows else None
        )
