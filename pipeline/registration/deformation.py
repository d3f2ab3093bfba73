"""Follows tissue that changes shape: whether it has, each band's smooth field, and what that leaves."""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from ...protocols.data.registration import as_affine
from .field import Field, Placement, sample_places
from .mesh import Mesh, MeshFit
from .pyramid import Level, Pyramid
from .spline import Spline, evaluate
from .template import CERTAIN_MATCH, LEAST_SIGNIFICANCE, NOISY_MATCH, NULL_SHIFTS

# The longest side of the level that fields are measured on. The lengths below are in its pixels.
MEASURED_SIDE = 360
# Of the spline's cells: about two patches.
CELL_SIDE = 34
# A step this small ends a fit.
TOLERANCE = 0.5
# A change of contrast alone can seem to bend a twentieth of the view by less than this...
FIRST_BEND = 0.4
# ...and noise can, by less than this many times what the patches scatter about the field.
BEND_OVER_SCATTER = 2.0
# Where more than this share of the patches are misaligned, the change of shape is too fine to follow.
FIRST_ASTRAY = 0.02
# More misalignment than this, and than one of the frame's pixels, leaves a pixel without a value.
MOST_MISALIGNMENT = 0.7
# A patch that matched well, and now matches this share as well as the others' fall explains, is lost.
LOST_MATCH = 0.6
FADED_CONTRAST = 0.6
# The least that a lost patch is taken to be off by: any nearer, and it would still match.
LOST_MISALIGNMENT = 2.0
# A field has up to this many samples along the longer side.
FIELD_SIDE = 48


