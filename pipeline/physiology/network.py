"""A small perceptron with rectified layers, fitted by Adam. Sites are columns."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

BATCH = 512
LEARNING_RATE = 0.012


def _activations(layers: Sequence[np.ndarray], inputs: np.ndarray) -> list[np.ndarray]:
    """Gives the inputs and each layer's outputs. The first row of all but the last is 1, for the biases."""
    values = [inputs]
    for weights in layers[:-1]:
        hidden = weights @ values[-1]
        hidden[0] = 1
        values.append(np.maximum(hidden, np.zeros_like(hidden), out=hidden))
    return [*values, layers[-1] @ values[-1]]


def fit_layers(
    inputs: np.ndarray,
    targets: np.ndarray,
    widths: Sequence[int],
    gradient: Callable[[np.ndarray, np.ndarray], np.ndarray],
    steps: int,
) -> list[np.ndarray]:
    """Fits layers of these widths. `gradient(outputs, targets)` is that of the loss; sites come shuffled."""
    random = np.random.default_rng(0)
    shapes = [(after, before) for before, after in pairwise([len(inputs), *widths])]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    weights, slopes, mean, square = np.zeros((4, ends[-1]), np.float32)
    layers, layer_slopes = (
        [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
        for flat in (weights, slopes)
    )
    for layer in layers[:-1]:
        layer[:] = random.normal(0, layer.shape[1] ** -0.5, layer.shape)
    for step, start in enumerate(random.integers(0, inputs.shape[1] - BATCH, steps)):
        *values, outputs = _activations(layers, np.ascontiguousarray(inputs[:, start : start + BATCH]))
        back = gradient(outputs, targets[:, start : start + BATCH])
        for at in reversed(range(len(layers))):
            np.matmul(back, values[at].T, out=layer_slopes[at])
            if at:
                back = (layers[at].T @ back) * (values[at] > 0)
                back[0] = 0
        # The small terms keep idle weights' moments from decaying into slow, subnormal floats.
        mean += 0.1 * (slopes - mean + 1e-20)
        square += 0.01 * (slopes * slopes - square + 1e-12)
        weights -= LEARNING_RATE * min((step + 1) / 100, 1 - step / steps) * mean / np.sqrt(square)
    return layers
