"""Other libraries' registration, each with a pyramid, glare filled and blank frames skipped."""

from abc import ABC, abstractmethod

import cv2
import numpy as np


class Peer(ABC):
    """Takes calibrated bands in order."""

    def __init__(self, reduction: int) -> None:
        self._reduction = reduction
        self._transform = np.eye(3)

    def locate(self, band: np.ndarray) -> np.ndarray | None:
        """The 2x3 matrix from the first band's x, y to this band's; None for a blank one."""
        level = float(np.nanmean(band[::16, ::16]))
        if level < 0.002:
            return None
        pixels = band
        for _ in range(self._reduction.bit_length() - 1):
            pixels = cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA)
        self._follow(_filled(pixels, level))
        centre = (self._reduction - 1) / 2
        to_frame = np.array([[self._reduction, 0, centre], [0, self._reduction, centre], [0, 0, 1]])
        return (to_frame @ self._transform @ np.linalg.inv(to_frame))[:2]

    def register(self, band: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        transform = self.locate(band)
        if transform is None:
            return None, band
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return transform, cv2.warpAffine(band, transform, band.shape[::-1], None, flags, cv2.BORDER_REPLICATE)

    @abstractmethod
    def _follow(self, pixels: np.ndarray) -> None:
        """Brings `_transform` up to date with this reduced band."""


class ChainedEcc(Peer):
    """Each band to the one before it, since ECC cannot match bands of opposite contrast."""

    _previous: list[np.ndarray] | None = None

    def _follow(self, pixels: np.ndarray) -> None:
        levels = [pixels]
        while min(levels[0].shape) >= 64:
            levels.insert(0, cv2.pyrDown(levels[0]))
        if self._previous is not None:
            step = np.eye(2, 3, dtype=np.float32)
            stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)
            for before, now in zip(self._previous, levels, strict=True):
                step[:, 2] *= 2
                try:
                    found = cv2.findTransformECC(before, now, step.copy(), cv2.MOTION_AFFINE, stop)[1]
                except cv2.error:
                    continue  # It diverged: the coarser level's answer stands.
                # It can also run away without saying so.
                if np.abs(found - np.eye(2, 3)).dot([*now.shape[::-1], 1]).max() < 0.1 * max(now.shape):
                    step = found
            self._transform = np.vstack([step, [0, 0, 1]]) @ self._transform
        self._previous = levels


class MutualInformation(Peer):
    """SimpleITK: each band to the first, started from the band before."""

    _first = None

    def _follow(self, pixels: np.ndarray) -> None:
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(pixels)
        if self._first is None:
            self._first, self._affine = image, sitk.AffineTransform(2)
            self._affine.SetCenter([side / 2 for side in image.GetSize()])
            return
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentagePerLevel([0.5, 0.2, 0.1], seed=1)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.02, 60, gradientMagnitudeTolerance=1e-8)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetShrinkFactorsPerLevel([4, 2, 1])
        method.SetSmoothingSigmasPerLevel([2, 1, 0])
        method.SetInitialTransform(self._affine, inPlace=True)
        method.Execute(self._first, image)
        self._transform[:2, :2] = np.reshape(self._affine.GetMatrix(), (2, 2))
        self._transform[:2, 2] = self._affine.TransformPoint((0.0, 0.0))


def _filled(pixels: np.ndarray, level: float) -> np.ndarray:
    """Holes take their surroundings' mean, so that they leave no edge that stays put."""
    holes = np.isnan(pixels)
    filled = np.where(holes, np.float32(level), pixels)
    if holes.any():
        np.copyto(filled, cv2.blur(filled, (21, 21)), where=holes)
    return filled
