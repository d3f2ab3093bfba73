"""The sizes of the lesions in a stored cube's map or labels."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...cubes.cube import Cube, as_cube
from ...pipeline.measurement.lesions import class_value, covers, find_lesions, is_measurable
from ...protocols.data.lesions import Lesions
from ...protocols.errors import InputError
from ...protocols.frames import ClassMap
from ...protocols.products import Product
from ...store.labels import Labels, read_labels
from ..cubes import CubeLike, frame_source
from ..metrics import at_full_size

NORMAL = ("normal", "healthy")
Classes = ClassMap | Labels | str | Path
"""A map, labels, or a file of either."""


def measure_lesions(
    cube: CubeLike,
    classes: Classes | None = None,
    products: Iterable[Product] = (),
    *,
    normal: int | str | None = None,
    background: int | str | None = None,
    box: Sequence[int] | None = None,
    trim: bool | None = None,
) -> Lesions:
    """Measures each lesion: area, longest diameter, distance to the tissue's edge, and products' means.

    Args:
        cube: A cube or its path, for its pixel size and the products that are stored with it.
        classes: What `classify` gave, a map's file, or labels; by default the map kept with the scan.
        products: Further ones to average, such as from `index`.
        normal: The class that is no lesion; by default the commonest.
        background: The class that is no tissue; by default one named "background".
        box: Only this part, such as one animal of several: x, y, width and height.
        trim: Leave out thin strands, such as vessels; by default for a map, but not for drawn labels.
    """
    cube = as_cube(frame_source(cube))
    image, shape = cube.image, cube.shape[1:]
    labels, is_map = class_labels(cube, classes)
    values, names = labels.values, labels.names
    if not is_map and not values.all():
        # What nobody drew on is ordinary tissue, and not a gap in what was seen.
        normal = (
            next((value for value, name in names.items() if name.casefold() in NORMAL), None)
            if normal is None
            else class_value(normal, names)
        )
        normal = normal or max(names, default=0) + 1
        values, names = np.where(values, values, normal), {normal: "unmarked"} | names
    stored = (cube.product(each.name, image.name) for each in cube.products if is_measurable(each, image))
    planes = {}
    for product in (*(() if any(cube.at) else stored), *products):
        header = product.header
        if header.axes != ("y", "x") or not covers(product.values.shape, header.reduction, shape):
            raise InputError(f"Product '{header.name}' is not one plane of the size of {cube.name}.")
        planes[header.name] = product.values, header.reduction
    return find_lesions(
        values,
        names,
        image.pixel_size_um,
        planes,
        normal=normal,
        background=background,
        box=box,
        trim=is_map if trim is None else trim,
    )


def class_labels(cube: Cube, classes: Classes | None) -> tuple[Labels, bool]:
    """Gives the classes on the cube's pixels, and whether a model made them."""
    from ...store.formats.maps import read_map_classes

    shape = cube.shape[1:]
    classes = kept_map(cube) if classes is None else classes
    if isinstance(classes, ClassMap):
        names = dict(zip(classes.header.classes, classes.header.class_names, strict=True))
        return Labels(at_full_size(classes.labels, classes.header.reduction, shape), names), True
    if isinstance(classes, Labels):
        if classes.values.shape != shape:
            raise InputError(f"Labels of {classes.values.shape} do not fit {cube.name}, which is {shape}.")
        return classes, False
    names = read_map_classes(Path(classes))
    return read_labels(classes, shape, classes=names), names is not None


def kept_map(cube: Cube) -> ClassMap:
    """Reads the map that the live stages made of this very cube."""
    from ...store.scan import results

    if not (cube.scan and results.has_map(cube.scan.path)) or any(cube.at):
        raise InputError(f"{cube.name} has no map kept with it: give `model=` or `labels=`.")
    class_map = results.load_map(cube.scan.path)
    if (mapped := class_map.header.acquisition) != cube.image.name:
        raise InputError(f"The map of {cube.name} belongs to '{mapped}': add `acquisition={mapped}`.")
    return class_map
