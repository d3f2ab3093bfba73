"""Writes unmixing's results as a folder: maps, tables and a picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tifffile
from matplotlib.figure import Figure

from ...store.files import new_path
from ...store.formats.maps import resolution_tags
from ...store.tables.table import write_csv
from .consistency import Consistency
from .unmix import Z_CUT, Components

PER_ROW = 5
Wavelengths = Sequence[float] | None


def write_components(found: Components, folder: Path) -> None:
    with new_path(folder) as draft:
        draft.mkdir()
        about = {"axes": "CYX", "names": found.names, "reduction": found.reduction}
        size = resolution_tags(found.pixel_size_um)
        for name, planes in (("maps", found.maps), ("masks", found.masks.astype(np.uint8) * 255)):
            tifffile.imwrite(draft / f"{name}.tif", planes, photometric="minisblack", metadata=about, **size)
        _write_spectra(draft / "spectra.csv", found.wavelengths_nm, found.names, found.spectra)
        _write_spectra(draft / "back-projected.csv", found.wavelengths_nm, found.names, found.back_projected)
        _draw_components(found).savefig(draft / "components.png", dpi=110)


def write_consistency(
    results: Mapping[str, Consistency], samples: Sequence[str], wavelengths: Wavelengths, folder: Path
) -> None:
    with new_path(folder) as draft:
        draft.mkdir()
        for method, each in results.items():
            names = [*samples, "mean", "standard deviation", "coefficient of variation"]
            columns = np.vstack([each.spectra, each.mean, each.deviation, each.variation])
            _write_spectra(draft / f"{method}-spectra.csv", wavelengths, names, columns)
            rows = ([name, *row] for name, row in zip(samples, each.correlations.tolist(), strict=True))
            write_csv(draft / f"{method}-correlations.csv", ["sample", *samples], rows)
        _draw_consistency(results, wavelengths).savefig(draft / "consistency.png", dpi=110)


def _write_spectra(path: Path, wavelengths: Wavelengths, names: Sequence[str], spectra: np.ndarray) -> None:
    rows = zip(wavelengths or range(spectra.shape[1]), *spectra.tolist(), strict=True)
    write_csv(path, ["wavelength_nm" if wavelengths else "band", *names], rows)


def _axis(wavelengths: Wavelengths, bands: int) -> tuple[np.ndarray, np.ndarray, str]:
    """Rising positions, the order of the bands along them, and the axis's label."""
    positions = np.array(wavelengths or range(bands))
    return np.sort(positions), np.argsort(positions), "Wavelength (nm)" if wavelengths else "Band"


def _draw_components(found: Components) -> Figure:
    count = len(found.spectra)
    columns, rows = min(count, PER_ROW), -(-count // PER_ROW)
    figure = Figure(figsize=(max(3 * columns, 5), 4.8 * rows), layout="constrained")
    figure.suptitle(f"Maps, in colour where z > {Z_CUT:g}, and spectra")
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[2, 1] * rows)
    positions, order, label = _axis(found.wavelengths_nm, found.spectra.shape[1])
    for number, (name, plane, mask) in enumerate(zip(found.names, found.maps, found.masks, strict=True)):
        row, column = divmod(number, PER_ROW)
        above, below = (figure.add_subplot(grid[2 * row + half, column]) for half in (0, 1))
        low, high = np.nanpercentile(plane, (1, 99.8))
        above.imshow(plane, cmap="gray", vmin=low, vmax=high)
        above.imshow(np.where(mask, plane, np.nan), cmap="autumn", interpolation="nearest")
        above.set_title(name, parse_math=False)
        above.set_axis_off()
        below.axhline(0, color="0.8", linewidth=0.8)
        below.plot(positions, found.spectra[number, order])
        below.set_xlabel(label)
    return figure


def _draw_consistency(results: Mapping[str, Consistency], wavelengths: Wavelengths) -> Figure:
    figure = Figure(figsize=(4.5 * len(results), 6), layout="constrained")
    panels = figure.subplots(2, len(results), sharex=True, sharey="row", squeeze=False)
    for (method, each), (above, below) in zip(results.items(), panels.T, strict=True):
        positions, order, label = _axis(wavelengths, len(each.mean))
        mean, deviation = each.mean[order], each.deviation[order]
        above.fill_between(positions, mean - deviation, mean + deviation, alpha=0.3)
        above.plot(positions, mean)
        above.set(
            title=f"{method.upper()}: mean correlation {each.mean_correlation:.3f}", ylabel="Mean and SD"
        )
        below.semilogy(positions, np.where(each.variation > 0, each.variation, np.nan)[order])
        below.set(xlabel=label, ylabel="Coefficient of variation")
    return figure
