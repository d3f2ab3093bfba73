"""A trained model as plain data: a header that says what it needs and does, and named arrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from .base import Frozen
from .errors import InputError
from .image import WAVELENGTH_TOLERANCE_NM, ImageDescription
from .plan import Mode

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 1
# Each feature and each class is a plane in memory while a scan runs.
MAX_FEATURES = 24
MAX_CLASSES = 16
MAX_CHECKPOINTS = 20
MAX_CENTRES = 512
MAX_CLASS_VALUE = 65535
NOVELTY_COMPONENTS = 3

Rate = Annotated[float, Field(ge=0, le=1)]


class Preprocessing(Frozen):
    """What is done to each calibrated, registered value."""

    transform: Literal["log", "linear"]
    level: PositiveFloat
    """The values' typical size, which they are divided by."""


class Recipe(Frozen):
    """How spectra become class probabilities."""

    projection: Literal["discriminant", "principal"]
    max_features: int = Field(ge=1, le=MAX_FEATURES)
    whitening: Rate = 0.0
    """How far principal features are evened out: from 0, by their strength, to 1, all alike."""
    keep_brightness: bool
    feature_smoothing_px: NonNegativeFloat
    classifier: Literal["linear", "rbf"]
    kernel_gamma: NonNegativeFloat = 0.0
    """Times the features' total variance. Small gives smooth boundaries, large follows each cluster."""
    kernel_centres: int = Field(default=0, ge=0, le=MAX_CENTRES)
    map_smoothing_px: NonNegativeFloat = 0.0

    def describe(self) -> str:
        steps = [
            f"{self.projection} features {'with' if self.keep_brightness else 'without'} brightness",
            self.feature_smoothing_px and f"smoothed over {self.feature_smoothing_px:g} px",
            f"{self.classifier} classifier",
            self.map_smoothing_px and f"map smoothed over {self.map_smoothing_px:g} px",
        ]
        return ", ".join(step for step in steps if step)


class Checkpoint(Frozen):
    """A classifier for the model's first `bands` bands."""

    bands: PositiveInt
    features: int = Field(ge=1, le=MAX_FEATURES)
    recipe: Recipe
    accuracy: Rate | None
    """Balanced, with unclassified pixels as errors, on data that neither fitting nor choosing saw."""


class Bands(Frozen):
    """The kind of image that a model works on."""

    wavelengths_nm: tuple[float, ...] | None
    """In the order that the checkpoints count them; None if the training cubes had none."""
    band_count: PositiveInt
    mode: Mode | None

    @classmethod
    def of(cls, image: ImageDescription) -> "Bands":
        return Bands(wavelengths_nm=image.wavelengths_nm, band_count=image.shape[0], mode=image.mode)

    def describe(self) -> str:
        known = self.wavelengths_nm
        bands = _describe_bands(known) if known else f"{self.band_count} bands of unknown wavelengths"
        return f"{bands} ({_describe_mode(self.mode)})"

    def check_fits(self, image: ImageDescription) -> None:
        """Raises `InputError`, saying why, if the model cannot classify this image."""
        self.band_indices(image)

    def band_indices(self, image: ImageDescription) -> list[int]:
        """For each of the model's bands, the image's band that it is."""
        if image.sweep != "bands":
            raise InputError(f"'{image.name}' is taken line by line; a model needs it band by band.")
        if image.mode != self.mode:
            raise InputError(
                f"The model was trained on {_describe_mode(self.mode)}, but '{image.name}' holds "
                f"{_describe_mode(image.mode)}. Train on data of the kind that you classify."
            )
        if self.wavelengths_nm is None:
            if image.wavelengths_nm is not None or image.shape[0] != self.band_count:
                known = "unknown" if image.wavelengths_nm is None else "known"
                raise InputError(
                    f"The model was trained on {self.band_count} bands of unknown wavelengths and fits only "
                    f"such cubes; '{image.name}' has {image.shape[0]} bands of {known} wavelengths."
                )
            return list(range(self.band_count))
        if image.wavelengths_nm is None:
            raise InputError(
                f"The wavelengths of '{image.name}' are unknown, and the model needs "
                f"{_describe_bands(self.wavelengths_nm)}. Add them to the cube's header."
            )
        return _match(self.wavelengths_nm, image.wavelengths_nm, image.name)


