"""How a model turns spectra into classes: the families of recipes, and the arrays that each needs."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ..base import FrozenModel
from .graphs import GRAPH

# Each feature and each class is a plane in memory while a scan runs.
MAX_FEATURES = 24
# A paper's baseline may keep the whole spectrum, at the price of fewer pixels.
MAX_WIDE_FEATURES = 4096
MAX_CENTRES = 2048
MAX_PATCH = 63
NOVELTY_COMPONENTS = 3

Rate = Annotated[float, Field(ge=0, le=1)]
Shapes = dict[str, tuple[int, ...]]
Length = Callable[[str], int]
"""Gives the length of a named array, for the sizes that only training decides."""


class Hyperparameters(FrozenModel):
    """Linear features of the transformed spectrum, smoothed up to edges."""

    family: Literal["smoothed"] = "smoothed"
    projection: Literal["discriminant", "principal"]
    max_features: int = Field(ge=1, le=MAX_FEATURES)
    whitening: Rate = 0.0
    """How far principal features are evened out: from 0, by their strength, to 1, all alike."""
    gain_noise: Rate = 0.0
    """The error of gain in each band that the features are fitted to bear."""
    keep_brightness: bool
    feature_smoothing_px: NonNegativeFloat
    classifier: Literal["linear", "rbf"]
    kernel_gamma: NonNegativeFloat = 0.0
    """Times the features' total variance. Small gives smooth boundaries, large follows each cluster."""
    kernel_centres: int = Field(default=0, ge=0, le=MAX_CENTRES)
    map_smoothing_px: NonNegativeFloat = 0.0
    levelled: bool = False
    """Each image's scores are shifted, within bounds, to where its own classes lie."""

    def describe(self) -> str:
        steps = [
            f"{self.projection} features {'with' if self.keep_brightness else 'without'} brightness",
            self.feature_smoothing_px and f"smoothed over {self.feature_smoothing_px:g} px",
            f"{self.classifier} classifier",
            self.map_smoothing_px and f"map smoothed over {self.map_smoothing_px:g} px",
            self.levelled and "levelled to each subject",
        ]
        return ", ".join(step for step in steps if step)

    def array_shapes(self, bands: int, features: int, classes: int, length: Length) -> Shapes:
        if features > self.max_features:
            raise ValueError("it has more features than its recipe allows")
        return (
            _shared_shapes(self.classifier, bands, features, classes, length)
            | {"projection": (NOVELTY_COMPONENTS + features, bands), "edge_weights": (features,)}
            | {"usual_variation": (min(bands, MAX_FEATURES), bands)}
            | {"median_axes": (classes, features), "median_limits": (classes, 2)}
            | ({"class_levels": (classes, classes)} if self.levelled else {})
        )


class PublishedHyperparameters(FrozenModel):
    """Features of the spectrum divided by its total, as the papers take them.

    Gaps are bridged in the logarithms, as for any model; these steps then undo the logarithm.
    """

    family: Literal["paper"] = "paper"
    features: Literal["tensor", "spectrum", "principal", "mrmr"]
    spectral_median: bool = False
    dropped_nm: tuple[float, ...] = ()
    glare_peak_share: float = Field(default=0.0, ge=0, lt=1)
    """Glare begins where the fitted log-logistic has fallen to this share of its peak; 0 looks for none."""
    classifier: Literal["svm", "knn"]
    svm_c: NonNegativeFloat = 0.0
    """As the grid search chose it. The kernel's width is among the arrays."""
    neighbours: int = Field(default=7, ge=1, le=64)
    contour_px: NonNegativeFloat = 0.0
    """The weight of the active contour's length; 0 draws none."""

    @property
    def needs_order(self) -> bool:
        """Whether a step compares each band with the one before."""
        return self.spectral_median or self.glare_peak_share > 0

    def describe(self) -> str:
        steps = [
            self.glare_peak_share and "glare removed",
            "divided by the total",
            self.spectral_median and "spectral median",
            self.dropped_nm and f"without {' and '.join(f'{nm:g}' for nm in self.dropped_nm)} nm",
            f"{self.features} features",
            f"RBF SVM (C = {self.svm_c:g})" if self.classifier == "svm" else f"{self.neighbours}-NN",
            self.contour_px and "L1 active contour",
        ]
        return ", ".join(step for step in steps if step)

    def array_shapes(self, bands: int, features: int, classes: int, length: Length) -> Shapes:
        filters = max(1, length("patch_filters")) if self.features == "tensor" else 1
        if features % filters or (self.features == "tensor" and features > MAX_FEATURES):
            raise ValueError("its features do not match its patch filters")
        return (
            _shared_shapes(self.classifier, bands, features, classes, length)
            | {
                "projection": (NOVELTY_COMPONENTS, bands),
                "band_weights": (features // filters, bands),
                "moment_weights": (features // filters, 2),
                "feature_means": (features,),
                "feature_scales": (features,),
            }
            | ({"patch_filters": (filters, 3, 3)} if self.features == "tensor" else {})
            # A model without it is not checked for errors of gain.
            | ({"usual_variation": (min(bands, MAX_FEATURES), bands)} if length("usual_variation") else {})
        )


class OnnxHyperparameters(FrozenModel):
    """The user's own classifier, as an ONNX graph on the cube's calibrated values."""

    family: Literal["onnx"] = "onnx"
    name: str
    input_shape: tuple[PositiveInt, ...]
    """Of one spectrum or patch."""
    patch: int = Field(default=1, ge=1, le=MAX_PATCH)
    bands_last: bool = False
    scores: Literal["probabilities", "logits", "none"]
    labelled: bool = False
    """Whether the graph also gives each pixel's class value, which then decides."""
    pretrained: bool = False
    """It was fitted elsewhere, so nobody can tell whether it has seen the subjects that were held out."""
    logarithms: bool
    level: PositiveFloat
    """With `logarithms`, the preprocessing that is undone for the graph."""

    def describe(self) -> str:
        return self.name + (f" on patches of {self.patch} x {self.patch} px" if self.patch > 1 else "")

    def array_shapes(self, bands: int, features: int, classes: int, length: Length) -> Shapes:
        if self.patch % 2 == 0 or math.prod(self.input_shape) != bands * self.patch**2:
            raise ValueError("its graph's input does not match its bands")
        shapes = _shared_shapes("linear", bands, features, classes, length)
        del shapes["class_weights"]
        return shapes | {
            "projection": (NOVELTY_COMPONENTS, bands),
            "usual_variation": (min(bands, MAX_FEATURES), bands),
            "class_values": (classes,),
            "class_axes": (classes, bands),
            GRAPH: (length(GRAPH),),
        }


AnyHyperparameters = Annotated[
    Hyperparameters | PublishedHyperparameters | OnnxHyperparameters, Field(discriminator="family")
]


def _shared_shapes(classifier: str, bands: int, features: int, classes: int, length: Length) -> Shapes:
    shapes: Shapes = {
        "mean_spectrum": (bands,),
        "novelty_limits": (NOVELTY_COMPONENTS + 1, 2),
        "sharpness": (1,),
        "class_offsets": (classes,),
    }
    if classifier == "linear":
        return shapes | {"class_weights": (classes, features + 1)}
    count = min(max(1, length("centres")), MAX_CENTRES)
    shapes["centres"] = (count, features)
    if classifier == "knn":
        return shapes | {"centre_classes": (count,)}
    return shapes | {"class_weights": (classes, count + 1), "kernel_scale": (1,)}
