"""A trained model as plain data: a header that says what it needs and does, and named arrays."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ..base import FrozenModel, unless_default
from ..data.image import ImageDescription
from ..display import Displayed
from ..errors import InputError
from ..plan import Mode, Plan
from .accuracy import Interval, chance_notes, describe_accuracy
from .graphs import GRAPH, checked_graph
from .hyperparameters import MAX_WIDE_FEATURES, AnyHyperparameters, Length, Rate, Shapes
from .regions import RegionHyperparameters
from .resampling import Resampling, plan_resampling

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes

FORMAT_VERSION = 2
MAX_CLASSES = 16
MAX_CHECKPOINTS = 20
MAX_CLASS_VALUE = 65535
# Arrays under this prefix are for plots and reports; no map depends on them.
NOTES = "notes."
# The finding by which a stage says that an adaptive scan has all that it needs.
SETTLED = "settled"


class Preprocessing(FrozenModel):
    """What is done to each calibrated, registered value."""

    transform: Literal["log", "linear"]
    level: PositiveFloat
    """The values' typical size, which they are divided by."""


class PartialModel(FrozenModel):
    """A classifier for the model's first `bands` bands."""

    bands: PositiveInt
    features: int = Field(ge=1, le=MAX_WIDE_FEATURES)
    recipe: AnyHyperparameters
    accuracy: Rate | None
    """Balanced, with unclassified pixels as errors, on data that neither fitting nor choosing saw."""
    interval: Interval | None = unless_default(None)


class Stopping(FrozenModel):
    """Where an adaptive scan may end. Each stop's arrays are `stop<its position>.<name>`."""

    stops: tuple[PartialModel, ...] = Field(min_length=1, max_length=MAX_CHECKPOINTS)
    """Classifiers for full-size final maps, each for as many bands as a provisional map."""
    most_change: Rate | None
    """Between two provisional maps in a row. None: no limit was safe, and a scan takes every band."""
    scans: PositiveInt
    """The held-out scans that the limit was calibrated on."""

    def describe(self) -> str:
        if self.most_change is None:
            return "never early: no rule was safe for the held-out scans"
        counts = ", ".join(str(stop.bands) for stop in self.stops)
        return f"after {counts} bands, once no class changes by more than {self.most_change:.1%}"


