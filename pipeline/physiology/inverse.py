"""The model's inverse for one set of bands: a perceptron fitted on simulated measurements."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..classification.classifiers import blas
from ..compute.buffers import kernel_input
from ..compute.parallel import in_halves
from .kernels import COMPONENTS, DARKEST, Basis, features, infer, padded
from .measurements import foreign_spectra, measure
from .network import fit_layers
from .tissue import Band, population

SITES = 32_000
# Each site is measured this many times, with fresh noise.
REPEATS = 4
HIDDEN = (40, 24, 24)
STEPS = 16_000
# The share of the model's own measurements that lie beyond each limit of the familiar.
UNFAMILIAR_SHARE = 0.001
QUIET_NOISE = (0.002, 0.006)
CHUNK = 16_384


class Parameter(NamedTuple):
    name: str
    unit: str
    power: float
    """It is estimated as this power of itself, in which its errors are more even; 0 is the logarithm."""
    largest_sd: float
    """On that scale. With more, the bands have added too little to the prior."""
    weight: float
    """Its share of the perceptron's effort."""


PARAMETERS = (
    Parameter("sto2", "fraction", 1, 0.17, 12.0),
    Parameter("blood", "volume fraction", 0, 0.7, 0.6),
    Parameter("melanin", "volume fraction", 0.5, 0.15, 2.0),
    Parameter("scattering", "1/cm", 0, 0.45, 0.6),
    Parameter("water", "volume fraction", 1, 0.15, 2.0),
)
COUNT = len(PARAMETERS)
_SD_PER_MEAN_ERROR = (np.pi / 2) ** 0.5
_LARGEST_LOG_SD = np.log([each.largest_sd for each in PARAMETERS], dtype=np.float32)
_WEIGHTS = np.array([[each.weight] for each in PARAMETERS], np.float32)


@dataclass(frozen=True)
class Inverse:
    """Gives the mean and standard deviation of each parameter, over the tissues that look like a pixel."""

    basis: Basis
    layers: tuple[np.ndarray, ...]
    limits: np.ndarray
    """Of the features' sums of squares. Beyond them the perceptron would be guessing."""

    def estimate(self, reflectance: np.ndarray) -> np.ndarray:
        """Takes bands by pixels. Gives values, then standard deviations, each as parameters by pixels."""
        reflectance = kernel_input(reflectance)
        maps = np.empty((2, COUNT, reflectance.shape[1]), np.float32)

        def work(part: slice) -> None:
            for start in range(part.start, part.stop, CHUNK):
                stop = min(start + CHUNK, part.stop)
                infer(reflectance, start, stop, self.basis, self.layers, self.limits, _LARGEST_LOG_SD, maps)
                _unscale(*maps[..., start:stop])

        in_halves(work, reflectance.shape[1], reflectance.size)
        return maps


@lru_cache(maxsize=32)
def fit_inverse(bands: tuple[Band, ...], steps: int = STEPS) -> Inverse:
    """Fits the inverse, the same every time. Fewer `steps` give a rougher one sooner."""
    random, (tissue, spectra) = np.random.default_rng(1), population(SITES)
    plain = SITES * REPEATS
    with blas().limit(limits=1):
        kinds = [*[spectra] * REPEATS, foreign_spectra(spectra[: SITES * 3 // 4], random)]
        seen = np.hstack([measure(each, bands, random) for each in kinds])
        basis = _principal_axes(measure(spectra, bands, random, QUIET_NOISE), seen[:, :SITES])
        inputs, squares = features(seen, basis)
        limits = np.quantile(squares[:, :plain], 1 - UNFAMILIAR_SHARE, axis=1).astype(np.float32)
        truth = np.array([_scaled(getattr(tissue, each.name)[:, 0], each.power) for each in PARAMETERS])
        targets = np.zeros((COUNT + 1, seen.shape[1]), np.float32)
        targets[:-1, :plain], targets[-1, plain:] = np.tile(truth, REPEATS), 1
        order = random.permutation(np.flatnonzero((2 * limits >= squares.T).all(1)))
        shuffled = inputs.take(order, 1), targets.take(order, 1)
        layers = fit_layers(*shuffled, (*HIDDEN, 2 * COUNT + 1), _gradient, steps)
    return Inverse(basis, tuple(map(padded, layers)), limits)


def _principal_axes(quiet: np.ndarray, noisy: np.ndarray) -> Basis:
    quiet, noisy = (np.log(each.clip(DARKEST)) for each in (quiet, noisy))
    variances, vectors = np.linalg.eigh(np.cov(quiet))
    kept = min(len(quiet), COMPONENTS)
    axes, spreads = np.zeros((COMPONENTS, len(quiet))), np.ones((2, COMPONENTS), np.float32)
    axes[:kept] = vectors.T[::-1][:kept]
    axes *= np.sign(axes[:, :1])  # LAPACK may give an axis either sign.
    spreads[:, :kept] = 1 / (axes[:kept] @ noisy).std(1), variances[::-1][:kept]
    return quiet.mean(1, float).astype(np.float32), padded(axes), spreads


def _scaled(values: np.ndarray, power: float) -> np.ndarray:
    return values**power if power else np.log(values)


def _gradient(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Gives the loss's gradient with respect to the outputs.

    Outputs are means, log standard deviations, and the log odds that the spectrum is foreign.

    The loss is Gaussian, with each mean's term times its deviation, so that hard sites are not neglected, and
    with large errors counting less.
    """
    foreign = targets[-1]
    errors = (outputs[:COUNT] - targets[:-1]) * np.exp(-outputs[COUNT:-1].clip(-6, 2))
    errors = errors.clip(-5, 5)
    slopes = np.vstack(
        [_WEIGHTS * errors.clip(-2, 2), 0.2 * (1 - _SD_PER_MEAN_ERROR * np.abs(errors)), foreign]
    )
    slopes *= 1 - foreign
    slopes[-1] = expit(outputs[-1].clip(-20, 20)) - foreign
    return slopes


def _unscale(values: np.ndarray, deviations: np.ndarray) -> None:
    np.exp(deviations, out=deviations)
    for each, value, deviation in zip(PARAMETERS, values, deviations, strict=True):
        if each.power == 0:
            deviation *= np.exp(value, out=value)
            continue
        value.clip(0, 1, out=value)
        if each.power == 0.5:
            deviation *= 2 * value + deviation
            value *= value
