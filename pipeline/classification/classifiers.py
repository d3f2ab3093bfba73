"""From feature planes to class scores."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from ..compute.kernels import compiled
from .inference import Arrays, decayed
from .lookup import LookupTable

# Values worked on at a time, so that they stay in the processor's cache.
CHUNK_VALUES = 2**17
# From this many values on, only a final map is at work, and the camera needs no core.
PARALLEL_VALUES = 2**26
MAX_THREADS = 4
CLASS_BITS = 15


@cache
def blas() -> ThreadpoolController:
    """Gives the controller of BLAS's threads.

    It serves to keep matrix products on one thread: idle ones spin, and take time from the camera.
    """
    return ThreadpoolController().select(user_api="blas")


class Classifier:
    """Scores feature planes. `kind` is linear, knn, or any sum of Gaussian kernels."""

    def __init__(self, kind: str, arrays: Arrays, neighbours: int = 0) -> None:
        self._kind, self._arrays, self._neighbours = kind, arrays, neighbours
        self._classes = len(arrays["class_offsets" if kind == "knn" else "class_weights"])
        self._width = self._classes if kind == "linear" else len(arrays["centres"])
        self._table: LookupTable | None = None
        self._tabulated = False

    def prepare(self, pixels: int) -> None:
        self._tabulated = self._kind not in ("linear", "knn") and LookupTable.pays(self._arrays, pixels)
        if self._tabulated:
            self._table = self._table or LookupTable(self._arrays, self._exact)
            self._table.reserve(pixels)

    def scores(self, features: np.ndarray) -> np.ndarray:
        flat = features.reshape(len(features), -1)
        scores = self._table.scores(flat) if self._table and self._tabulated else self._exact(flat)
        return scores.reshape(self._classes, *features.shape[1:])

    def _exact(self, features: np.ndarray) -> np.ndarray:
        scores = np.empty((self._classes, features.shape[1]), np.float32)
        step = max(64, CHUNK_VALUES // self._width // 16 * 16)
        voters = np.array(self._arrays.get("centre_classes", ()), np.int32)
        terms = None if self._kind == "linear" else _centre_terms(self._arrays)

        def work(starts: range) -> None:
            for start in starts:
                inputs, out = features[:, start : start + step], scores[:, start : start + step]
                if terms is not None:
                    inputs = _distances(inputs, terms)
                if self._kind == "knn":
                    out[:] = _log_votes(inputs, voters, self._neighbours, self._classes)
                else:
                    weights = self._arrays["class_weights"]
                    inputs = inputs if terms is None else _gaussians(inputs)
                    np.add(np.dot(weights[:, :-1], inputs), weights[:, -1:], out=out)

        heavy = features.shape[1] * self._width >= PARALLEL_VALUES
        threads = min(MAX_THREADS, os.cpu_count() or 1) if heavy else 1
        shares = [range(first * step, features.shape[1], threads * step) for first in range(threads)]
        with blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            list((pool.map if heavy else map)(work, shares))
        return scores


def kernel_values(features: np.ndarray, arrays: Arrays) -> np.ndarray:
    """Centres by pixels: the Gaussian of each pixel's distance from each centre."""
    return _gaussians(_distances(features, _centre_terms(arrays)))


def _centre_terms(arrays: Arrays) -> np.ndarray:
    centres = arrays["centres"]
    terms = np.column_stack([-2 * centres, np.square(centres).sum(1), np.ones(len(centres), np.float32)])
    return terms * arrays["kernel_scale"][0] if "kernel_scale" in arrays else terms


def _distances(features: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Gives |pixel - centre|^2 for each centre and pixel, all from one matrix product."""
    return terms @ np.vstack([features, np.ones(features.shape[1], np.float32), np.square(features).sum(0)])


@compiled()
def _gaussians(distances: np.ndarray) -> np.ndarray:
    """exp(-distance), in place."""
    flat = distances.reshape(-1)
    for i in range(flat.size):
        flat[i] = decayed(min(flat[i], np.float32(30)))
    return distances


@compiled()
def _log_votes(distances: np.ndarray, classes: np.ndarray, neighbours: int, count: int) -> np.ndarray:
    """Gives the logarithm of each class's vote among a pixel's nearest neighbours.

    Distances sort as their bits do, and carry their class in the lowest: all pixels sort side by side.
    """
    keys, pixels = distances.view(np.int32), distances.shape[1]
    nearest = np.full((min(neighbours, len(keys)), pixels), 2**31 - 1, np.int32)
    for centre in range(len(keys)):
        key, own = keys[centre], np.int32(min(max(classes[centre], 0), count - 1))
        farthest, wanted = nearest[-1], False
        for i in range(pixels):
            key[i] = (key[i] & ~CLASS_BITS) | own
            wanted |= key[i] < farthest[i]
        for rank in range(len(nearest) if wanted else 0):
            kept = nearest[rank]
            for i in range(pixels):
                a, b = kept[i], key[i]
                kept[i], key[i] = min(a, b), max(a, b)
    # Half a vote each keeps a unanimous neighbourhood short of certainty.
    votes = np.full((count, pixels), 0.5, np.float32)
    for rank in range(len(nearest)):
        for i in range(pixels):
            votes[min(nearest[rank, i] & CLASS_BITS, count - 1), i] += 1
    return np.log(votes)
