"""Infomax ICA of 250,000 pixels by 1,000 bands, from the array to the sources."""

import time
from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import PCA

from bandloom.analysis.unmixing.estimators import InfomaxICA
from benchmarks.rows import Row

PIXELS, BANDS, SOURCES = 250_000, 1000, 8
# Ours may fall this far below a peer's mean correlation with the true sources.
SLACK = 0.002


def mixture() -> tuple[np.ndarray, np.ndarray]:
    """Sparse amounts of overlapping emission bands, with noise; and the amounts."""
    rng = np.random.default_rng(0)
    amounts = rng.gamma(0.5, size=(PIXELS, SOURCES)).astype(np.float32)
    spectra = np.exp(-(((np.linspace(0, 1, BANDS) - np.linspace(0.1, 0.9, SOURCES)[:, None]) / 0.1) ** 2))
    pixels = rng.standard_normal((PIXELS, BANDS), np.float32)
    pixels *= 0.05
    pixels += amounts @ spectra.astype(np.float32)
    return pixels, amounts


def whitened(pixels: np.ndarray) -> np.ndarray:
    return PCA(SOURCES, whiten=True, svd_solver="covariance_eigh").fit_transform(pixels)


def randomly_whitened(pixels: np.ndarray) -> np.ndarray:
    return PCA(SOURCES, whiten=True, svd_solver="randomized", iterated_power=1, random_state=0).fit_transform(
        pixels
    )


def timed(run: Callable[[], np.ndarray], repeats: int) -> tuple[float, np.ndarray]:
    outcomes = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        outcomes.append((time.perf_counter() - start, result))
    return min(outcomes, key=lambda outcome: outcome[0])


def separation(sources: np.ndarray, truth: np.ndarray) -> float:
    correlations = np.abs(np.corrcoef(sources.T, truth.T)[:SOURCES, SOURCES:])
    return float(correlations[linear_sum_assignment(correlations, maximize=True)].mean())


def measure() -> list[Row]:
    from mne.preprocessing import infomax
    from picard import picard

    pixels, truth = mixture()
    ours, sources = timed(lambda: InfomaxICA(SOURCES).fit_transform(pixels), 3)
    quality = separation(sources, truth)
    options = (timed(lambda way=way: way(pixels), 2) for way in (whitened, randomly_whitened))
    reducing, white = min(options, key=lambda outcome: outcome[0])
    white = white.astype(float)
    settings = {"ortho": False, "extended": False, "whiten": False, "tol": 1e-4, "random_state": 0}
    peers = {
        "picard": (3, 2, lambda: picard(white.T, **settings)[2].T),
        "MNE": (15, 1, lambda: white @ infomax(white, extended=False, verbose=False).T),
    }
    rows = []
    for name, (target, repeats, run) in peers.items():
        seconds, theirs = timed(run, repeats)
        their_quality = separation(theirs, truth)
        if quality < their_quality - SLACK:
            raise AssertionError(f"our separation is {quality:.4f}, and {name}'s {their_quality:.4f}")
        note = (
            f"The quicker of two PCA solvers ({reducing:.2f} s), then {name}; correlation with the true "
            f"sources {quality:.4f} against {their_quality:.4f}; synthetic"
        )
        rows.append(Row(f"ica ({name})", ours, reducing + seconds, "s", target, note))
    return rows
