"""Unmixes a stored cube in bounded memory: one pass to learn the spectra, and one to make the maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from ...cubes.cube import Cube, as_cube
from ...cubes.derived import mapped
from ...pipeline.classification.covariance import FINDING, KEPT_AXES, PrincipalAxes
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...store.cubes import stored_scan
from ...store.scan.results import load_findings
from ..cubes import CubeLike, Progress, frame_source
from . import linear, nonnegative
from .pixels import PixelReader, mixes_in_absorbance, sample_places

Z_CUT = 1.5
METHODS = ("ica", "pca", "nmf")
MAX_BANDS = 4096
COARSE_HALVINGS = 3
COARSE_PIXELS = 512


@dataclass(frozen=True)
class Components:
    method: str
    names: tuple[str, ...]
    spectra: np.ndarray
    """Components, bands: each one's own spectrum. Times its map, it is that component's part of the cube."""
    maps: np.ndarray
    """Components, rows, columns; NaN where a pixel lacks a band."""
    wavelengths_nm: tuple[float, ...] | None
    unused_bands: tuple[int, ...]
    """Bands that too many pixels lack; NaN in the spectra."""
    reduction: int
    """Map pixel x, y is centred on the cube's at this many times x, y."""
    explained_variance: float | None = None
    converged: bool = True
    live_covariance: bool = False
    """Whether the covariance that was gathered during the scan was used."""
    absorbance: bool = False
    """Whether the spectra and maps multiply to absorbance, and not to the cube's own values."""
    pixel_size_um: tuple[float, float] | None = None
    """Of the maps."""

    def remove(self, cube: CubeLike, components: Sequence[int | str]) -> Cube:
        """Rebuilds the cube that was unmixed without some components, given by name or by number from 0."""
        cube = as_cube(frame_source(cube))
        if (self.spectra.shape[1], *self.maps.shape[1:]) != cube.shape:
            raise InputError(f"To rebuild {cube.name}, unmix that same cube at full size, not halved.")
        places = {str(n): n for n in range(len(self.names))} | {name: n for n, name in enumerate(self.names)}
        if unknown := [each for each in components if str(each) not in places]:
            raise InputError(f"There is no component '{unknown[0]}'; there are {', '.join(self.names)}.")
        gone = sorted({places[str(each)] for each in components})
        spectra, maps = self.spectra[gone].astype(np.float32), self.maps[gone]

        def without(frame: Frame) -> np.ndarray:
            bands, rows = cube.image.extent(frame.header.index)
            part = np.einsum("kc,kyx->cyx", spectra[:, bands], maps[:, rows]).reshape(frame.pixels.shape)
            return frame.pixels * 10**part if self.absorbance else frame.pixels - part

        return mapped(cube, without)

    @cached_property
    def masks(self) -> np.ndarray:
        """Where each map is more than 1.5 standard deviations above its mean."""
        return np.array([each > np.nanmean(each) + Z_CUT * np.nanstd(each) for each in self.maps])

    @cached_property
    def back_projected(self) -> np.ndarray:
        """Each component's mean part of the spectra in its mask, in the cube's units; NaN if none."""
        pairs = zip(self.maps, self.masks, strict=True)
        return (
            np.array([[each[mask].mean() if mask.any() else np.nan] for each, mask in pairs]) * self.spectra
        )

    def overlaps(self, region: np.ndarray) -> np.ndarray:
        """Each mask's Dice coefficient with a region: non-zero pixels, at the cube's size."""
        inside = np.asarray(region)[:: self.reduction, :: self.reduction] != 0
        if inside.shape != self.maps.shape[1:]:
            raise InputError(f"A region of {np.shape(region)} (rows, columns) is not of the cube's size.")
        inside &= np.isfinite(self.maps[0])
        if not inside.any():
            raise InputError("The region holds no pixel that could be unmixed.")
        return 2 * (self.masks & inside).sum(axis=(1, 2)) / (self.masks.sum(axis=(1, 2)) + inside.sum())

    def best_match(self, region: np.ndarray) -> int:
        overlaps = self.overlaps(region)
        if not overlaps.any():
            raise InputError(f"No {self.method} component overlaps the region: ask for more components.")
        return int(overlaps.argmax())


