"""A patch of skin with a raised tumour. Lengths are fractions of the field's longer side."""

import cv2
import numpy as np

from ..protocols.errors import InputError
from .optics import GRID_NM
from .scene import Scene
from .tissue import Tissue

FULL_SHAPE = (1040, 1392)
HEALTHY, TUMOUR = 1, 2

# The tissue model runs on every pixel at these wavelengths only; the rest follow by regression.
_ANCHORS_NM = (445.0, 480.0, 542.0, 560.0, 596.0, 650.0, 800.0, 960.0)
_REGRESSION_PIXELS = 1500


def make_phantom(subject: int, shape: tuple[int, int] = FULL_SHAPE) -> Scene:
    """The same subject has the same anatomy at any size; a larger one shows finer detail."""
    if subject < 0 or min(shape) < 16:
        raise InputError("A phantom needs a subject number of 0 or more, and at least 16 rows and columns.")
    canvas = _Canvas(subject, (shape[0], shape[1]))
    rng = canvas.new_rng()
    centre = rng.uniform(0.36, 0.64, 2) * canvas.extent
    radius = rng.uniform(0.19, 0.27) * canvas.extent.min()
    distance = canvas.lobed_distance(centre, radius)

    tissue = _tissue(canvas, distance)
    maps = np.stack([tissue.reflectance(nm) for nm in _ANCHORS_NM])
    spectra = _regress_spectra(tissue, maps, canvas.new_rng())
    maps *= _shading(canvas, distance, radius)
    labels = np.where(distance < 1, TUMOUR, HEALTHY).astype(np.uint8)
    return Scene(maps, spectra, labels, _glare(canvas, centre, radius))


