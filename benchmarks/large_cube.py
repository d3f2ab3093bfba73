"""A cube of ten times the usual size, through the commands: memory, growth of time, and `info`.

The usual cube is 226 bands of 1392 x 1040 words, 0.65 GB; the large one has ten times the pixels. It needs
20 GB free in the temporary folder. BANDLOOM_LARGE_CUBE_SHARE=0.1 tries the drill at a tenth of both sizes.
"""

import math
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.commands import run
from benchmarks.rows import Row
from tests.support.tiles import BANDS, TILE, repeating_scene, tiled

ROWS, COLUMNS = 1040, 1392
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}
ENDINGS = {"bsq": "mat", "bil": "ome.tif", "bip": "zarr"}
LIMIT_MB = 1000
# Ten times the data may take this many times as long: a cube that outgrows the caches costs a little more.
MOST_GROWTH = 15


def measure() -> list[Row]:
    share = float(os.environ.get("BANDLOOM_LARGE_CUBE_SHARE", "1"))
    tile, labels = repeating_scene()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, small = folder / "model", _write(folder / "tile", tile, (TILE, TILE), "bsq")
        tifffile.imwrite(folder / "labels.tif", labels)
        run("train", small, "--labels", folder / "labels.tif", "--out", model)
        run("classify", small, "--model", model, "--out", folder / "warm.tif")
        for interleave in AXES:
            (usual, _), (large, wrong) = (
                _drill(folder / "work", tile, labels, share * size, interleave, model) for size in (1, 10)
            )
            rows.append(Row(f"classify, {interleave}: wrong pixels", wrong, 5, "%", 1, "0.01 at the least"))
            for job, (seconds, megabytes) in large.items():
                label, size = f"{job}, {interleave}", f"{6.5 * share:.2g} GB in {seconds:.1f} s"
                if job == "info":
                    rows.append(Row(label, seconds, 1, "s", 1, size))
                else:
                    rows.append(Row(f"{label}: memory", megabytes, LIMIT_MB, "MB", 1, size))
                    rows.append(Row(f"{label}: growth", seconds / usual[job][0], MOST_GROWTH, "x", 1, size))
    return rows


def _drill(
    folder: Path, tile: np.ndarray, labels: np.ndarray, size: float, interleave: str, model: Path
) -> tuple[dict[str, tuple[float, float]], float]:
    """Each command's seconds and megabytes, and the percentage of the map that is wrong."""
    folder.mkdir()
    shape = round(ROWS * math.sqrt(size)), round(COLUMNS * math.sqrt(size))
    cube = _write(folder / "cube", tile, shape, interleave)
    figures = {
        "info": run("info", cube, "--pixel", "5,7"),
        "classify": run("classify", cube, "--model", model, "--out", folder / "map.tif"),
        f"convert to .{ENDINGS[interleave]}": run("convert", cube, folder / f"out.{ENDINGS[interleave]}"),
    }
    wrong = (tifffile.imread(folder / "map.tif") != tiled(labels, shape)).mean()
    shutil.rmtree(folder)
    return figures, max(0.01, 100 * float(wrong))


def _write(stem: Path, tile: np.ndarray, shape: tuple[int, int], interleave: str) -> Path:
    rows, columns = shape
    with stem.with_suffix(".img").open("wb") as file:
        if interleave == "bsq":
            file.writelines(tiled(band, shape).tobytes() for band in tile)
        else:
            strip = np.ascontiguousarray(tile[:, :, np.arange(columns) % TILE].transpose(AXES[interleave]))
            file.writelines(strip[: rows - row].data for row in range(0, rows, TILE))
    wavelengths = ", ".join(str(450 + 2 * band) for band in range(BANDS))
    stem.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {columns}\nlines = {rows}\nbands = {BANDS}\ndata type = 12\nbyte order = 0\n"
        f"interleave = {interleave}\nwavelength units = nm\nwavelength = {{{wavelengths}}}\n"
    )
    return stem.with_suffix(".hdr")
