"""Finds a shift of any size, roughly, by correlating the edge directions of two thumbnails."""

from collections.abc import Iterator

import cv2
import numpy as np


class EdgeSpectrum:
    """The Fourier transform of a thumbnail's edge directions.

    Angles are doubled, so inverted contrast matches; strengths are capped, so glare cannot rule.
    """

    def __init__(self, pixels: np.ndarray, reduction: int = 1, padding: float = 0.25) -> None:
        """Transforms the edges of these pixels.

        A shift wraps round beyond `padding`, a share of each side.
        """
        edges = (pixels[1:-1, 2:] - pixels[1:-1, :-2]) + 1j * (pixels[2:, 1:-1] - pixels[:-2, 1:-1])
        edges[np.isnan(edges)] = 0
        strength = edges.real**2 + edges.imag**2
        field = edges * edges / (strength + np.median(strength[::3, ::3]) + np.float32(1e-10))
        rows, columns = field.shape
        padded = np.zeros(
            [cv2.getOptimalDFTSize(int(side * (1 + padding))) for side in field.shape], np.complex64
        )
        padded[:rows, :columns] = field - field.mean()
        self._spectrum = cv2.dft(padded.view(np.float32).reshape(*padded.shape, 2))
        self._reduction = reduction

    def is_shifted_from(self, earlier: "EdgeSpectrum", least_peak: float) -> bool:
        """Whether some shift matches much better than none. Along a lone edge, many match equally."""
        scores = self._correlation(earlier)
        return bool(scores[0, 0] < 0.75 * scores.max() and scores.max() > least_peak * scores.std())

    def peak(self, earlier: "EdgeSpectrum") -> float:
        """Gives the correlation at the best shift, to rank several thumbnails against one earlier one."""
        return float(self._correlation(earlier).max() / (np.linalg.norm(self._spectrum) + 1e-9))

    def _correlation(self, earlier: "EdgeSpectrum") -> np.ndarray:
        return cv2.idft(cv2.mulSpectrums(self._spectrum, earlier._spectrum, 0, conjB=True))[..., 0]

    def shifts_from(self, earlier: "EdgeSpectrum") -> Iterator[np.ndarray]:
        """Shifts x, y in the frame's pixels, the likeliest first, without end."""
        scores = self._correlation(earlier)
        rows, columns = scores.shape
        near = np.arange(-2, 3)
        while True:
            y, x = divmod(int(scores.argmax()), columns)
            ys, xs = (y + near) % rows, (x + near) % columns
            shift_x = (x + columns // 2) % columns - columns // 2 + _vertex(*scores[y, xs[1:4]].tolist())
            shift_y = (y + rows // 2) % rows - rows // 2 + _vertex(*scores[ys[1:4], x].tolist())
            yield np.array([shift_x, shift_y]) * self._reduction
            scores[np.ix_(ys, xs)] = scores.min()


def _vertex(before: float, peak: float, after: float) -> float:
    curvature = 2 * peak - before - after
    return (after - before) / (2 * curvature) if curvature > 0 else 0.0
