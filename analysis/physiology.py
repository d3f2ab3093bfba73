"""Maps of tissue parameters from a stored cube, and the bands that give oxygen saturation best."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..cubes.cube import as_cube
from ..pipeline.physiology.design import best_bands, expected_error
from ..pipeline.physiology.inverse import PARAMETERS
from ..pipeline.physiology.tissue import LONGEST_NM, SHORTEST_NM, Band
from ..pipeline.products.physiology import LEAST_BANDS, Physiology, band_widths
from ..pipeline.stage import Chain
from ..protocols.commands import PlanChoice
from ..protocols.display import Displayed, draw_plane, thinning
from ..protocols.errors import InputError
from ..protocols.plan import Acquisition, Plan
from ..protocols.products import Product
from ..store.files import check_folder, new_folder, new_path
from ..store.scan.results import export_product
from .cubes import CubeLike, Progress, frame_source

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Widths = float | Sequence[float] | None
TITLES = {
    "sto2": "Oxygen saturation",
    "sto2_sd": "Its standard deviation",
    "blood": "Blood",
    "melanin": "Melanin",
    "scattering": "Reduced scattering at 500 nm",
    "water": "Water",
}
CAVEAT = "Estimates from a model of tissue. They have not been checked against a blood-gas analyser."
MOST_PROPOSED = 24


@dataclass(frozen=True, repr=False)
class PhysiologyMaps(Displayed):
    """Tissue parameters for each pixel. Index it by a map's name for a float32 array of rows and columns.

    The maps are `sto2`, `blood`, `melanin`, `scattering` and `water`, each with its standard deviation as
    NAME_sd. They are NaN where the model does not fit, or the bands cannot tell.

    Attributes:
        products: The same maps, with their units and pixel size.
    """

    products: dict[str, Product]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.products:
            raise InputError(f"There is no map '{name}'; there are {', '.join(self.products)}.")
        return self.products[name].values

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """Every map, by name."""
        return {name: product.values for name, product in self.products.items()}

    @property
    def sto2(self) -> np.ndarray:
        """Oxygen saturation, from 0 to 1."""
        return self["sto2"]

    def summary(self) -> dict[str, dict[str, float | str | None]]:
        """Gives each parameter's `unit`, `share` of pixels with a value, `median` and `median_sd`."""
        rows: dict[str, dict[str, float | str | None]] = {}
        for each in PARAMETERS:
            told = np.isfinite(self[each.name])
            median, sd = (
                float(np.median(self[name][told])) if told.any() else None
                for name in (each.name, f"{each.name}_sd")
            )
            rows[each.name] = {
                "unit": each.unit,
                "share": float(told.mean()),
                "median": median,
                "median_sd": sd,
            }
        return rows

    def facts(self) -> dict[str, object]:
        line = "median {median:.3g} +- {median_sd:.2g} ({unit}), in {share:.0%} of pixels"
        rows = self.summary().items()
        return {TITLES[name]: line.format(**row) if row["share"] else "cannot be told" for name, row in rows}

    def draw(self, axes: "Axes", name: str = "sto2") -> None:
        """Draws the map `name` on matplotlib `axes`, grey where it has no value."""
        step = thinning(self[name].shape)
        plane = self[name][::step, ::step]
        top = 1 if name in ("sto2", "water") or np.isnan(plane).all() else np.nanpercentile(plane, 99)
        axes.set_facecolor("0.8")
        draw_plane(axes, plane, step, self.products[name].header.unit, cmap="viridis", vmin=0, vmax=top)
        axes.set_title(TITLES.get(name, name))

    def save_picture(self, path: Path | str) -> None:
        """Writes all parameters side by side to a new file `path`, as PNG, SVG or PDF."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(13, 7), layout="constrained")
        for axes, name in zip(figure.subplots(2, 3).flat, TITLES, strict=True):
            self.draw(axes, name)
        figure.supxlabel(f"Grey: no value. {CAVEAT}", fontsize="medium")
        with new_path(Path(path)) as draft:
            figure.savefig(draft, dpi=100)

    def save(self, folder: Path | str) -> dict[str, Path]:
        """Writes TIFFs and `overview.png` into a new or empty `folder`, and gives the TIFFs' paths."""
        folder = Path(folder).absolute()
        check_folder(folder)
        with new_folder(folder) as draft:
            for name, product in self.products.items():
                export_product(product, draft / f"{name}.tif")
            self.save_picture(draft / "overview.png")
        return {name: folder / f"{name}.tif" for name in self.products}


