"""Leica's LIF projects."""

from collections import Counter
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from ...protocols.errors import InputError
from .axes import select, stack_axes
from .source import ArraySource, Hints, choose, mapped
from .wavelengths import micrometres, to_nm

EMISSION, EXCITATION = "\N{GREEK SMALL LETTER LAMDA}", "\N{GREEK CAPITAL LETTER LAMDA}"
AXES = {EMISSION: "b", EXCITATION: "excitation", "M": "p", "S": "colour"}


def read(path: Path, hints: Hints) -> ArraySource:
    with liffile.LifFile(path) as file:
        images = _images(file)
        # A project also keeps overviews and other scans beside the lambda stack.
        stacks = [name for name, each in images.items() if EMISSION in each.sizes]
        plain = [name for name in stacks if len(images[name].sizes) == 3]
        sought = plain if len(plain) == 1 and not hints.at else stacks or list(images)
        name = choose(path, list(images) if hints.variable else sought, hints.variable, "image")
        image = images[name]
        if image.memory_block.size != image.nbytes:
            raise InputError(
                f"{path}: {name} has {image.memory_block.size:,} bytes, but its size needs {image.nbytes:,}. "
                "If the scan was stopped early, export it from LAS X as TIFF."
            )
        dims, coordinates = image.dims, image.coords
        names = [AXES.get(each) or str(each).lower() for each in dims]
        if "b" not in names:
            names = ["b" if each == "excitation" else each for each in names]
        selection = select(
            path, stack_axes(names, image.shape, hints) if hints.axes else names, image.shape, hints
        )
        source = selection.of_array(
            image.dtype, mapped(path, image.shape, image.dtype, image.memory_block.offset)
        )
    spectral = next((dims[axis] for axis, letter in selection.kept.items() if letter == "b"), None)
    if spectral in (EMISSION, EXCITATION) and spectral in coordinates:
        source.wavelengths_nm = to_nm(coordinates[spectral], "m")
    if {"Y", "X"} <= coordinates.keys():
        source.pixel_size_um = micrometres(
            *((abs(np.diff(coordinates[each][:2]).item()), "m") for each in "YX")
        )
    definition = next(image.xml_element.iter("LambdaDefinition"), {})
    if spectral == EMISSION and (width := float(definition.get("LambdaDetectionBandWidth", 0))):
        source.remarks.append(
            f"{path} gives the wavelength at which each band starts; a band is {width:g} nm wide."
        )
    if len(images) > 1 and not hints.variable:
        others = ", ".join(each for each in images if each != name)
        source.remarks.append(f"{path}: this is its image {name}. It also holds {others}.")
    return source


def _images(file: Any) -> dict[str, Any]:
    """Gives a file's images by name, numbered where several have the same one."""
    images = [each for each in file.images if not each.is_flim and {"Y", "X"} <= each.sizes.keys()]
    counts = Counter(each.path for each in images)
    return {
        f"{each.path}#{at}" if counts[each.path] > 1 else each.path: each for at, each in enumerate(images)
    }
