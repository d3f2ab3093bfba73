"""Noisy probability maps, and the energy that an active contour minimises on them."""

import cv2
import numpy as np


def medians(probability: np.ndarray, inside: np.ndarray) -> tuple[float, float]:
    return float(np.median(probability[inside])), float(np.median(probability[~inside]))


def energy(probability: np.ndarray, inside: np.ndarray, weight: float) -> float:
    length = sum(np.diff(inside, axis=axis).sum() for axis in (0, 1))
    return float(
        np.abs(probability - np.where(inside, *medians(probability, inside))).sum() + weight * length
    )


def noisy_map(truth: np.ndarray, seed: int) -> np.ndarray:
    """Probabilities with speckle, and with blotches as large as vessels."""
    speckle, blotches = np.random.default_rng(seed).standard_normal((2, *truth.shape), np.float32)
    logits = 5 * (truth - np.float32(0.5)) + 1.5 * speckle + 20 * cv2.GaussianBlur(blotches, (0, 0), 5)
    return (1 / (1 + np.exp(-logits))).astype(np.float32)
