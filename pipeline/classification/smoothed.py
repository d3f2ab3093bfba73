"""Runs the default method's models: smoothed features, a classifier, and per-image score normalisation."""

import math
from itertools import product

import cv2
import numpy as np

from ...protocols.models.hyperparameters import NOVELTY_COMPONENTS, Hyperparameters
from ..compute.kernels import compiled
from ..compute.parallel import in_halves
from .classifiers import Classifier
from .doubts import FAR_FROM_CLASSES, SHIFTED
from .gains import GainCheckedProjection, typical
from .inference import Arrays, Prediction, best_class, familiar, to_probabilities

FEATURES = slice(NOVELTY_COMPONENTS, -1)

SAMPLE_PIXELS = 4000
ROUNDS = 4
# A class has a say once it covers this much of the image...
SHARES = (0.005, 0.02)
# ...and leads by this much of its lead in training. Another class's tail leads by less.
LEADS = (0.25, 0.5)
# Of the least lead in training. No clear case can be turned.
LARGEST_SHIFT = 0.6
# If the commonest class is an error's work, its true pixels lead by this many times their lead in training...
OVERSHOOT = 2.2
# ...in this much of the image.
MOST_OVERSHOOTING = 0.02


class EdgeSmoother:
    """An edge-preserving smoothing filter.

    Nothing flows across a large step in the guide's planes, nor to or from a pixel that is not valid.
    """

    def __init__(self, guide: np.ndarray, weights: np.ndarray, valid: np.ndarray) -> None:
        self._across = _links(guide, weights, valid, np.s_[:, 1:], np.s_[:, :-1])
        self._down = _links(guide, weights, valid, np.s_[1:], np.s_[:-1])

    def smooth(self, planes: np.ndarray, reach_px: float) -> None:
        """Smooths in place. On even ground, `reach_px` is the filter's standard deviation."""
        # A second, shorter round removes the streaks that the first leaves.
        shares = (0.9, 0.45) if reach_px else ()
        decays = [np.float32(math.exp(-math.sqrt(2) / (reach_px * share))) for share in shares]

        def work(own: slice) -> None:
            for plane, decay in product(planes[own], decays):
                _filter(plane, self._across, self._down, decay)

        in_halves(work, len(planes), planes[0].size)


def _links(
    guide: np.ndarray,
    weights: np.ndarray,
    valid: np.ndarray,
    after: tuple[slice, slice] | slice,
    before: tuple[slice, slice] | slice,
) -> np.ndarray:
    """How firmly each pixel is tied to the next, from 0 to 1."""
    exponent = np.zeros(valid[after].shape, np.float32)
    if exponent.size == 0:
        return exponent
    step = np.empty_like(exponent)
    for plane, weight in zip(guide, weights, strict=True):
        if weight:
            np.subtract(plane[after], plane[before], out=step)
            cv2.scaleAdd(np.square(step, out=step), -float(weight), exponent, dst=exponent)
    # The bound keeps slow subnormal numbers out of the filter.
    np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)
    exponent[~(valid[after] & valid[before])] = 0
    return exponent


@compiled()
def _filter(plane: np.ndarray, across: np.ndarray, down: np.ndarray, decay: np.float32) -> None:
    rows, columns = plane.shape
    # Two rows at a time, since each step must wait for the one before it.
    for y in range(0, rows, 2):
        z = min(y + 1, rows - 1)
        upper, lower = plane[y, 0], plane[z, 0]
        for x in range(1, columns):
            a, b = plane[y, x], plane[z, x]
            p, q = decay * across[y, x - 1], decay * across[z, x - 1]
            upper, lower = (a - p * a) + p * upper, (b - q * b) + q * lower
            plane[y, x], plane[z, x] = upper, lower
        for x in range(columns - 2, -1, -1):
            a, b = plane[y, x], plane[z, x]
            p, q = decay * across[y, x], decay * across[z, x]
            upper, lower = (a - p * a) + p * upper, (b - q * b) + q * lower
            plane[y, x], plane[z, x] = upper, lower
    for turn in range(2 * (rows - 1)):
        link = turn if turn < rows - 1 else 2 * rows - 3 - turn
        target = plane[link + 1 if turn < rows - 1 else link]
        source = plane[link if turn < rows - 1 else link + 1]
        ties = down[link]
        for x in range(columns):
            target[x] += decay * ties[x] * (source[x] - target[x])


