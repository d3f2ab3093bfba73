"""Judges how good a scan is, and which frames are worth retaking."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..protocols.cube import References
from ..protocols.frames import IDENTITY, Finding, Frame, FrameHeader
from ..protocols.image import ImageDescription
from ..protocols.quality import Quality, Retake
from ..protocols.scan import ScanDescription
from .stage import Output, Stage

IMAGE_QUALITY = "image-quality"
MOST_CLIPPED = 0.01
MOST_GLARE = 0.05
MOST_NOISE = 0.1
# Of the image's width: beyond this, much of the first band's view has left the frame.
MOST_MOTION = 0.08
POOR_SHARE_OF_FRAMES = 0.1
SAMPLED_ROWS = 16
VERDICTS = ("good", "doubtful", "poor")


class Assess(Stage):
    """Goes after registration, and passes its frames on. Finds `image-quality` and `motion`."""

    topic = "assessed"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._headers: dict[int, FrameHeader] = {}
        self._noise: list[float] = []

    def push(self, frame: Frame) -> Iterable[Output]:
        self._headers[frame.header.index] = frame.header
        if frame.header.usable and (noise := _relative_noise(frame.pixels)) is not None:
            self._noise.append(noise)
        return (frame,)

    def finish(self) -> Iterable[Output]:
        image, headers = self._image, list(self._headers.values())
        retake = [
            Retake(acquisition=image.name, index=header.index, wavelength_nm=header.wavelength_nm, why=why)
            for header in headers
            if (why := _fault(header))
        ]
        motion = max((displacement_px(header, image) for header in headers), default=0.0)
        glare = max((header.glare or 0.0 for header in headers), default=0.0)
        noise = float(np.median(self._noise)) if self._noise else None
        checks = {
            f"{len(retake)} of {image.frame_count} frames are worth retaking": bool(retake),
            f"the subject moved by {motion:.0f} px": motion > MOST_MOTION * image.shape[2],
            f"glare covers {glare:.0%} of the view": glare > MOST_GLARE,
            f"noise is {noise or 0:.0%} of the signal": image.mode != "fluorescence"
            and (noise or 0) > MOST_NOISE,
        }
        problems = tuple(f"{image.name}: {problem}" for problem, found in checks.items() if found)
        poor = len(retake) > POOR_SHARE_OF_FRAMES * image.frame_count
        quality = Quality(
            verdict="poor" if poor else "doubtful" if problems else "good",
            problems=problems,
            motion_px=motion,
            saturation=max((header.clipped or 0.0 for header in headers), default=0.0),
            glare=glare,
            noise=noise,
            retake=tuple(retake),
        )
        if image.sweep == "bands":
            transforms = {
                str(header.index): header.model_dump(mode="json")["transform"] for header in headers
            }
            yield Finding(acquisition=image.name, name="motion", value={"transforms": dict(transforms)})
        yield Finding(acquisition=image.name, name=IMAGE_QUALITY, value=quality.model_dump(mode="json"))


def judge_scan(description: ScanDescription, findings: Sequence[Finding], missing_frames: int) -> Quality:
    """The worst of the scan's images."""
    images = [Quality.model_validate(each.value) for each in findings if each.name == IMAGE_QUALITY]
    missing = [f"{missing_frames} of {description.frame_count} frames are missing"] if missing_frames else []
    worst = max((VERDICTS.index(each.verdict) for each in images), default=0)
    return Quality(
        verdict="poor" if missing_frames else VERDICTS[worst],
        problems=(*missing, *(problem for each in images for problem in each.problems)),
        motion_px=max((each.motion_px for each in images), default=0.0),
        saturation=max((each.saturation for each in images), default=0.0),
        glare=max((each.glare for each in images), default=0.0),
        noise=max((each.noise for each in images if each.noise is not None), default=None),
        missing_frames=missing_frames,
        retake=tuple(frame for each in images for frame in each.retake),
    )


def displacement_px(header: FrameHeader, image: ImageDescription) -> float:
    """How far the corner that moved most is from its place in the reference band."""
    _, rows, columns = image.shape
    corners = np.array([[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]])
    return float(np.hypot(*(np.subtract(header.transform or IDENTITY, IDENTITY) @ corners)).max())


def _fault(header: FrameHeader) -> str | None:
    if not header.usable:
        return "blank, or could not be aligned"
    if (header.clipped or 0) > MOST_CLIPPED:
        return f"{header.clipped:.0%} of it clipped"
    return None


def _relative_noise(pixels: np.ndarray) -> float | None:
    """From second differences along a few rows, which smooth structure does not reach."""
    rows = pixels.reshape(-1, pixels.shape[-1])
    rows = rows[:: max(1, len(rows) // SAMPLED_ROWS)]
    bends = np.abs(np.diff(rows, 2)).ravel()[::3]
    known = np.isfinite(bends)
    signal = float(np.median(rows[:, 1:-1].ravel()[::3][known])) if known.any() else 0.0
    # The median of |x| is 0.6745 sigma, and a second difference has sqrt(6) times a pixel's noise.
    return float(np.median(bends[known])) / 0.6745 / 6**0.5 / signal if signal > 0 else None
