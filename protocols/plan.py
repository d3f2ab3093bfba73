"""A plan: what to take, in what order."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from .base import Name, UserConfig, unless_default

MAX_BANDS = 10_000
MAX_LINES = 20_000
JOINED = "joined"

Mode = Literal["reflectance", "fluorescence", "transmittance"]
# A plan may come from anywhere, so it can add only built-in stages.
AddableStage = Literal["physiology"]
ADDABLE_STAGES = get_args(AddableStage)


def expand_bands(bands: Any) -> Any:
    """Turns "450:900:2" (the last band included) or "500,550,600:700:50" into wavelengths."""
    if not isinstance(bands, str):
        return bands
    wavelengths: list[float] = []
    for part in bands.split(","):
        wavelengths += _expand_range(part)
        if len(wavelengths) > MAX_BANDS:
            raise ValueError(f"a plan takes at most {MAX_BANDS} bands")
    return wavelengths


def _expand_range(text: str) -> list[float]:
    try:
        numbers = [float(number) for number in text.split(":")]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 3) or not all(map(math.isfinite, numbers)):
        raise ValueError(f"'{text}' is not a wavelength or FIRST:LAST:STEP in nm, such as 450:900:2")
    if len(numbers) == 1:
        return numbers
    first, last, step = numbers
    steps = abs(last - first) / abs(step) if step else math.inf
    if steps >= MAX_BANDS:
        raise ValueError(f"'{text}' gives more than the {MAX_BANDS} bands that a plan takes")
    if abs(steps - round(steps)) > 1e-6:
        raise ValueError(f"'{text}' does not land on its last band: change the step or the last band")
    step = math.copysign(step, last - first)
    return [round(first + count * step, 3) for count in range(round(steps) + 1)]


Bands = Annotated[
    tuple[PositiveFloat, ...], Field(min_length=1, max_length=MAX_BANDS), BeforeValidator(expand_bands)
]


class CameraSettings(UserConfig):
    """What a reference must share with the scans that it calibrates."""

    binning: PositiveInt = 1
    crop: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    """x, y, width and height, in binned pixels."""
    em_gain: Annotated[float, Field(ge=1)] = 1.0


class Lines(UserConfig):
    """A push-broom sweep: one line at each position of the stage."""

    start_um: float = 0.0
    step_um: PositiveFloat
    count: int = Field(ge=1, le=MAX_LINES)

    def position_um(self, index: int) -> float:
        """Gives a position by its index, counted from the start so that no rounding adds up."""
        return self.start_um + index * self.step_um


class Acquisition(UserConfig):
    """One image of a scan: a light path, a camera and a sweep."""

    name: Name = "reflectance"
    mode: Mode = "reflectance"
    camera: Name | None = None
    """May be left out on a rig with one camera."""
    lamp: Name | None = None
    """Left out, each band is lit by the first lamp whose range covers it."""
    wheels: dict[Name, Name] = Field(default_factory=dict)
    """Each wheel's position, by name."""
    bands: Bands | None = None
    """Wavelengths in nm, taken and stored in this order."""
    lines: Lines | None = None
    """With neither bands nor lines, the acquisition is one frame."""
    blank: bool = False
    """Whether a blank reference is subtracted from this fluorescence image."""
    flat: bool = False
    """Whether this fluorescence image is divided by a flat reference, which evens out the light."""
    exposure_ms: PositiveFloat | None = None
    """Left out, each band is exposed automatically."""
    exposures_ms: dict[PositiveFloat, PositiveFloat] | None = unless_default(None)
    """An exposure for each band: by wavelength, or as a list in the order of `bands`."""
    average: Annotated[int, Field(ge=1, le=64)] = unless_default(1)
    """Each stored frame is the mean of this many exposures."""
    max_exposure_ms: PositiveFloat = 1000.0
    """The longest automatic exposure."""
    settings: CameraSettings = CameraSettings()
    pixel_size_um: PositiveFloat | None = unless_default(None)
    """Of an unbinned pixel on the subject, at this zoom and distance. Left out, the camera's."""
    adaptive: bool = False
    """Takes the bands of the scan's model, the most telling first, and ends once its map has settled."""

    @field_validator("exposures_ms", mode="before")
    @classmethod
    def _by_wavelength(cls, exposures: Any, info: ValidationInfo) -> Any:
        """Ties a list to its bands, so that it stays right when a model or a command takes only some."""
        if not isinstance(exposures, list | tuple):
            return exposures
        if len(bands := info.data.get("bands") or ()) != len(exposures):
            raise ValueError(f"it lists {len(exposures)} exposures, and `bands` has {len(bands)}")
        return dict(zip(bands, exposures, strict=True))

    @model_validator(mode="after")
    def _bands_are_distinct(self) -> Self:
        _refuse_repeats(self.bands or (), "band")
        if self.bands and self.lines:
            raise ValueError("give bands or lines, not both")
        if self.exposures_ms is not None and (self.exposure_ms or self.lines):
            raise ValueError("exposures_ms goes with bands, and without exposure_ms")
        return self


class Plan(UserConfig):
    """What a scan takes: its acquisitions, with bands in nm and exposures in ms. See docs/plans.md."""

    name: str = Field(default="", max_length=200)
    acquisitions: tuple[Acquisition, ...] = Field(min_length=1, max_length=64)
    join: tuple[Name, Name] | None = None
    """Two acquisitions that overlap and become one spectrum, `joined`, on the first one's pixels."""
    stages: tuple[AddableStage, ...] = unless_default(())
    """Processing stages to run besides the rig's."""
    stage_options: dict[str, dict[str, JsonValue]] = unless_default({})
    """By the name of one of the rig's processing stages. Each option overrules the rig's."""

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        _refuse_repeats(tuple(each.name.lower() for each in self.acquisitions), "acquisition name")
        for each in self.acquisitions:
            if each.name.lower() in ("ome", "zarr.json", JOINED):
                raise ValueError(f"'{each.name}' cannot name an acquisition: Bandloom or OME-Zarr uses it")
            if each.adaptive and (each is not self.acquisitions[-1] or each.lines or self.join):
                raise ValueError("only the last acquisition can be adaptive, and not with lines or a join")
        bands = {each.name: set(each.bands or ()) for each in self.acquisitions}
        if self.join and (
            len(set(self.join)) < 2 or not set.intersection(*(bands.get(n, set()) for n in self.join))
        ):
            raise ValueError("join must name two of the acquisitions, with some bands in common")
        if self.join:
            first, second = (next(each for each in self.acquisitions if each.name == n) for n in self.join)
            in_order = self.acquisitions.index(first) < self.acquisitions.index(second)
            # Otherwise the second one's bands would have to be held until the shared ones came.
            if not (in_order and second.bands and second.bands[0] in bands[first.name]):
                raise ValueError(
                    f"to join, '{second.name}' must follow '{first.name}' and start on its bands"
                )
            if first.mode != second.mode:
                raise ValueError(f"{first.mode} cannot be joined with {second.mode}")
        return self


def _refuse_repeats(values: tuple[Any, ...], what: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{what} {value} is listed {count} times")