class SmoothedPredictor:
    def __init__(self, params: Hyperparameters, arrays: Arrays) -> None:
        self._params, self._arrays = params, arrays
        self._classifier = Classifier(params.classifier, arrays)
        self.plane_count = len(arrays["projection"]) + 1

    def prepare(self, pixels: int) -> None:
        self._classifier.prepare(pixels)

    def reader(self, shape: tuple[int, ...]) -> GainCheckedProjection:
        planes = np.zeros((self.plane_count, *shape), np.float32)
        return GainCheckedProjection(self._arrays, planes)

    def predict(self, planes: np.ndarray, seen: np.ndarray, doubts: list[str] | None = None) -> Prediction:
        """Classifies each pixel. Adds to `doubts` any reason not to trust the whole map."""
        params, arrays = self._params, self._arrays
        valid = seen & familiar(planes, arrays)
        smoother = smooth_features(planes[FEATURES], valid, params, arrays)
        if not typical(planes[FEATURES], valid, arrays):
            valid = np.zeros_like(valid)
            if doubts is not None:
                doubts.append(FAR_FROM_CLASSES)
        scores = self._classifier.scores(planes[FEATURES])
        smoother.smooth(scores, params.map_smoothing_px)
        if params.levelled:
            shift = normalise_scores(scores, valid, arrays)
            if doubts is not None and not within_levelling(scores, valid, shift, arrays):
                doubts.append(SHIFTED)
        probabilities = to_probabilities(scores, arrays)
        return Prediction(probabilities, best_class(probabilities), valid)


def smooth_features(
    features: np.ndarray, valid: np.ndarray, params: Hyperparameters, arrays: Arrays
) -> EdgeSmoother:
    """Smooths the features in place, and gives the smoother, which also serves the map."""
    if not valid.all():
        # An absurd value could overflow, and even a link of zero passes infinity on.
        np.copyto(features, 0, where=~valid)
    smoother = EdgeSmoother(features, arrays["edge_weights"], valid)
    smoother.smooth(features, params.feature_smoothing_px)
    return smoother


def class_levels(scores: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each class's median scores, one class a row."""
    centred = scores - scores.mean(axis=0)
    return np.array([np.median(centred[:, target == own], axis=1) for own in range(len(scores))], np.float32)


def normalise_scores(
    scores: np.ndarray, valid: np.ndarray, arrays: Arrays, weight: np.ndarray | None = None
) -> np.ndarray:
    """Normalises one image's scores in place, and gives the shift that it took out.

    `weight` is the area that each pixel stands for.
    """
    step = max(1, int(np.sqrt(valid.size / SAMPLE_PIXELS)))
    kept = valid[::step, ::step]
    sample = scores[:, ::step, ::step][:, kept]
    trained = arrays["class_levels"]
    leads = np.array([_lead(row, own) for own, row in enumerate(trained)])
    if not sample.size or leads.min() <= 0:
        return np.zeros(len(scores))
    sample -= sample.mean(axis=0)
    areas = None if weight is None else weight[::step, ::step][kept]
    shift = np.zeros(len(scores))
    for _ in range(ROUNDS):
        best = best_class(sample - shift[:, None])
        shares = np.bincount(best, areas, len(scores))
        total, says = np.zeros(len(scores)), 0.0
        for own in np.flatnonzero(shares).tolist():
            median = np.median(sample[:, best == own], axis=1)
            say = np.interp(shares[own] / shares.sum(), SHARES, (0, 1))
            say *= np.interp(_lead(median - shift, own) / leads[own], LEADS, (0, 1))
            total, says = total + say * (median - trained[own]), says + say
        shift = total / max(says, 1)
        shift *= min(1, LARGEST_SHIFT * leads.min() / (np.ptp(shift) + 1e-12))
    scores -= shift.astype(np.float32)[:, None, None]
    return shift


def within_levelling(scores: np.ndarray, valid: np.ndarray, shift: np.ndarray, arrays: Arrays) -> bool:
    """Whether the commonest class lay near enough to its place in training for its name to be trusted.

    `scores` are normalised already, by `shift`.
    """
    step = max(1, int(np.sqrt(valid.size / SAMPLE_PIXELS)))
    sample, trained = scores[:, ::step, ::step][:, valid[::step, ::step]], arrays["class_levels"]
    if not sample.size:
        return True
    best = best_class(sample)
    own = int(np.bincount(best).argmax())
    if (usual := _lead(trained[own], own)) <= 0:
        return True
    members = sample[:, best == own]
    lead = _lead(np.median(members, axis=1) + shift, own)
    overshooting = members[own] - np.delete(members, own, axis=0).max(axis=0) > OVERSHOOT * usual
    return bool(lead >= (1 - LARGEST_SHIFT) * usual and overshooting.sum() <= MOST_OVERSHOOTING * len(best))


def _lead(scores: np.ndarray, own: int) -> float:
    return float(scores[own] - np.delete(scores, own).max())
