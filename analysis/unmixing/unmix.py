"""Unmixes a stored cube in bounded memory: one pass to learn the spectra, and one to make the maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...pipeline.classification.covariance import FINDING, KEPT_AXES, PrincipalAxes
from ...protocols.data.cube import FrameSource
from ...protocols.errors import InputError
from ...store.cubes import stored_scan
from ...store.scan.results import load_findings
from ..inputs import CubeLike, frame_source
from ..training.examples import Progress
from . import linear, nonnegative
from .components import Components
from .pixels import PixelReader, sample_places

METHODS = ("ica", "pca", "nmf")
MAX_BANDS = 4096
COARSE_HALVINGS = 3
COARSE_PIXELS = 512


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
    return unmix_each_way(
        frame_source(cube), [method], components, halve=halve, seed=seed, progress=progress
    )[0]


def unmix_each_way(
    cube: FrameSource,
    methods: Sequence[str],
    components: int | None = None,
    *,
    halve: bool = True,
    seed: int = 0,
    progress: Progress | None = None,
) -> list[Components]:
    """ICA and PCA share their passes over the cube."""
    for method in methods:
        if method not in METHODS:
            raise InputError(f"There is no unmixing method '{method}'; there are {', '.join(METHODS)}.")
    linear.check_components(components)
    if not 2 <= cube.image.calibrated().shape[0] <= MAX_BANDS:
        raise InputError(
            f"{cube.name} has {cube.image.calibrated().shape[0]} bands; unmixing takes 2 to {MAX_BANDS}."
        )
    pixels, found = PixelReader(cube, int(halve), progress), {}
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
            found[method] = _assemble(
                pixels,
                method,
                np.array(axes.bands),
                rotation.spectra,
                valid,
                rotation.matrix.astype(np.float32) @ scores,
                explained_variance=min(sum(axes.variances[: len(scores)]) / axes.total_variance, 1.0),
                converged=rotation.converged,
                live_covariance=live,
            )
    return [found[method] for method in methods]


def unmix_known(
    cube: FrameSource,
    spectra: Mapping[str, np.ndarray],
    *,
    halve: bool = True,
    progress: Progress | None = None,
) -> Components:
    """The non-negative amount of each named spectrum, which has a value for each of the cube's bands."""
    linear.check_components(len(spectra))
    for name, spectrum in spectra.items():
        if np.shape(spectrum) != cube.image.calibrated().shape[:1]:
            raise InputError(
                f"Spectrum '{name}' has {np.size(spectrum)} values, but {cube.name} has "
                f"{cube.image.calibrated().shape[0]} bands."
            )
    pixels = PixelReader(cube, int(halve), progress)
    bands, _ = pixels.sample(0)
    known = np.array(list(spectra.values()), float)[:, bands]
    nonnegative.check_distinct(known)
    return _amounts(pixels, "known", bands, known, tuple(spectra))


def _denoised(
    pixels: PixelReader, bands: np.ndarray, sample: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """The sample, within the space that a much smoother image spans.

    Smoothing leaves that space as it is but removes shot noise, which would else outweigh a weak component.
    """
    from scipy.linalg import eigh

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


def _amounts(
    pixels: PixelReader, method: str, bands: np.ndarray, spectra: np.ndarray, names: tuple[str, ...] = ()
) -> Components:
    products = pixels.project(bands, spectra, np.zeros(len(bands)))
    valid = np.isfinite(products.sum(axis=0))
    values = nonnegative.amounts(spectra, products.compress(valid, axis=1))
    return _assemble(pixels, method, bands, spectra, valid, values, names)


def _assemble(
    pixels: PixelReader,
    method: str,
    bands: np.ndarray,
    spectra: np.ndarray,
    valid: np.ndarray,
    values: np.ndarray,
    names: tuple[str, ...] = (),
    **details: Any,
) -> Components:
    in_all_bands = np.full((len(spectra), pixels.bands), np.nan)
    in_all_bands[:, bands] = spectra
    maps = np.full((len(spectra), len(valid)), np.nan, np.float32)
    maps[:, valid] = values
    return Components(
        method=method,
        names=names or tuple(f"{method.upper()} {number}" for number in range(len(spectra))),
        spectra=in_all_bands,
        maps=maps.reshape(-1, pixels.rows, pixels.columns),
        wavelengths_nm=pixels.image.wavelengths_nm,
        unused_bands=tuple(np.setdiff1d(np.arange(pixels.bands), bands).tolist()),
        reduction=2**pixels.halvings,
        **details,
    )
