"""Linear features of each pixel's spectrum, summed up as the bands arrive."""

import numba
import numpy as np

from .bands import Band

# The planes pass through the processor once for this many bands.
BATCH = 8
CHUNK = 512


class Projection:
    """Gives `weights @ (spectrum - mean)` and, as a last plane, that difference's squared length."""

    def __init__(self, weights: np.ndarray, mean: np.ndarray, planes: np.ndarray) -> None:
        """Sums into `planes`: contiguous zeros, one plane more than there are rows of weights."""
        self._weights, self._mean = weights, mean
        self._planes = planes
        self._batch: list[Band] = []
        self._remaining = len(mean)

    @property
    def complete(self) -> bool:
        return self._remaining == 0

    def add(self, band: Band) -> None:
        """Ignores bands beyond those that the weights cover."""
        if band.position < len(self._mean):
            self._batch.append(band)
            self._remaining -= 1
            if len(self._batch) == BATCH:
                self._flush()

    def planes(self) -> np.ndarray:
        if self._batch:
            self._flush()
        return self._planes

    def _flush(self) -> None:
        bands, self._batch = self._batch, []
        weights = np.zeros((len(self._weights), BATCH), np.float32)
        weights[:, : len(bands)] = self._weights[:, [band.position for band in bands]]
        means = np.array([self._mean_of(band) for band in bands], np.float32)
        values = tuple(bands[min(slot, len(bands) - 1)].values.reshape(-1) for slot in range(BATCH))
        _accumulate(values, means, weights, self._planes.reshape(len(self._planes), -1))

    def _mean_of(self, band: Band) -> float:
        # What a stand-in takes from its sources is their departure from the mean, not their level.
        last = len(self._mean) - 1
        return sum(share * float(self._mean[min(source, last)]) for source, share in band.sources)


@numba.njit(cache=True, nogil=True)
def _accumulate(
    values: tuple[np.ndarray, ...], means: np.ndarray, weights: np.ndarray, planes: np.ndarray
) -> None:
    centred = np.zeros((BATCH, CHUNK), np.float32)
    for start in range(0, planes.shape[1], CHUNK):
        energy = planes[len(weights), start : start + CHUNK]
        for slot in range(len(means)):
            source, target, mean = values[slot][start : start + CHUNK], centred[slot], means[slot]
            for i in range(energy.size):
                difference = source[i] - mean
                target[i] = difference
                energy[i] += difference * difference
        for plane in range(len(weights)):
            out, w = planes[plane, start : start + CHUNK], weights[plane]
            w0, w1, w2, w3, w4, w5, w6, w7 = w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]
            for i in range(out.size):
                first = w0 * centred[0, i] + w1 * centred[1, i] + w2 * centred[2, i] + w3 * centred[3, i]
                second = w4 * centred[4, i] + w5 * centred[5, i] + w6 * centred[6, i] + w7 * centred[7, i]
                out[i] += first + second
