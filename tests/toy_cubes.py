"""Small cubes of known classes, for models that train in a moment."""

from functools import cache

import numpy as np

from bandloom.analysis.train import Example, train
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import Frame, FrameHeader

WAVELENGTHS = tuple(float(nm) for nm in range(500, 700, 10))


class ArrayCube:
    references = None

    def __init__(self, values, wavelengths=WAVELENGTHS, name="toy", sweep="bands"):
        self.values, self.name = values, name
        self.image = ImageDescription(
            name="cube", shape=values.shape, dtype=str(values.dtype), wavelengths_nm=wavelengths, sweep=sweep
        )

    def frames(self, unusable=()):
        for index, pixels in enumerate(
            self.values if self.image.sweep == "bands" else self.values.swapaxes(0, 1)
        ):
            header = FrameHeader(number=index, acquisition="cube", index=index, usable=index not in unusable)
            yield Frame(header, pixels)

    def band(self, index):
        return self.values[index]


def toy(seed, shape=(48, 60), classes=(3, 7)):
    """Values and labels: upright stripes, each class with an absorption band of its own."""
    rng = np.random.default_rng(seed)
    stripe = np.broadcast_to(np.arange(shape[1]) * 2 * len(classes) // shape[1] % len(classes), shape)
    band = np.arange(len(WAVELENGTHS))[:, None, None]
    spectra = (0.3 + 0.02 * band) * (1 - 0.25 * np.exp(-(((band - 2 - 5 * stripe) / 3) ** 2)))
    values = spectra * rng.uniform(0.8, 1.2, shape) * rng.normal(1, 0.01, spectra.shape)
    return values.astype(np.float32), np.array(classes)[stripe]


def toy_example(seed, **options):
    values, labels = toy(seed, **options)
    return Example(ArrayCube(values, name=f"toy {seed}"), labels, str(seed))


@cache
def toy_model(method=None):
    return train([toy_example(seed) for seed in range(3)], method=method)
