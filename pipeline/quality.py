"""Judges how good a scan is, and which frames are worth retaking."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..protocols.data.cube import References
from ..protocols.data.image import ImageDescription
from ..protocols.data.quality import ImageQuality, MapQuality, Quality, Retake
from ..protocols.data.registration import Alignment, Motion
from ..protocols.frames import IDENTITY, ClassMap, Finding, Frame, FrameHeader, Place
from ..protocols.models.regions import VERDICTS as REGION_VERDICTS
from ..protocols.models.regions import Verdict
from ..protocols.scan import ScanDescription
from . import focus
from .classification.doubts import MOST_UNCLASSIFIED
from .stage import Output, Stage

POOR_UNCLASSIFIED = 0.5
MOST_CLIPPED = 0.01
MOST_GLARE = 0.05
MOST_NOISE = 0.1
POOR_NOISE = 0.3
# Against the brightest hundredth of the pixels. Noise alone gives 0.43.
MOST_FLUORESCENCE_NOISE = 0.25
LEAST_LEVEL = 0.02
MOST_GAIN = 1.25
# Of the image's width: beyond this, much of the first band's view has left the frame.
MOST_MOTION = 0.08
MOST_MISALIGNED = 0.03
POOR_SHARE_OF_FRAMES = 0.1
SAMPLED_ROWS = 16
VERDICTS = ("good", "doubtful", "poor")


class _Sample(NamedTuple):
    noise: float
    median: float
    peak: float


class Assess(Stage):
    """Assesses an image, and finds `image-quality` and `motion`.

    It goes after registration, and passes its frames on.
    """

    topic = "assessed"

    def start(self, image: ImageDescription, references: References | None) -> None:
        self._image = image
        self._headers: dict[int, FrameHeader] = {}
        self._samples: dict[int, _Sample] = {}
        self._sharpness: dict[int, float] = {}
        # Dyes differ in their detail, and a mosaic's colours in their sampling.
        self._has_focus = image.band_by_band and not image.colour and image.mode != "fluorescence"

    def push(self, frame: Frame) -> Iterable[Output]:
        self._headers[frame.header.index] = frame.header
        # Every second column of a colour is interpolated from its neighbours.
        if sample := _sample(frame.pixels[:, ::2] if self._image.colour else frame.pixels):
            self._samples[frame.header.index] = sample
        if (
            self._has_focus
            and frame.header.usable
            and (sharpness := focus.sharpness(frame.pixels)) is not None
        ):
            self._sharpness[frame.header.index] = sharpness
        return (frame,)

    def finish(self) -> Iterable[Output]:
        image, headers = self._image, list(self._headers.values())
        # The three colours are one frame of the camera.
        taken, frame_count = (headers[:1], 1) if image.colour else (headers, image.frame_count)
        retake = [
            Retake(acquisition=image.name, index=header.index, wavelength_nm=header.wavelength_nm, why=why)
            for header in taken
            if (why := self._fault(header))
        ]
        motion = max((displacement_px(header, image) for header in headers), default=0.0)
        glare = max((header.glare or 0.0 for header in headers), default=0.0)
        misaligned = max((header.misaligned for header in headers), default=0.0)
        soft = focus.soft_bands(self._sharpness)
        noise = self._noise()
        glowing = image.mode == "fluorescence"
        # One dark frame may be a true reading; a whole sweep of them tells nothing.
        noisy = (noise or 0) > (MOST_FLUORESCENCE_NOISE if glowing else MOST_NOISE) and not (
            glowing and frame_count == 1
        )
        checks = {
            "no frame was assessed, since an earlier stage passed none on": not headers,
            f"{len(retake)} of {frame_count} frames are worth retaking": bool(retake),
            f"the subject moved by {motion:.0f} px": motion > MOST_MOTION * image.shape[2],
            f"the tissue changed shape too sharply, or was covered, in up to {misaligned:.0%} of the view, "
            "which has no values there: steady it and scan again": misaligned > MOST_MISALIGNED,
            f"{len(soft)} of {frame_count} bands are out of focus: focus on a middle band, stop the lens "
            "down, or steady the subject": bool(soft),
            f"glare covers {glare:.0%} of the view": glare > MOST_GLARE,
            f"noise is {noise or 0:.0%} of the signal": noisy,
        }
        problems = tuple(f"{image.name}: {problem}" for problem, found in checks.items() if found)
        poor = len(retake) > POOR_SHARE_OF_FRAMES * frame_count or (not glowing and (noise or 0) > POOR_NOISE)
        quality = ImageQuality(
            verdict="poor" if poor or not headers else "doubtful" if problems else "good",
            problems=problems,
            motion_px=motion,
            saturation=max((header.clipped or 0.0 for header in headers), default=0.0),
            glare=glare,
            noise=noise,
            retake=tuple(retake),
            sharpness=self._sharpness,
        )
        if image.band_by_band:
            yield Motion(transforms={each.index: each.transform for each in headers}).as_finding(image.name)
        yield quality.as_finding(image.name)

    def _fault(self, header: FrameHeader) -> str | None:
        mode = self._image.mode
        sample = (
            next(iter(self._samples.values()), None)
            if self._image.colour
            else self._samples.get(header.index)
        )
        if (header.clipped or 0) > MOST_CLIPPED:
            return f"{header.clipped:.0%} of it clipped"
        if mode == "fluorescence" and sample and sample.peak * MOST_FLUORESCENCE_NOISE <= sample.noise:
            return None  # Nothing glows in this band, so there is nothing to align or to expose.
        if not header.usable or sample is None:
            return "blank, or could not be aligned"
        if header.misaligned > MOST_MISALIGNED:
            return f"{header.misaligned:.0%} of it could not be aligned"
        if mode != "fluorescence" and header.level is not None and header.level < LEAST_LEVEL:
            return f"underexposed, at {header.level:.1%} of the sensor's range"
        return None

    def _noise(self) -> float | None:
        """Gives the noise as a share of the signal.

        It is the median frame's, or the best one's where some are rightly dark, in fluorescence and in
        colour.
        """
        glowing = self._image.mode == "fluorescence"
        usable = [sample for index, sample in self._samples.items() if self._headers[index].usable]
        signals = [(sample.noise, sample.peak if glowing else sample.median) for sample in usable]
        shares = [noise / max(signal, noise) for noise, signal in signals if max(signal, noise) > 0]
        if not shares:
            return None
        return min(shares) if glowing or self._image.colour else float(np.median(shares))


def judge_scan(description: ScanDescription, findings: Sequence[Finding], missing_frames: int) -> Quality:
    """Gives a scan's quality: the worst of its images, of how they align, and of its map."""
    between = (_judge_alignment(description, *each) for each in Alignment.among(findings).items())
    raw = Quality(verdict="doubtful", problems=("raw counts: no references, no checks of the light",))
    quality = judge_images(findings, *filter(None, between), *([raw] if description.raw else []))
    if not missing_frames:
        return quality
    problems = (f"{missing_frames} of {description.frame_count} frames are missing", *quality.problems)
    return quality.replace(verdict="poor", problems=problems, missing_frames=missing_frames)