class ModelHeader(Bands):
    format_version: Literal[1] = FORMAT_VERSION
    method: str = "default"
    classes: tuple[Annotated[int, Field(ge=1, le=MAX_CLASS_VALUE)], ...] = Field(
        min_length=2, max_length=MAX_CLASSES
    )
    """The labels' own values."""
    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    checkpoints: tuple[Checkpoint, ...] = Field(min_length=1, max_length=MAX_CHECKPOINTS)
    """By rising number of bands. The last uses them all, and gives the final map."""
    subjects: PositiveInt
    validation: Literal["subjects", "blocks"]
    """What was held out to choose recipes and to measure accuracy."""

    @property
    def accuracy(self) -> float | None:
        """Of the final map."""
        return self.checkpoints[-1].accuracy

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        counts = [checkpoint.bands for checkpoint in self.checkpoints]
        if counts != sorted(set(counts)) or counts[-1] != self.band_count:
            raise ValueError("the checkpoints must rise to the number of bands")
        if self.wavelengths_nm is not None and len(self.wavelengths_nm) != self.band_count:
            raise ValueError("there must be one wavelength a band")
        if not len(set(self.classes)) == len(self.classes) == len(self.class_names):
            raise ValueError("each class must have its own value, and a name")
        return self


@dataclass(frozen=True, slots=True)
class Model:
    header: ModelHeader
    arrays: "dict[str, np.ndarray]"
    """Float32: each checkpoint's, as `<its position>.<name>`."""

    def checkpoint_arrays(self, position: int) -> "dict[str, np.ndarray]":
        prefix = f"{position}."
        return {
            key.removeprefix(prefix): value for key, value in self.arrays.items() if key.startswith(prefix)
        }

    def check_arrays(self) -> None:
        """Raises `ValueError` unless the arrays are those that the header describes."""
        shapes: dict[str, tuple[int, ...]] = {}
        classes = len(self.header.classes)
        for position, checkpoint in enumerate(self.header.checkpoints):
            features, planes = checkpoint.features, NOVELTY_COMPONENTS + checkpoint.features
            own = {
                "mean_spectrum": (checkpoint.bands,),
                "projection": (planes, checkpoint.bands),
                "novelty_limits": (NOVELTY_COMPONENTS + 1, 2),
                "edge_weights": (features,),
                "class_weights": (classes, features + 1),
                "sharpness": (1,),
                "class_offsets": (classes,),
            }
            if checkpoint.recipe.classifier == "rbf":
                centres = self.arrays.get(f"{position}.centres")
                count = min(centres.size // features, MAX_CENTRES) if centres is not None else 0
                own |= {
                    "centres": (count, features),
                    "class_weights": (classes, count + 1),
                    "kernel_scale": (1,),
                }
            shapes |= {f"{position}.{name}": shape for name, shape in own.items()}
        for name in sorted(shapes.keys() | self.arrays.keys()):
            array = self.arrays.get(name)
            if array is None or array.shape != shapes.get(name) or array.dtype != "float32":
                raise ValueError(f"its array '{name}' is missing or does not match its header")
            if not (abs(array) < float("inf")).all():
                raise ValueError(f"its array '{name}' holds values that are not numbers")


def _match(needed: tuple[float, ...], present: tuple[float, ...], name: str) -> list[int]:
    unused = dict(enumerate(present))
    indices, missing = [], []
    for wavelength in needed:
        distance, nearest = min(((abs(nm - wavelength), i) for i, nm in unused.items()), default=(1e9, 0))
        if distance <= WAVELENGTH_TOLERANCE_NM:
            indices.append(nearest)
            del unused[nearest]
        else:
            missing.append(wavelength)
    if missing:
        listed = ", ".join(f"{nm:g}" for nm in missing[:6]) + (", ..." if len(missing) > 6 else "")
        raise InputError(
            f"'{name}' lacks {len(missing)} of the model's wavelengths ({listed} nm): the model needs "
            f"{_describe_bands(needed)}, and it has {_describe_bands(present)}."
        )
    return indices


def _describe_bands(wavelengths: tuple[float, ...]) -> str:
    return f"{len(wavelengths)} bands from {min(wavelengths):g} to {max(wavelengths):g} nm"


def _describe_mode(mode: Mode | None) -> str:
    return f"calibrated {mode}" if mode else "uncalibrated values as stored"
