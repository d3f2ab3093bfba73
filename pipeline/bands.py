"""Turns registered frames into a model's bands: transformed, and with their short gaps bridged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

from ..protocols.errors import BandloomError
from ..protocols.frames import Frame
from ..protocols.model import Preprocessing
from .buffers import FramePool, kernel_input

# Of the typical level. Keeps the logarithm of dark, noisy pixels within bounds.
LOG_FLOOR = 0.02
# A bridged value costs 1, 2 or 4, by how far away its evidence is. A pixel may spend this much a band.
GAP_ALLOWANCE = 0.6
# Evidence is near within this fraction of the field's width, since glare and motion scale with the field.
NEAR_PER_FIELD = 80


@dataclass(frozen=True, slots=True)
class Band:
    position: int
    """In the model's order."""
    values: np.ndarray
    """Float32, finite everywhere."""
    sources: tuple[tuple[int, float], ...]
    """The positions that the values were measured at, each with its share: others, if this one was lost."""


class BandStream:
    """One image's frames in, each of the model's bands out once."""

    def __init__(self, indices: Sequence[int], shape: tuple[int, int], preprocessing: Preprocessing) -> None:
        self._positions = {index: position for position, index in enumerate(indices)}
        self._preprocessing = preprocessing
        self._gap_cost = np.zeros(shape, np.uint16)
        self._pool = FramePool(shape)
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
        band = Band(position, self._bridged(frame.pixels), ((position, 1.0),))
        stand_ins = self._stand_ins(band)
        self._previous = band
        return [*stand_ins, band]

    def finish(self) -> list[Band]:
        return self._stand_ins(None)

    def seen_enough(self, where: tuple[slice, slice] = (slice(None), slice(None))) -> np.ndarray:
        """The pixels whose gaps so far are short enough to trust."""
        return self._gap_cost[where] <= int(GAP_ALLOWANCE * (len(self._arrived) - len(self.lost)))

    def shortfall(self) -> str | None:
        """After `finish`: why the bands given do not make a whole spectrum, if they do not."""
        needed = len(self._positions)
        if len(self._arrived) < needed:
            return f"only {len(self._arrived)} of the {needed} bands needed were taken"
        if self._waiting or len(self.lost) > tolerated_losses(needed):
            return (
                f"{len(self.lost)} of the {needed} bands needed are blank or could not be aligned, "
                "which is too many, or too many in a row, to bridge"
            )
        return None

    def _bridged(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape != self._gap_cost.shape:
            raise BandloomError(f"A frame of {pixels.shape} came for an image of {self._gap_cost.shape}.")
        pixels, values = kernel_input(pixels), self._pool.take()
        row_gaps = np.empty(len(pixels), np.int32)
        gain = np.float32(1 / self._preprocessing.level)
        _transform(pixels, gain, self._preprocessing.transform == "log", values, row_gaps)
        if row_gaps.any():
            previous = np.zeros_like(values) if self._previous is None else self._previous.values
            changes = values[::16, ::16] - previous[::16, ::16]
            changes = changes[np.isfinite(changes)]
            usual_change = float(changes.mean()) if changes.size else 0.0
            _fill_gaps(pixels, previous, usual_change, row_gaps, values, self._gap_cost)
        return values

    def _stand_ins(self, following: Band | None) -> list[Band]:
        """Interpolates the lost bands that lie near enough to the measured ones around them."""
        bands = []
        for position in list(self._waiting):
            around = [band for band in (self._previous, following) if band is not None]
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


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _transform(
    pixels: np.ndarray, gain: np.float32, logarithm: bool, out: np.ndarray, row_gaps: np.ndarray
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
        gaps = np.int32(0)
        for x in range(source.size):
            gaps = np.int32(gaps + (target[x] != target[x]))
        row_gaps[y] = gaps


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _fill_gaps(
    pixels: np.ndarray,
    previous: np.ndarray,
    usual_change: float,
    row_gaps: np.ndarray,
    values: np.ndarray,
    cost: np.ndarray,
) -> None:
    """A missing pixel changes from the last band as its nearest measured neighbours did."""
    rows, columns = pixels.shape
    near = max(2, max(rows, columns) // NEAR_PER_FIELD)
    for y in range(rows):
        if row_gaps[y] == 0:
            continue
        for x in range(columns):
            if values[y, x] == values[y, x]:
                continue
            change, found, step = 0.0, 0, 0
            while found == 0 and step <= near:
                step = max(1, 2 * step)
                for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                    v, u = y + dy * step, x + dx * step
                    if 0 <= v < rows and 0 <= u < columns and pixels[v, u] - pixels[v, u] == 0:
                        change += values[v, u] - previous[v, u]
                        found += 1
            values[y, x] = previous[y, x] + (change / found if found else usual_change)
            cost[y, x] += 4 if found == 0 else 1 if step <= near else 2
