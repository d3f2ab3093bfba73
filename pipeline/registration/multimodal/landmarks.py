"""The affine transform through pairs of points that someone has marked."""

import numpy as np

from ....protocols.data.registration import Alignment, as_affine

FEWEST_POINTS = 3
# As shares of the points' spread: how thin their cloud may be, and how far one may lie from the fit.
THINNEST = 0.05
MOST_MISS = 0.03
CLICK_PX = 3.0


def fit_landmarks(reference: np.ndarray, points: np.ndarray) -> Alignment:
    """Both hold a row of x, y for each point. Three points always fit, so only more can show a slip."""
    if len(points) < FEWEST_POINTS:
        return _failed(f"it shares {len(points)} points with the reference, and {FEWEST_POINTS} are needed")
    spreads = [np.linalg.svd(each - each.mean(axis=0), compute_uv=False) for each in (reference, points)]
    if any(narrow <= THINNEST * wide for wide, narrow in spreads):
        return _failed("its points lie along one line")
    design = np.column_stack([reference, np.ones(len(reference))])
    transform = np.linalg.lstsq(design, points)[0].T
    misses = np.hypot(*(design @ transform.T - points).T)
    if misses.max() > max(CLICK_PX, MOST_MISS * spreads[1][0] / np.sqrt(len(points))):
        x, y = points[misses.argmax()]
        return _failed(
            f"its points fit no one transform; the one at {x:g},{y:g} misses by {misses.max():.0f} px"
        )
    return Alignment(method="landmarks", transform=as_affine(transform))


def _failed(problem: str) -> Alignment:
    return Alignment(method="landmarks", problem=problem)
