"""Truth masks from the fluorescence of a tumour that expresses GFP."""

import cv2
import numpy as np
import scipy.ndimage

from ..protocols.data.cube import FrameSource
from ..protocols.errors import InputError
from ..store.cubes import stored_scan
from .cubes import Progress
from .unmixing.unmix import unmix

NORMAL, TUMOUR = 1, 2
CLASS_NAMES = {NORMAL: "normal", TUMOUR: "tumour"}
PEAK_NM, BESIDE_NM = (500, 525), (540, 600)
# How much more GFP's spectrum must favour its peak than autofluorescence does.
LEAST_PEAK_EXCESS = 1.5
# The tumour's typical amount, against that in nine tenths of the rest.
LEAST_CONTRAST = 3.0
# Of the field. Smaller specks and holes are noise, or vessels that dim the fluorescence.
LEAST_AREA = 5e-4


def gfp_truth(cube: FrameSource, onto: str | None = None, progress: Progress | None = None) -> np.ndarray:
    """Labels pixels 2 where GFP fluoresces, 1 elsewhere, and 0 where the image does not say.

    Those of a scan lie on its first image, or on the one named by `onto`.
    """
    nm = np.array(cube.image.wavelengths_nm or ())
    peak, beside = ((nm >= low) & (nm <= high) for low, high in (PEAK_NM, BESIDE_NM))
    if cube.image.mode == "reflectance":
        raise InputError(
            f"{cube.name} is a reflectance image; name the fluorescence one with `acquisition=`."
        )
    if not (peak.any() and beside.any()):
        raise InputError(
            f"To tell GFP from autofluorescence, {cube.name} needs bands in {PEAK_NM[0]}-{PEAK_NM[1]} nm "
            f"and in {BESIDE_NM[0]}-{BESIDE_NM[1]} nm."
        )
    found = unmix(cube, "nmf", 2, halve=False, progress=progress)
    spectra = np.nan_to_num(found.spectra)
    at_peak, elsewhere = spectra[:, peak].sum(axis=1), spectra[:, beside].sum(axis=1)
    favour = at_peak / np.maximum(elsewhere, 1e-6 * at_peak + 1e-30)
    known = np.isfinite(found.maps[0])
    inside = (
        _fluorescent(found.maps[favour.argmax()], known)
        if favour.max() > LEAST_PEAK_EXCESS * favour.min()
        else None
    )
    if inside is None:
        raise InputError(
            f"No GFP stands out from the autofluorescence in {cube.name}: draw its labels instead."
        )
    labels = (np.where(inside, TUMOUR, NORMAL) * known).astype(np.uint8)
    if scan := stored_scan(cube):
        from .scans import carry

        return carry(scan, labels, cube.image.name, onto)
    return labels


def _fluorescent(amount: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """Cuts halfway between the two sides' medians, where a blurred edge truly lies."""
    amount = cv2.medianBlur(np.nan_to_num(amount).astype(np.float32), 3)
    values = amount[known]
    cut = np.percentile(values, 99.9) / 2
    if not values.min() < cut:
        return None
    for _ in range(10):
        cut = (np.median(values[values > cut]) + np.median(values[values <= cut])) / 2
    if np.median(values[values > cut]) < LEAST_CONTRAST * np.percentile(values[values <= cut], 90):
        return None
    inside = ~_without_specks(~_without_specks(amount > cut))
    return inside if inside.any() else None


def _without_specks(mask: np.ndarray) -> np.ndarray:
    regions = np.empty(mask.shape, np.int32)
    scipy.ndimage.label(mask, output=regions)
    return mask & (np.bincount(regions.ravel()) >= LEAST_AREA * mask.size)[regions]