def unmix(
    cube: CubeLike,
    method: str = "ica",
    components: int | None = None,
    *,
    halve: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> Components:
    """Splits a cube into components, each with a spectrum and a map.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        method: "ica", "pca" or "nmf".
        components: How many; left out, as many as hold 98 % of the variance, up to 20.
        halve: Smooth the cube, and work at half its rows and columns.
        seed: The same input and seed give the same result.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    pixels = PixelReader(frame_source(cube), int(halve), progress)
    return unmix_each_way(pixels, [method], components, seed)[0]


def unmix_each_way(
    pixels: PixelReader, methods: Sequence[str], components: int | None, seed: int
) -> list[Components]:
    """Unmixes by each method. ICA and PCA share their passes over the cube."""
    for method in methods:
        if method not in METHODS:
            raise InputError(f"There is no unmixing method '{method}'; there are {', '.join(METHODS)}.")
    linear.check_components(components)
    if not 2 <= pixels.bands <= MAX_BANDS:
        raise InputError(f"{pixels.cube.name} has {pixels.bands} bands; unmixing takes 2 to {MAX_BANDS}.")
    found = {}
    if "nmf" in methods:
        bands, sample = pixels.sample(seed)
        count = linear.component_count(linear.find_axes(sample, components), components)
        sample = _denoised(pixels, bands, sample, count, seed)
        found["nmf"] = _amounts(pixels, "nmf", bands, nonnegative.nmf_spectra(sample.T, count, seed))
    if rotations := [method for method in methods if method != "nmf"]:
        axes, scores, live = _principal_scores(pixels, components, seed)
        valid = np.isfinite(scores.sum(axis=0))
        scores = scores.compress(valid, axis=1)
        scores -= scores.mean(axis=1, keepdims=True)
        for method in rotations:
            rotation = linear.rotate(axes, scores, method == "ica", seed)
            values = rotation.matrix.astype(np.float32) @ scores
            found[method] = replace(
                _assemble(pixels, method, np.array(axes.bands), rotation.spectra, valid, values),
                explained_variance=min(sum(axes.variances[: len(scores)]) / axes.total_variance, 1.0),
                converged=rotation.converged,
                live_covariance=live,
            )
    return [found[method] for method in methods]


def unmix_known(
    cube: CubeLike,
    spectra: Mapping[str, np.ndarray],
    *,
    mixing: str | None = None,
    halve: bool = True,
    progress: Progress | None = None,
) -> Components:
    """Finds the non-negative amount of each known spectrum in each pixel.

    Args:
        cube: A cube, its path, or an array of bands, rows and columns.
        spectra: By name, a value for each of the cube's bands: absorption, or for fluorescence emission.
        mixing: "absorbance", as by default for reflectance and transmittance, or "linear".
        halve: Smooth the cube, and work at half its rows and columns.
        progress: Is told how much is done, out of how much, and what is being done.
    """
    linear.check_components(len(spectra))
    cube = frame_source(cube)
    absorbance = mixes_in_absorbance(cube, mixing)
    pixels = PixelReader(cube, int(halve), progress)
    for name, spectrum in spectra.items():
        if np.shape(spectrum) != (pixels.bands,):
            raise InputError(
                f"Spectrum '{name}' has {np.size(spectrum)} values, but {cube.name} has {pixels.bands} bands."
            )
    if absorbance:
        pixels.use_absorbance()
    bands, _ = pixels.sample(0)
    known = np.array(list(spectra.values()), float)[:, bands]
    nonnegative.check_distinct(known)
    shaded = absorbance and cube.image.mode != "transmittance"
    found = _amounts(pixels, "known", bands, _beside_an_offset(known) if shaded else known)
    found.spectra[:, bands] = known
    return replace(found, names=tuple(spectra), absorbance=absorbance)


def _beside_an_offset(spectra: np.ndarray) -> np.ndarray:
    """Makes the fit blind to shading, which adds one absorbance to all bands, unless the spectra hold it."""
    centred = spectra - spectra.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
    return centred if np.linalg.matrix_rank(centred / lengths, 1e-4) == len(spectra) else spectra


def _denoised(
    pixels: PixelReader, bands: np.ndarray, sample: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Projects the sample into the space that a much smoother image spans.

    Smoothing leaves that space as it is but removes shot noise, which would else outweigh a weak component.
    """
    _, rows, columns = pixels.cube.image.shape
    halvings = next(
        (n for n in range(COARSE_HALVINGS, 0, -1) if rows * columns >= 2 * COARSE_PIXELS * 4**n), 0
    )
    if halvings <= pixels.halvings:
        return sample
    coarse = PixelReader(pixels.cube, halvings, pixels.progress)
    values = coarse.gather(sample_places(coarse.rows * coarse.columns, coarse.bands, seed))[bands]
    whole = np.isfinite(values).all(axis=0)
    if whole.mean() < 0.5:
        return sample  # Smoothing spread the gaps over so much that a component may be hidden.
    values = values.compress(whole, axis=1).astype(float)
    basis = eigh(values @ values.T, subset_by_index=(len(bands) - count, len(bands) - 1))[1].astype(
        np.float32
    )
    return basis @ (basis.T @ sample)


def _principal_scores(
    pixels: PixelReader, components: int | None, seed: int
) -> tuple[PrincipalAxes, np.ndarray, bool]:
    def project(axes: PrincipalAxes) -> np.ndarray:
        directions = np.array(axes.axes[: linear.component_count(axes, components)])
        return pixels.project(np.array(axes.bands), directions, np.array(axes.mean))

    if axes := _gathered_live(pixels, components):
        scores = project(axes)
        # Another count means that it was gathered from other frames than the scan now holds.
        if np.isfinite(scores).all(axis=0).sum() == axes.pixels:
            return axes, scores, True
    bands, sample = pixels.sample(seed)
    axes = linear.find_axes(sample, components, bands)
    return axes, project(axes), False


def _gathered_live(pixels: PixelReader, components: int | None) -> PrincipalAxes | None:
    cube, scan = pixels.cube, stored_scan(pixels.cube)
    for finding in load_findings(scan.path) if scan and pixels.halvings == 1 else ():
        if (finding.acquisition, finding.name) == (cube.image.name, FINDING):
            axes = PrincipalAxes.parse(finding.value, f"The covariance of {cube.name}")
            enough = len(axes.axes) >= (components or min(KEPT_AXES, len(axes.bands)))
            if enough or (not components and sum(axes.variances) > linear.VARIANCE * axes.total_variance):
                return axes
    return None


def _amounts(pixels: PixelReader, method: str, bands: np.ndarray, spectra: np.ndarray) -> Components:
    products = pixels.project(bands, spectra, np.zeros(len(bands)))
    valid = np.isfinite(products.sum(axis=0))
    values = nonnegative.amounts(spectra, products.compress(valid, axis=1))
    return _assemble(pixels, method, bands, spectra, valid, values)


def _assemble(
    pixels: PixelReader,
    method: str,
    bands: np.ndarray,
    spectra: np.ndarray,
    valid: np.ndarray,
    values: np.ndarray,
) -> Components:
    in_all_bands = np.full((len(spectra), pixels.bands), np.nan)
    in_all_bands[:, bands] = spectra
    maps = np.full((len(spectra), len(valid)), np.nan, np.float32)
    maps[:, valid] = values
    return Components(
        method=method,
        names=tuple(f"{method.upper()} {number}" for number in range(len(spectra))),
        spectra=in_all_bands,
        maps=maps.reshape(-1, pixels.rows, pixels.columns),
        wavelengths_nm=pixels.image.wavelengths_nm,
        unused_bands=tuple(np.setdiff1d(np.arange(pixels.bands), bands).tolist()),
        reduction=2**pixels.halvings,
        pixel_size_um=pixels.image.pixel_size_um,
    )
