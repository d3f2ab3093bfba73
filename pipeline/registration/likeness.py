"""Whether two exposures show the same subject. docs/safety.md gives the method and its figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from ...protocols.data.cube import FullReferences, References
from ...protocols.data.image import BAND_FRAMES, LINE_FRAMES, ImageDescription
from ...protocols.frames import Frame
from ..quality import MOST_MOTION

# Correlations. Between the two, the frames cannot tell.
SAME, DIFFERENT = 0.8, 0.55
LONGEST_SIDE = 256
# Detail lies between these blurs, in pixels: above the sensor's pattern and below vignetting.
FINE, COARSE = 1.0, 4.0
TILES_A_SIDE, LEAST_TILES, SMALLEST_TILE = 3, 3, 8
LEAST_LINES, LEAST_LINE_PIXELS = 3, 150
# Of the longer side: how far a tile may stray from the others, as tissue turns and stretches.
SLACK = 0.012
# Structure has this many times the variance of noise, and this contrast, which what is left of
# uneven light does not reach.
LEAST_SIGNAL_TO_NOISE, LEAST_CONTRAST = 4.0, 0.004
# Of the median: a field stop's shadow, whose edge every subject shares.
SHADOW = 0.15

Likeness = Literal["same", "different", "unknown"]


@dataclass(frozen=True)
class Detail:
    """A picture's relative contrast at middle scales, and what its noise alone would give."""

    pixels: np.ndarray
    noise: np.ndarray
    lines: bool = False

    @property
    def contrast(self) -> float:
        """The standard deviation, with the noise taken out."""
        return max(float(self.pixels.var() - self.noise.var()), 0.0) ** 0.5

    @property
    def reach(self) -> int:
        return max(round(MOST_MOTION * self.pixels.shape[1] / (4 if self.lines else 1)), int(COARSE))

    def has_structure(self, tile: tuple[slice, slice] = np.s_[:, :]) -> bool:
        pixels = self.pixels[tile]
        # A quantile, so that a few specks of dust are not structure.
        return bool(
            pixels.var() > LEAST_SIGNAL_TO_NOISE * self.noise[tile].var()
            and np.quantile(np.abs(pixels), 0.68) > LEAST_CONTRAST
        )

    def tiles(self) -> list[tuple[slice, slice]]:
        """The parts that have structure, or none if they are too few to know a subject by."""
        (rows, columns), reach = self.pixels.shape, self.reach
        if self.lines:
            whole = np.s_[0:rows, reach : columns - reach]
            return [whole] if columns - 2 * reach >= 3 * SMALLEST_TILE and self.has_structure(whole) else []
        tiles = [(y, x) for y in _spans(rows, reach) for x in _spans(columns, reach)]
        tiles = [tile for tile in tiles if self.has_structure(tile)]
        return tiles if len(tiles) >= LEAST_TILES else []


