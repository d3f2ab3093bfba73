"""What a paper needs of a cube: the cube in another format, its map and outlines, spectra and a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...cubes.cube import as_cube
from ...protocols.data.cube import FrameSource
from ...protocols.data.image import COLOURS, ImageDescription
from ...protocols.errors import InputError
from ...protocols.frames import ClassMap, Frame
from ...store.cubes import as_stored, recorded_subject
from ...store.files import new_path
from ...store.formats.cube import ForeignCube
from ...store.formats.export import check_cube_path, public_name, write_cube
from ...store.formats.maps import write_label_image
from ...store.formats.referenced import ReferencedCube
from ...store.labels import LabelRegion, Labels
from ...store.tables.table import write_csv
from ..cubes import CubeLike, Progress, frame_source
from ..metrics import at_full_size

if TYPE_CHECKING:
    from ...store.scan import StoredScan


class MapLabels(Labels):
    """Labels that a model gave, so that 0 is unclassified and not unmarked."""


def export_raw(
    cube: CubeLike,
    out: str | Path,
    anonymous: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[int]:
    """Writes a cube's values as stored, and returns the frames that were not taken or are spoilt.

    A scan that goes to `.zarr` goes whole.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        out: Its ending names the format, such as .hdr (ENVI), .ome.tif, .zarr or .mat.
        anonymous: Leave out who, where and when.
        overwrite: Replace the file if it exists.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    cube, out = as_stored(frame_source(cube)), Path(out)
    check_cube_path(out, overwrite, cube)
    if isinstance(cube, ReferencedCube):
        cube = cube.counts()
    image = cube.image
    if scan := _stored_scan(cube):
        missing = [at for at in range(image.frame_count) if (image.name, at) not in scan.journal.current]
        if out.suffix.lower() == ".zarr":
            from ...store.scan.copy import copy_scan

            copy_scan(scan, out, anonymous, overwrite)
            return missing
        spoilt = any(place[0] == image.name for place in scan.journal.spoilt)
        image = image.replace(dtype="float32") if missing or spoilt else image
    elif image.needs_references and out.suffix.lower() == ".zarr":
        raise InputError(f"{cube.name} holds raw counts without their references: convert the scan itself.")
    return _write(cube, image, out, anonymous, overwrite, progress)


