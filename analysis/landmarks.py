"""Transforms from a table of marked points: between a cube's bands, or between a scan's images."""

from pathlib import Path

import numpy as np

from ..pipeline.registration.multimodal.picture import square
from ..protocols.data.image import WAVELENGTH_TOLERANCE_NM, ImageDescription
from ..protocols.data.registration import Alignment, LandmarkAlignment, as_affine
from ..protocols.errors import InputError
from ..store.scan import StoredScan, results
from ..store.tables.table import read_table

PLACES = ("band", "nm", "acquisition")
FEWEST_POINTS = 3
# As shares of the points' spread: how thin their cloud may be, and how far one may lie from the fit.
THINNEST = 0.05
MOST_MISS = 0.03
CLICK_PX = 3.0


class Landmarks:
    """A table of landmarks.

    A row places one point in one picture: `point`, `x`, `y`, and `band`, `nm` or `acquisition`.
    """

    def __init__(self, path: str | Path) -> None:
        self._path = path
        table = read_table(path, expect=("point", "x", "y", *PLACES))
        headings = [heading for heading in PLACES if table.find(heading) is not None]
        if len(headings) != 1:
            raise InputError(f"{path} needs exactly one of the columns {', '.join(PLACES)}.")
        self.between_images = headings == ["acquisition"]
        self._heading = headings[0]
        pictures = table.column(headings[0]) if self.between_images else table.numbers(headings[0]).tolist()
        self._points: dict[str | float, dict[str, tuple[float, float]]] = {}
        columns = table.lines, pictures, table.column("point"), table.numbers("x"), table.numbers("y")
        for line, picture, point, x, y in zip(*columns, strict=True):
            if point in self._points.setdefault(picture, {}):
                raise InputError(f"{path}, line {line}: point '{point}' is marked twice in one picture.")
            self._points[picture][point] = x, y

    def bands(self, image: ImageDescription) -> dict[int, str | float]:
        """The marked bands, each with what the table calls it."""
        if self._heading == "nm":
            return {band_at(image, float(nm), str(self._path)): nm for nm in self._points}
        for band in self._points:
            if band not in range(image.shape[0]):
                raise InputError(
                    f"{self._path}: there is no band {band:g}; they run from 0 to {image.shape[0] - 1}."
                )
        return {int(band): band for band in self._points}

    def band_transforms(self, image: ImageDescription, reference: int) -> dict[int, np.ndarray]:
        """Fits the transform from the reference band to each marked band, and to no others."""
        bands = self.bands(image)
        if reference not in bands or len(bands) < 2:
            raise InputError(
                f"{self._path} must mark the reference band, {reference}, and at least one more."
            )
        fits = {band: self._fit(bands[reference], name, image, image) for band, name in bands.items()}
        return {band: square(fit.transform) for band, fit in fits.items()} | {reference: np.eye(3)}

    def keep_with(self, scan: StoredScan) -> None:
        """Aligns the marked images with the first. These then overrule the automatic alignments."""
        first, *others = scan.description.images
        names = [str(name) for name in self._points if name != first.name]
        if first.name not in self._points or not names:
            raise InputError(
                f"{self._path} must mark the first image, '{first.name}', and at least one more."
            )
        images = {image.name: image for image in others}
        if unknown := set(names) - set(images):
            raise InputError(f"{self._path}: {scan.path} has no acquisition '{min(unknown)}'.")
        fits = {name: self._fit(first.name, name, first, images[name]) for name in names}
        for name, fit in fits.items():
            results.save_finding(
                scan.path, LandmarkAlignment(**dict(fit)).as_finding(name, scan.description.id)
            )

    def _fit(self, reference: str | float, other: str | float, *images: ImageDescription) -> Alignment:
        shared = [point for point in self._points[reference] if point in self._points[other]]
        sides = [
            np.array([self._points[each][point] for point in shared]).reshape(-1, 2)
            for each in (reference, other)
        ]
        where = f"{self._path}, {self._heading} {str(other).removesuffix('.0')}"
        for points, image in zip(sides, images, strict=True):
            if ((points < -0.5) | (points > image.shape[:0:-1])).any():
                raise InputError(
                    f"{where}: a point is outside the {image.shape[2]} x {image.shape[1]} pixels."
                )
        fit = fit_landmarks(*sides)
        if fit.transform is None:
            raise InputError(f"{where}: {fit.problem}.")
        return fit


def band_at(image: ImageDescription, nm: float, source: str) -> int:
    if not image.wavelengths_nm:
        raise InputError(f"{source}: the wavelengths of '{image.name}' are unknown; give the band's number.")
    band = int(np.abs(np.subtract(image.wavelengths_nm, nm)).argmin())
    if not abs(image.wavelengths_nm[band] - nm) <= WAVELENGTH_TOLERANCE_NM:
        raise InputError(
            f"{source}: no band is at {nm:g} nm; the nearest is at {image.wavelengths_nm[band]:g}."
        )
    return band


def fit_landmarks(reference: np.ndarray, points: np.ndarray) -> Alignment:
    """Fits an affine transform to pairs of points.

    Both arrays hold a row of x, y for each point. Three points always fit, so only more can show a slip.
    """
    if len(points) < FEWEST_POINTS:
        return _failed(f"it shares {len(points)} points with the reference, and {FEWEST_POINTS} are needed")
    spreads = [np.linalg.svd(each - each.mean(axis=0), compute_uv=False) for each in (reference, points)]
    if any(narrow <= THINNEST * wide for wide, narrow in spreads):
        return _failed("its points lie along one line")
    design = np.column_stack([reference, np.ones(len(reference))])
    transform = np.linalg.lstsq(design, points)[0].T
    misses = np.hypot(*(design @ transform.T - points).T)
    if misses.max() > max(CLICK_PX, MOST_MISS * spreads[1][0] / np.sqrt(len(points))):
        x, y = points[misses.argmax()]
        return _failed(
            f"its points fit no one transform; the one at {x:g},{y:g} misses by {misses.max():.0f} px"
        )
    return Alignment(method="landmarks", transform=as_affine(transform))


def _failed(problem: str) -> Alignment:
    return Alignment(method="landmarks", problem=problem)