def judge_images(findings: Sequence[Finding], *others: Quality) -> Quality:
    """Gives the worst quality of the images and maps that the findings are about, and of `others`."""
    images = [*ImageQuality.among(findings).values(), *others]
    worst = max((VERDICTS.index(each.verdict) for each in images), default=0)
    quality = Quality(
        verdict=VERDICTS[worst],
        problems=tuple(problem for each in images for problem in each.problems),
        motion_px=max((each.motion_px for each in images), default=0.0),
        saturation=max((each.saturation for each in images), default=0.0),
        glare=max((each.glare for each in images), default=0.0),
        noise=max((each.noise for each in images if each.noise is not None), default=None),
        retake=tuple(frame for each in images for frame in each.retake),
    )
    return with_maps(quality, findings)


def judge_map(output: Output) -> Finding | None:
    """Judges the quality of a final map, or of the regions' verdicts, if there is anything to say."""
    if isinstance(output, ClassMap) and not output.header.provisional:
        name, what = output.header.acquisition, "map"
        doubts, corrections = output.header.doubts, output.header.corrections
        share = 1 - np.count_nonzero(output.labels) / output.labels.size
    elif isinstance(output, Finding) and output.name == REGION_VERDICTS and output.value:
        verdicts = [Verdict.model_validate(each) for each in cast(list, output.value)]
        name, what, doubts, corrections = output.acquisition, "regions", (), ()
        share = sum(each.class_name is None for each in verdicts) / len(verdicts)
    else:
        return None
    poor = share > POOR_UNCLASSIFIED
    if poor or (doubts and share > MOST_UNCLASSIFIED):
        doubts = (*doubts, f"{share:.0%} of the {what} could not be classified")
    quality = MapQuality(
        verdict="poor" if poor else "doubtful" if doubts else "good",
        problems=tuple(f"{name}: {each}" for each in doubts),
        corrections=tuple(f"{name}: {each}" for each in corrections),
    )
    return quality.as_finding(name) if doubts or corrections else None