class FieldTracker:
    """Checks the affine tracker's bands for a change of shape. Once it has seen one, it takes over."""

    def __init__(self, reference: Pyramid, shape: tuple[int, ...]) -> None:
        self.has_deformed = False
        level = _measured(reference)
        self._spline = spline = Spline(shape, max(2, max(level.pixels.shape) // CELL_SIDE))
        self._fine, self._coarse = Mesh(level, spline), Mesh(reference.coarse, spline)
        self._reduction = -(-max(shape) // FIELD_SIDE)
        xs, ys = (sample_places(side, self._reduction) for side in shape[::-1])
        self._at_samples = spline.basis(xs, 0), spline.basis(ys, 1)
        self._samples = np.stack([*np.meshgrid(xs, ys), np.ones((len(ys), len(xs)))]).reshape(3, -1)
        self._to_affine = np.linalg.pinv(self._samples)
        own = np.meshgrid(*self._fine.centres)
        self._centres = np.stack([*own, np.ones_like(own[0])]).reshape(3, -1)
        among = (np.interp(a, b, range(len(b))) for a, b in zip((xs, ys), self._fine.centres, strict=True))
        self._among_patches = [each.astype(np.float32) for each in np.meshgrid(*among)]
        self._tolerance_px = max(1.0, MOST_MISALIGNMENT * level.reduction)
        self._last, self._coefficients, self._match = reference, np.zeros(spline.shape), 1.0
        self._bent, self._matches = np.zeros(spline.shape), np.zeros(own[0].shape)
        self._add_key(reference, self._matches > 0)

    def follow(self, band: Pyramid, transform: np.ndarray | None) -> Placement | None:
        """Places a band; None if it cannot be. `transform` is the affine tracker's, if that found one."""
        if transform is None:
            fit = self._search(band)
        else:
            start = self._spline.of_affine(transform) + self._bent
            fit = self._fine.fit(_measured(band), start, start, TOLERANCE, 6)
        if fit and not self.has_deformed:
            self._check(band, fit, is_placed=transform is not None)
        if not (fit and self.has_deformed):
            return None if transform is None else Placement(as_affine(transform))
        left = self._misalignment(band, fit)
        self._remember(band, fit, fit.coefficients, left > self._tolerance_px)
        transform, shifts = self._affine_part(fit)
        left = cv2.remap(left, *self._among_patches, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        values = np.concatenate([shifts, left[None]], dtype=np.float32)
        return Placement(as_affine(transform), Field(values, self._reduction, self._tolerance_px))

    def _check(self, band: Pyramid, fit: MeshFit, is_placed: bool) -> None:
        """Decides whether the subject has changed shape. A poor match needs more proof."""
        size, scatter = self._bend(fit)
        proof = size * max(fit.match, 0) ** 2 / (BEND_OVER_SCATTER * scatter + 1e-9)
        astray = self._misalignment(band, fit) > self._tolerance_px
        self.has_deformed = bool(
            (proof > 1 and size > FIRST_BEND * self._fine.reduction)
            or (fit.match > NOISY_MATCH and astray.mean() > FIRST_ASTRAY)
        )
        if is_placed and not self.has_deformed:
            # Keys keep a bend that may be real, or a slow one would pass unnoticed, a little with each.
            affine = self._spline.of_affine(self._affine_part(fit)[0])
            self._bent = (fit.coefficients - affine) * (proof > 0.4)
            self._remember(band, fit, affine + self._bent, astray)

    def _search(self, band: Pyramid) -> MeshFit | None:
        best = None
        for start in self._starts(band):
            fit = self._fine.fit(_measured(band), start, self._coefficients, TOLERANCE, 6)
            if fit and (best is None or fit.match > best.match):
                best = fit
            if best and best.match > 0.9 * self._match:
                break
        return best if best and self._is_locked(band, best) else None

    def _starts(self, band: Pyramid) -> Iterator[np.ndarray]:
        """Coefficients from which a fit may converge, the likeliest first."""
        last = self._coefficients
        rough = self._coarse.fit(band.coarse, last, last, 0.4, 4)
        if rough and rough.match > min(CERTAIN_MATCH, self._match):
            yield rough.coefficients
        for rank, shift in enumerate(islice(band.edges.shifts_from(self._last.edges), 3)):
            if rough := self._coarse.fit(band.coarse, last + shift, last, 0.2, 8):
                yield rough.coefficients
            if rank == 0:
                yield last

    def _is_locked(self, band: Pyramid, fit: MeshFit) -> bool:
        """As for an affine, but by a wider margin, since a field has more freedom to fit noise."""
        if fit.match > min(CERTAIN_MATCH, max(NOISY_MATCH, 0.95 * self._match)):
            return True
        for shift in np.multiply(NULL_SHIFTS, self._fine.reduction):
            gains = fit.matches - self._fine.matches(_measured(band), fit.coefficients + shift)
            gains = gains[np.isfinite(gains)]
            if not gains.size or gains.mean() <= 2 * LEAST_SIGNIFICANCE * gains.std() / np.sqrt(gains.size):
                return False
        return True

    def _affine_part(self, fit: MeshFit) -> tuple[np.ndarray, np.ndarray]:
        """The 2x3 transform that is nearest to a fit, and the shifts that it leaves at the samples."""
        shifts = evaluate(fit.coefficients, *self._at_samples)
        linear = shifts.reshape(2, -1) @ self._to_affine
        return linear + np.eye(2, 3), shifts - (linear @ self._samples).reshape(shifts.shape)

    def _bend(self, fit: MeshFit) -> tuple[float, float]:
        """How far the patches that show most are from any affine, and how they scatter about the field."""
        weights = fit.weights.ravel()
        shifts = evaluate(fit.coefficients, *self._fine.at_centres).reshape(2, -1)
        weighted = self._centres * weights
        linear = np.linalg.solve(weighted @ self._centres.T + 1e-9 * np.eye(3), weighted @ shifts.T)
        bends = np.hypot(*(shifts - linear.T @ self._centres))
        sizes = np.sort(bends[weights >= 0.2 * weights.mean()])
        scatter = np.sqrt(np.average((fit.unmet**2).sum(axis=0).ravel(), weights=weights + 1e-12))
        return float(sizes[len(sizes) * 19 // 20]), float(scatter)

    def _misalignment(self, band: Pyramid, fit: MeshFit) -> np.ndarray:
        """By patch, in the frame's pixels."""
        before = self._matches * min(1.0, fit.match / self._match)
        is_lost = (before > CERTAIN_MATCH * fit.match) & (fit.matches < LOST_MATCH * before)
        if _shared(is_lost).any():  # A patch whose contrast has faded fails to match, too.
            now, then = (self._fine.contrast(_measured(each), fit.coefficients) for each in (band, self._last))
            is_lost &= now > FADED_CONTRAST * then
        left = np.maximum(np.hypot(*fit.unmet), is_lost * LOST_MISALIGNMENT * self._fine.reduction)
        return _shared(left)

    def _remember(self, band: Pyramid, fit: MeshFit, coefficients: np.ndarray, astray: np.ndarray) -> None:
        self._last, self._coefficients, self._match = band, coefficients, max(fit.match, 0.1)
        self._matches = np.where(astray | np.isnan(fit.matches), self._matches, fit.matches)
        if self._match_after_key is None:
            self._match_after_key = max(fit.match, CERTAIN_MATCH)
        if 1 - fit.match > 1.3 * (1 - self._match_after_key) + 0.01:
            self._add_key(band, astray)

    def _add_key(self, band: Pyramid, astray: np.ndarray) -> None:
        self._fine.add_key(_measured(band), self._coefficients, astray)
        self._coarse.add_key(band.coarse, self._coefficients)
        self._match_after_key: float | None = None


def _shared(sizes: np.ndarray) -> np.ndarray:
    """What each patch shares with most of its neighbours. A lone one may owe its shift to noise or glare."""
    return cv2.medianBlur(sizes.astype(np.float32), 3)


def _measured(band: Pyramid) -> Level:
    return band.fine if max(band.fine.pixels.shape) <= MEASURED_SIDE else band.softer
