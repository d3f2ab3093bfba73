"""Puts known motion, glare, noise and a blank frame on any still cube."""

from collections.abc import Sequence

import cv2
import numpy as np

from bandloom.pipeline.register import Register
from bandloom.pipeline.stage import Chain
from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.protocols.plan import Mode

JUMP_PX = 20.0


def picture_cube(picture: np.ndarray, shape: tuple[int, int], bands: int) -> list[np.ndarray]:
    """Bands that fade through a picture's colours into its negative: contrast vanishes, then inverts."""
    colours = cv2.resize(
        np.atleast_3d(picture).astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    first, middle, last = (np.atleast_3d(colours / colours.max())[..., i] for i in (0, colours.ndim - 2, -1))
    # The squares keep some contrast where a grey picture and its negative cancel.
    stops = np.stack([first, middle * middle, 1 - last, (1 - first) ** 2]) * 0.6 + 0.1
    shares = np.maximum(0, 1 - np.abs(np.linspace(0, 3, bands)[:, None] - np.arange(4))).astype(np.float32)
    return [np.tensordot(share, stops, 1) for share in shares]


def poses(shape: tuple[int, int], bands: int, seed: int) -> np.ndarray:
    """A 2x3 matrix a band: drift, breathing, and two jerks that also turn the subject."""
    random = np.random.default_rng(seed)
    breath = np.sin(np.arange(bands) * random.uniform(0.2, 0.5))
    shifts = np.cumsum(random.normal(0, 0.15, (bands, 2)), axis=0) + np.outer(breath, random.normal(0, 2, 2))
    shifts += np.outer(np.linspace(0, 1, bands), random.normal(0, 3, 2))
    degrees = 0.3 * breath
    heading = random.uniform(0, 2 * np.pi)
    for band in random.integers(1, bands, 2):
        shifts[band:] += JUMP_PX * np.array([np.cos(heading), np.sin(heading)])
        degrees[band:] += random.uniform(-1, 1)
        heading += random.uniform(2, 4)
    centre = (shape[1] / 2, shape[0] / 2)
    turns = zip(degrees, 1 + 0.008 * breath, strict=True)
    matrices = np.stack([cv2.getRotationMatrix2D(centre, angle, scale) for angle, scale in turns])
    matrices[:, :, 2] += shifts - shifts[0]
    return matrices


def set_in_motion(
    still: Sequence[np.ndarray], seed: int, noise: float = 0.01, glare: float = np.nan
) -> tuple[list[np.ndarray], np.ndarray, int]:
    """Frames, their true transforms, and the blank one's index. Glare stays put, and clips to `glare`."""
    random = np.random.default_rng((seed, 1))
    shape = still[0].shape
    transforms = poses(shape, len(still), seed)
    blank = int(random.integers(2, len(still) - 1))
    spots = np.zeros(shape, np.float32)
    spots[random.integers(0, shape[0], 8), random.integers(0, shape[1], 8)] = 1
    spots = cv2.GaussianBlur(spots, (0, 0), max(1.5, min(shape) / 100))
    spots *= 4 / spots.max()
    frames = []
    for index, (band, transform) in enumerate(zip(still, transforms, strict=True)):
        band = band.astype(np.float32) / np.float32(2 * (np.percentile(band[::3, ::3], 99) or 1))
        moved = cv2.warpAffine(band, transform, shape[::-1], None, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT)
        frame = (
            np.zeros_like(moved) if index == blank else np.where(spots > 1, np.float32(glare), moved + spots)
        )
        frames.append(frame + random.standard_normal(shape, np.float32) * np.float32(noise / 2))
    return frames, transforms, blank


def registered(bands: Sequence[np.ndarray], mode: Mode | None = None) -> list[Frame]:
    chain = Chain([Register()], describe(bands, mode), None)
    outputs = (output for frame in as_frames(bands) for _, output in chain.push(frame))
    return [output for output in outputs if isinstance(output, Frame)]


def describe(bands: Sequence[np.ndarray], mode: Mode | None = None) -> ImageDescription:
    return ImageDescription(name="cube", mode=mode, shape=(len(bands), *bands[0].shape), dtype="float32")


def as_frames(bands: Sequence[np.ndarray]) -> list[Frame]:
    return [Frame(FrameHeader(number=i, acquisition="cube", index=i), band) for i, band in enumerate(bands)]


def errors_px(found: Sequence[object], truth: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each band's mean distance from the truth over the whole view; NaN for a band without a transform."""
    ys, xs = np.meshgrid(np.linspace(0, shape[0] - 1, 9), np.linspace(0, shape[1] - 1, 9))
    points = np.stack([xs.ravel(), ys.ravel(), np.ones(xs.size)])
    matrices = np.array([np.full((2, 3), np.nan) if matrix is None else matrix for matrix in found])
    return np.linalg.norm((matrices - truth) @ points, axis=1).mean(axis=1)
