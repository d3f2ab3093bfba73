"""Random anatomy. Lengths are fractions of the field's longer side."""

import cv2
import numpy as np

from ...protocols.errors import InputError
from ...protocols.scan import Region

FULL_SHAPE = (1040, 1392)


class Canvas:
    """Draws random fields, each from its own generator, so that size never changes the anatomy."""

    def __init__(self, subject: int, shape: tuple[int, int], layer: int = 0) -> None:
        if subject < 0 or min(shape) < 16:
            raise InputError(
                "A phantom needs a subject number of 0 or more, and at least 16 rows and columns."
            )
        self.shape = shape
        self.side = max(shape)
        self.extent = np.array(shape[::-1]) / self.side
        self.x = (np.arange(shape[1], dtype=np.float32)[None, :] + 0.5) / self.side
        self.y = (np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) / self.side
        self._seeds = np.random.SeedSequence([subject, 0x5C1 + layer])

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

    def mottle(self, contrast: float, coarsest: int = 4) -> np.ndarray:
        """A positive field around 1."""
        return np.exp(contrast * self.texture(coarsest, 256))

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

    def lesion(self) -> tuple[np.ndarray, float, np.ndarray]:
        """Its centre, its radius, and each pixel's distance, which is 1 on its outline."""
        rng = self.new_rng()
        centre = rng.uniform(0.36, 0.64, 2) * self.extent
        radius = rng.uniform(0.19, 0.27) * self.extent.min()
        return centre, radius, self.lobed_distance(centre, radius)


def inside(distance: np.ndarray, margin: float | np.ndarray = 0.04) -> np.ndarray:
    """From 1 within a lesion to 0 outside it, over a margin that is a share of its radius."""
    return 0.5 - 0.5 * np.tanh((distance - 1) * (1 / margin))


def lesion_and_normal(canvas: Canvas) -> tuple[Region, Region]:
    distance = canvas.lesion()[2]
    lesion = _disc_within("lesion", distance < 0.9, normal=False)
    return lesion, _disc_within("normal", distance > 1.2, normal=True)


def _disc_within(name: str, mask: np.ndarray, normal: bool) -> Region:
    room = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    y, x = np.unravel_index(room.argmax(), room.shape)
    corners = x + 1j * y + 0.7 * room.max() * np.exp(2j * np.pi * np.arange(24) / 24)
    return Region(name=name, outline=tuple((float(at.real), float(at.imag)) for at in corners), normal=normal)
