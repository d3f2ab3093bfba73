"""Runs the published methods' models."""

import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS, PublishedHyperparameters
from ..compute.buffers import FramePool, kernel_input
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .bands import Band, untransformed
from .classifiers import Classifier
from .contour import active_contour
from .gains import SLIGHT_GAIN_ERROR, GainCheckedProjection, LightReport
from .inference import Arrays, Prediction, best_class, familiar, to_probabilities
from .spectra import EXTRA_PLANES, ROUGHNESS, SQUARES, SpectrumSums, glare_limit, to_features

SCREEN_PLANES = NOVELTY_COMPONENTS + 1


class PublishedReader:
    """Collects the planes that tell unfamiliar spectra, then those of `SpectrumSums`."""

    def __init__(self, params: PublishedHyperparameters, arrays: Arrays, planes: np.ndarray) -> None:
        self._planes = planes
        self._screen = GainCheckedProjection(arrays, planes[:SCREEN_PLANES], SLIGHT_GAIN_ERROR)
        self._sums = SpectrumSums(
            arrays["band_weights"],
            planes[SCREEN_PLANES:],
            params.spectral_median,
            params.glare_peak_share > 0,
        )
        self._pool = FramePool(planes.shape[1:], len(arrays["mean_spectrum"]))

    @property
    def complete(self) -> bool:
        return self._sums.complete

    @property
    def light(self) -> LightReport:
        return self._screen.light

    def add(self, band: Band) -> None:
        self._screen.add(band)
        values = self._pool.take()
        in_halves(lambda rows: untransformed(band.values[rows], values[rows]), len(values), values.size)
        self._sums.add(band.position, values)

    def planes(self) -> np.ndarray:
        self._screen.planes()
        self._sums.finish()
        for wrong, right, spread in self._screen.corrections:
            self._sums.mend(untransformed(wrong), untransformed(right), spread)
        return self._planes


class PublishedPredictor:
    def __init__(self, params: PublishedHyperparameters, arrays: Arrays) -> None:
        self._params, self._arrays = params, arrays
        self._classifier = Classifier(params.classifier, arrays, params.neighbours)
        self.plane_count = SCREEN_PLANES + len(arrays["band_weights"]) + EXTRA_PLANES

    def prepare(self, pixels: int) -> None:
        # A trial map loads the libraries and kernels that this model alone needs.
        trial = np.random.default_rng(0).uniform(1, 2, (self.plane_count, 8, 8)).astype(np.float32)
        trial[:SCREEN_PLANES] = 0
        self.predict(trial, np.ones((8, 8), bool))
        self._classifier.prepare(pixels)

    def reader(self, shape: tuple[int, ...]) -> PublishedReader:
        return PublishedReader(self._params, self._arrays, np.zeros((self.plane_count, *shape), np.float32))

    def predict(self, planes: np.ndarray, seen: np.ndarray, doubts: list[str] | None = None) -> Prediction:
        params, arrays = self._params, self._arrays
        valid, features = seen.copy(), planes[SCREEN_PLANES:SQUARES]

        def screen_and_divide(rows: slice) -> None:
            valid[rows] &= familiar(planes[:SCREEN_PLANES, rows], arrays)
            to_features(planes[SCREEN_PLANES:, rows], arrays["moment_weights"], len(arrays["mean_spectrum"]))

        in_halves(screen_and_divide, len(valid), valid.size)
        if params.glare_peak_share:
            valid &= planes[ROUGHNESS] <= glare_limit(planes[ROUGHNESS][seen], params.glare_peak_share)
        means, scales = arrays["feature_means"], arrays["feature_scales"]
        # Pixels without features are given 0: far outside a lookup table, they would be scored the slow way.
        if "patch_filters" in arrays:
            spare = planes[: len(means)] if len(means) <= SCREEN_PLANES else None
            features = filter_patches(features, valid, arrays["patch_filters"], means, scales, spare)
        else:
            np.copyto(features, means[:, None, None], where=~valid)
            features -= means[:, None, None]
            features /= scales[:, None, None]
        probabilities = to_probabilities(self._classifier.scores(features), arrays)
        if not params.contour_px:
            return Prediction(probabilities, best_class(probabilities), valid)
        if len(probabilities) == 2:
            best = active_contour(probabilities[1], valid, params.contour_px).view(np.uint8)
        else:
            insides = [active_contour(plane, valid, params.contour_px) for plane in probabilities]
            best = best_class(probabilities + insides)
        return Prediction(probabilities, best, valid)


def filter_patches(
    planes: np.ndarray,
    valid: np.ndarray,
    filters: np.ndarray,
    means: np.ndarray | float = 0,
    scales: np.ndarray | float = 1,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Every 3x3 filter on every plane, standardised. The middle pixel stands in for one that is not valid."""
    count = len(filters) * len(planes)
    out = np.empty((count, *valid.shape), np.float32) if out is None else out
    standard = np.empty((2, count), np.float32)
    standard[0], standard[1] = means, 1 / scales
    inputs = kernel_input(planes), np.pad(valid, 1).view(np.uint8), kernel_input(filters), standard
    in_halves(lambda rows: _filter(*inputs, rows.start, rows.stop, out), len(valid), valid.size)
    return out


@compiled()
def _filter(
    planes: np.ndarray,
    valid: np.ndarray,
    filters: np.ndarray,
    standard: np.ndarray,
    first: int,
    end: int,
    out: np.ndarray,
) -> None:
    """Applies the 3x3 filters to the rows from `first` to `end`.

    `valid` has a rim of zeros. So have the three rows in hand, which take turns in `held`.
    """
    count, rows, columns = planes.shape
    held, size = np.zeros((3, columns + 2), np.float32), np.uint64(columns)
    one, two, zero = np.uint64(1), np.uint64(2), np.float32(0)
    for plane in range(count):
        for y in range(first - 2, end):
            top, middle, bottom = (y + 2) % 3, (y + 3) % 3, (y + 1) % 3
            for x in range(size if 0 <= y + 1 < rows else np.uint64(0)):
                held[bottom, x + one] = planes[plane, y + 1, x]
            for number in range(len(filters) if y >= first else 0):
                k, target = filters[number], number * count + plane
                a, b, c, d, e = k[0, 0], k[0, 1], k[0, 2], k[1, 0], k[1, 1]
                f, g, h, i = k[1, 2], k[2, 0], k[2, 1], k[2, 2]
                mean, gain = standard[0, target], standard[1, target]
                for x in range(size):
                    u, v = x + one, x + two
                    own = held[middle, u]
                    total = e * own - mean
                    total += a * _either(valid[y, x], held[top, x], own)
                    total += b * _either(valid[y, u], held[top, u], own)
                    total += c * _either(valid[y, v], held[top, v], own)
                    total += d * _either(valid[y + 1, x], held[middle, x], own)
                    total += f * _either(valid[y + 1, v], held[middle, v], own)
                    total += g * _either(valid[y + 2, x], held[bottom, x], own)
                    total += h * _either(valid[y + 2, u], held[bottom, u], own)
                    total += i * _either(valid[y + 2, v], held[bottom, v], own)
                    out[target, y, x] = _either(valid[y + 1, u], total * gain, zero)


@compiled()
def _either(valid: np.uint8, value: np.float32, otherwise: np.float32) -> np.float32:
    """Chooses a value by validity. With both values already read, the choice needs no branch."""
    return value if valid else otherwise
