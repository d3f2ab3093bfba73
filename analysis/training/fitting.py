"""Fits one partial model's arrays to labelled pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ...pipeline.classification.classifiers import Classifier, kernel_values
from ...pipeline.classification.illumination import USUAL_GAIN_ERROR
from ...pipeline.classification.inference import familiar, novelty_measures, read
from ...pipeline.classification.projection import Projection
from ...pipeline.classification.smoothed import FEATURES, EdgeSmoother, class_levels, smooth_features
from ...protocols.models.hyperparameters import MAX_FEATURES, NOVELTY_COMPONENTS, Hyperparameters
from .patches import Patch, PixelSample

GUIDE_FEATURES = 4
CENTRES_PER_FEATURE = 24
# Times gamma: a wide kernel's values differ less, and need less of a ridge.
KERNEL_RIDGE = 5e-6
# Of the spectra's mean variance. Keeps a projection off directions too faint to repeat in another scan.
SHRINKAGE = 1e-3
# Of the classes' span. At a half, a class on the far side would have crossed the boundary.
MEDIAN_MARGIN = 0.375


@dataclass(frozen=True, slots=True)
class Features:
    """A patch's smoothed feature planes."""

    planes: np.ndarray
    valid: np.ndarray
    smoother: EdgeSmoother


class Projected:
    """Fits a projection of the first `bands` bands on `pixels`, and applies it to every patch."""

    def __init__(
        self, patches: Sequence[Patch], pixels: PixelSample, bands: int, params: Hyperparameters
    ) -> None:
        self._pixels = pixels
        mean, projection = _fit_projection(pixels, bands, params)
        self._planes = [_project(patch.bands, projection, mean) for patch in patches]
        self._arrays = {
            "mean_spectrum": mean,
            "projection": projection,
            "novelty_limits": _novelty_limits(self._at_pixels(self._planes), bands),
            "usual_variation": _usual_variation(pixels, bands),
            "edge_weights": _edge_weights(pixels.steps[:, :bands] @ projection[NOVELTY_COMPONENTS:].T),
        }
        self._valid = [
            patch.seen[bands] & familiar(planes, self._arrays)
            for patch, planes in zip(patches, self._planes, strict=True)
        ]

    def fit(self, params: Hyperparameters) -> tuple[dict[str, np.ndarray], list[Features]]:
        """Fits all the partial model's arrays but its calibration, and gives each patch's features."""
        features = []
        for planes, valid in zip(self._planes, self._valid, strict=True):
            smoothed = planes[FEATURES].copy()
            features.append(Features(smoothed, valid, smooth_features(smoothed, valid, params, self._arrays)))
        # Pixels that the screen rejected have no features; they keep their unsmoothed ones here.
        kept = self._at_pixels([valid[None] for valid in self._valid])
        samples = np.where(
            kept, self._at_pixels([each.planes for each in features]), self._at_pixels(self._planes)[FEATURES]
        )
        fit = _fit_rbf if params.classifier == "rbf" else _fit_linear
        arrays = self._arrays | fit(samples.T, self._pixels, params)
        arrays |= _median_limits(samples.T, self._pixels, arrays["projection"])
        if params.levelled:
            scores = Classifier(params.classifier, arrays).scores(samples)
            arrays["class_levels"] = class_levels(scores, self._pixels.target)
        return arrays, features

    def _at_pixels(self, planes: Sequence[np.ndarray]) -> np.ndarray:
        pixels = self._pixels
        parts = [
            own.reshape(len(own), -1)[:, pixels.place[pixels.patch == n]] for n, own in enumerate(planes)
        ]
        return np.concatenate(parts, axis=1)


