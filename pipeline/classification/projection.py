"""Linear features of each pixel's spectrum, summed up as the bands arrive."""

import numpy as np

from ..compute.buffers import kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from ..compute.simd import LANES, batch_adder
from .bands import Band

# The planes pass through the processor once for this many bands.
BATCH = 8


class Projection:
    """Gives `weights @ (spectrum - mean)` and, as a last plane, that difference's squared length."""

    def __init__(self, weights: np.ndarray, mean: np.ndarray, planes: np.ndarray, late: int = 1) -> None:
        """Sums into `planes`: contiguous zeros, one plane more than there are rows of weights.

        `late` bands come with the last frame. All others are summed before it, so the map need not wait.
        """
        self._weights, self._mean = weights, mean
        self._planes, self._late = planes, late
        self._batch: list[Band] = []
        self._remaining = len(mean)

    @property
    def complete(self) -> bool:
        return self._remaining == 0

    def add(self, band: Band) -> None:
        """Adds a band to the sums, unless it lies beyond those that the weights cover."""
        if band.position < len(self._mean):
            self._batch.append(band)
            self._remaining -= 1
            if len(self._batch) == BATCH or self._remaining == self._late:
                self._flush()

    def planes(self) -> np.ndarray:
        if self._batch:
            self._flush()
        return self._planes

    def _flush(self) -> None:
        bands, self._batch = self._batch, []
        # Only two sizes of batch are compiled. The last row weighs the squares.
        size, count = (1 if len(bands) == 1 else BATCH), len(bands)
        weights, means = np.zeros((len(self._planes), size), np.float32), np.zeros(size, np.float32)
        weights[:-1, :count], weights[-1, :count] = self._weights[:, [band.position for band in bands]], 1
        means[:count] = [self._mean_of(band) for band in bands]
        values = tuple(kernel_input(bands[min(slot, count - 1)].values).reshape(-1) for slot in range(size))
        planes = self._planes.reshape(len(self._planes), -1)
        pixels = planes.shape[1]
        in_halves(
            lambda part: _accumulate(values, means, weights, planes, part.start, part.stop), pixels, pixels
        )

    def _mean_of(self, band: Band) -> float:
        # What a stand-in takes from its sources is their departure from the mean, not their level.
        last = len(self._mean) - 1
        return sum(share * float(self._mean[min(source, last)]) for source, share in band.sources)


_add_lanes, _add_pixel = batch_adder(LANES), batch_adder(1)


@compiled()
def _accumulate(
    values: tuple[np.ndarray, ...],
    means: np.ndarray,
    weights: np.ndarray,
    planes: np.ndarray,
    first: int,
    end: int,
) -> None:
    whole = end - (end - first) % LANES
    for start in range(first, whole, LANES):
        _add_lanes(values, means, weights, planes, start)
    for start in range(whole, end):
        _add_pixel(values, means, weights, planes, start)