def with_maps(quality: Quality, findings: Iterable[Finding]) -> Quality:
    """Adds the maps' quality to a scan's.

    May be applied again, since the classifier's host can finish before or after the one that assesses.
    """
    parts = [quality, *MapQuality.among(findings).values()]
    return quality.replace(
        verdict=max((each.verdict for each in parts), key=VERDICTS.index),
        problems=tuple(dict.fromkeys(problem for each in parts for problem in each.problems)),
        corrections=tuple(dict.fromkeys(change for each in parts for change in each.corrections)),
    )


def with_acquisition(quality: Quality, spoilt: Collection[Place], complete: bool) -> Quality:
    """Adds what acquisition found after the frames had gone to the stages."""
    if not spoilt:
        problem = "It stopped before the room and the lamps were checked for the last time."
        unchecked = not complete and quality.verdict == "good"
        return quality.replace(verdict="doubtful", problems=(problem,)) if unchecked else quality
    why = "room light or a failed or changed lamp"
    places = sorted({(name, index) for name, index, *_ in spoilt})
    others = [each for each in quality.retake if (each.acquisition, each.index) not in places]
    return quality.replace(
        verdict="poor",
        problems=(f"{len(spoilt)} frames may be spoilt by {why}.", *quality.problems),
        retake=[*(Retake(acquisition=name, index=index, why=why) for name, index in places), *others],
    )


def displacement_px(header: FrameHeader, image: ImageDescription) -> float:
    """How far the corner that moved most is from its place in the reference band."""
    _, rows, columns = image.shape
    corners = np.array([[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]])
    return float(np.hypot(*(np.subtract(header.transform or IDENTITY, IDENTITY) @ corners)).max())


def _judge_alignment(description: ScanDescription, name: str, alignment: Alignment) -> Quality | None:
    join = description.plan and description.plan.join
    if join and name == join[1] and alignment.gain is None:
        return Quality(verdict="poor", problems=(f"{name}: not joined to {join[0]}: {alignment.problem}",))
    if alignment.transform is None:
        problem = f"{name}: not aligned with {description.image().name}: {alignment.problem}"
        return Quality(verdict="doubtful", problems=(problem,))
    # Two cameras that were each calibrated on a white should agree.
    gain = alignment.gain or 1.0
    if description.image(name).mode != "fluorescence" and max(gain, 1 / gain) > MOST_GAIN:
        return Quality(verdict="doubtful", problems=(f"{name}: joining it took a gain of {gain:.2f}",))
    return None


def _sample(pixels: np.ndarray) -> _Sample | None:
    """Measures a frame's levels and noise on a sample of its pixels.

    Noise is taken from second differences along a few rows, which smooth structure does not reach.
    """
    rows = pixels.reshape(-1, pixels.shape[-1])
    rows = rows[:: max(1, len(rows) // SAMPLED_ROWS)]
    middles = rows[:, 1:-1:6]
    bends = np.abs(rows[:, :-2:6] + rows[:, 2::6] - 2 * middles)
    bends, values = (np.sort(each[np.isfinite(each)]) for each in (bends, rows[:, ::6]))
    if not values.size:
        return None
    # The median of |x| is 0.6745 sigma, and a second difference has sqrt(6) times a pixel's noise.
    noise = float(bends[len(bends) // 2]) / 0.6745 / 6**0.5 if bends.size else 0.0
    return _Sample(noise, float(values[len(values) // 2]), float(values[len(values) * 99 // 100]))
