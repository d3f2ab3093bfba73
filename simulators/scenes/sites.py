"""The regions that a clinician would outline on a phantom."""

import cv2
import numpy as np

from ...protocols.scan import Region
from .canvas import Canvas


def lesion_and_normal(canvas: Canvas) -> tuple[Region, Region]:
    distance = canvas.lesion()[2]
    lesion = _disc_within("lesion", distance < 0.9, normal=False)
    return lesion, _disc_within("normal", distance > 1.2, normal=True)


def _disc_within(name: str, mask: np.ndarray, normal: bool) -> Region:
    room = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    y, x = np.unravel_index(room.argmax(), room.shape)
    corners = x + 1j * y + 0.7 * room.max() * np.exp(2j * np.pi * np.arange(24) / 24)
    return Region(name=name, outline=tuple((float(at.real), float(at.imag)) for at in corners), normal=normal)
