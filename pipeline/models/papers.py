"""Runs a recipe of the papers' family."""

import cv2
import numpy as np

from ...protocols.recipes import NOVELTY_COMPONENTS, PaperRecipe
from ..buffers import FramePool
from .bands import Band, untransformed
from .classifiers import Classifier
from .contour import active_contour
from .glare import glare_limit
from .inference import Arrays, Prediction, best_class, familiar, to_probabilities
from .projection import Projection
from .spectra import EXTRA_PLANES, ROUGHNESS, SpectrumSums, to_features

SCREEN_PLANES = NOVELTY_COMPONENTS + 1


class PaperReader:
    """The planes that tell unfamiliar spectra, then those of `SpectrumSums`."""

    def __init__(self, recipe: PaperRecipe, arrays: Arrays, planes: np.ndarray) -> None:
        self._planes = planes
        self._screen = Projection(arrays["projection"], arrays["mean_spectrum"], planes[:SCREEN_PLANES])
        self._sums = SpectrumSums(
            arrays["band_weights"],
            planes[SCREEN_PLANES:],
            recipe.spectral_median,
            recipe.glare_peak_share > 0,
        )
        self._pool = FramePool(planes.shape[1:])

    @property
    def complete(self) -> bool:
        return self._sums.complete

    def add(self, band: Band) -> None:
        self._screen.add(band)
        self._sums.add(band.position, untransformed(band.values, self._pool.take()))

    def planes(self) -> np.ndarray:
        self._screen.planes()
        self._sums.finish()
        return self._planes


class PaperPredictor:
    def __init__(self, recipe: PaperRecipe, arrays: Arrays) -> None:
        self._recipe, self._arrays = recipe, arrays
        self._classifier = Classifier(recipe.classifier, arrays, recipe.neighbours)
        self.plane_count = SCREEN_PLANES + len(arrays["band_weights"]) + EXTRA_PLANES

    def prepare(self, pixels: int) -> None:
        # A trial map loads the libraries and kernels that this recipe alone needs.
        trial = np.random.default_rng(0).uniform(1, 2, (self.plane_count, 8, 8)).astype(np.float32)
        trial[:SCREEN_PLANES] = 0
        self.predict(trial, np.ones((8, 8), bool))
        self._classifier.prepare(pixels)

    def reader(self, shape: tuple[int, ...]) -> PaperReader:
        return PaperReader(self._recipe, self._arrays, np.zeros((self.plane_count, *shape), np.float32))

    def predict(self, planes: np.ndarray, seen: np.ndarray) -> Prediction:
        recipe, arrays = self._recipe, self._arrays
        valid = seen & familiar(planes[:SCREEN_PLANES], arrays)
        if recipe.glare_peak_share:
            valid &= planes[ROUGHNESS] <= glare_limit(planes[ROUGHNESS][seen], recipe.glare_peak_share)
        features = to_features(planes[SCREEN_PLANES:], arrays["moment_weights"], len(arrays["mean_spectrum"]))
        np.copyto(features, 0, where=~valid)
        if "patch_filters" in arrays:
            features = filter_patches(features, valid, arrays["patch_filters"])
        features -= arrays["feature_means"][:, None, None]
        features /= arrays["feature_scales"][:, None, None]
        # Pixels without features would lie far outside a lookup table, and be scored the slow way.
        np.copyto(features, 0, where=~valid)
        probabilities = to_probabilities(self._classifier.scores(features), arrays)
        if not recipe.contour_px:
            return Prediction(probabilities, best_class(probabilities), valid)
        if len(probabilities) == 2:
            best = active_contour(probabilities[1], valid, recipe.contour_px).view(np.uint8)
        else:
            insides = [active_contour(plane, valid, recipe.contour_px) for plane in probabilities]
            best = best_class(probabilities + insides)
        return Prediction(probabilities, best, valid)


def filter_patches(planes: np.ndarray, valid: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Every 3x3 filter on every plane. The planes are 0 where not valid; the middle pixel stands in there."""
    out = np.empty((len(filters), *planes.shape), np.float32)
    for number, kernel in enumerate(filters):
        present = cv2.filter2D(valid.view(np.uint8), cv2.CV_32F, kernel, borderType=cv2.BORDER_CONSTANT)
        missing = np.subtract(kernel.sum(), present, out=present)
        for plane, result in zip(planes, out[number], strict=True):
            cv2.filter2D(plane, -1, kernel, dst=result, borderType=cv2.BORDER_CONSTANT)
            cv2.accumulateProduct(plane, missing, result)
    return out.reshape(-1, *valid.shape)
