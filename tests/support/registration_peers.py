"""Other libraries' registration, each with a pyramid, glare filled and blank frames skipped."""

import tempfile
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


class FieldPeer(ABC):
    """Takes calibrated bands in order, and follows a subject that deforms."""

    _field: np.ndarray | None = None

    def register(self, band: np.ndarray, start: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The x, y shifts from the first band's pixels to this band's, and the band on those pixels."""
        pixels = _filled(band, float(np.nanmean(band[::16, ::16])))
        if self._field is None:
            self._places = np.dstack(np.indices(band.shape, np.float32)[::-1])
            self._field = np.zeros_like(self._places)
            self._start(pixels)
        else:
            self._field = self._follow(pixels, self._field if start is None else start)
        return self._field, self._sampled(band, self._field)

    def _sampled(self, image: np.ndarray, field: np.ndarray) -> np.ndarray:
        return cv2.remap(image, self._places + field, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)

    @abstractmethod
    def _start(self, pixels: np.ndarray) -> None: ...

    @abstractmethod
    def _follow(self, pixels: np.ndarray, field: np.ndarray) -> np.ndarray:
        """This band's field, given the last band's."""


class ChainedDis(FieldPeer):
    """OpenCV's DIS flow, on local contrast, from each band to the next; smoothed, and chained."""

    def __init__(self, smoothing_px: float) -> None:
        self._flow, self._smoothing_px = (
            cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
            smoothing_px,
        )

    def _start(self, pixels: np.ndarray) -> None:
        self._previous = _local_contrast(pixels)

    def _follow(self, pixels: np.ndarray, field: np.ndarray) -> np.ndarray:
        previous, self._previous = self._previous, _local_contrast(pixels)
        step = _blurred(self._flow.calc(previous, self._previous, None), self._smoothing_px)
        return field + self._sampled(step, field)


class ElastixSplines(FieldPeer):
    """elastix's B-splines, by mutual information with the first band, each started from the band before."""

    def _start(self, pixels: np.ndarray) -> None:
        import itk

        self._first, self._settings = itk.image_from_array(pixels), itk.ParameterObject.New()
        settings = self._settings.GetDefaultParameterMap("bspline", 3, max(pixels.shape) / 10)
        settings["WriteResultImage"] = ["false"]
        self._settings.AddParameterMap(settings)

    def _follow(self, pixels: np.ndarray, field: np.ndarray) -> np.ndarray:
        import itk

        moving = itk.image_from_array(self._sampled(pixels, field))
        with tempfile.TemporaryDirectory() as folder:
            _, found = itk.elastix_registration_method(self._first, moving, parameter_object=self._settings)
            step = np.array(itk.transformix_deformation_field(moving, found, output_directory=folder))
        return step + self._sampled(field, step)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    """At a quarter of the size, where a wide Gaussian is cheap."""
    small = cv2.resize(image, None, None, 0.25, 0.25, cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / 4), image.shape[1::-1])


def _local_contrast(pixels: np.ndarray) -> np.ndarray:
    detail = pixels - _blurred(pixels, 8)
    contrast = detail / (np.sqrt(_blurred(detail * detail, 8)) + np.float32(1e-4))
    return np.clip(128 + 40 * contrast, 0, 255).astype(np.uint8)
