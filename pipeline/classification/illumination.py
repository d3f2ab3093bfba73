"""Finds changes of light in an image's log spectra, as what the training tissue's variation cannot explain.

A change of light adds the same to the logarithms of a run of bands, in all of the view or in part of it.
Such patterns are fitted by generalised least squares, and chosen by forward selection.
"""

import math
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from .inference import Arrays

# The error of gain that any band may have: lamp flicker, or a slightly stale white.
USUAL_GAIN_ERROR = 0.02
LEAST_FLICKER = 0.004
MEDIAN_TO_DEVIATION = 1.4826
# A change counts from this size in the logarithm, and this many standard errors.
LEAST_CHANGE, DEVIATIONS, LOCAL_DEVIATIONS = 0.025, 4, 6
LEAST_DIMMING, DIMMING_DEVIATIONS = 0.15, 3.5
LARGEST_CHANGE = math.log(3)
# The next subject may lie this many times as far out as the training pixels did.
SUBJECT_SPREAD = 2
MOST_CHANGES, MOST_LOCAL_CHANGES = 0.2, 0.4  # For each band.
# A correction's standard error along an axis that tells classes apart, over the tissue's own deviation.
MOST_UNCERTAINTY = 0.45
LEAST_CELLS = 8
# In squared deviations, beyond one for each band.
MOST_MISFIT = 40
RAMP_WIDTHS = (1 / 8, 1 / 4, 1 / 2)  # Of the scan.
# Light that bends by more than this from cell to cell cannot be interpolated between them.
SHARPEST_EDGE = 0.03


class TissueVariation(NamedTuple):
    """The training spectra's covariance, with bands in the order that they were taken."""

    components: np.ndarray
    variances: np.ndarray
    noise: float
    """The variance along every other direction."""
    class_axes: np.ndarray
    """As rows; none for the papers' methods."""

    @classmethod
    def of(cls, arrays: Arrays, features: np.ndarray, order: list[int]) -> "TissueVariation":
        scaled = arrays["usual_variation"][:, order].astype(float)
        shares = np.square(scaled).sum(axis=1).clip(1e-12, 1 - 1e-7)
        variances = USUAL_GAIN_ERROR**2 * shares / (1 - shares)
        axes = arrays["median_axes"] @ features if "median_axes" in arrays else features[:0]
        axes = arrays.get("class_axes", axes)
        noise = float(variances.min())
        return cls(scaled / np.sqrt(shares)[:, None], variances - noise, noise, axes[:, order])

    def flicker(self, spectrum: np.ndarray, between_bands: bool = False) -> float:
        """How far the usual band lies from what the others predict; `between_bands` overlooks steps."""
        variances = self.variances + self.noise
        shares = variances / (variances + USUAL_GAIN_ERROR**2)
        unexplained = spectrum - self.components.T @ (shares * (self.components @ spectrum))
        surprise = unexplained / np.sqrt(np.maximum(1 - shares @ np.square(self.components), 1e-6))
        if between_bands and len(surprise) > 1:
            surprise = np.diff(surprise) / math.sqrt(2)
        return MEDIAN_TO_DEVIATION * float(np.median(np.abs(surprise)))


