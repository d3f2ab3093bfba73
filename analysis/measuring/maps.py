"""Tools that turn a cube into a map: an index from a formula, and the spectral angle."""

import numpy as np
from numpy.typing import ArrayLike

from ...cubes.cube import as_cube
from ...pipeline.measurement.formula import Formula, FormulaMap
from ...protocols.errors import InputError
from ...protocols.products import Product, ProductHeader
from ..cubes import CubeLike, frame_source


def index(cube: CubeLike, formula: str, name: str = "index") -> Product:
    """Works out a band ratio or index for each pixel, as the live stage `indices` does.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        formula: Such as "(R800 - R670) / (R800 + R670)" or "A545 - A(650, 700)"; see docs/measuring.md.
        name: The product's name.
    """
    cube, parsed = as_cube(frame_source(cube)), Formula(formula)
    header = ProductHeader.parse({"name": name, "attributes": {"formula": formula}}, f"Index '{name}'")
    found = FormulaMap(parsed, cube.image)
    for frame in cube.frames():
        found.add(frame)
        if found.complete:
            break
    if not found.complete and cube.image.band_by_band:
        raise InputError(f"A band that '{formula}' needs is missing from {cube.name}, blank or not aligned.")
    return Product(header, found.values()).placed_on(cube.image)


def spectral_angle(cube: CubeLike, reference: ArrayLike, name: str = "angle") -> Product:
    """Gives the angle in radians between each pixel's spectrum and a reference, which ignores brightness.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        reference: A value for each band, as from `cube.mean`. Bands where it is NaN are left out.
        name: The product's name.
    """
    cube, reference = as_cube(frame_source(cube)), np.asarray(reference, float)
    image, known = cube.image, np.isfinite(reference)
    if reference.shape != (len(cube),) or known.sum() < 2 or not reference[known].any():
        raise InputError(
            f"The reference needs a value for each of the {len(cube)} bands of {cube.name}: at least two "
            "of them known, and not all zero."
        )
    header = ProductHeader.parse({"name": name, "unit": "rad"}, f"Angle '{name}'")
    # Double precision, since the arccosine magnifies rounding near 1.
    products, squares = np.zeros((2, *image.shape[1:]))
    reference_squares = np.zeros((image.shape[1], 1))
    for frame in (each for each in cube.frames() if each.header.usable):
        bands, rows = image.extent(frame.header.index)
        block, own = image.block(frame.pixels)[known[bands]].astype(float), reference[bands][known[bands]]
        products[rows] += np.einsum("c,cyx->yx", own, block)
        squares[rows] += np.einsum("cyx,cyx->yx", block, block)
        reference_squares[rows] += own @ own
    with np.errstate(all="ignore"):
        angles = np.arccos(np.clip(products / np.sqrt(squares * reference_squares), -1, 1))
    return Product(header, angles.astype(np.float32)).placed_on(image)