def physiology(
    cube: CubeLike,
    *,
    bandwidth_nm: Widths = None,
    wavelengths: Sequence[float] | str | None = None,
    progress: Progress | None = None,
) -> PhysiologyMaps:
    """Maps oxygen saturation, blood, melanin, scattering and water, with the stage that does so live.

    Raises `InputError` if the cube is not reflectance, or has too few bands from 460 to 990 nm.

    Args:
        cube: A cube of reflectance, its path, or an array of bands, rows and columns.
        bandwidth_nm: Full width at half maximum, for all bands or for each. Left out, what the scan
            or file records; if that is nothing, any width from 5 to 24 nm is allowed for.
        wavelengths: An array's wavelengths, as a list in nm or a range such as "450:900:10".
        progress: Is told how much is done, out of how much, and what is being done.
    """
    opened, stage = as_cube(frame_source(cube)), Physiology()
    image = opened.image
    if wavelengths is not None:
        if len(nm := _wavelengths(wavelengths, "wavelengths")) != len(opened):
            raise InputError(f"{opened.name} has {len(opened)} bands, but {len(nm)} wavelengths are given.")
        image = image.replace(wavelengths_nm=nm)
    if not (image.wavelengths_nm or image.colour):
        raise InputError(f"{opened.name} gives no wavelengths: state them, as in `wavelengths='450:900:10'`.")
    recorded = opened.scan.description.stage_options("physiology") if opened.scan else {}
    stated = {} if bandwidth_nm is None else {"bandwidth_nm": np.asarray(bandwidth_nm).tolist()}
    stage.options = Physiology.Options.parse({**recorded, **stated, "provisional": False}, "physiology")
    chain = Chain([stage], image, None)
    for frame in () if stage.shortfall else opened.frames():
        list(chain.push(frame))
        if progress:
            progress(frame.header.index + 1, image.frame_count, "Reading")
    products = {each.header.name: each for _, each in chain.finish() if isinstance(each, Product)}
    if stage.shortfall:
        raise InputError(f"{opened.name} gives no physiology: {stage.shortfall}.")
    return PhysiologyMaps(products)


@dataclass(frozen=True)
class BandProposal:
    """The few bands that give oxygen saturation best.

    Attributes:
        bands_nm: Their wavelengths, rising.
        plan: A plan that takes them, and maps physiology live.
        error: The mean absolute error of saturation on the model's own tissues, with 1 % noise.
        share: The share of those tissues that get a value.
    """

    bands_nm: list[float]
    plan: Plan
    error: float | None
    share: float


def propose_bands(
    count: int, among: Sequence[float] | str = "460:900:2", *, bandwidth_nm: Widths = None
) -> BandProposal:
    """Chooses the bands that leave oxygen saturation least uncertain, over all skin tones.

    Args:
        count: How many bands to choose, from 3 to 24.
        among: The wavelengths that the rig can take, as a list in nm or a range.
        bandwidth_nm: Their full width at half maximum, for all or for each.
    """
    nm = _wavelengths(among, "bands")
    stated = Physiology.Options.parse({"bandwidth_nm": np.asarray(bandwidth_nm).tolist()}, "physiology")
    if len(widths := band_widths(len(nm), stated.bandwidth_nm)) != len(nm):
        raise InputError(f"There are {len(nm)} bands to choose from, but {len(widths)} widths.")
    if not LEAST_BANDS <= count <= MOST_PROPOSED:
        raise InputError(f"From {LEAST_BANDS} to {MOST_PROPOSED} bands can be proposed, not {count}.")
    covered = [
        Band((at,), width) for at, width in zip(nm, widths, strict=True) if SHORTEST_NM <= at <= LONGEST_NM
    ]
    chosen = best_bands(covered, count) if covered else []
    if len(chosen) < count:
        raise InputError(
            f"There are not {count} bands from {SHORTEST_NM} to {LONGEST_NM} nm, 9 nm apart, to choose from."
        )
    bands_nm, own = [band.centres_nm[0] for band in chosen], [band.width_nm for band in chosen]
    options = {"physiology": {"bandwidth_nm": own[0] if len({*own}) == 1 else own}} if all(own) else {}
    fields = {"acquisitions": [Acquisition(bands=tuple(bands_nm))], "stage_options": options}
    return BandProposal(
        bands_nm, Plan.parse({**fields, "stages": ["physiology"]}, "plan"), *expected_error(chosen)
    )


def _wavelengths(given: Sequence[float] | str, source: str) -> tuple[float, ...]:
    return PlanChoice.parse({"bands": np.asarray(given).tolist()}, source).bands or ()
