"""Unmixing into amounts that cannot be negative: of known spectra, or of those that NMF finds."""

import warnings

import numpy as np

from ...protocols.errors import InputError

MAX_CONDITION = 1e5
NMF_VALUES = 4_000_000
NMF_TOLERANCE = 1e-3


def check_distinct(spectra: np.ndarray) -> None:
    lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
    if not np.isfinite(spectra).all() or not lengths.all():
        raise InputError("A known spectrum has NaNs, or is zero in every band: mend it or leave it out.")
    if len(spectra) > spectra.shape[1] or np.linalg.cond(spectra / lengths) > MAX_CONDITION:
        raise InputError(
            f"In {spectra.shape[1]} bands, one of the {len(spectra)} spectra is a mixture of the others, "
            "so their amounts cannot be told apart: use fewer."
        )


def amounts(spectra: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Exact non-negative least squares, from `products` = spectra @ pixels; components, pixels."""
    lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
    gram = (spectra / lengths) @ (spectra / lengths).T
    result = np.empty(products.shape, np.float32)
    block = 2_000_000 // gram.size
    for first in range(0, products.shape[1], block):
        part = np.s_[:, first : first + block]
        result[part] = _pivot(gram, (products[part] / lengths).T).T / lengths
    return result


def _pivot(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Block principal pivoting (Kim and Park, 2011), on all pixels at once."""
    size = len(gram)
    solution = products @ np.linalg.inv(gram)
    open_ = np.flatnonzero((solution < 0).any(axis=1))
    free = solution[open_] > 0
    exchanges = 0
    while open_.size:
        target = products[open_]
        systems = np.where(free[:, :, None] & free[:, None, :], gram, np.eye(size))
        solution[open_] = found = np.linalg.solve(systems, (target * free)[..., None])[..., 0]
        slack = -1e-10 * np.abs(target).max(axis=1, keepdims=True)
        wrong = np.where(free, found, found @ gram - target) < slack
        unsettled = wrong.any(axis=1)
        exchanges += 1
        if exchanges > size:
            # Exchanging all at once can cycle; one at a time cannot.
            wrong &= wrong.cumsum(axis=1) == 1
        open_, free = open_[unsettled], (free ^ wrong)[unsettled]
    return np.maximum(solution, 0)


def nmf_spectra(sample: np.ndarray, components: int, seed: int) -> np.ndarray:
    """Spectra of peak 1 for a sample of pixels, bands; the strongest first.

    Very different factors fit almost equally well, and the last small gains come from fitting noise. So the
    fit starts from spectra that do occur, the pixels' clusters by angle, and stops once it gains little.
    """
    from sklearn.cluster import KMeans
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    rng = np.random.default_rng(seed)
    sample = np.maximum(sample[rng.permutation(len(sample))[: NMF_VALUES // sample.shape[1]]], 0, dtype=float)
    sample = sample[sample.any(axis=1)]
    if len(sample) < 2 * components:
        raise InputError("Too few pixels are above zero for NMF: use ICA or PCA.")
    sample /= np.linalg.norm(sample, axis=1).mean()
    lengths = np.linalg.norm(sample, axis=1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(components, n_init=10, random_state=seed)  # pyright: ignore[reportArgumentType]
        # With these weights, clustering minimises NMF's own error for one component a pixel.
        clusters.fit((sample / lengths[:, None]).astype(np.float32), sample_weight=lengths**2)
        start = np.maximum(clusters.cluster_centers_, 0, dtype=float)
        check_distinct(start)
        model = NMF(components, init="custom", tol=NMF_TOLERANCE, max_iter=300)  # pyright: ignore[reportArgumentType]
        first = np.ascontiguousarray(amounts(start, start @ sample.T).T, float)
        weights = model.fit_transform(sample, W=first, H=start)
    spectra = model.components_
    check_distinct(spectra)
    order = np.argsort(-np.linalg.norm(weights, axis=0) * np.linalg.norm(spectra, axis=1))
    return (spectra / spectra.max(axis=1, keepdims=True))[order]