class _Canvas:
    """Draws random fields, each from its own generator, so that size never changes the anatomy."""

    def __init__(self, subject: int, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.side = max(shape)
        self.extent = np.array(shape[::-1]) / self.side
        self.x = (np.arange(shape[1], dtype=np.float32)[None, :] + 0.5) / self.side
        self.y = (np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) / self.side
        self._seeds = np.random.SeedSequence([subject, 0x5C1])

    def new_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seeds.spawn(1)[0])

    def blank(self) -> np.ndarray:
        return np.zeros(self.shape, np.float32)

    def texture(self, coarsest: int, finest: int, persistence: float = 0.8) -> np.ndarray:
        """Noise of about unit variance, in octaves from `coarsest` to `finest` cells across the field."""
        rng = self.new_rng()
        octaves = [coarsest << step for step in range((finest // coarsest).bit_length())]
        weights = persistence ** np.arange(len(octaves))
        field = np.zeros((1, 1), np.float32)
        for cells, weight in zip(octaves, weights / np.linalg.norm(weights), strict=True):
            if cells > self.side:
                break
            size = (cells, cells * 3 // 4)
            field = cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)
            field += float(weight) * rng.standard_normal(size[::-1], np.float32)
        return cv2.resize(field, self.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def lobed_distance(self, centre: np.ndarray, radius: float) -> np.ndarray:
        """Distance from a centre, scaled to be 1 on an irregular outline."""
        rng = self.new_rng()
        dx, dy = self.x - float(centre[0]), self.y - float(centre[1])
        angle = np.arctan2(dy, dx)
        outline = 1 + sum(
            rng.uniform(0.05, 0.25) / lobes * np.cos(lobes * angle + rng.uniform(0, 2 * np.pi))
            for lobes in (2, 3, 5, 8)
        )
        return np.sqrt(dx**2 + dy**2) / (float(radius) * outline)

    def add_spot(self, image: np.ndarray, centre: np.ndarray, radii: np.ndarray, height: float) -> None:
        """A smooth bump that is exactly zero outside its ellipse."""
        across = ((self.x[0] - centre[0]) / radii[0]) ** 2
        down = ((self.y[:, 0] - centre[1]) / radii[1]) ** 2
        columns, rows = np.flatnonzero(across < 1), np.flatnonzero(down < 1)
        image[np.ix_(rows, columns)] += height * np.maximum(1 - across[columns] - down[rows, None], 0) ** 2

    def spots(self, count: int, smallest: float, largest: float) -> np.ndarray:
        rng, image = self.new_rng(), self.blank()
        for _ in range(count):
            radii = smallest * (largest / smallest) ** rng.random() * rng.uniform(0.75, 1.25, 2)
            self.add_spot(image, rng.random(2) * self.extent, radii, rng.uniform(0.5, 1))
        return image

    def vessels(self, trunks: int, width: float) -> np.ndarray:
        """Branching, wandering lines, from 0 to 1."""
        rng = self.new_rng()
        # Small fields are drawn larger, so that a vessel thinner than a pixel comes out faint.
        zoom = -(-FULL_SHAPE[1] // self.side)
        scale = zoom * self.side
        image = np.zeros((self.shape[0] * zoom, self.shape[1] * zoom), np.uint8)
        growing = [(rng.random(2) * self.extent, rng.uniform(0, 2 * np.pi), 0) for _ in range(trunks)]
        while growing:
            start, heading, depth = growing.pop()
            headings = heading + np.cumsum(rng.normal(0, 0.2, 36 - 9 * depth))
            path = start + 0.01 * np.cumsum(np.stack([np.cos(headings), np.sin(headings)], 1), axis=0)
            points = np.round(np.vstack([start, path]) * scale).astype(np.int32)
            thickness = max(1, round(width * 0.6**depth * scale))
            cv2.polylines(image, [points], False, (255,), thickness, cv2.LINE_AA)
            for fork in rng.integers(3, len(path), 2) if depth < 2 else ():
                growing.append((path[fork], headings[fork] + rng.choice([-0.8, 0.8]), depth + 1))
        soft = cv2.GaussianBlur(image, (0, 0), 0.25 * width * scale)
        return cv2.resize(soft, self.shape[::-1], interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def _tissue(canvas: _Canvas, distance: np.ndarray) -> Tissue:
    """A tumour has more blood and water and less oxygen; flushes, veins and moles each mimic a part."""
    between = canvas.new_rng().uniform
    tumour = 0.5 - 0.5 * np.tanh((distance - 1) * 25)
    veins, arteries = canvas.vessels(5, 0.007), canvas.vessels(8, 0.0035)
    flush, moles = canvas.spots(3, 0.08, 0.18), canvas.spots(70, 0.004, 0.03)

    blood = between(0.004, 0.010) * np.exp(0.28 * canvas.texture(4, 512, 0.9))
    blood *= 1 + between(0.4, 0.9) * tumour + 1.3 * flush
    blood += 0.014 * veins + 0.012 * arteries
    oxygenation = between(0.70, 0.82) + 0.05 * canvas.texture(4, 128) + 0.06 * flush
    oxygenation += 0.1 * arteries - 0.14 * veins - between(0.30, 0.40) * tumour
    melanin = 0.015 * 4.5 ** between(0, 1) * np.exp(0.25 * canvas.texture(4, 512)) + 0.07 * moles
    water = between(0.55, 0.68) + 0.04 * canvas.texture(4, 64) + between(0.12, 0.2) * tumour
    scattering = between(38, 54) * np.exp(0.09 * canvas.texture(8, 512, 0.95))
    scattering *= 1 + between(-0.12, 0.15) * tumour
    power = between(1.25, 1.5) + 0.06 * canvas.texture(4, 64) - between(0.1, 0.25) * tumour
    return Tissue(blood, np.clip(oxygenation, 0.05, 0.99), melanin, water, scattering, power)


def _regress_spectra(tissue: Tissue, maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    chosen = rng.integers(0, maps[0].size, _REGRESSION_PIXELS)
    sample = Tissue(*(field.ravel()[chosen].astype(float) for field in tissue))
    knots = GRID_NM[::2]
    exact = np.stack([sample.reflectance(float(nm)) for nm in knots], axis=1)
    anchors = maps.reshape(len(maps), -1)[:, chosen].T.astype(float)
    return np.stack([np.interp(GRID_NM, knots, row) for row in np.linalg.lstsq(anchors, exact)[0]])


def _shading(canvas: _Canvas, distance: np.ndarray, radius: float) -> np.ndarray:
    """A matt surface under slanting light: the tumour's dome, the body's curve and the skin's grain."""
    between = canvas.new_rng().uniform
    height = float(between(0.25, 0.45) * radius) * np.maximum(1 - (distance / 1.15) ** 2, 0) ** 2
    height += 0.008 * canvas.texture(4, 4)
    slope_y, slope_x = np.gradient(height * canvas.side)
    lit = (1 + 0.25 * slope_x + 0.2 * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    return lit * between(0.85, 1.05) * np.exp(0.035 * canvas.texture(32, 1024, 1.0))


def _glare(canvas: _Canvas, centre: np.ndarray, radius: float) -> np.ndarray:
    """Highlights, half of them on the side of the dome that faces the lamp."""
    rng, image = canvas.new_rng(), canvas.blank()
    for index in range(18):
        on_dome = centre + radius * rng.normal(-0.25, 0.25, 2)
        place = on_dome if index % 2 else rng.random(2) * canvas.extent
        canvas.add_spot(image, place, rng.uniform(0.005, 0.017, 2), rng.uniform(3, 9))
    image[image < 0.1] = 0
    return image
