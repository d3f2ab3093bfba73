"""The wavelength of every pixel of a push-broom sensor, from one frame of a line lamp."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import polynomial

from ...protocols.errors import InputError

ACCURACY_NM = 0.5
FEWEST_LINES = 5
# As shares of the range: how far its ends may be off, and how far the dispersion may bow between them.
RANGE_SLACK = 0.06
MOST_BOW = 0.04
# Lines must cover this much of the sensor, since a polynomial strays beyond the last one.
LEAST_COVERAGE = 0.6
# Lines any wider hide weak neighbours, which pull them aside by more than the accuracy.
WIDEST_LINE_NM = 15.0
STRIPS = 25
_FWHM = 2.355


def fit_wavelengths(
    counts_minus_dark: np.ndarray, range_nm: tuple[float, float], lines_nm: Sequence[float]
) -> np.ndarray:
    """float32 nm for each pixel. Rows are wavelengths, running roughly from `range_nm[0]` to `range_nm[1]`.

    Raises `InputError` unless the lines are identified beyond doubt and fit to `ACCURACY_NM`.
    """
    rows, columns = counts_minus_dark.shape
    lines = np.unique(np.asarray(lines_nm, float))
    if len(lines) < FEWEST_LINES:
        raise _refusal(f"lines_nm lists {len(lines)} lines, and at least {FEWEST_LINES} are needed")
    if range_nm[0] == range_nm[1]:
        raise _refusal("range_nm is empty")
    places, profiles = _strips(counts_minus_dark)
    peaks, sigma = _find_peaks(profiles[len(profiles) // 2])
    nm_a_row = abs(range_nm[1] - range_nm[0]) / rows
    if (width_nm := _FWHM * sigma * nm_a_row) > WIDEST_LINE_NM:
        raise _refusal(f"its lines are {width_nm:.0f} nm wide, and at most {WIDEST_LINE_NM:.0f} nm will do")
    # Lines that the spectrograph does not resolve have no place of their own.
    gaps = np.diff(lines, prepend=-np.inf, append=np.inf)
    single = lines[np.minimum(gaps[:-1], gaps[1:]) > 1.6 * width_nm]
    found, wavelengths = _identify(_unit(peaks, rows), single, range_nm, nm_a_row)
    traces = _trace(profiles, peaks[found], sigma)
    surface = _fit_surface(_unit(traces, rows), _unit(places, columns), wavelengths)
    axes = _unit(np.arange(rows), rows), _unit(np.arange(columns), columns)
    return polynomial.polygrid2d(*axes, surface).astype(np.float32)


def _refusal(why: str) -> InputError:
    return InputError(
        f"The line lamp gives no wavelength calibration: {why}. Check the lamp, its lines_nm, the "
        "spectrograph's range_nm and the focus."
    )


def _unit(positions: np.ndarray, count: int) -> np.ndarray:
    return 2 * positions / max(count - 1, 1) - 1


def _strips(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle column and the spectrum of each strip. Medians drop hot pixels and cosmic rays."""
    strips = np.array_split(np.arange(counts.shape[1]), max(1, min(STRIPS, counts.shape[1] // 3)))
    counts = np.nan_to_num(np.asarray(counts, np.float32), posinf=0, neginf=0)
    profiles = [np.median(counts[:, strip], axis=1) for strip in strips]
    return np.array([strip.mean() for strip in strips]), np.array(profiles, float)


def _noise(profile: np.ndarray) -> float:
    # The lower quartile of the steps, since lines may fill much of a short spectrum.
    return max(float(np.quantile(np.abs(np.diff(profile)), 0.25)) / 0.45, 1e-4 * float(np.ptp(profile)))


def _find_peaks(profile: np.ndarray) -> tuple[np.ndarray, float]:
    """Finds the peaks' rows, and a line's standard deviation in rows."""
    from scipy.signal import find_peaks

    least = 10 * _noise(profile) if len(profile) > 2 else 0
    tops, shapes = find_peaks(profile, prominence=least, width=0)
    if len(tops) < FEWEST_LINES:
        raise _refusal(f"the frame shows {len(tops)} lines, and at least {FEWEST_LINES} are needed")
    strongest = np.argsort(shapes["prominences"])[-60:]
    sigma = max(float(np.median(shapes["widths"][strongest[-12:]])) / _FWHM, 0.5)
    peaks = _centres(profile, np.sort(tops[strongest]).astype(float), sigma)
    return peaks[np.isfinite(peaks)], sigma


def _centres(profile: np.ndarray, guesses: np.ndarray, sigma: float) -> np.ndarray:
    """Finds the lines' centroids under a Gaussian window.

    NaN for a line that is too faint, or cut by the sensor's edge.
    """
    reach = int(np.ceil(3 * sigma)) + 1
    rows = np.rint(guesses).astype(int)[:, None] + np.arange(-reach, reach + 1)
    values = profile[rows.clip(0, len(profile) - 1)]
    values = values - values.min(axis=1, keepdims=True)
    centres = guesses
    for _ in range(12):
        weights = values * np.exp(-0.5 * ((rows - centres[:, None]) / max(sigma, 0.9)) ** 2) + 1e-30
        centres = (weights * rows).sum(axis=1) / weights.sum(axis=1)
    inside = (centres > 2 * sigma) & (centres < len(profile) - 1 - 2 * sigma)
    return np.where(inside & (values.max(axis=1) > 6 * _noise(profile)), centres, np.nan)


def _identify(
    peaks: np.ndarray, lines: np.ndarray, range_nm: tuple[float, float], nm_a_row: float
) -> tuple[np.ndarray, np.ndarray]:
    """Finds which peaks are lines, and their wavelengths. Tries every dispersion near the rough one."""
    span = abs(range_nm[1] - range_nm[0])
    expected = int(((lines > min(range_nm)) & (lines < max(range_nm))).sum())
    if min(expected, len(peaks)) < FEWEST_LINES:
        raise _refusal(f"fewer than {FEWEST_LINES} of its lines are in range, seen and clear of each other")
    step = span / 400
    ends, bows = (np.arange(-share * span, share * span + step, step) for share in (RANGE_SLACK, MOST_BOW))
    first, last, bow = (axis.reshape(-1, 1) for axis in np.meshgrid(ends, ends, bows))
    trials = (range_nm[0] + first) * (1 - peaks) / 2 + (range_nm[1] + last) * (1 + peaks) / 2
    trials += bow * (1 - peaks**2)
    misses = np.abs(trials - _nearest(lines, trials))
    scores = np.maximum(1 - (misses / (2 * step)) ** 2, 0).sum(axis=1)
    tolerance = min(max(0.6 * ACCURACY_NM, 0.2 * nm_a_row), ACCURACY_NM)
    starts = {
        (_nearest(lines, trials[k]) * (misses[k] < 2 * step)).tobytes() for k in np.argsort(scores)[-300:]
    }
    matches = [_settle(peaks, np.frombuffer(start), lines, tolerance) for start in sorted(starts)]
    best = max(matches, key=np.count_nonzero)
    count = np.count_nonzero(best)
    # Three or four coefficients fit as many chance pairs, so the evidence is in the lines beyond those.
    if count < max(FEWEST_LINES, 3 + 0.5 * (expected - 3), min(0.4 * len(peaks), expected)):
        raise _refusal(f"only {count} of the {expected} lines expected match the {len(peaks)} seen")
    for rival in matches:
        if (
            np.count_nonzero(rival) >= count - 1
            and np.count_nonzero((rival > 0) & (rival != best)) > count / 2
        ):
            raise _refusal("its lines match the frame in more than one way")
    return np.flatnonzero(best), best[best > 0]


def _nearest(lines: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    return lines[np.searchsorted((lines[1:] + lines[:-1]) / 2, wavelengths)]


def _settle(peaks: np.ndarray, match: np.ndarray, lines: np.ndarray, tolerance: float) -> np.ndarray:
    """Drops the worst pair until the rest fit, then takes in all that agree. 0 marks an unmatched peak."""
    match = match.copy()
    while (count := int(np.count_nonzero(match))) >= FEWEST_LINES:
        fitted = polynomial.polyval(
            peaks, polynomial.polyfit(peaks[match > 0], match[match > 0], 3 if count >= 8 else 2)
        )
        misses = np.abs(fitted - match) * (match > 0)
        if misses.max() <= tolerance:
            nearest = _nearest(lines, fitted)
            return nearest * (np.abs(fitted - nearest) <= tolerance)
        match[misses.argmax()] = 0
    return match


def _trace(profiles: np.ndarray, middle_rows: np.ndarray, sigma: float) -> np.ndarray:
    """Each line's row in each strip, followed outwards from the middle of the slit."""
    traces = np.full((len(profiles), len(middle_rows)), np.nan)
    middle = len(profiles) // 2
    for strips in (range(middle, len(profiles)), range(middle, -1, -1)):
        rows, drift = middle_rows, 0.0
        for strip in strips:
            traces[strip] = found = _centres(profiles[strip], rows + drift, sigma)
            drift = float(np.nanmedian(found - rows)) if np.isfinite(found).any() else 0.0
            rows = np.where(np.isfinite(found), found, rows + drift)
    return traces


def _fit_surface(traces: np.ndarray, places: np.ndarray, wavelengths: np.ndarray) -> np.ndarray:
    """Coefficients by powers of row and column: the dispersion, and a smile that changes along it."""
    strip, line = np.nonzero(np.isfinite(traces))
    rows, columns, targets = traces[strip, line], places[strip], wavelengths[line]
    if np.ptp(rows) < 2 * LEAST_COVERAGE or np.ptp(columns) < LEAST_COVERAGE * np.ptp(places):
        raise _refusal(f"the lines that were identified cover under {LEAST_COVERAGE:.0%} of the sensor")
    degrees = [3 if len(wavelengths) > FEWEST_LINES else 2, min(2, len(places) - 1)]
    terms = np.ones(np.add(degrees, 1), bool)
    terms[3:, 1:] = False
    design = polynomial.polyvander2d(rows, columns, degrees)[:, terms.ravel()]
    kept = np.ones(len(rows), bool)
    surface = np.zeros(terms.shape)
    misses = np.zeros(len(rows))
    for _ in range(3):
        surface[terms] = np.linalg.lstsq(design[kept], targets[kept])[0]
        misses = np.abs(design @ surface[terms] - targets)
        kept = misses <= max(5 * np.median(misses), 0.3 * ACCURACY_NM)
    # A line's error is much the same all along the slit, so only the lines count as independent.
    along = polynomial.polyvander(np.nanmedian(traces, axis=0), degrees[0])
    scatter = np.sqrt(np.mean(misses[kept] ** 2) * len(along) / (len(along) - along.shape[1]))
    ends = polynomial.polyvander([-1, 1], degrees[0]) @ np.linalg.pinv(along)
    doubt = 2 * scatter * max(1.0, np.linalg.norm(ends, axis=1).max())
    if kept.mean() < 0.8 or doubt > ACCURACY_NM:
        raise _refusal(
            f"the fit may be off by {max(doubt, misses.max()):.1f} nm, and {ACCURACY_NM} nm is needed"
        )
    return surface
