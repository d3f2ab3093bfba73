"""Follows the subject from band to band: whether it has moved, which fits to believe, which bands to keep."""

import numpy as np

from ...protocols.plan import Mode
from .fitter import FIRST_SHIFT, PRECISE_ERROR, Fitter, rigid_fit, shifted
from .pyramid import LEAST_DETAIL, Extent, Pyramid, detail, is_sparse, lit_part, whole_view
from .template import CERTAIN_MATCH, MOST_KEYS, NOISY_MATCH, Fit

# The standard error of a fit that is believed, in pixels at the worst corner.
LARGEST_ERROR = 0.55
# In pixels, as a mean over the corners. Until the subject has moved this far, resampling would only blur it.
FIRST_MOTION = 0.45
# Other instruments' bands creep against each other, by less than this from one to the next, on still ground.
LARGEST_CREEP = 0.5
# Such an instrument shows it at the end of its range, within this many bands. What starts later is drift.
SETTLING_BANDS = 2
# Of a key's error, the share that later bands take over; the other keys hold the rest back.
INHERITED_SHARE = 0.7
# A noisy dye needs a new key once its match has sunk to this share of what the last key gave.
FADED_MATCH = 0.85
# Uncertain motion beyond this many pixels is not put down to a change of contrast.
LARGEST_DOUBT = 1.0
# A microscope's own colour error can shift a still dye by over 2 pixels across its bands.
LARGEST_DYE_OFFSET = 3.0
# In standard deviations of the search's scores.
PLAIN_PEAK = 5.0
# An anchor with less `detail` than this gives way to a clearer band, unless it proves precise.
CLEAR_DETAIL = 1.6


