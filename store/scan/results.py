"""Stores the products and findings of a scan's stages beside its frames."""

import json
from pathlib import Path

import numpy as np
import tifffile

from ...protocols.data.image import ImageDescription
from ...protocols.errors import DamagedError, InputError
from ...protocols.frames import ClassMap, Finding, MapHeader
from ...protocols.products import (
    LABELS,
    MAP_PRODUCTS,
    Product,
    ProductHeader,
    as_class_map,
    choose,
    map_products,
)
from ..files import make_folder, new_path, remove, write_durably
from ..formats.maps import write_label_image
from ..windows import patiently
from . import layout
from .chunks import FrameArray
from .layout import RESULTS, read_description, write_group

PRODUCTS = f"{RESULTS}/products"
FORMAT_1_MAP = f"{RESULTS}/map.tif"


def save_product(scan: Path, product: Product) -> None:
    """Stores a product whose header is filled in, or adds a part to it."""
    header = product.header
    path = scan / PRODUCTS / str(header.acquisition) / header.name
    make_folder(path.parent)
    if header.index is not None and path.exists() and _header(path) == header.replace(index=None):
        _write_planes(path, product)
    else:
        _write_image(path, product, overwrite=True)


def list_products(scan: Path) -> list[ProductHeader]:
    stored = [_header(path) for path in sorted((scan / PRODUCTS).glob("*/[!.]*/"))]
    return stored + [each.header for each in _format_1_map(scan)]


def load_product(scan: Path, name: str, acquisition: str | None = None, index: int | None = None) -> Product:
    """Reads a product, or one `index` of its first axis. Parts that a stage never gave are NaN."""
    header = choose(list_products(scan), name, acquisition)
    path = scan / PRODUCTS / str(header.acquisition) / name
    if not path.exists():
        return next(each for each in _format_1_map(scan) if each.header.name == name).part(index)
    header = header.of_part(index)
    array, planes = FrameArray(path / "0", _image(header)), _planes(header)
    values = np.empty((header.shape[index is not None :]), header.dtype)
    view, in_parts = _plane_view(Product(header, values)), (path / "in-parts").exists()
    try:
        for plane, at in zip(planes, np.ndindex(view.shape[:-2]), strict=True):
            view[at] = np.nan if in_parts and not array.file(plane).exists() else array.read(plane)
    except ValueError as error:
        raise _damaged(path) from error
    return Product(header, values)


def export_product(product: Product, out: Path, overwrite: bool = False) -> None:
    """Writes OME-Zarr or a TIFF, with its pixel size and with nothing that names its scan."""
    header = product.header.replace(scan_id="", acquisition=None)
    if out.suffix.lower() == ".zarr":
        return _write_image(out, Product(header, product.values), overwrite)
    if out.suffix.lower() not in (".tif", ".tiff") or out.name.lower().endswith((".ome.tif", ".ome.tiff")):
        raise InputError(f"A product is written as .tif or .zarr, not as {out.name}.")
    facts = {"product": header.model_dump(mode="json")}
    write_label_image(_plane_view(product), facts, out, overwrite, header.pixel_size_um)


def has_map(scan: Path) -> bool:
    return any((scan / PRODUCTS).glob(f"*/{LABELS}")) or (scan / FORMAT_1_MAP).is_file()


def load_map(scan: Path) -> ClassMap:
    return as_class_map(*(_format_1_map(scan) or [load_product(scan, name) for name in MAP_PRODUCTS]))


def save_finding(scan: Path, finding: Finding) -> None:
    path = scan / RESULTS / "findings" / finding.acquisition / f"{finding.name}.json"
    write_durably(path, finding.model_dump_json().encode())


def load_findings(scan: Path) -> list[Finding]:
    paths = sorted((scan / RESULTS / "findings").glob("*/[!.]*.json"))
    return [Finding.model_validate(json.loads(patiently(path.read_bytes))) for path in paths]


def forget(scan: Path) -> None:
    """Deletes all results: they are derived from the frames, and are wrong once those change."""
    remove(scan / RESULTS)


def _write_image(path: Path, product: Product, overwrite: bool) -> None:
    header, image = product.header.replace(index=None), _image(product.header)
    with new_path(path, overwrite) as draft:
        write_group(draft, layout.attributes(header.name, image), product=header.model_dump(mode="json"))
        if product.header.index is not None:
            (draft / "in-parts").touch()
        _write_planes(draft, product, create=True)


def _write_planes(path: Path, product: Product, create: bool = False) -> None:
    array, view = FrameArray(path / "0", _image(product.header), create), _plane_view(product)
    for plane, at in zip(_planes(product.header), np.ndindex(view.shape[:-2]), strict=True):
        array.write(plane, view[at])


def _image(header: ProductHeader) -> ImageDescription:
    """Describes a product as an image.

    OME-Zarr has room for one axis of a product's own, so all but y and x are folded into channels.
    """
    sides = [header.shape[header.axes.index(axis)] for axis in "yx"]
    shape = int(np.prod(header.shape) // np.prod(sides)), sides[0], sides[1]
    return ImageDescription(
        name=header.name, shape=shape, dtype=header.dtype, pixel_size_um=header.pixel_size_um
    )


def _planes(header: ProductHeader) -> range:
    count = _image(header).shape[0] // (1 if header.index is None else header.shape[0])
    return range(count * (header.index or 0), count * ((header.index or 0) + 1))


def _plane_view(product: Product) -> np.ndarray:
    axes = product.header.axes[product.header.index is not None :]
    return np.moveaxis(product.values, [axes.index("y"), axes.index("x")], [-2, -1])


def _header(path: Path) -> ProductHeader:
    try:
        group = json.loads(patiently((path / "zarr.json").read_bytes))
        return ProductHeader.model_validate(group["attributes"]["product"])
    except (OSError, ValueError, LookupError) as error:
        raise _damaged(path) from error


def _format_1_map(scan: Path) -> list[Product]:
    """Reads the map of format 1, which is one TIFF: the labels, then the probabilities."""
    path = scan / FORMAT_1_MAP
    if not path.is_file() or any((scan / PRODUCTS).glob(f"*/{LABELS}")):
        return []
    try:
        with patiently(tifffile.TiffFile, path) as tiff:
            header = MapHeader.model_validate((tiff.shaped_metadata or [{}])[0]["bandloom"])
            class_map = ClassMap(header, tiff.series[0].asarray(), tiff.series[1].asarray())
    except (ValueError, LookupError) as error:
        raise _damaged(path) from error
    return map_products(class_map, read_description(scan).image(header.acquisition))


def _damaged(path: Path) -> DamagedError:
    return DamagedError(f"{path} is damaged: copy it again, or delete {RESULTS} and run `bandloom resume`.")
