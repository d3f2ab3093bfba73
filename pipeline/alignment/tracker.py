"""Follows the subject from band to band."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ...protocols.plan import Mode
from .pyramid import LEAST_DETAIL, Pyramid, detail, is_sparse
from .rigid import rigid_fit
from .template import CERTAIN_MATCH, NOISY_MATCH, Fit, Template

FINE_PATCHES = 160
# A large frame's patches do not overlap and have less noise, so fewer do.
REDUCED_PATCHES = 110
COARSE_PATCHES = 48
# In a level's pixels. Freer patches would all pick the same spot of a repeating pattern, and share its bias.
SHARPER_FREEDOM = 16
# Standard errors, in pixels at the worst corner: of a fit that is believed, and of one that is precise.
LARGEST_ERROR = 0.55
PRECISE_ERROR = 0.2
# A subject does not stretch, shear or turn by this share between two bands.
LARGEST_DISTORTION = 0.2
# In pixels, as a mean over the corners. Until the subject has moved this far, resampling would only blur it.
FIRST_MOTION = 0.45
# A noisy fit says little about the corners, but a shift of the middle by this many pixels is motion.
FIRST_SHIFT = 0.6
# Other instruments' bands creep against each other, by less than this from one to the next, on still ground.
LARGEST_CREEP = 0.5
# Such an instrument shows it at the end of its range, within this many bands. What starts later is drift.
SETTLING_BANDS = 2
# Of a key's error, the share that later bands take over; the other keys hold the rest back.
INHERITED_SHARE = 0.7
# Uncertain motion beyond this many pixels is not put down to a change of contrast.
LARGEST_DOUBT = 1.0
# In standard deviations of the search's scores.
PLAIN_PEAK = 5.0
# An anchor with less `detail` than this gives way to a clearer band, unless it proves precise.
CLEAR_DETAIL = 1.6


class Tracker:
    """Measures each band's transform from a reference band."""

    def __init__(self, reference: Pyramid, mode: Mode | None) -> None:
        self._mode = mode
        self._has_moved = self._is_in_doubt = False
        self._settling, self._has_offsets = SETTLING_BANDS, False
        rows, columns = np.array(reference.fine.pixels.shape) * reference.fine.reduction
        self._corners = np.array([[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]])
        self._anchor_on(reference, np.eye(3))

    def follow(self, band: Pyramid) -> np.ndarray | None:
        """The band's 3x3 transform: the identity until the subject has moved, None if it is unknown."""
        fit = self._best_fit(band)
        if self._has_moved:
            return None if fit is None else self._accept(band, fit)
        if self._is_better_anchor(band, fit):
            self._hand_over(band, fit)
            return self._to_anchor if self._has_moved else np.eye(3)
        if fit is None:
            return np.eye(3) if self._seems_still(band) else None
        if self._is_first_motion(band, fit):
            self._has_moved = True
            return self._accept(band, fit)
        if self._may_be_dye(band) and fit.error > PRECISE_ERROR:
            # One dye fading into its neighbour looks like a slow stretch, which keys must not pass on.
            is_back = self._shift(fit.transform @ self._to_anchor) <= FIRST_SHIFT
            self._is_in_doubt = self._is_shifted(fit) or (self._is_in_doubt and not is_back)
            if self._is_in_doubt:
                return None
            self._rest_on(band, np.eye(3))
            return np.eye(3)
        motion = self._distance(fit.transform @ self._to_anchor)
        if motion > max(LARGEST_DOUBT, 1.5 * fit.error) and not self._is_creep(fit):
            self._is_in_doubt = True
            return None
        # Keys keep their measured place, or a slow drift would pass unnoticed, a little with each.
        if self._accept(band, fit) is None:
            return np.eye(3) if self._seems_still(band) else None
        self._is_in_doubt = False
        if self._settling:
            self._settling, self._has_offsets = self._settling - 1, motion > FIRST_MOTION
        return np.eye(3)

    def _is_first_motion(self, band: Pyramid, fit: Fit) -> bool:
        transform = fit.transform @ self._to_anchor
        motion = self._distance(transform)
        if motion <= FIRST_MOTION or self._is_creep(fit):
            return False
        if self._is_shifted(fit) and not self._may_be_dye(band):
            return True
        if self._shift(transform) <= max(FIRST_SHIFT, 2 * fit.error) and motion <= 4 * fit.error:
            return False
        return self._fine.beats(band.fine, fit, np.linalg.inv(self._to_anchor))

    def _is_creep(self, fit: Fit) -> bool:
        """Whether another program's cube may owe this offset to its instrument rather than to motion."""
        transform = fit.transform @ self._to_anchor
        motion, step = self._distance(transform), self._distance(fit.transform, self._transform)
        is_small = self._shift(transform) < LARGEST_DOUBT and motion < 1.2 * LARGEST_DOUBT
        may_creep = self._settling > 0 or self._has_offsets
        is_offset = motion < FIRST_SHIFT or (may_creep and step < LARGEST_CREEP)
        return self._mode is None and is_small and is_offset

    def _is_shifted(self, fit: Fit) -> bool:
        """The middle of the view is about three times as certain as its worst corner."""
        return self._shift(fit.transform @ self._to_anchor) > max(FIRST_SHIFT, fit.error)

    def _seems_still(self, band: Pyramid) -> bool:
        """For a band that could not be measured. If it is still, what it shows anew becomes a key."""
        if self._is_in_doubt:
            return False
        if detail(band) > LEAST_DETAIL:
            # Two dyes need have no edge in common, so only a plain match elsewhere counts against them.
            least_peak = PLAIN_PEAK if self._may_be_dye(band) else 0.0
            if band.edges.is_shifted_from(self._last.edges, least_peak):
                self._is_in_doubt = True
                return False
            self._rest_on(band, self._transform)
        return True

    def _rest_on(self, band: Pyramid, transform: np.ndarray) -> None:
        if detail(band) > LEAST_DETAIL:
            self._last, self._transform = band, transform
            self._add_key(band, transform)

    def _may_be_dye(self, band: Pyramid) -> bool:
        return self._mode == "fluorescence" or (self._mode is None and is_sparse(band))

    def _accept(self, band: Pyramid, fit: Fit) -> np.ndarray | None:
        if np.hypot(fit.error, self._key_error) > LARGEST_ERROR:
            return None
        self._last, self._transform, self._match = band, fit.transform, fit.match
        self._renew_keys(band, fit)
        return fit.transform @ self._to_anchor

    def _hand_over(self, band: Pyramid, fit: Fit | None) -> None:
        """Anchors on a clearer band. Every later band shares this step's error, so it gets extra care."""
        start = (
            fit.transform if fit else _shifted(np.eye(3), next(band.edges.shifts_from(self._anchor.edges)))
        )
        rigid = rigid_fit(self._anchor.fine, band.fine, start)
        if rigid is None:
            is_believed = fit and self._distance(fit.transform) > 1.5 * fit.error
            step = fit.transform if fit and is_believed else np.eye(3)
        elif fit and self._distance(fit.transform, rigid) > 2 * fit.error:
            step = fit.transform  # The subject was stretched too.
        else:
            step = rigid
        transform = step @ self._to_anchor
        if self._may_be_dye(band) and (fit is None or self._shift(transform) < 2 * LARGEST_DOUBT):
            transform = np.eye(3)  # A dye's first few photons cannot be placed more closely.
        self._has_moved = (
            self._shift(transform) > FIRST_SHIFT or self._distance(transform) > 2 * LARGEST_DOUBT
        )
        self._anchor_on(band, transform)

    def _anchor_on(self, band: Pyramid, transform: np.ndarray) -> None:
        self._to_anchor = transform
        self._anchor_detail = detail(band)
        self._fine = Template(band.fine, FINE_PATCHES if band.fine.reduction == 1 else REDUCED_PATCHES)
        self._sharper = [Template(level, REDUCED_PATCHES, SHARPER_FREEDOM) for level in band.sharper]
        self._coarse = Template(band.coarse, COARSE_PATCHES)
        self._anchor = self._last = band
        self._key_error = 0.0
        self._transform = np.eye(3)
        self._match = 1.0
        self._match_after_key: float | None = None
        self._least_error = np.inf

    def _distance(self, transform: np.ndarray, other: np.ndarray | None = None) -> float:
        """From another transform or from rest, in pixels, as a mean over the corners."""
        gaps = (transform - (np.eye(3) if other is None else other)) @ self._corners
        return float(np.hypot(gaps[0], gaps[1]).mean())

    def _shift(self, transform: np.ndarray) -> float:
        """How far the middle of the view moves, in pixels."""
        middle = self._corners.mean(axis=1)
        return float(np.linalg.norm(transform @ middle - middle))

    def _is_better_anchor(self, band: Pyramid, fit: Fit | None) -> bool:
        """First bands are often the noisiest; every band's fit to one would be as poor as the first."""
        if self._anchor_detail > (CLEAR_DETAIL if fit else LEAST_DETAIL):
            return False
        if min(self._least_error, fit.error if fit else np.inf) <= PRECISE_ERROR:
            return False
        return detail(band) > max(LEAST_DETAIL, self._anchor_detail + 0.1)

    def _best_fit(self, band: Pyramid) -> Fit | None:
        """None unless it has locked on to the subject."""
        best = None
        for start in self._starts(band):
            fit = self._fine.fit(band.fine, start, tolerance=0.3)
            if fit and (best is None or fit.match > best.match):
                best = fit
            if best and best.match > 0.9 * self._match:
                break
        if best is None or np.abs(best.transform - self._transform)[:2, :2].max() > LARGEST_DISTORTION:
            return None
        if not self._fine.is_locked(band.fine, best):
            return None
        is_noisy = best.error > PRECISE_ERROR and best.match < NOISY_MATCH
        if is_noisy and self._has_moved:
            best = self._without_new_shear(band, best)
        return self._refined(band, best)

    def _refined(self, band: Pyramid, fit: Fit) -> Fit:
        """A change of contrast can pull every patch the same way, by a share of its level's pixel.

        Their scatter does not show that, so a large frame is measured on the sharpest level that has detail.
        """
        for template, level in zip(self._sharper, band.sharper, strict=True):
            sharper = template.fit(level, fit.transform, tolerance=0.1)
            if (
                sharper is None
                or sharper.match < NOISY_MATCH
                or sharper.error > max(PRECISE_ERROR, fit.error)
                or self._distance(sharper.transform, fit.transform) > 2 * level.reduction
            ):
                break
            fit = replace(fit, transform=sharper.transform, error=sharper.error)
        return fit

    def _without_new_shear(self, band: Pyramid, fit: Fit) -> Fit:
        """Four unknowns are surer than six, where the band does not say that it needs six."""
        start = _shifted(
            self._transform, ((fit.transform - self._transform) @ self._corners).mean(axis=1)[:2]
        )
        simpler = self._fine.fit(band.fine, start, tolerance=0.3, may_shear=False)
        if simpler is None or self._distance(simpler.transform, fit.transform) > 2 * fit.error:
            return fit
        return replace(simpler, error=max(simpler.error, 0.7 * fit.error))

    def _starts(self, band: Pyramid) -> Iterator[np.ndarray]:
        """Transforms from which the fine fit may converge, the likeliest first."""
        # Most bands follow no jerk, and a close match says so without a search.
        if self._match > NOISY_MATCH:
            rough = self._coarse.fit(band.coarse, self._transform, tolerance=0.4, most_steps=2)
            if rough and rough.match > CERTAIN_MATCH:
                yield rough.transform
        for rank, shift in enumerate(islice(band.edges.shifts_from(self._last.edges), 3)):
            shifted = _shifted(self._transform, shift)
            if rough := self._coarse.fit(band.coarse, shifted, tolerance=0.4):
                yield rough.transform
            if rank == 0:
                yield shifted
                yield self._transform

    def _renew_keys(self, band: Pyramid, fit: Fit) -> None:
        """Each key passes its own error on, so one is taken only when the others no longer suffice."""
        self._least_error = min(self._least_error, fit.error)
        if self._match_after_key is None:
            self._match_after_key = max(fit.match, CERTAIN_MATCH)
        has_changed = 1 - fit.match > 1.3 * (1 - self._match_after_key) + 0.01
        if has_changed and (
            fit.error <= max(PRECISE_ERROR, self._least_error) or detail(band) > CLEAR_DETAIL
        ):
            self._add_key(band, fit.transform)
            # The anchor holds a scene's errors in check, but knows nothing of a later dye.
            if fit.match < NOISY_MATCH and self._may_be_dye(band) and self._has_moved:
                self._key_error = np.hypot(self._key_error, fit.error)
            else:
                self._key_error = max(self._key_error, INHERITED_SHARE * fit.error)

    def _add_key(self, band: Pyramid, transform: np.ndarray) -> None:
        self._fine.add_key(band.fine, transform)
        self._coarse.add_key(band.coarse, transform)
        for template, level in zip(self._sharper, band.sharper, strict=True):
            template.add_key(level, transform)
        self._match_after_key = None


def _shifted(transform: np.ndarray, shift: np.ndarray) -> np.ndarray:
    shifted = transform.copy()
    shifted[:2, 2] += shift
    return shifted
