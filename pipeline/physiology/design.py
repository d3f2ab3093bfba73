"""Chooses the few bands that tell oxygen saturation best."""

from collections.abc import Sequence

import numpy as np

from .inverse import fit_inverse
from .measurements import UNKNOWN_WIDTH_NM, WAVELENGTH_ERROR_NM
from .planes import SPAN_NM
from .tissue import Band, Tissue, passbands

SITES = 400
NOISE = 0.01
NUDGE = 0.02
ROUNDS = 4


def best_bands(candidates: Sequence[Band], count: int) -> list[Band]:
    """Minimises saturation's mean posterior deviation, with the model made linear about each of many sites.

    Bands are added greedily, and then each is exchanged for the best in its place. There are fewer than
    `count` only if the candidates run out: no two are so close that the stage would average them.
    """
    slopes = _slopes(candidates) / NOISE
    nm = np.array([band.centres_nm[0] for band in candidates])

    def best_beside(others: list[int]) -> list[int]:
        known = slopes[:, others]
        covariance = np.linalg.inv(np.eye(slopes.shape[2]) + known.mT @ known)
        gains = slopes @ covariance
        variance = covariance[:, :1, 0] - gains[..., 0] ** 2 / (1 + (gains * slopes).sum(2))
        free = (np.abs(nm[:, None] - nm[others]) > SPAN_NM).all(1)
        return [int(np.where(free, np.sqrt(variance).mean(0), np.inf).argmin())] if free.any() else []

    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        chosen += best_beside(chosen)
    for _ in range(ROUNDS * len(chosen)):
        chosen = chosen[1:] + best_beside(chosen[1:])
    return sorted(candidates[index] for index in chosen)


def expected_error(bands: Sequence[Band]) -> tuple[float | None, float]:
    """Gives saturation's mean absolute error on new sites of the model, and the share that get a value."""
    random = np.random.default_rng(2)
    tissue = Tissue.at(random.random((5 * SITES, len(Tissue._fields))))
    seen = _seen(tissue, bands).T
    sto2 = fit_inverse(tuple(bands)).estimate(seen * random.normal(1, NOISE, seen.shape))[0, 0]
    errors = np.abs(sto2 - tissue.sto2[:, 0])[np.isfinite(sto2)]
    return float(errors.mean()) if errors.size else None, errors.size / sto2.size


def _slopes(bands: Sequence[Band]) -> np.ndarray:
    """Gives sites, bands, unknowns: the change of log reflectance with one prior deviation of each."""
    unknowns = len(Tissue._fields)
    quantiles = np.random.default_rng(3).uniform(0, 1 - NUDGE, (SITES, unknowns))
    tissue = Tissue.at(quantiles)
    plain = _seen(tissue, bands)
    nudged = [_seen(Tissue.at(quantiles + NUDGE * one), bands) for one in np.eye(unknowns)]
    slopes = [np.log(each / plain) / NUDGE / 12**0.5 for each in nudged]
    slopes += [
        np.log(_seen(tissue, bands, *errors) / plain) for errors in ((1.2, 0), (1, WAVELENGTH_ERROR_NM))
    ]
    return np.stack(slopes, 2, dtype=float)


def _seen(tissue: Tissue, bands: Sequence[Band], scale: float = 1, shift_nm: float = 0) -> np.ndarray:
    return tissue.reflectance() @ passbands(bands, float(np.prod(UNKNOWN_WIDTH_NM)) ** 0.5, scale, shift_nm)