class _Fit:
    """Least squares on chosen patterns: for each band a step up at it, each band alone, then ramps."""

    def __init__(self, tissue: TissueVariation, flicker: float, spread: float = 1) -> None:
        self._tissue, self.bands = tissue, tissue.components.shape[1]
        floor = tissue.noise + flicker**2
        kept = floor / (floor + spread**2 * tissue.variances)
        self._components, self._scale = tissue.components.astype(np.float32), np.float32(floor**-0.5)
        self._damping = (1 - np.sqrt(kept)).astype(np.float32)[:, None]
        self._ramps = _ramps(self.bands)
        lengths = np.r_[np.arange(self.bands, 0, -1), np.ones(self.bands), np.square(self._ramps).sum(axis=1)]
        self._precisions = (lengths - np.square(self._sums(tissue.components.T)) @ (1 - kept)) / floor
        self._spread = spread
        self.choose([])

    def whiten(self, spectra: np.ndarray) -> np.ndarray:
        """Takes columns to where tissue varies by 1 in every direction."""
        return (spectra - self._components.T @ (self._damping * (self._components @ spectra))) * self._scale

    def choose(self, chosen: list[int]) -> None:
        self.chosen, bands = chosen, np.arange(self.bands)
        self.patterns = np.zeros((self.bands, len(chosen)), np.float32)
        for column, number in enumerate(chosen):
            kind, band = divmod(number, self.bands)
            sudden = bands >= band if kind == 0 else bands == band
            self.patterns[:, column] = sudden if kind < 2 else self._ramps[number - 2 * self.bands]
        self._basis, triangle = np.linalg.qr(self.whiten(self.patterns))
        self._solver = np.linalg.pinv(triangle)

    def sizes(self, whitened: np.ndarray) -> np.ndarray:
        return self._solver @ (self._basis.T @ whitened)

    def standard_errors(self) -> np.ndarray:
        return np.linalg.norm(self._solver, axis=1)

    def left(self, whitened: np.ndarray) -> np.ndarray:
        return whitened - self._basis @ (self._basis.T @ whitened) if self.chosen else whitened

    def evidence(self, whitened: np.ndarray, deviations: float) -> np.ndarray:
        """For each pattern and column, the squared standard score that adding it has, or 0 if too slight."""
        precisions = self._precisions - np.square(self._sums(self.whiten(self._basis))).sum(axis=1)
        # What the chosen patterns already span has no precision left, but for rounding.
        precisions = np.where(precisions > 1e-3 * self._precisions, precisions, np.inf).astype(np.float32)
        scores = np.square(self._sums(self.whiten(self.left(whitened)))) / precisions[:, None]
        scores *= scores > np.maximum(deviations**2, LEAST_CHANGE**2 * precisions)[:, None]
        return scores

    def certain(self, first: int = 0) -> bool:
        """Whether taking out the chosen patterns, from `first` on, leaves the classes apart."""
        tissue = self._tissue
        axes = tissue.class_axes
        errors = np.square(axes @ self.patterns[:, first:] @ self._solver[first:]).sum(axis=1)
        own = np.square(axes @ tissue.components.T) @ tissue.variances * self._spread**2
        return bool(
            (errors <= MOST_UNCERTAINTY**2 * (own + tissue.noise * np.square(axes).sum(axis=1))).all()
        )

    def _sums(self, columns: np.ndarray) -> np.ndarray:
        return np.vstack([np.cumsum(columns[::-1], axis=0)[::-1], columns, self._ramps @ columns])


@cache
def _ramps(bands: int) -> np.ndarray:
    """Gradual changes, as rows: over all the bands, and over overlapping parts of them."""
    places = np.linspace(0, 1, bands)
    parts = [
        (start, width) for width in RAMP_WIDTHS for start in np.arange(-width / 2, 1 - width / 2, width / 4)
    ]
    rising = [np.clip((places - start) / width, 0, 1) for start, width in parts if width * bands > 2]
    return np.array([places, *(each * each * (3 - 2 * each) for each in rising)], np.float32)


