"""What a release reads from the homes and models of a folder: `python values.py FOLDER`, with that release.

It uses documented commands and names alone, so that the same code asks every release.
"""

import io
import json
import sys
import tempfile
import zlib
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import tifffile
import typer

from bandloom.cli.main import build
from bandloom.store.labels import read_labels, read_regions
from bandloom.store.scan import StoredScan

# Calibrated values are compared at every third pixel, which keeps the archive small.
SAMPLED = np.s_[..., ::3, ::3]


def command(*arguments):
    words = [*map(str, arguments), "--json"]
    with redirect_stdout(io.StringIO()) as printed:
        typer.main.get_command(build(words)).main(words, standalone_mode=False)
    return json.loads(printed.getvalue())


def written_by(*arguments, ending=".tif"):
    with tempfile.TemporaryDirectory() as folder:
        command(*arguments, path := Path(folder) / f"out{ending}")
        return tifffile.imread(path)


def scans_of(home):
    """By subject."""
    scans = map(StoredScan, sorted(home.glob("data/scans/*")))
    return {scan.description.subject: scan for scan in scans}


def raw(scan):
    """Every frame ever stored, also those that a retake has superseded."""
    frames = [scan.frame(number) for number in range(len(scan.journal.headers))]
    return {
        "complete": scan.complete,
        "checksums": [zlib.crc32(np.ascontiguousarray(frame.pixels)) for frame in frames],
        "headers": [frame.header.model_dump(mode="json") for frame in frames],
    }


def stored(home):
    """All that is read back as it was written."""
    found = {}
    for subject, scan in scans_of(home).items():
        found[subject] = raw(scan)
        for image in scan.description.images:
            found[subject][image.name] = {
                "shape": image.shape,
                "wavelengths_nm": image.wavelengths_nm,
                "pixel_size_um": image.pixel_size_um,
                **{
                    kind: raw(StoredScan(scan.reference_path(image.name, kind)))
                    for kind in scan.reference_kinds(image.name)
                },
            }
        if (scan.path / "_results/map.tif").exists():
            found[subject]["map"] = zlib.crc32(written_by("convert", scan.path, "--map"))
        for path in home.glob(f"data/labels/{scan.description.id}/*.geojson"):
            shape = scan.description.image().shape[1:]
            labels = read_labels(path, shape)
            found[subject]["labels"] = [list(labels.names.items()), zlib.crc32(labels.values)]
            found[subject]["regions"] = [
                [each.name, each.class_name, each.normal, int(each.inside.sum())]
                for each in read_regions(path, shape)
            ]
    for path in home.glob("references/*/*"):
        found[path.name] = raw(StoredScan(path))
    return json.loads(json.dumps(found))


def calibrated(home):
    found = {}
    for subject, scan in scans_of(home).items():
        names = [image.name for image in scan.description.images]
        for name in names + ["joined"] * bool(scan.description.plan.join) if scan.complete else ():
            options = "--reflectance", "--acquisition", name
            found[f"{subject} {name}"] = written_by("convert", scan.path, *options, ending=".ome.tif")[
                SAMPLED
            ]
    return found


def applied(model):
    """Its map of the stored scan or, from a region model, each region's probabilities."""
    by_region = model.stem.startswith("roi-")
    scan = scans_of(model.parents[1] / ("widefield" if by_region else "lctf"))["retaken"]
    if not by_region:
        return written_by("classify", scan.path, "--model", model, "--out")
    verdicts = command("classify", scan.path, "--model", model)["verdicts"]
    return np.array([list(each["probabilities"].values()) for each in verdicts if each["probabilities"]])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for home in [path.parent for path in folder.glob("*/references")]:
        home.with_suffix(".json").write_text(json.dumps(stored(home)))
        np.savez(home.with_suffix(".npz"), **calibrated(home))
    for model in folder.glob("models/*.model"):
        np.save(model.with_suffix(".npy"), applied(model))