def _band_picture(counts: np.ndarray, raw: np.ndarray, image: ImageDescription) -> np.ndarray:
    counts[raw >= (image.saturation or np.inf)] = np.nan
    if not image.bayer:
        return counts
    rows, columns = (side // 2 * 2 for side in counts.shape)
    return np.sum([counts[y:rows:2, x:columns:2] for y in (0, 1) for x in (0, 1)], axis=0)


def _line_picture(counts: np.ndarray, raw: np.ndarray, image: ImageDescription) -> np.ndarray:
    return np.stack([counts[0::2].sum(axis=0), counts[1::2].sum(axis=0)])


_PICTURES = {BAND_FRAMES: _band_picture, LINE_FRAMES: _line_picture}


def flat_fielded(frame: Frame, image: ImageDescription, references: References | None) -> np.ndarray:
    """Gives a frame's light up to a factor, with NaN where it clipped.

    A mosaic's colours are summed, and a line's bands, in two halves. Lighter than calibration, whose compiler
    must not hold up the process that guards the light.
    """
    index = frame.header.index
    dark = references.dark(index) if references else None

    def light(frame: Frame) -> np.ndarray:
        exposure_ms = frame.header.exposure_ms or 1.0
        counts = frame.pixels.astype(np.float32)
        if dark:
            counts -= dark.offset + dark.rate * np.float32(exposure_ms)
        return _PICTURES[image.frame_axes](counts, frame.pixels, image) / exposure_ms

    picture = light(frame)
    if image.mode == "fluorescence" and isinstance(references, FullReferences):
        picture -= light(blank) if (blank := references.blank(index)) else 0
    if references and (white := references.white(index)):
        flat = light(white)
        picture /= np.where(flat > SHADOW * np.abs(np.median(np.nan_to_num(flat))), flat, np.nan)
    return picture


def frame_detail(picture: np.ndarray, longest_side: int = LONGEST_SIDE) -> Detail:
    """Extracts the detail of a flat-fielded frame."""
    known = np.isfinite(picture).astype(np.float32)
    values = np.nan_to_num(picture, posinf=0, neginf=0).astype(np.float32)
    if (factor := -(-max(picture.shape) // longest_side)) > 1:
        size = max(picture.shape[1] // factor, 1), max(picture.shape[0] // factor, 1)
        known, values = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (known, values))
    shadow = _blur(values, FINE) < SHADOW * np.median(values) * _blur(known, FINE)
    kept = (known > 0.99) & ~cv2.dilate(shadow.view(np.uint8), np.ones((7, 7), np.uint8)).view(bool)
    relative = _relative(values, kept)
    # A chequerboard's signs cancel structure, and leave noise and the sensor's pattern as they were.
    signs = 1 - 2 * (np.indices(values.shape).sum(axis=0) % 2).astype(np.float32)
    return _limited(_blur(relative, FINE), _blur(relative * signs, FINE))


def line_detail(pictures: Sequence[np.ndarray]) -> Detail:
    """Extracts the detail of flat-fielded lines.

    What several share, such as dust on the slit, is taken out.
    """
    halves = []
    for half in np.stack(pictures, axis=1):
        values = np.nan_to_num(half, posinf=0, neginf=0).astype(np.float32)
        if values.shape[1] > 2 * LONGEST_SIDE:
            values = cv2.resize(values, (2 * LONGEST_SIDE, len(values)), interpolation=cv2.INTER_AREA)
        relative = _blur(_relative(values, values != 0, lines=True), FINE, lines=True)
        halves.append(relative - relative.mean(axis=0) if len(relative) > 1 else relative)
    return _limited((halves[0] + halves[1]) / 2, (halves[0] - halves[1]) / 2, lines=True)


def correlation(stored: Detail, fresh: Detail) -> float | None:
    """What two tiles in three reach at the best common shift. None if the stored one lacks structure."""
    if stored.pixels.shape != fresh.pixels.shape or not (tiles := stored.tiles()):
        return None
    reach = stored.reach
    up = 0 if stored.lines else reach
    slack = 1 if stored.lines else 2 * round(SLACK * max(stored.pixels.shape)) + 1
    surfaces = []
    for rows, columns in tiles:
        around = fresh.pixels[rows.start - up : rows.stop + up, columns.start - reach : columns.stop + reach]
        surface = cv2.matchTemplate(around, stored.pixels[rows, columns], cv2.TM_CCOEFF_NORMED)
        surfaces.append(cv2.dilate(np.nan_to_num(surface), np.ones((slack, slack), np.uint8)))
    return float(np.quantile(surfaces, 1 / 3, axis=0).max())


def likeness(stored: Detail, fresh: Detail) -> Likeness:
    rows, columns = stored.pixels.shape
    too_few = stored.lines and (rows < LEAST_LINES or rows * columns < LEAST_LINE_PIXELS)
    if too_few or (found := correlation(stored, fresh)) is None:
        return "unknown"
    if found >= SAME:
        return "same"
    # A subject that has bleached into the noise is not thereby another.
    return "different" if found < DIFFERENT and fresh.tiles() else "unknown"


def _spans(length: int, margin: int) -> list[slice]:
    size = (length - 2 * margin) // TILES_A_SIDE
    starts = (margin + count * size for count in range(TILES_A_SIDE))
    return [slice(start, start + size) for start in starts] if size >= SMALLEST_TILE else []


def _blur(pixels: np.ndarray, sigma: float, lines: bool = False) -> np.ndarray:
    size = 2 * round(3 * sigma) + 1
    return cv2.GaussianBlur(pixels, (size, 1 if lines else size), sigma)


def _relative(values: np.ndarray, kept: np.ndarray, lines: bool = False) -> np.ndarray:
    """Gives contrast against the surroundings, so that neither bleaching nor exposure enters."""
    weights = kept.astype(np.float32)
    around = np.maximum(_blur(weights, COARSE, lines), 1e-3)
    level = _blur(values * weights, COARSE, lines) / around
    floor = 0.1 * float(np.abs(level).mean()) or 1.0
    relative = weights * (values - level) / (np.abs(level) + floor)
    # Once more, for the curve of uneven light.
    return relative - weights * _blur(relative, COARSE, lines) / around


def _limited(pixels: np.ndarray, noise: np.ndarray, lines: bool = False) -> Detail:
    """Clips the detail, so that a few highlights, which move with the lamp, do not decide."""
    limit = float(np.quantile(np.abs(pixels), 0.95))
    return Detail(pixels.clip(-limit, limit), noise.clip(-limit, limit), lines)
