"""Describes a stored scan: its images, its plan and rig, and how it ended."""

from typing import Any, Literal

from pydantic import AwareDatetime, Field, JsonValue, NonNegativeInt

from .base import FrozenModel, Name, UserConfig, unless_default
from .data.image import ImageDescription
from .errors import InputError
from .plan import JOINED, Acquisition, Plan

FORMAT_VERSION = 2

Target = Literal["subject", "white", "blank", "cap", "flat"]
"""What lies under the lens."""
ReferenceKind = Literal["dark", "wavelength", "white", "blank", "flat"]
Kind = Literal["scan", ReferenceKind]
# What the operator does before each reference, and is then asked.
PREPARATIONS = {
    "dark": ("Cover the camera, so that no light reaches it.", "Is the camera covered?"),
    "wavelength": ("Let the line lamp light the whole slit.", "Does the line lamp light the whole slit?"),
    "white": (
        "Put the white target where the subject will be, filling the view.",
        "Is the white target in place?",
    ),
    "blank": ("Put a slide without a sample in place.", "Is the blank slide in place?"),
    "flat": ("Put an evenly fluorescent slide in place.", "Is the fluorescent slide in place?"),
}
EndState = Literal["complete", "aborted", "failed"]


def needed_references(acquisition: Acquisition, has_line_lamp: bool) -> tuple[ReferenceKind, ...]:
    """Gives the kinds of reference that an acquisition needs.

    Stored scans are read by this rule too: one taken under another must list its `references`.
    """
    fluorescence = acquisition.mode == "fluorescence"
    needs: dict[ReferenceKind, bool] = {
        "dark": True,
        "wavelength": has_line_lamp,
        "white": not fluorescence,
        "blank": fluorescence and acquisition.blank,
        "flat": fluorescence and acquisition.flat,
    }
    return tuple(kind for kind, is_needed in needs.items() if is_needed)


class FramePlace(UserConfig):
    acquisition: Name
    index: NonNegativeInt
    """The band, or line."""


class Region(UserConfig):
    """A named outline on a scan's first image."""

    name: str = Field(max_length=200)
    outline: tuple[tuple[float, float], ...] = Field(min_length=3, max_length=10_000)
    """Corners as x, y."""
    normal: bool = False
    """The scan's normal tissue, against which other regions are judged."""


class Uptime(FrozenModel):
    """A moment by the computer's time since it booted, which setting the clock does not change."""

    boot: str
    seconds: float


class ScanDescription(FrozenModel):
    """Written before the first frame, and never changed. References are stored as scans too."""

    format_version: int = FORMAT_VERSION
    id: str
    kind: Kind = "scan"
    subject: str = ""
    started: AwareDatetime
    uptime: Uptime | None = None
    """At `started`."""
    rig: dict[str, JsonValue] = Field(default_factory=dict)
    plan: Plan | None = None
    """None for a cube that was converted, not scanned."""
    images: tuple[ImageDescription, ...]
    conditions: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For each image, the devices and settings that a reference must share with it."""
    regions: tuple[Region, ...] = ()
    """For a region model's verdicts."""
    raw: bool = unless_default(False)
    """It holds counts only, taken with no references and no checks of the light."""
    classified: str | None = None
    """The image that the scan's model applies to."""
    references: dict[str, tuple[ReferenceKind, ...]] = Field(default_factory=dict)
    """Those that each image was taken with, where its plan and rig do not tell."""

    def stage_options(self, stage: str) -> dict[str, Any]:
        """The rig's options for a stage, overruled by the plan's."""
        of_rig: Any = self.rig.get("stage_options", {})
        return of_rig.get(stage, {}) | (self.plan.stage_options.get(stage, {}) if self.plan else {})

    def image(self, acquisition: str | None = None) -> ImageDescription:
        """The named image (which may be `joined`), or the first."""
        for image in self.images:
            if acquisition in (None, image.name):
                return image
        joined = self.joined
        if joined and acquisition == JOINED:
            return joined
        names = ", ".join(image.name for image in (*self.images, joined) if image)
        raise InputError(f"Scan {self.id} has no acquisition '{acquisition}'; it has {names}.")

    def taken_with(self, name: str) -> tuple[ReferenceKind, ...]:
        """The references that an image was taken with, whether or not they are still there."""
        if name in self.references:
            return self.references[name]
        image, planned = self.image(name), self.plan.acquisitions if self.plan else ()
        acquisition = next((each for each in planned if each.name == name), None)
        if self.kind != "scan" or acquisition is None or not image.needs_references:
            return ()
        # The rig is read as plain data, since that of another release may not be valid in this one.
        cameras: Any = self.rig.get("cameras", {})
        camera = cameras.get(acquisition.camera or next(iter(cameras), None), {})
        has_line_lamp = bool((camera.get("spectrograph") or {}).get("line_lamp"))
        return needed_references(acquisition.model_copy(update={"mode": image.mode}), has_line_lamp)

    @property
    def joined(self) -> ImageDescription | None:
        """The plan's join: the first image's bands, then those that only the second has. It is not stored."""
        images = {image.name: image for image in self.images}
        if not (self.plan and self.plan.join and set(self.plan.join) <= set(images)):
            return None
        first, second = (images[name] for name in self.plan.join)
        wavelengths = tuple(dict.fromkeys((*(first.wavelengths_nm or ()), *(second.wavelengths_nm or ()))))
        return ImageDescription(
            name=JOINED,
            mode=first.mode,
            shape=(len(wavelengths), *first.shape[1:]),
            dtype="float32",
            wavelengths_nm=wavelengths,
            pixel_size_um=first.pixel_size_um,
            prepared=True,
        )

    @property
    def frame_count(self) -> int:
        return sum(image.frame_count * image.cube_count for image in self.images)


class FinishStatus(FrozenModel):
    """How acquisition ended. A scan without one was cut off, or is still being taken."""

    state: EndState
    reason: str | None = None
    frames_exposed: int = 0
    """Lit exposures, counting probes and misses."""
    seconds: float = 0.0
    spoilt: tuple[NonNegativeInt, ...] = ()
    """The numbers of stored frames that room light or a failed lamp may have reached."""
    declined: str | None = None
    """After a retake: which frames it left as they were, and why."""