class Tracker:
    """Measures each band's transform from a reference band."""

    def __init__(self, reference: Pyramid, mode: Mode | None) -> None:
        self._mode = mode
        self._has_moved = self._is_in_doubt = self._may_be_dye = False
        self._settling, self._has_offsets = SETTLING_BANDS, False
        self._view = self._extent = whole_view(reference)
        self._anchor_on(reference, np.eye(3))

    @property
    def may_be_dye(self) -> bool:
        """Whether the last band may rightly have nothing in common with those before it."""
        return self._may_be_dye

    def follow(self, band: Pyramid) -> np.ndarray | None:
        """The band's 3x3 transform: the identity until the subject has moved, None if it is unknown."""
        self._may_be_dye = self._mode == "fluorescence" or (self._mode is None and is_sparse(band))
        self._extent = self._extent_of(band)
        fit = self._fitter.fit(band, self._extent, self._has_moved)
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
        if self._may_be_dye and fit.error > PRECISE_ERROR:
            # One dye fading into its neighbour looks like a slow stretch, which keys must not pass on.
            is_back = self._extent.shift(fit.transform @ self._to_anchor) <= FIRST_SHIFT
            has_left = fit.error > LARGEST_DOUBT and self._has_left(band)
            self._is_in_doubt = has_left or self._is_shifted(fit) or (self._is_in_doubt and not is_back)
            if self._is_in_doubt:
                return None
            self._rest_on(band, np.eye(3))
            return np.eye(3)
        motion = self._extent.distance(fit.transform @ self._to_anchor)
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

    def _extent_of(self, band: Pyramid) -> Extent:
        if not (self._may_be_dye and is_sparse(band)):
            return self._view
        lit = lit_part(band, self._fitter.transform)
        # The whole view is slower to cry motion, which suits dyes, but is blind to a small subject's.
        return lit if self._has_moved or lit.area < self._view.area / 3 else self._view

    def _is_first_motion(self, band: Pyramid, fit: Fit) -> bool:
        transform = fit.transform @ self._to_anchor
        motion = self._extent.distance(transform)
        if motion <= FIRST_MOTION or self._is_creep(fit):
            return False
        if self._is_shifted(fit) and not self._may_be_dye:
            return True
        if self._extent.shift(transform) <= max(FIRST_SHIFT, 2 * fit.error) and motion <= 4 * fit.error:
            return False
        return self._fitter.beats(band, fit, np.linalg.inv(self._to_anchor))

    def _is_creep(self, fit: Fit) -> bool:
        """Whether another program's cube may owe this offset to its instrument rather than to motion."""
        transform = fit.transform @ self._to_anchor
        motion, step = (
            self._extent.distance(transform),
            self._extent.distance(fit.transform, self._fitter.transform),
        )
        is_small = self._extent.shift(transform) < LARGEST_DOUBT and motion < 1.2 * LARGEST_DOUBT
        may_creep = self._settling > 0 or self._has_offsets
        is_offset = motion < FIRST_SHIFT or (may_creep and step < LARGEST_CREEP)
        return self._mode is None and is_small and is_offset

    def _is_shifted(self, fit: Fit) -> bool:
        """Whether the fit shows that the middle has moved.

        The middle is about three times as certain as its worst corner.
        """
        return self._extent.shift(fit.transform @ self._to_anchor) > max(FIRST_SHIFT, fit.error)

    def _seems_still(self, band: Pyramid) -> bool:
        """Whether a band that could not be measured seems still. If so, what it shows anew becomes a key."""
        if self._is_in_doubt:
            return False
        self._is_in_doubt = self._has_left(band)
        if not self._is_in_doubt:
            self._rest_on(band, self._fitter.transform)
        return not self._is_in_doubt

    def _has_left(self, band: Pyramid) -> bool:
        """Whether the picture as a whole shows that the subject has moved, where its patches cannot."""
        if detail(band) <= LEAST_DETAIL:
            return False
        # Two dyes need have no edge in common, so only a plain match elsewhere counts against them.
        if band.edges.is_shifted_from(self._fitter.last.edges, PLAIN_PEAK if self._may_be_dye else 0.0):
            return True
        # A faint dye can drift by too little to notice from each band to the next.
        drift = rigid_fit(self._anchor.softer, band.softer, np.eye(3)) if self._may_be_dye else None
        return drift is not None and self._extent.shift(drift) > LARGEST_DYE_OFFSET

    def _rest_on(self, band: Pyramid, transform: np.ndarray) -> None:
        if detail(band) > LEAST_DETAIL:
            self._fitter.last, self._fitter.transform = band, transform
            self._add_key(band, transform)

    def _accept(self, band: Pyramid, fit: Fit) -> np.ndarray | None:
        if np.hypot(fit.error, self._key_error) > LARGEST_ERROR:
            return None
        self._fitter.last, self._fitter.transform, self._fitter.match = band, fit.transform, fit.match
        self._renew_keys(band, fit)
        return fit.transform @ self._to_anchor

    def _hand_over(self, band: Pyramid, fit: Fit | None) -> None:
        """Anchors on a clearer band. Every later band shares this step's error, so it gets extra care."""
        start = fit.transform if fit else shifted(np.eye(3), next(band.edges.shifts_from(self._anchor.edges)))
        rigid = rigid_fit(self._anchor.fine, band.fine, start)
        if rigid is None:
            is_believed = fit and self._extent.distance(fit.transform) > 1.5 * fit.error
            step = fit.transform if fit and is_believed else np.eye(3)
        elif fit and self._extent.distance(fit.transform, rigid) > 2 * fit.error:
            step = fit.transform  # The subject was stretched too.
        else:
            step = rigid
        transform = step @ self._to_anchor
        if self._may_be_dye and (fit is None or self._extent.shift(transform) < 2 * LARGEST_DOUBT):
            transform = np.eye(3)  # A dye's first few photons cannot be placed more closely.
        self._has_moved = (
            self._extent.shift(transform) > FIRST_SHIFT
            or self._extent.distance(transform) > 2 * LARGEST_DOUBT
        )
        self._anchor_on(band, transform)

    def _anchor_on(self, band: Pyramid, transform: np.ndarray) -> None:
        self._to_anchor = transform
        self._anchor_detail = detail(band)
        self._anchor, self._fitter = band, Fitter(band)
        self._key_error = 0.0
        self._match_after_key: float | None = None
        self._least_error = np.inf

    def _is_better_anchor(self, band: Pyramid, fit: Fit | None) -> bool:
        """Whether this band is clear enough to replace a noisy anchor.

        First bands are often the noisiest; every band's fit to one would be as poor as the first.
        """
        if self._anchor_detail > (CLEAR_DETAIL if fit else LEAST_DETAIL):
            return False
        if min(self._least_error, fit.error if fit else np.inf) <= PRECISE_ERROR:
            return False
        return detail(band) > max(LEAST_DETAIL, self._anchor_detail + 0.1)

    def _renew_keys(self, band: Pyramid, fit: Fit) -> None:
        """Takes the band as a key, if one is needed.

        Each key passes its own error on, so one is taken only when the others no longer suffice.
        """
        self._least_error = min(self._least_error, fit.error)
        # A dye's first few bands all become keys, to average their noise. Later ones replace those.
        replaces_dye = self._may_be_dye and self._fitter.key_count >= MOST_KEYS
        if self._match_after_key is None:
            self._match_after_key = fit.match if replaces_dye else max(fit.match, CERTAIN_MATCH)
        has_changed = 1 - fit.match > 1.3 * (1 - self._match_after_key) + 0.01
        has_faded = replaces_dye and fit.match < FADED_MATCH * self._match_after_key
        is_sure = fit.error <= max(PRECISE_ERROR, self._least_error)
        if (has_changed or has_faded) and (is_sure or detail(band) > CLEAR_DETAIL):
            self._add_key(band, fit.transform)
            # The anchor holds a scene's errors in check, but knows nothing of a later dye.
            adds_up = replaces_dye and fit.match < NOISY_MATCH and self._has_moved
            self._key_error = (np.hypot if adds_up else max)(self._key_error, INHERITED_SHARE * fit.error)

    def _add_key(self, band: Pyramid, transform: np.ndarray) -> None:
        self._fitter.add_key(band, transform)
        self._match_after_key = None
