"""Sums the published methods' spectral features as the bands arrive, and tells glare by its roughness."""

import math
from collections.abc import Callable

import numpy as np

from ..compute.buffers import FramePool
from ..compute.kernels import compiled
from .bands import Band
from .inference import row_chunks
from .projection import Projection

# The planes that follow the weighted sums.
SQUARES, TOTAL, ROUGHNESS = -3, -2, -1
EXTRA_PLANES = 3
LEAST_TOTAL = 1e-6

SAMPLE_PIXELS = 20_000


class SpectrumSums:
    """Weighted sums of the bands, after a median of three if asked; and the spectrum's moments.

    The median commutes with division by the total, so that can wait for the end. Roughness is the standard
    deviation of the first differences. Where either is asked for, bands must come in order.
    """

    def __init__(self, weights: np.ndarray, planes: np.ndarray, median: bool, roughness: bool) -> None:
        self._planes, self._weights, self._count = planes, weights, weights.shape[1]
        self._projection = Projection(weights, np.zeros(self._count, np.float32), planes[:TOTAL], 1 + median)
        self._median, self._roughness = median, roughness
        self._pool = FramePool(planes.shape[1:], self._count - 2)
        self._recent: list[np.ndarray] = []
        self._first: np.ndarray | None = None

    @property
    def complete(self) -> bool:
        return self._projection.complete

    def add(self, position: int, values: np.ndarray) -> None:
        last = position == self._count - 1
        self._planes[TOTAL] += values
        if self._roughness:
            self._add_step(values, last)
        if self._median and len(self._recent) == 2:
            median = self._pool.take()
            _median(*(each.reshape(-1) for each in (*self._recent, values, median)))
            self._project(position - 1, median)
        if not self._median or position == 0 or last:
            self._project(position, values)
        self._recent = [*self._recent[-1:], values]

    def finish(self) -> None:
        self._projection.planes()

    def mend(self, wrong: np.ndarray, right: np.ndarray, spread: Callable[[np.ndarray], np.ndarray]) -> None:
        """Changes each pixel's sums as those of its cell change. `spread` takes cells to pixels."""
        before, after = (
            sums_of(each.reshape(len(each), -1).T, self._weights, self._median).reshape(-1, *each.shape[1:])
            for each in (wrong, right)
        )
        ratios = np.maximum(np.abs(after[SQUARES:]), LEAST_TOTAL) / np.maximum(
            np.abs(before[SQUARES:]), LEAST_TOTAL
        )
        shares = [each[:SQUARES] / np.maximum(each[TOTAL], LEAST_TOTAL) for each in (before, after)]
        for plane, excess in zip(self._planes[:SQUARES], shares[0] - shares[1], strict=True):
            plane -= spread(excess) * self._planes[TOTAL]
            plane *= spread(ratios[TOTAL])
        for plane, ratio in zip(self._planes[SQUARES:], ratios, strict=True):
            plane *= spread(ratio)

    def _project(self, position: int, values: np.ndarray) -> None:
        self._projection.add(Band(position, values, ((position, 1.0),)))

    def _add_step(self, values: np.ndarray, last: bool) -> None:
        plane = self._planes[ROUGHNESS]
        if self._first is None:
            self._first = values
            return
        _add_squared_step(self._recent[-1].reshape(-1), values.reshape(-1), plane.reshape(-1))
        if last:
            steps = self._count - 1
            plane[:] = np.sqrt(np.maximum(plane / steps - np.square((values - self._first) / steps), 0))


def to_features(planes: np.ndarray, moment_weights: np.ndarray, bands: int) -> np.ndarray:
    """Turns the sums into features, in place.

    Each is its sum divided by the total, plus its share of the total and of the standard deviation.
    """
    features, total = planes[:SQUARES], planes[TOTAL]
    for rows in row_chunks(total.shape):
        features[:, rows] /= np.maximum(total[rows], np.float32(LEAST_TOTAL))
    for feature, (of_total, of_deviation) in zip(features, moment_weights, strict=True):
        if of_total:
            feature += of_total * total
        if of_deviation:
            variance = planes[SQUARES] / bands - np.square(total / bands)
            feature += of_deviation * np.sqrt(np.maximum(variance, 0))
    return features


def sums_of(spectra: np.ndarray, weights: np.ndarray, median: bool = False) -> np.ndarray:
    """The planes of spectra that are all at hand, one a row."""
    planes = np.zeros((len(weights) + EXTRA_PLANES, 1, len(spectra)), np.float32)
    sums = SpectrumSums(weights.astype(np.float32), planes, median, roughness=True)
    for position, values in enumerate(np.array(spectra.T, np.float32, order="C")):
        sums.add(position, values[None])
    sums.finish()
    return planes[:, 0]


@compiled()
def _median(a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.size):
        out[i] = max(min(a[i], b[i]), min(max(a[i], b[i]), c[i]))


@compiled()
def _add_squared_step(before: np.ndarray, after: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.size):
        step = after[i] - before[i]
        out[i] += step * step


def glare_limit(roughness: np.ndarray, peak_share: float) -> float:
    """Where the log-logistic fitted to these values has fallen to `peak_share` of its peak."""
    from scipy.optimize import brentq
    from scipy.stats import logistic

    sample = roughness[:: roughness.size // SAMPLE_PIXELS + 1].astype(float)
    logs = np.log(sample[sample > 0])
    if logs.size < 2 or np.ptp(logs) < 1e-5:
        return math.inf
    centre, width = logistic.fit(logs)
    if width >= 1:
        return math.inf  # The curve has no peak.

    def log_density(log_value: float) -> float:
        return float(logistic.logpdf(log_value, centre, width)) - log_value

    peak = centre + width * math.log((1 - width) / (1 + width))
    wanted = log_density(peak) + math.log(peak_share)
    return math.exp(np.asarray(brentq(lambda at: log_density(at) - wanted, peak, peak + 1000)).item())