class Bands(FrozenModel):
    """The kind of image that a model works on."""

    wavelengths_nm: tuple[float, ...] | None
    """In the order that the checkpoints count them; None if the training cubes had none."""
    band_count: PositiveInt
    mode: Mode | None

    @classmethod
    def of(cls, image: ImageDescription) -> "Bands":
        return Bands(wavelengths_nm=image.wavelengths_nm, band_count=image.shape[0], mode=image.mode)

    def only(self, positions: Sequence[int]) -> "Bands":
        nm = self.wavelengths_nm and tuple(self.wavelengths_nm[position] for position in positions)
        return Bands(wavelengths_nm=nm, band_count=len(positions), mode=self.mode)

    def describe(self) -> str:
        known = self.wavelengths_nm
        bands = _describe_bands(known) if known else f"{self.band_count} bands of unknown wavelengths"
        return f"{bands} ({_describe_mode(self.mode)})"

    def check_fits(self, image: ImageDescription) -> None:
        """Raises `InputError`, saying why, if the model cannot classify this image."""
        self.band_indices(image)

    def band_indices(self, image: ImageDescription) -> list[int]:
        """For each of the model's bands, the image's band that it is."""
        # A model of values as stored fits such a file still, whatever its header calls them.
        if image.mode != self.mode and not (image.declared and self.mode is None):
            raise InputError(
                f"The model was trained on {_describe_mode(self.mode)}, but '{image.name}' holds "
                f"{_describe_mode(image.mode)}. Train on data of the kind that you classify"
                + (f", or say `values='{self.mode}'` if it is that already." if image.mode is None else ".")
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
        return _match(self.wavelengths_nm, image)


class Header(FrozenModel):
    """What every kind of model says of itself."""

    format_version: Literal[1, 2] = FORMAT_VERSION
    method: str = "default"
    classes: tuple[Annotated[int, Field(ge=1, le=MAX_CLASS_VALUE)], ...] = Field(
        min_length=2, max_length=MAX_CLASSES
    )
    """The labels' own values."""
    class_names: tuple[str, ...]
    subjects: PositiveInt

    @abstractmethod
    def array_shapes(self, length: Length) -> Shapes: ...

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        if not len(set(self.classes)) == len(self.classes) == len(self.class_names):
            raise ValueError("each class must have its own value, and a name")
        return self


class PixelHeader(Header, Bands):
    """A model that gives each pixel a class. Each checkpoint's arrays are `<its position>.<name>`."""

    kind: Literal["pixels"] = "pixels"
    preprocessing: Preprocessing
    checkpoints: tuple[PartialModel, ...] = Field(min_length=1, max_length=MAX_CHECKPOINTS)
    """By rising number of bands. The last uses them all, and gives the final map."""
    validation: Literal["subjects", "blocks"]
    """What was held out to choose recipes and to measure accuracy."""
    plan: Plan | None = None
    """Its bands, on the first training scan's light path; None if that was not a Bandloom scan."""
    picked: bool = False
    """Whether its bands were picked or ordered by what they tell."""
    brightest: tuple[PositiveFloat, ...] | None = None
    """For picked bands: the brightest tissue against the white, from which auto-exposure starts."""
    stopping: Stopping | None = None

    @property
    def accuracy(self) -> float | None:
        """The accuracy of the final map."""
        return self.checkpoints[-1].accuracy

    def facts(self) -> dict[str, object]:
        held_out = "subjects" if self.validation == "subjects" else "blocks (other subjects may fare worse)"
        recipe, interval = self.checkpoints[-1].recipe, self.checkpoints[-1].interval
        spectra = f"{self.preprocessing.transform} spectra" if recipe.family == "smoothed" else "spectra"
        return {
            "Bands": self.describe(),
            "Picked": ", ".join(f"{nm:g}" for nm in self.wavelengths_nm) + " nm"
            if self.picked and self.wavelengths_nm and not self.stopping
            else None,
            "Stops": self.stopping and self.stopping.describe(),
            "Classes": ", ".join(self.class_names),
            "Subjects": self.subjects,
            "Chosen": f"{spectra}, {recipe.describe()}",
            "Accuracy": "not measured: some class is in too few subjects or places to be held out"
            if self.accuracy is None
            else f"{describe_accuracy(self.accuracy, interval)} balanced, on held-out {held_out}"
            + "; too high if it was fitted on these" * (recipe.family == "onnx" and recipe.pretrained),
            "Note": " ".join(chance_notes(self.accuracy, interval, len(self.classes))) or None,
        }

    def resampling(self, image: ImageDescription) -> Resampling | None:
        """How the image is brought onto the model's wavelengths, if it needs that and allows it."""
        return None if self.leads(image) else plan_resampling(self.wavelengths_nm or (), image)

    def check_fits(self, image: ImageDescription) -> None:
        resampling = self.resampling(image)
        self.band_indices(resampling.image if resampling else image)

    def leads(self, image: ImageDescription) -> bool:
        """Whether the image is an adaptive one in this model's order, whole or as far as it was taken."""
        taken = image.wavelengths_nm or ()
        in_order = self.wavelengths_nm and taken == self.wavelengths_nm[: image.shape[0]]
        return bool(self.stopping and image.adaptive and image.mode == self.mode and in_order)

    def at_stop(self, position: int) -> "PixelHeader":
        """The model of just the bands up to one of its stops."""
        assert self.stopping
        stop = self.stopping.stops[position]
        first = dict(self.only(range(stop.bands)))
        return self.replace(**first, checkpoints=(stop,), stopping=None, plan=None, brightest=None)

    def band_indices(self, image: ImageDescription) -> list[int]:
        if self.leads(image):
            return list(range(self.band_count))
        indices = super().band_indices(image)
        recipes = (checkpoint.recipe for checkpoint in self.checkpoints)
        ordered = any(recipe.family == "paper" and recipe.needs_order for recipe in recipes)
        if ordered and image.band_by_band and indices != sorted(indices):
            raise InputError(
                f"A {self.method} model compares each band with the one before, but '{image.name}' has "
                "them in another order than the model's. Scan in the order that it was trained on."
            )
        return indices

    def array_shapes(self, length: Length) -> Shapes:
        shapes: Shapes = {}
        stops = {f"stop{n}": each for n, each in enumerate(self.stopping.stops if self.stopping else ())}
        for position, each in [*enumerate(self.checkpoints), *stops.items()]:
            own = each.recipe.array_shapes(
                each.bands, each.features, len(self.classes), lambda name, n=position: length(f"{n}.{name}")
            )
            shapes |= {f"{position}.{name}": shape for name, shape in own.items()}
        return shapes

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        counts = [checkpoint.bands for checkpoint in self.checkpoints]
        if counts != sorted(set(counts)) or counts[-1] != self.band_count:
            raise ValueError("the checkpoints must rise to the number of bands")
        if self.wavelengths_nm is not None and len(self.wavelengths_nm) != self.band_count:
            raise ValueError("there must be one wavelength a band")
        if self.brightest is not None and len(self.brightest) != self.band_count:
            raise ValueError("there must be one brightness a band")
        stops = [stop.bands for stop in self.stopping.stops] if self.stopping else []
        if stops and (stops != counts[1:-1] or self.wavelengths_nm is None):
            raise ValueError("its stops must follow its checkpoints, at known wavelengths")
        return self


class RegionHeader(Header, RegionHyperparameters):
    """A model that gives each outlined region of a scan a verdict."""

    kind: Literal["regions"] = "regions"

    def facts(self) -> dict[str, object]:
        return {
            "Needs": ", ".join(image.name for image in self.needed),
            "Classes": ", ".join(self.class_names),
            "Subjects": self.subjects,
            "Chosen": self.subsets[self.chosen].describe(),
            "Accuracy": f"{describe_accuracy(self.accuracy, self.interval)} balanced, on held-out subjects",
            "Note": " ".join(chance_notes(self.accuracy, self.interval, len(self.classes))) or None,
        }

    def array_shapes(self, length: Length) -> Shapes:
        return self.subset_shapes(len(self.classes), length)


# A new kind of model joins this union and this table.
ModelHeader = PixelHeader | RegionHeader
HEADER_KINDS: dict[str, type[ModelHeader]] = {"pixels": PixelHeader, "regions": RegionHeader}


@dataclass(frozen=True, slots=True, repr=False)
class Model(Displayed):
    """A trained classifier, from `train` or `load_model`. Its header has its bands (nm) and classes."""

    header: ModelHeader
    arrays: "dict[str, np.ndarray]"
    """All float32, but for the bytes of an ONNX graph."""
    estimator: Any = None
    """The fitted copy of the scikit-learn estimator that `train` was given. It is not saved."""

    def save(self, path: str | Path) -> None:
        """Writes the model to a new file, for `load_model`, the commands and the daemon."""
        from ...store.model import save_model

        save_model(self, path)

    def facts(self) -> dict[str, object]:
        return self.header.facts()

    def draw(self, axes: "Axes") -> None:
        """Plots held-out accuracy against the number of bands that a scan has taken so far."""
        header = self.header
        if header.kind == "regions":
            axes.bar(["Regions"], [header.accuracy])
        else:
            measured = [each for each in header.checkpoints if each.accuracy is not None]
            axes.plot([each.bands for each in measured], [each.accuracy or 0 for each in measured], "o-")
            for each in measured:
                axes.vlines([each.bands] * bool(each.interval), *each.interval or ((), ()))
            axes.set(xlabel="Bands taken", xlim=(0, header.band_count + 1))
        axes.set(ylabel="Balanced accuracy, held out", ylim=(0, 1.03))

    @property
    def notes(self) -> "dict[str, np.ndarray]":
        return self._under(NOTES)

    def checkpoint_arrays(self, position: int) -> "dict[str, np.ndarray]":
        return self._under(f"{position}.")

    def stop_arrays(self, position: int) -> "dict[str, np.ndarray]":
        return self._under(f"stop{position}.")

    def check_arrays(self) -> None:
        """Raises `ValueError` unless the arrays are those that the header describes."""
        lengths = {name: len(array) for name, array in self.arrays.items() if array.ndim}
        shapes = self.header.array_shapes(lambda name: lengths.get(name, 0))
        shapes |= {NOTES + name: array.shape for name, array in self.notes.items()}
        for name in sorted(shapes.keys() | self.arrays.keys()):
            array = self.arrays.get(name)
            dtype = "uint8" if name.endswith(GRAPH) else "float32"
            if array is None or array.shape != shapes.get(name) or array.dtype != dtype:
                raise ValueError(f"its array '{name}' is missing or does not match its header")
            if name.endswith(GRAPH):
                checked_graph(array.tobytes())
            elif not (abs(array) < float("inf")).all():
                raise ValueError(f"its array '{name}' holds values that are not numbers")

    def _under(self, prefix: str) -> "dict[str, np.ndarray]":
        return {key.removeprefix(prefix): each for key, each in self.arrays.items() if key.startswith(prefix)}


def _match(needed: tuple[float, ...], image: ImageDescription) -> list[int]:
    present, name = image.wavelengths_nm or (), image.name
    if needed == present:
        return list(range(len(needed)))
    unused = dict(enumerate(present))
    indices, missing = [], []
    for wavelength in needed:
        distance, nearest = min(((abs(nm - wavelength), i) for i, nm in unused.items()), default=(1e9, 0))
        if distance <= image.tolerance_nm:
            indices.append(nearest)
            del unused[nearest]
        else:
            missing.append(wavelength)
    if missing:
        listed = ", ".join(f"{nm:g}" for nm in missing[:6]) + (", ..." if len(missing) > 6 else "")
        raise InputError(
            f"'{name}' lacks {len(missing)} of the model's wavelengths ({listed} nm): the model needs "
            f"{_describe_bands(needed)}, and it has {_describe_bands(present)}. Only a grid that is as fine, "
            "and covers the same range, is resampled."
        )
    return indices


def _describe_bands(wavelengths: tuple[float, ...]) -> str:
    return f"{len(wavelengths)} bands from {min(wavelengths):g} to {max(wavelengths):g} nm"


def _describe_mode(mode: Mode | None) -> str:
    return f"calibrated {mode}" if mode else "uncalibrated values as stored"
