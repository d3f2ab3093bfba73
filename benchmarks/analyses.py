"""The commands that work on stored scans, on a small study and a large one, start-up included."""

import tempfile
from pathlib import Path

from benchmarks.commands import run
from benchmarks.rows import Row
from benchmarks.train import scan_subjects

SUBJECTS = 5
SIZES = {"small": ("460:856:12", (150, 210)), "large": ("452:896:4", (750, 1000))}
METHODS = ("default", "tensor-svm", "mrmr-knn")


def _commands(folder: Path, study: Path) -> dict[str, tuple[str | Path, ...]]:
    """In an order in which each finds what it needs."""
    scan, table, tumour = folder / "1.zarr", folder / "spectra.csv", ("--positive", "tumour")
    commands: dict[str, tuple[str | Path, ...]] = {
        "info": ("info", scan, "--pixel", "100,100"),
        "convert": ("convert", scan, folder / "raw.hdr"),
        "convert --reflectance": ("convert", scan, folder / "calibrated.ome.tif", "--reflectance"),
        "register": ("register", scan),
        "register --method mi": ("register", scan, "--method", "mi"),
    }
    for method in METHODS:
        model, labels = folder / f"{method}.model", folder / f"{method}.tif"
        commands[f"train {method}"] = ("train", study, "--method", method, "--out", model)
        commands[f"classify {method}"] = ("classify", scan, "--model", model, "--out", labels)
    for method in ("ica", "nmf"):
        commands[f"unmix {method}"] = ("unmix", scan, "--method", method, "--out", folder / method)
    return commands | {
        "evaluate": ("evaluate", study, *tumour, "--out", folder / "report"),
        "region-spectra": ("region-spectra", study, "--out", table),
        "select-bands": ("select-bands", table, "--label", "class", "--group", "subject", *tumour),
    }


def measure() -> list[Row]:
    taken = []
    for bands, shape in SIZES.values():
        with tempfile.TemporaryDirectory() as name:
            commands = _commands(Path(name), scan_subjects(Path(name), SUBJECTS, bands, shape))
            taken.append({title: run(*arguments) for title, arguments in commands.items()})
    small, large = taken
    return [
        Row(name, seconds, small[name][0], "s", None, f"the small study; the large took {megabytes:.0f} MB")
        for name, (seconds, megabytes) in large.items()
    ]
