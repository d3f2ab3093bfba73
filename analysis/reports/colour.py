"""A colour picture of an image, built up as its calibrated frames arrive."""

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.frames import Frame

RGB_NM = (610.0, 545.0, 460.0)
LEAST_RESPONSE = 0.05


class ColourMix:
    def __init__(self, image: ImageDescription, step: int = 1) -> None:
        """Starts an empty mix of every `step`th row and column."""
        self._image, self._step, count = image, step, image.shape[0]
        rows, columns = (-(-size // step) for size in image.shape[1:])
        nm = np.array(image.wavelengths_nm or range(count), float)
        visible = image.wavelengths_nm is not None and nm.min() <= 480 and nm.max() >= 590
        self.false_colour = not (visible or image.colour)
        """Whether the image fails to span the visible range."""
        centres, width = (
            (RGB_NM, 25) if visible else (np.quantile(nm, [0.85, 0.5, 0.15]), np.ptp(nm) / 10 + 1)
        )
        response = np.eye(3) if image.colour else np.exp(-0.5 * ((nm[:, None] - centres) / width) ** 2)
        response /= response.max(axis=0)
        self._response = np.where(response > LEAST_RESPONSE, response, 0).astype(np.float32)
        self._total, self._weight = np.zeros((2, 3, rows, columns), np.float32)

    def add(self, frame: Frame) -> None:
        """Adds a band, or a line of all bands. An unusable one is left out."""
        (bands, rows), step = self._image.extent(frame.header.index), self._step
        response = self._response[bands]
        if not frame.header.usable or rows.start % step or not response.any():
            return
        block = self._image.block(frame.pixels)[:, ::step, ::step]
        seen = np.isfinite(block)
        rows = slice(rows.start // step, rows.start // step + block.shape[1])
        for sums, values in (self._total, np.where(seen, block, 0)), (self._weight, seen.astype(np.float32)):
            for channel in np.flatnonzero(response.any(axis=0)):
                sums[channel, rows] += np.einsum("c,cyx->yx", response[:, channel], values)

    def view(self) -> np.ndarray:
        """Gives the picture as rows, columns, RGB from 0 to 1.

        NaN where unknown. A channel with no band yet is black.
        """
        seen = self._weight > 0
        view = np.divide(self._total, self._weight, out=np.zeros_like(self._total), where=seen)
        begun = seen.any(axis=(1, 2))
        known = seen[begun].all(axis=0) & begun.any()
        sample = view[:, known][:, :: 1 + known.size // 50_000]
        white = 1.1 * float(np.percentile(sample, 99)) if sample.size else 1.0
        view = np.clip(view / max(white, 1e-30), 0, 1) ** 0.7
        view[:, ~known] = np.nan
        return view.transpose(1, 2, 0)
