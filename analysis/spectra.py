"""The mean spectra of regions of a cube."""

import numpy as np

from ..cubes.cube import as_cube
from ..protocols.data.cube import FrameSource
from ..protocols.errors import InputError
from ..store.labels import LabelRegion, Labels


def mean_spectra(cube: FrameSource, labels: Labels) -> dict[str, np.ndarray]:
    """By name, for each class that occurs."""
    regions = whole_classes(labels)
    spectra = dict(
        zip((each.name for each in regions), as_cube(cube).region_spectra(regions).means, strict=True)
    )
    for name, spectrum in spectra.items():
        if np.isnan(spectrum).all():
            raise InputError(f"Class '{name}' of {cube.name} has no pixel with a value in every band.")
    return spectra


def whole_classes(labels: Labels) -> list[LabelRegion]:
    """Each class that occurs, as one region."""
    window = slice(0, labels.values.shape[0]), slice(0, labels.values.shape[1])
    regions = (
        LabelRegion(name, name, window, labels.values == value) for value, name in labels.names.items()
    )
    return [region for region in regions if region.inside.any()]
