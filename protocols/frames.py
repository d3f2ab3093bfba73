"""What travels from the camera through the stages: frames and maps."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from pydantic import JsonValue, NonNegativeInt, PositiveFloat, field_validator
from pydantic_core import to_jsonable_python

from .base import FrozenModel, Name, unless_default
from .display import Displayed, draw_plane, thinning

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

    from .data.quality import Quality

Affine = tuple[tuple[float, float, float], tuple[float, float, float]]
IDENTITY: Affine = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0))


class CubeIndex(NamedTuple):
    """Says which of an image's (c, y, x) cubes is meant: its time point, position and focal plane."""

    t: int = 0
    p: int = 0
    z: int = 0

    def place(self, acquisition: str, index: int) -> "Place":
        """The key of one of this cube's frames."""
        return (acquisition, index, *self) if any(self) else (acquisition, index)


FIRST_CUBE = CubeIndex()
Place = tuple[str, int, *tuple[int, ...]]
"""A frame's acquisition and index, and then its t, p and z unless it is in the first cube."""


class FrameHeader(FrozenModel):
    scan_id: str = ""
    number: NonNegativeInt
    """Counts a scan's stored frames from 0, without gaps."""
    acquisition: Name
    index: NonNegativeInt
    """The band, or line, within its cube."""
    t: NonNegativeInt = unless_default(0)
    p: NonNegativeInt = unless_default(0)
    z: NonNegativeInt = unless_default(0)
    wavelength_nm: float | None = None
    position_um: float | None = None
    lamp: str | None = None
    requested_exposure_ms: float | None = None
    exposure_ms: float | None = None
    """As read back from the camera."""
    gain: float = 1.0
    time: float | None = None
    """Start of the exposure, in seconds since 1970 UTC."""
    level: float | None = None
    """The 99.5th percentile, glare aside, as a share of the sensor's usable range."""
    saturation: float | None = None
    """For a preview, which belongs to no image: the count at which it clips."""
    clipped: float | None = None
    """The share of pixels that clipped, glare aside."""
    glare: float | None = None
    """The share of pixels that clipped in glare."""
    supersedes: NonNegativeInt | None = None
    """The number of the frame that this one retakes."""
    vouched: bool = False
    """The frames could not show that this is the same subject, and the operator vouched for it."""
    transform: Affine | None = None
    """Set by registration: takes the reference band's x, y to this frame's."""
    deformation_px: float | None = unless_default(None)
    """Set where registration added a field to the transform: the furthest that the field moved a pixel."""
    misaligned: float = unless_default(0.0)
    """The share of the view that the field left misaligned, and that is NaN for it."""
    usable: bool = True
    """Cleared by a stage that finds the frame blank or cannot align it."""

    @property
    def at(self) -> CubeIndex:
        return CubeIndex(self.t, self.p, self.z)

    @property
    def place(self) -> Place:
        return self.at.place(self.acquisition, self.index)


@dataclass(frozen=True, slots=True)
class Frame:
    """Raw counts or, after calibration, float32 with NaN wherever there is no true value."""

    header: FrameHeader
    pixels: "np.ndarray"


class MapHeader(FrozenModel):
    scan_id: str = ""
    acquisition: Name
    provisional: bool
    bands_used: int
    accuracy: float | None
    """Balanced accuracy of the classifier for this many bands, on data that it was not fitted on."""
    accuracy_interval: tuple[float, float] | None = unless_default(None)
    """With 95 % confidence."""
    notes: tuple[str, ...] = unless_default(())
    """What whoever reads the map must know: that its model may be guessing, or its bands were resampled."""
    classes: tuple[int, ...]
    """The labels' own values, in the order of the probability planes."""
    class_names: tuple[str, ...]
    reduction: int = 1
    """Each map pixel covers this many image pixels along each axis."""
    pixel_size_um: tuple[PositiveFloat, PositiveFloat] | None = None
    """Of the map's own pixels: along y, then x."""
    doubts: tuple[str, ...] = ()
    """Why a final map, or much of it, cannot be trusted, and what to do. The verdict repeats them."""
    corrections: tuple[str, ...] = ()
    """The changes of light that were taken out of a final map."""


@dataclass(frozen=True, slots=True, repr=False)
class ClassMap(Displayed):
    """A class and its probabilities for each pixel. The header names the classes."""

    header: MapHeader
    labels: "np.ndarray"
    """Rows, columns; 0 where a pixel cannot be classified."""
    probabilities: "np.ndarray"
    """Classes, rows, columns; float32, NaN where a pixel cannot be classified."""
    quality: "Quality | None" = None
    """From `classify`: the verdict that a live scan would give. A live map's is on its job."""

    def facts(self) -> dict[str, object]:
        header = self.header
        names = {**dict(zip(header.classes, header.class_names, strict=True)), 0: "unclassified"}
        return {
            "Size": "{} rows x {} columns".format(*self.labels.shape),
            "Provisional": f"from {header.bands_used} bands" if header.provisional else None,
            "Quality": self.quality and self.quality.describe(),
            "Note": " ".join(header.notes) or None,
            **{f"{value} ({name})": f"{(self.labels == value).mean():.1%}" for value, name in names.items()},
        }

    def draw(self, axes: "Axes") -> None:
        import numpy as np
        from matplotlib import colormaps

        step, classes = thinning(self.labels.shape), sorted(self.header.classes)
        labels, count = self.labels[::step, ::step], len(classes)
        places = np.where(labels, np.searchsorted(classes, labels), np.nan)
        style = {"cmap": colormaps["cividis"].resampled(count), "vmin": -0.5, "vmax": count - 0.5}
        bar = draw_plane(axes, places, step * self.header.reduction, "Class", **style)
        bar.set_ticks(range(count), labels=classes)


class Finding(FrozenModel):
    """Any other result of a stage, as JSON. The last one of each name is kept with the scan."""

    scan_id: str = ""
    acquisition: Name
    name: Name
    value: JsonValue

    @field_validator("value", mode="before")
    @classmethod
    def _without_numpy(cls, value: object) -> object:
        return to_jsonable_python(value, fallback=lambda array: array.tolist())


class StageResult(FrozenModel):
    """A typed result of a stage, which travels and is stored as the finding named `finding_name`."""

    finding_name: ClassVar[str]

    def as_finding(self, acquisition: str, scan_id: str = "") -> Finding:
        value = self.model_dump(mode="json")
        return Finding(scan_id=scan_id, acquisition=acquisition, name=self.finding_name, value=value)

    @classmethod
    def among(cls, outputs: Iterable[object]) -> dict[str, Self]:
        """Picks the results of this type from findings or other outputs, by acquisition."""
        own = (each for each in outputs if isinstance(each, Finding) and each.name == cls.finding_name)
        return {
            each.acquisition: cls.parse(each.value, f"{each.name} of '{each.acquisition}'") for each in own
        }
