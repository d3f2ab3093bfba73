"""Unmixing into amounts that cannot be negative: of known spectra, or of those that NMF finds."""

import warnings

import numpy as np

from ...pipeline.compute.kernels import compiled
from ...pipeline.compute.parallel import in_halves
from ...protocols.errors import InputError

MAX_CONDITION = 1e5
NMF_PIXELS, NMF_VALUES = 20_000, 4_000_000
NMF_TOLERANCE = 1e-3
BLOCK = 2048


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
    """Solves non-negative least squares exactly, from `products` = spectra @ pixels; components, pixels."""
    lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
    gram = (spectra / lengths) @ (spectra / lengths).T
    inverse, result = np.linalg.inv(gram), np.empty(products.shape, np.float32)

    def work(own: slice) -> None:
        for first in range(own.start, own.stop, BLOCK):
            part = np.s_[:, first : min(first + BLOCK, own.stop)]
            targets = np.ascontiguousarray((products[part] / lengths).T)
            solutions = targets @ inverse
            _pivot(gram, targets, solutions)
            result[part] = solutions.T / lengths

    in_halves(work, products.shape[1], products.size)
    return result


@compiled(error_model="numpy")
def _pivot(gram: np.ndarray, targets: np.ndarray, solutions: np.ndarray) -> None:
    """Solves each pixel by block principal pivoting (Kim and Park, 2011).

    It works in place, from the unconstrained solution.
    """
    size = len(gram)
    free, chosen, system = np.empty(size, np.bool_), np.empty(size, np.intp), np.empty((size, size + 1))
    for pixel in range(len(targets)):
        target, found = targets[pixel], solutions[pixel]
        slack, exchanges, unsettled = 0.0, 0, False
        for i in range(size):
            slack, free[i] = min(slack, -1e-10 * abs(target[i])), found[i] > 0
            unsettled |= found[i] < 0
        while unsettled:
            count = 0
            for i in range(size):
                chosen[count], found[i] = i, 0
                count += free[i]
            _solve(gram, target, chosen[:count], system, found)
            unsettled, exchanges = False, exchanges + 1
            for i in range(size):
                slope = -target[i]
                for j in range(size):
                    slope += gram[i, j] * found[j]
                # Exchanging all at once can cycle; one at a time cannot.
                if (found[i] if free[i] else slope) < slack and not (unsettled and exchanges > size):
                    free[i], unsettled = not free[i], True
        for i in range(size):
            found[i] = max(found[i], 0)


@compiled(error_model="numpy")
def _solve(
    gram: np.ndarray, target: np.ndarray, chosen: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Solves the chosen rows and columns by elimination.

    A call of LAPACK costs more than so small a system.
    """
    count = len(chosen)
    for i in range(count):
        for j in range(i, count):
            work[i, j] = gram[chosen[i], chosen[j]]
        work[i, count] = target[chosen[i]]
        for k in range(i):
            factor = work[k, i] / work[k, k]
            for j in range(i, count + 1):
                work[i, j] -= factor * work[k, j]
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, count):
            work[i, count] -= work[i, j] * out[chosen[j]]
        out[chosen[i]] = work[i, count] / work[i, i]


def nmf_spectra(sample: np.ndarray, components: int, seed: int) -> np.ndarray:
    """Finds NMF spectra of peak 1 for a sample of pixels, bands; the strongest first.

    Very different factors fit almost equally well, and the last small gains come from fitting noise. So the
    fit starts from spectra that do occur, the pixels' clusters by angle, and stops once it gains little.
    """
    from sklearn.cluster import KMeans
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(sample))[: min(NMF_PIXELS, NMF_VALUES // sample.shape[1])]
    sample = np.maximum(sample[chosen], 0, dtype=float)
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
