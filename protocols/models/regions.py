"""What a region model needs of a scan, and what it says of a region."""

import math
from functools import partial
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from ..base import FrozenModel, Name, unless_default
from ..data.image import COLOURS, ImageDescription
from ..errors import InputError
from ..plan import Mode
from ..scan import ScanDescription
from .accuracy import Interval
from .hyperparameters import Length, Rate, Shapes

VERDICTS = "verdicts"
Modality = Literal["white light", "narrowband", "cross-polarised", "autofluorescence", "combined"]

DISTANCES = range(1, 7)
RINGS = 10
FIRST_ORDER = ("mean", "deviation", "entropy", "variance", "skewness", "kurtosis")
COLOUR_MEASURES = (*COLOURS, "red-to-green", "red-to-blue", "green-to-blue")
TEXTURES = ("contrast", "correlation", "energy", "homogeneity")
NORMALISED = (*FIRST_ORDER, *COLOUR_MEASURES, *(f"frequency-{ring}" for ring in range(1, RINGS + 1)))
FEATURES = (
    *(f"{kind} {colour}" for kind in ("michelson", "weber") for colour in ("grey", *COLOURS)),
    *(name + how for how in ("", " difference", " ratio") for name in NORMALISED),
    *(f"{name}-{distance}" for distance in DISTANCES for name in TEXTURES),
)
"""Of one region in one image. A difference or ratio is to the normal region."""


class ImageType(FrozenModel):
    """A colour image, as a model knows it."""

    name: Name
    mode: Mode | None
    wheels: dict[str, str] | None
    """None for a scan without a plan."""
    pixel_size_um: tuple[PositiveFloat, PositiveFloat] | None
    colours: tuple[str, ...] = COLOURS
    """Those that its light reaches."""

    @classmethod
    def of(cls, image: ImageDescription, scan: ScanDescription) -> "ImageType":
        wheels = {each.name: each.wheels for each in (scan.plan.acquisitions if scan.plan else ())}
        return cls(
            name=image.name, mode=image.mode, wheels=wheels.get(image.name), pixel_size_um=image.pixel_size_um
        )

    @property
    def modality(self) -> Modality:
        words = [word.lower() for word in (self.name, *(self.wheels or {}).values())]
        if self.mode == "fluorescence":
            return "autofluorescence"
        if any(word.startswith("cross") for word in words):
            return "cross-polarised"
        return "narrowband" if any(word.startswith(("narrow", "nb")) for word in words) else "white light"

    def difference(self, other: "ImageType") -> str | None:
        """How the other was taken differently, as far as both are known."""
        if self.mode != other.mode:
            return f"is {other.mode}, not {self.mode}"
        if self.wheels is not None and other.wheels is not None and self.wheels != other.wheels:
            return f"has the wheels at {other.wheels}, not {self.wheels}"
        own, size = self.pixel_size_um, other.pixel_size_um
        if own and size and not all(map(partial(math.isclose, rel_tol=0.05), own, size)):
            return f"has pixels of {size[1]:g} um, not {own[1]:g}"
        return None


def colour_images(scan: ScanDescription) -> dict[str, ImageType]:
    return {each.name: ImageType.of(each, scan) for each in scan.images if each.bayer or each.colour}


class Subset(FrozenModel):
    """The classifier for one subset of the modalities."""

    modality: Modality
    features: tuple[tuple[Name, str], ...] = Field(min_length=1, max_length=100)
    """Each is an image, and one of `FEATURES`."""

    def describe(self) -> str:
        return "; ".join(f"{feature} of {image}" for image, feature in self.features)


class RegionHyperparameters(FrozenModel):
    classifier: Literal["linear", "tree"]
    images: tuple[ImageType, ...] = Field(min_length=1, max_length=64)
    subsets: tuple[Subset, ...] = Field(min_length=1, max_length=5)
    """Each one's arrays are `<its position>.<name>`. All but the chosen one serve only for comparison."""
    chosen: NonNegativeInt
    accuracy: Rate
    """Balanced, with no verdict as an error, on subjects that neither fitting nor choosing saw."""
    interval: Interval | None = unless_default(None)

    @property
    def needed(self) -> list[ImageType]:
        names = {image for image, _ in self.subsets[self.chosen].features}
        return [image for image in self.images if image.name in names]

    def check_scan(self, scan: ScanDescription) -> None:
        """Raises `InputError`, saying why, unless the scan has the images that the verdicts rest on."""
        present = colour_images(scan)
        for image in self.needed:
            if image.name not in present:
                raise InputError(
                    f"The model needs the colour image '{image.name}', and the scan has "
                    f"{', '.join(present) or 'no colour image'}. Use the plan that it was trained on."
                )
            if difference := image.difference(present[image.name]):
                raise InputError(f"The image '{image.name}' {difference} as when the model was trained.")

    def check_fits(self, image: ImageDescription) -> None:
        raise InputError(
            "This model judges regions, and gives no map: use `bandloom classify SCAN --regions FILE`."
        )

    def subset_shapes(self, classes: int, length: Length) -> Shapes:
        shapes: Shapes = {"sharpness": (1,), "class_offsets": (classes,)}
        for position, subset in enumerate(self.subsets):
            width, nodes = len(subset.features), max(1, length(f"{position}.splits"))
            linear = {"centre": (width,), "weights": (classes, width), "offsets": (classes,)}
            own = (
                linear if self.classifier == "linear" else {"splits": (nodes, 4), "leaves": (nodes, classes)}
            )
            shapes |= {f"{position}.{name}": shape for name, shape in {**own, "range": (2, width)}.items()}
        return shapes

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        names = {image.name for image in self.images}
        used = [pair for subset in self.subsets for pair in subset.features]
        if self.chosen >= len(self.subsets) or any(i not in names or f not in FEATURES for i, f in used):
            raise ValueError("it uses a subset, an image or a feature that it does not describe")
        return self


class Verdict(FrozenModel):
    """The finding `verdicts` is a list of these, one for each region but the normal ones."""

    region: str
    class_name: str | None = None
    value: int = 0
    """The class's value in the labels; 0 where there is no verdict."""
    probabilities: dict[str, float] = Field(default_factory=dict)
    """By class name, taking all classes as equally common."""
    reason: str | None = None
    """Why there is no verdict."""
    notes: tuple[str, ...] = unless_default(())
    """What whoever reads the verdict must know."""