def shared_change(spectrum: np.ndarray, tissue: TissueVariation, bearable: float) -> np.ndarray | None:
    """Each band's change of light in an image with this median spectrum; None if it cannot be told.

    `bearable` is the flicker of every band that the classifier can stand.
    """
    fit = _Fit(tissue, max(LEAST_FLICKER, tissue.flicker(spectrum, between_bands=True)), SUBJECT_SPREAD)
    whitened = fit.whiten(spectrum[:, None])
    fit.choose([0])  # Overall brightness is always fitted, since it differs between subjects anyway.
    while (evidence := fit.evidence(whitened, DEVIATIONS)).any():
        if len(fit.chosen) > max(1, MOST_CHANGES * fit.bands):
            return None
        fit.choose([*fit.chosen, int(evidence.argmax())])
    # An early choice may have stood in for later ones.
    while (scores := np.abs(fit.sizes(whitened)[1:, 0]) / fit.standard_errors()[1:]).min(initial=9) < 2:
        fit.choose(np.delete(fit.chosen, 1 + scores.argmin()).tolist())
    sizes = fit.sizes(whitened)[:, 0]
    usual = DIMMING_DEVIATIONS * fit.standard_errors()[0] / SUBJECT_SPREAD
    first = 0 if abs(sizes[0]) > max(LEAST_DIMMING, usual) else 1
    change = fit.patterns[:, first:] @ sizes[first:]
    # Few bands measure it only roughly.
    steady = tissue.flicker(spectrum - change) <= bearable * (1 + 6 / math.sqrt(fit.bands))
    return change if steady and fit.certain(first) and np.abs(change).max() <= LARGEST_CHANGE else None


def local_changes(
    cells: np.ndarray, known: np.ndarray, tissue: TissueVariation
) -> tuple[np.ndarray | None, np.ndarray]:
    """Gives each band's change of light in each cell, if there is any, and the cells that stay unexplained.

    `cells` are bands, rows and columns, less the image's median. `known` are those like training's tissue.
    """
    fit = _Fit(tissue, LEAST_FLICKER)
    whitened = fit.whiten(cells.reshape(len(cells), -1)).reshape(cells.shape)
    # A scan that is noisier than training's differs by more between neighbours too.
    noise = np.median(np.square(np.diff(whitened[:, ::2], axis=2)).mean(axis=0)) / 2
    whitened = median_filtered(whitened).reshape(len(cells), -1)
    deviations, voters = LOCAL_DEVIATIONS * math.sqrt(max(1, noise)), whitened[:, known.ravel()]
    # No pattern can score more than the whole spectrum does.
    voters = voters[:, np.square(voters).sum(axis=0) > deviations**2]
    while len(fit.chosen) < MOST_LOCAL_CHANGES * fit.bands and voters.shape[1] >= LEAST_CELLS:
        evidence = fit.evidence(voters, deviations)
        votes = evidence.sum(axis=1) * (np.count_nonzero(evidence, axis=1) >= LEAST_CELLS)
        if not votes.any():
            break
        fit.choose([*fit.chosen, int(votes.argmax())])
        if not fit.certain():
            fit.choose(fit.chosen[:-1])
            break
    misfit = np.square(fit.left(whitened)).sum(axis=0)
    # A cell or two may hold a glint or the image's edge, which are judged pixel by pixel.
    unexplained = median_filtered(misfit.reshape(1, *known.shape))[0] > (fit.bands + MOST_MISFIT) * max(
        1, noise
    )
    if not fit.chosen:
        return None, unexplained & known
    # Where the light held still, a fit would only take some of the tissue's own variation away.
    explained = np.square(whitened).sum(axis=0) - misfit
    share = np.interp(explained - len(fit.chosen), (4, 12), (0, 1)).astype(np.float32)
    changes = (fit.patterns @ (fit.sizes(whitened) * share)).reshape(cells.shape)
    unexplained |= np.abs(changes).max(axis=0) > LARGEST_CHANGE
    changes[:, unexplained & ~known] = 0
    bends = [np.abs(each - cv2.GaussianBlur(each, (3, 3), 0)) for each in changes - changes.mean(axis=0)]
    return changes, unexplained & known | (np.max(bends, axis=0) > SHARPEST_EDGE)


def median_filtered(planes: np.ndarray) -> np.ndarray:
    """The median of each 3x3 cells, in every plane."""
    # Mirrored, so that the outermost cells, which motion leaves half imputed, do not outvote the next.
    padded = np.pad(planes.astype(np.float32), ((0, 0), (1, 1), (1, 1)), mode="reflect")
    return cv2.medianBlur(padded.reshape(-1, padded.shape[2]), 3).reshape(padded.shape)[:, 1:-1, 1:-1]