def export_calibrated(
    cube: CubeLike,
    out: str | Path,
    anonymous: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> list[int]:
    """Writes calibrated, registered float32, and returns the NaN frames: not taken, blank or not aligned.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        out: Its ending names the format, such as .hdr (ENVI), .ome.tif, .zarr or .mat.
        anonymous: Leave out who, where and when.
        overwrite: Replace the file if it exists.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    cube, out = frame_source(cube), Path(out)
    check_cube_path(out, overwrite, cube)
    source, cube = as_stored(cube), as_cube(cube)
    image = source.image
    stored = (
        source.source.dtype if isinstance(source, ForeignCube) and not source.source.gains else image.dtype
    )
    if image.mode is None and image.scale == 1 and np.dtype(stored).kind != "f":
        raise InputError(
            f"{cube.name} holds whole counts with no scale factor, so its reflectance is unknown: give "
            "`white=` and `dark=`. `bandloom register --out` aligns it without them."
        )
    return _write(cube, cube.image, out, anonymous, overwrite, progress)


def export_picture(cube: CubeLike, out: str | Path, overwrite: bool = False) -> None:
    """Writes the `cube` in colour to `out` as a PNG, which replaces a file only with `overwrite`."""
    from .picture import colour_picture

    picture = colour_picture(as_cube(frame_source(cube)))
    with new_path(Path(out), overwrite) as draft:
        picture.save(draft, "PNG")


def export_labels(
    labels: Labels | ClassMap,
    out: str | Path,
    pixel_size_um: tuple[float, float] | None = None,
    overwrite: bool = False,
) -> None:
    """Writes classes as an image or as outlines.

    Args:
        labels: Labels, or what `classify` gave.
        out: A name that ends in .tif, .geojson (QuPath), or .zip or .roi (ImageJ).
        pixel_size_um: A pixel's height and width, for the image; by default a map's own.
        overwrite: Replace the file if it exists.
    """
    if isinstance(labels, ClassMap):
        size_um, step = labels.header.pixel_size_um, labels.header.reduction
        pixel_size_um = pixel_size_um or (size_um and (size_um[0] / step, size_um[1] / step))
        labels = labels_of(labels, tuple(size * labels.header.reduction for size in labels.labels.shape))
    if (out := Path(out)).suffix.lower() in (".tif", ".tiff"):
        values = labels.values.astype(np.min_scalar_type(int(labels.values.max())))
        facts = {"classes": list(labels.names), "class_names": list(labels.names.values())}
        facts |= {"classified": True} if isinstance(labels, MapLabels) else {}
        write_label_image(values, facts, out, overwrite, pixel_size_um)
    else:
        from ...store.labels.outlines import write_outlines

        write_outlines(labels, out, overwrite)


def export_spectra(
    cube: CubeLike,
    regions: Sequence[LabelRegion],
    out: str | Path,
    anonymous: bool = False,
    overwrite: bool = False,
) -> None:
    """Writes each region's mean calibrated spectrum as a row. A band that much of it lacks is empty.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        regions: From `read_regions`.
        out: A CSV file.
        anonymous: Leave out who, where and when.
        overwrite: Replace the file if it exists.
    """
    cube, out = as_cube(frame_source(cube)), Path(out)
    image, subject = cube.image, recorded_subject(cube)
    if anonymous:
        regions = [replace(each, name=f"region {number}") for number, each in enumerate(regions, 1)]
    numbered = [f"band {index}" for index in range(image.shape[0])]
    bands = image.wavelengths_nm or (COLOURS if image.colour else numbered)
    found = cube.region_spectra(regions)
    columns = {
        **({"subject": [subject] * len(regions)} if subject and not anonymous else {}),
        "region": [each.name for each in regions],
        "class": [each.class_name for each in regions],
        "pixels": found.pixels.tolist(),
        "quantity": [cube.quantity] * len(regions),
    }
    spectra = found.means.astype(np.float32)
    rows = ([*facts, *spectrum] for *facts, spectrum in zip(*columns.values(), spectra, strict=True))
    write_csv(out, [*columns, *bands], rows, overwrite)


def labels_of(class_map: ClassMap, shape: tuple[int, ...]) -> Labels:
    header = class_map.header
    values = at_full_size(class_map.labels, header.reduction, shape).astype(np.int32)
    return MapLabels(values, dict(zip(header.classes, header.class_names, strict=True)))


def _stored_scan(cube: FrameSource) -> "StoredScan | None":
    """Gives the scan that a cube is part of, if any.

    Spares another program's cube the time that the Zarr library takes to load.
    """
    if isinstance(cube, ForeignCube):
        return None
    from ...store.scan import ScanCube

    return cube.scan if isinstance(cube, ScanCube) else None


def _write(
    cube: FrameSource,
    image: ImageDescription,
    out: Path,
    anonymous: bool,
    overwrite: bool,
    progress: Progress | None,
) -> list[int]:
    """Writes the usable frames, without their scan's id and times, and gives the indices of the others."""
    subject, missing = recorded_subject(cube), set(range(image.frame_count))
    image = image.replace(name=public_name(image.name, subject)) if anonymous else image

    def usable() -> Iterator[Frame]:
        for frame in (each for each in cube.frames() if each.header.usable):
            missing.discard(frame.header.index)
            if progress:
                progress(frame.header.index + 1, image.frame_count, "Writing")
            yield Frame(frame.header.replace(acquisition=image.name, scan_id="", time=None), frame.pixels)
        if len(missing) == image.frame_count:
            raise InputError("The cube has no usable frame, so nothing was written.")

    write_cube(out, image, usable(), overwrite, subject, anonymous)
    return sorted(missing)


def mean_spectra(cube: FrameSource, labels: Labels) -> dict[str, np.ndarray]:
    """Gives the mean spectrum of each class that occurs, by name."""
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
