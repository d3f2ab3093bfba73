"""Measures a band against the anchor and the key bands, at the size that suits it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np

from .pyramid import Extent, Level, Pyramid
from .template import CERTAIN_MATCH, NOISY_MATCH, Fit, Template

FINE_PATCHES = 160
# A large frame's patches do not overlap and have less noise, so fewer do.
REDUCED_PATCHES = 110
COARSE_PATCHES = 48
# In a level's pixels. Freer patches would all pick the same spot of a repeating pattern, and share its bias.
SHARPER_FREEDOM = 16
# The standard error of a precise fit, in pixels at the worst corner.
PRECISE_ERROR = 0.2
# A noisy fit says little about the corners, but a shift of the middle by this many pixels is motion.
FIRST_SHIFT = 0.6
# A subject does not stretch, shear or rotate by this share between two bands.
LARGEST_DISTORTION = 0.2
# In pixels of the fine level: a step this small ends a fit.
TOLERANCE = 0.3

# In a level's pixels. Shading that is broader than this differs between bands.
SHADING_SIGMA = 3.0
# Times the root of the pixel count: a correlation that blurred noise does not reach.
LEAST_CORRELATION = 14.0


class Fitter:
    """Fits bands to the templates of each level, by transforms that start from the anchor's x, y."""

    def __init__(self, anchor: Pyramid) -> None:
        self._fine = Template(anchor.fine, FINE_PATCHES if anchor.fine.reduction == 1 else REDUCED_PATCHES)
        self._sharper = [Template(level, REDUCED_PATCHES, SHARPER_FREEDOM) for level in anchor.sharper]
        self._softer = Template(anchor.softer, FINE_PATCHES)
        self._coarse = Template(anchor.coarse, COARSE_PATCHES)
        self.key_count = 1
        self.last, self.transform, self.match = anchor, np.eye(3), 1.0
        """The last band that was placed, where, and how well it matched. The search starts there."""

    def add_key(self, band: Pyramid, transform: np.ndarray) -> None:
        templates = (self._fine, self._softer, self._coarse, *self._sharper)
        for template, level in zip(
            templates, (band.fine, band.softer, band.coarse, *band.sharper), strict=True
        ):
            template.add_key(level, transform)
        self.key_count += 1

    def fit(self, band: Pyramid, extent: Extent, is_moving: bool) -> Fit | None:
        """Fits a band; None unless it has locked on to the subject."""
        fit = self._locked(self._fine, band.fine, self._starts(band, extent), TOLERANCE, extent, is_moving)
        fit = fit and self._refined(band, fit, extent)
        if fit and fit.error <= PRECISE_ERROR:
            return fit
        starts = [fit.transform] if fit else self._starts(band, extent)
        softer = self._locked(self._softer, band.softer, starts, TOLERANCE / 2, extent, is_moving)
        # A change of contrast passes for a stretch here, so only a shift counts as a first sign of motion.
        if softer is None or (not is_moving and extent.shift(softer.transform) <= FIRST_SHIFT):
            return fit
        # A change of contrast pulls larger patches further, and their scatter does not show it.
        error = softer.error * (2 - softer.match)
        if fit and fit.error <= error:
            return fit
        # Matches are compared from band to band, so all are the fine level's.
        return replace(softer, error=error, match=self._fine.match(band.fine, softer.transform))

    def beats(self, band: Pyramid, fit: Fit, rival: np.ndarray) -> bool:
        """Whether the band matches better under its fit than under another transform, beyond chance."""
        if fit.reduction == band.fine.reduction:
            return self._fine.beats(band.fine, fit, rival)
        return self._softer.beats(band.softer, fit, rival)

    def _locked(
        self,
        template: Template,
        level: Level,
        starts: Iterable[np.ndarray],
        tolerance: float,
        extent: Extent,
        is_moving: bool,
    ) -> Fit | None:
        best = None
        for start in starts:
            fit = template.fit(level, start, tolerance, extent)
            if fit and (best is None or fit.match > best.match):
                best = fit
            if best and best.match > 0.9 * self.match:
                break
        if best is None or np.abs(best.transform - self.transform)[:2, :2].max() > LARGEST_DISTORTION:
            return None
        if not template.is_locked(level, best):
            return None
        if not is_moving or best.error <= PRECISE_ERROR or best.match >= NOISY_MATCH:
            return best
        # Four unknowns are surer than six, where a noisy band does not say that it needs a new shear.
        start = shifted(self.transform, ((best.transform - self.transform) @ extent.corners).mean(axis=1)[:2])
        simpler = template.fit(level, start, tolerance, extent, may_shear=False)
        if simpler is None or extent.distance(simpler.transform, best.transform) > 2 * best.error:
            return best
        return replace(simpler, error=max(simpler.error, 0.7 * best.error))

    def _refined(self, band: Pyramid, fit: Fit, extent: Extent) -> Fit:
        """Refines a fit on the sharper levels.

        A change of contrast can pull every patch the same way, by a share of its level's pixel. Their scatter
        does not show that, so a large frame is measured on the sharpest level that has detail.
        """
        for template, level in zip(self._sharper, band.sharper, strict=True):
            sharper = template.fit(level, fit.transform, 0.1, extent)
            if (
                sharper is None
                or sharper.match < NOISY_MATCH
                or sharper.error > max(PRECISE_ERROR, fit.error)
                or extent.distance(sharper.transform, fit.transform) > 2 * level.reduction
            ):
                break
            fit = replace(fit, transform=sharper.transform, error=sharper.error)
        return fit

    def _starts(self, band: Pyramid, extent: Extent) -> Iterator[np.ndarray]:
        """Transforms from which a fit may converge, the likeliest first."""
        # Most bands follow no jump, and a close match says so without a search.
        if self.match > NOISY_MATCH:
            rough = self._coarse.fit(band.coarse, self.transform, 0.4, extent, most_steps=2)
            if rough and rough.match > CERTAIN_MATCH:
                yield rough.transform
        for rank, shift in enumerate(islice(band.edges.shifts_from(self.last.edges), 3)):
            start = shifted(self.transform, shift)
            if rough := self._coarse.fit(band.coarse, start, 0.4, extent):
                yield rough.transform
            if rank == 0:
                yield start
                yield self.transform


