"""Scans written straight to the store from known light, for tests of what follows acquisition."""

from datetime import UTC, datetime

import cv2
import numpy as np

from bandloom.protocols.data.image import ImageDescription
from bandloom.protocols.frames import Frame, FrameHeader
from bandloom.protocols.plan import Acquisition, Plan
from bandloom.protocols.scan import FinishStatus, ScanDescription
from bandloom.store.scan import ScanWriter, StoredScan

OFFSET, WHITE = 100, 3000


def placing(scale=1.0, degrees=0.0, x=0.0, y=0.0):
    transform = np.vstack([cv2.getRotationMatrix2D((0, 0), degrees, scale), [0, 0, 1]])
    transform[:2, 2] = x, y
    return transform


def seen(picture, transform, shape=None):
    """What a camera sees, if `transform` takes the picture's x, y to its own."""
    size = (shape or picture.shape)[::-1]
    return cv2.warpAffine(np.float32(picture), transform[:2], size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)


def corner_error(found, truth, shape):
    corners = np.array([[0, shape[1], 0, shape[1]], [0, 0, shape[0], shape[0]], [1, 1, 1, 1]])
    return np.hypot(*((np.array(found)[:2] - np.array(truth)[:2]) @ corners)).max()


def mosaic(red, green, blue):
    """RGGB."""
    pixels = np.array(green, np.float32)
    pixels[::2, ::2], pixels[1::2, 1::2] = red[::2, ::2], blue[1::2, 1::2]
    return pixels


def write_scan(path, images, join=None, exposures_ms=None):
    """`images` gives each name its bands, as shares of the white, and the rest of its description."""
    rng = np.random.default_rng(0)
    described, acquisitions = [], []
    for name, (bands, facts) in images.items():
        facts = {"mode": "reflectance", **facts}
        camera = facts.pop("camera", None)
        shape = (len(bands), *bands[0].shape)
        described.append(ImageDescription(name=name, shape=shape, dtype="uint16", **facts))
        acquisitions.append(Acquisition(name=name, camera=camera, bands=facts.get("wavelengths_nm")))
    writer = _create(path, "scan", described, Plan(acquisitions=acquisitions, join=join))
    for image in described:
        for index, band in enumerate(images[image.name][0]):
            ms = exposures_ms[index] if exposures_ms else 10
            _add(writer, image, index, rng.normal(OFFSET + WHITE * band * ms / 10, 5).clip(0), ms)
        references = {"dark": [OFFSET, 0]}
        if image.mode == "reflectance":
            references["white"] = [OFFSET + WHITE] * image.shape[0]
        for kind, levels in references.items():
            flat = ImageDescription(name=kind, shape=(len(levels), *image.shape[1:]), dtype="float32")
            writer.reference_path(image.name, kind).parent.mkdir(parents=True, exist_ok=True)
            reference = _create(writer.reference_path(image.name, kind), kind, [flat])
            for index, level in enumerate(levels):
                _add(reference, flat, index, np.full(image.frame_shape, level), 10)
    writer.end(FinishStatus(state="complete"))
    return StoredScan(path)


def _create(path, kind, images, plan=None):
    now = datetime.now(UTC)
    return ScanWriter.create(path, ScanDescription(id=kind, kind=kind, started=now, images=images, plan=plan))


def _add(writer, image, index, counts, exposure_ms):
    nm = image.wavelengths_nm and image.wavelengths_nm[index]
    header = FrameHeader(
        number=0, acquisition=image.name, index=index, wavelength_nm=nm, exposure_ms=exposure_ms
    )
    writer.add(Frame(header, np.rint(counts).astype(image.dtype)))
