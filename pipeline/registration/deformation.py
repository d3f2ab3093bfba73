"""Follows tissue that changes shape: whether it has, each band's smooth field, and what that leaves."""

from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from ...protocols.data.registration import as_affine
from .field import Field, Placement, sample_places
from .mesh import Mesh, MeshFit
from .misalignment import Misalignment
from .patches import AREA
from .pyramid import Level, Pyramid
from .spline import Spline, evaluate
from .template import CERTAIN_MATCH, LEAST_SIGNIFICANCE, NOISY_MATCH, NULL_SHIFTS

# The longest side of the level that fields are measured on. The lengths below are in its pixels.
MEASURED_SIDE = 360
# Of the spline's cells: about two patches.
CELL_SIDE = 34
# A step this small ends a fit.
TOLERANCE = 0.5
MOST_STEPS = 6
# A change of contrast alone can seem to bend a twentieth of the view by less than this...
FIRST_BEND = 0.4
# ...and noise can, by less than this many times what the patches scatter about the field.
BEND_OVER_SCATTER = 2.0
# The share of that proof at which a bend is likely.
LIKELY_PROOF = 0.4
# Where the area of this many patches is misaligned, the change of shape is too fine to follow.
FIRST_ASTRAY = 10
# More misalignment than this, and than one of the frame's pixels, leaves a pixel without a value.
MOST_MISALIGNMENT = 0.7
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
        self._bent = np.zeros(spline.shape)
        self._misalignment = Misalignment(self._fine, level, self._coefficients)
        self._add_key(reference)

    def follow(self, band: Pyramid, transform: np.ndarray | None) -> Placement | None:
        """Places a band; None if it cannot be. `transform` is the affine tracker's, if that found one."""
        if transform is None:
            fit, rigid = self._search(band), None
        else:
            start = self._spline.of_affine(transform) + self._bent
            fit = self._fine.fit(_measured(band), start, start, TOLERANCE, MOST_STEPS)
            rigid = Placement(as_affine(transform))
        if fit is None:
            return rigid
        left, (transform, shifts) = self._misalignment.measure(_measured(band), fit), self._affine_part(fit)
        if not self.has_deformed:
            size, proof = self._bend(fit)
            area = (left > self._tolerance_px).mean() * _measured(band).pixels.size
            is_astray = fit.match > NOISY_MATCH and area > FIRST_ASTRAY * AREA
            if not (is_astray or (proof > 1 and size > FIRST_BEND)):
                if rigid:
                    # Keys keep a likely bend, or a slow one would pass unnoticed, a little with each.
                    affine = self._spline.of_affine(transform)
                    self._bent = (fit.coefficients - affine) * (proof > LIKELY_PROOF)
                    self._remember(band, fit, affine + self._bent)
                return rigid
        self.has_deformed = True
        self._remember(band, fit, fit.coefficients)
        x, y = self._among_patches
        left = cv2.remap(left, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        values = np.concatenate([shifts, left[None]], dtype=np.float32)
        return Placement(as_affine(transform), Field(values, self._reduction, self._tolerance_px))

    def _search(self, band: Pyramid) -> MeshFit | None:
        best = None
        for start in self._starts(band):
            fit = self._fine.fit(_measured(band), start, self._coefficients, TOLERANCE, MOST_STEPS)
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
        """Whether a fit has locked on to the subject.

        It is judged as an affine is, but by a wider margin, since a field has more freedom to fit noise.
        """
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
        """How far the patches that show most are from any affine, and the proof of it: 1 is enough."""
        weights = fit.weights.ravel() + 1e-12
        shifts = evaluate(fit.coefficients, *self._fine.at_centres).reshape(2, -1)
        weighted = self._centres * weights
        linear = np.linalg.lstsq(weighted @ self._centres.T, weighted @ shifts.T)[0]
        bends = np.hypot(*(shifts - linear.T @ self._centres))
        sizes = np.sort(bends[weights >= 0.2 * weights.mean()])
        scatter = np.sqrt(np.average((fit.unmet**2).sum(axis=0).ravel(), weights=weights))
        size = float(sizes[len(sizes) * 19 // 20])
        # A poor match needs more.
        return size / self._fine.reduction, size * max(fit.match, 0) ** 2 / (
            BEND_OVER_SCATTER * scatter + 1e-9
        )

    def _remember(self, band: Pyramid, fit: MeshFit, coefficients: np.ndarray) -> None:
        self._last, self._coefficients, self._match = band, coefficients, fit.match
        if self._match_after_key is None:
            self._match_after_key = max(fit.match, CERTAIN_MATCH)
        if 1 - fit.match > 1.3 * (1 - self._match_after_key) + 0.01:
            self._add_key(band)

    def _add_key(self, band: Pyramid) -> None:
        self._fine.add_key(_measured(band), self._coefficients, self._misalignment.is_suspect)
        self._coarse.add_key(band.coarse, self._coefficients)
        self._match_after_key: float | None = None


def _measured(band: Pyramid) -> Level:
    return band.fine if max(band.fine.pixels.shape) <= MEASURED_SIDE else band.softer