def shifted(transform: np.ndarray, shift: np.ndarray) -> np.ndarray:
    moved = transform.copy()
    moved[:2, 2] += shift
    return moved


def rigid_fit(noisy: Level, clear: Level, start: np.ndarray) -> np.ndarray | None:
    """The 3x3 transform from the noisy band's x, y to the clear one's, if they are alike."""
    to_frame = clear.to_frame
    back = np.linalg.inv(start @ to_frame) @ to_frame
    matrix = np.column_stack(
        [np.eye(2), (back - np.eye(3))[:2] @ [*np.divide(clear.pixels.shape[::-1], 2), 1]]
    )
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)
    try:
        correlation, found = cv2.findTransformECC(
            _without_shading(clear.pixels),
            _without_shading(noisy.pixels),
            matrix.astype(np.float32),
            cv2.MOTION_EUCLIDEAN,
            stop,
            np.isfinite(noisy.pixels).view(np.uint8),
            1,
        )
    except cv2.error:
        return None  # It diverged.
    if correlation * np.sqrt(clear.pixels.size) < LEAST_CORRELATION:
        return None
    return to_frame @ np.linalg.inv(to_frame @ np.vstack([found, [0, 0, 1]]))


def _without_shading(pixels: np.ndarray) -> np.ndarray:
    known = np.isfinite(pixels)
    filled = np.where(known, pixels, np.float32(0))
    total, weight = (cv2.GaussianBlur(each, (0, 0), SHADING_SIGMA) for each in (filled, known.astype("f4")))
    return (filled - total / (weight + np.float32(1e-6))) * known