def _project(bands: np.ndarray, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
    projection = Projection(weights, mean, np.zeros((len(weights) + 1, *bands.shape[1:]), np.float32))
    return read(projection, bands[: len(mean)])


def fit_screen(pixels: PixelSample, spectra: np.ndarray) -> dict[str, np.ndarray]:
    """Fits the arrays that tell unfamiliar spectra and errors of gain.

    `spectra` are the pixels', as columns.
    """
    mean, novelty = (each.astype(np.float32) for each in _leading_components(pixels, len(spectra)))
    limits = _novelty_limits(_project(np.ascontiguousarray(spectra), novelty, mean), len(spectra))
    usual = _usual_variation(pixels, len(spectra))
    return {"mean_spectrum": mean, "projection": novelty, "novelty_limits": limits, "usual_variation": usual}


def _between_classes(pixels: PixelSample, bands: int) -> np.ndarray:
    centred = pixels.means[:, :bands] - pixels.means[:, :bands].mean(axis=0)
    return centred.T @ centred / len(centred)


def _principal_components(pixels: PixelSample, bands: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the `count` largest variances of the spectra, rising, and their components as columns."""
    total = pixels.within_classes[:bands, :bands] + _between_classes(pixels, bands)
    return scipy.linalg.eigh(total, subset_by_index=(max(0, bands - count), bands - 1))


def _leading_components(pixels: PixelSample, bands: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the mean spectrum, and the novelty components."""
    novelty = np.zeros((NOVELTY_COMPONENTS, bands))
    novelty[:bands] = _principal_components(pixels, bands, NOVELTY_COMPONENTS)[1].T[::-1]
    return pixels.means[:, :bands].mean(axis=0), novelty


def _fit_projection(
    pixels: PixelSample, bands: int, params: Hyperparameters
) -> tuple[np.ndarray, np.ndarray]:
    """Fits the mean spectrum; and the novelty components above the features, one a row."""
    mean, novelty = _leading_components(pixels, bands)
    within, between = pixels.within_classes[:bands, :bands], _between_classes(pixels, bands)

    # Brightness adds the same to every band's logarithm: weights that sum to zero cannot see it.
    blind = not params.keep_brightness and bands > 1
    basis = scipy.linalg.null_space(np.ones((1, bands))) if blind else np.eye(bands)
    if params.projection == "discriminant":
        signal, noise, count = between, within, len(pixels.means) - 1
    else:
        signal, noise, count = within + between, pixels.between_neighbours[:bands, :bands], bands
    # A scan's pixels share their errors of gain, so their scatter shows none.
    noise = noise + params.gain_noise**2 * np.eye(bands)
    signal, noise = basis.T @ signal @ basis, basis.T @ noise @ basis
    ratios, directions = scipy.linalg.eigh(signal, shrunk(noise))
    if params.projection == "principal":
        # A component that is mostly noise should count for little in a distance.
        signal_share = np.abs(ratios) / (np.abs(ratios) + 1)
        variances = np.abs(ratios) * signal_share
        directions *= np.sqrt(signal_share / (variances + 1e-4 * variances.max() + 1e-12) ** params.whitening)
    features = (basis @ directions).T[::-1][: min(count, params.max_features)]
    return mean.astype(np.float32), np.vstack([novelty, features]).astype(np.float32)


def shrunk(covariance: np.ndarray) -> np.ndarray:
    size = len(covariance)
    return covariance + (SHRINKAGE * np.trace(covariance) / size + 1e-9) * np.eye(size)


def _novelty_limits(planes: np.ndarray, bands: int) -> np.ndarray:
    """Gives the limits of each novelty measure.

    They are wide enough for the next subject, whose spectra lie somewhat outside those seen.
    """
    low, high = np.percentile(novelty_measures(planes), [0.5, 99.5], axis=1)
    # No limit is tighter than 3 % of the typical level in every band.
    least = 0.03 * np.sqrt(bands)
    margin = 0.75 * (high - low) + least
    limits = np.column_stack([low - margin, high + margin])
    limits[-1] = np.finfo(np.float32).min, (2 * np.sqrt(max(high[-1], 0)) + least) ** 2
    return limits.astype(np.float32)


def _usual_variation(pixels: PixelSample, bands: int) -> np.ndarray:
    """The spectra's components, each scaled by the root of the share of it that is not an error of gain."""
    variances, components = _principal_components(pixels, bands, MAX_FEATURES)
    variances = np.maximum(variances, 0)
    return (components * np.sqrt(variances / (variances + USUAL_GAIN_ERROR**2))).T.astype(np.float32, "C")


def _median_limits(
    features: np.ndarray, pixels: PixelSample, projection: np.ndarray
) -> dict[str, np.ndarray]:
    """The axis that tells each class from the rest, and where along it an image's median may lie."""
    means, gains = pixels.class_means(features), USUAL_GAIN_ERROR * projection[NOVELTY_COMPONENTS:]
    within = shrunk(pixels.scatter(features - means[pixels.target]) + gains @ gains.T)
    axes = np.linalg.solve(within, (means - means.mean(axis=0)).T).T
    places, deviations = axes @ means.T, np.sqrt(np.einsum("ij,jk,ik->i", axes, within, axes))
    margin = np.maximum(MEDIAN_MARGIN * np.ptp(places, axis=1), 2 * deviations)
    limits = np.column_stack([places.min(axis=1) - margin, places.max(axis=1) + margin])
    return {"median_axes": axes.astype(np.float32, "C"), "median_limits": limits.astype(np.float32)}


def _edge_weights(steps: np.ndarray) -> np.ndarray:
    """Gives the features' weights in finding edges.

    A step counts as an edge where it is well above the usual one between neighbours.
    """
    usual = np.percentile(np.square(steps[:, :GUIDE_FEATURES]).sum(axis=1), 75)
    weights = np.zeros(steps.shape[1], np.float32)
    weights[:GUIDE_FEATURES] = 1 / (2.5 * usual + 1e-6)
    return weights


def _fit_linear(features: np.ndarray, pixels: PixelSample, params: Hyperparameters) -> dict[str, np.ndarray]:
    """Fits linear discriminant analysis, with every class equally likely."""
    means = pixels.class_means(features)
    within = pixels.scatter(features - means[pixels.target])
    within += (1e-4 * means.var(axis=0).mean() + 1e-6) * np.eye(len(within))
    slopes = np.linalg.solve(within, means.T).T
    return {"class_weights": np.column_stack([slopes, -(slopes * means).sum(axis=1) / 2]).astype(np.float32)}


def _fit_rbf(features: np.ndarray, pixels: PixelSample, params: Hyperparameters) -> dict[str, np.ndarray]:
    """Fits ridge regression of class membership on Gaussians around some of the pixels."""
    count = min(params.kernel_centres, CENTRES_PER_FEATURE * features.shape[1], len(features))
    chosen = np.random.default_rng(0).choice(len(features), count, replace=False, p=pixels.weights)
    scale = params.kernel_gamma / (features.var(axis=0).sum() + 1e-6)
    arrays = {"centres": features[chosen], "kernel_scale": np.array([scale], np.float32)}
    inputs = np.column_stack([kernel_values(features.T, arrays).T, np.ones(len(features))])
    membership = np.eye(pixels.target.max() + 1)[pixels.target] * pixels.weights[:, None]
    gram = pixels.scatter(inputs) + KERNEL_RIDGE * params.kernel_gamma * np.eye(count + 1)
    return arrays | {"class_weights": np.linalg.solve(gram, inputs.T @ membership).T.astype(np.float32)}
