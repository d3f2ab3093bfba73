"""`bandloom train` on twelve simulated subjects of 226 bands of 1392 x 1040, as stored scans.

It needs 9 GB free in the temporary folder. BANDLOOM_TRAIN_SHARE=0.1 tries it on a tenth of the pixels.
"""

import math
import os
import tempfile
from pathlib import Path
from unittest import mock

from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.commands import PlanChoice
from bandloom.simulators.bench import BenchConfig
from bandloom.store.model import load_model
from benchmarks.commands import run
from benchmarks.rows import Row

SUBJECTS, BANDS, SHAPE = 12, "450:900:2", (1040, 1392)
LIMIT_S, LIMIT_MB = 180, 4000


def measure() -> list[Row]:
    scale = math.sqrt(float(os.environ.get("BANDLOOM_TRAIN_SHARE", "1")))
    rows, columns = (round(size * scale) for size in SHAPE)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = scan_subjects(folder, SUBJECTS, BANDS, (rows, columns))
        seconds, megabytes = run("train", study, "--out", folder / "model")
        accuracy = load_model(folder / "model").header.accuracy
    note = f"{SUBJECTS} simulated subjects of {columns} x {rows}; stated accuracy {accuracy}"
    return [
        Row("train", seconds, LIMIT_S, "s", 1, note),
        Row("train: memory", megabytes, LIMIT_MB, "MB", 1, "all its processes together"),
    ]


def scan_subjects(folder: Path, count: int, bands: str, shape: tuple[int, int]) -> Path:
    """Gives the study's table."""
    config, plan = BenchConfig(shape=shape, time_scale=0), PlanChoice.parse({"bands": bands}, "train")
    with SimulatedRig(config, folder / "home", [plan]), mock.patch.dict(os.environ):
        os.environ.pop("BANDLOOM_ADDRESS", None)
        os.environ["BANDLOOM_HOME"] = str(folder / "home")
        for n in range(1, count + 1):
            files = "--out", folder / f"{n}.zarr", "--truth", folder / f"{n}.tif"
            run("scan", "--bands", bands, "--phantom", str(n), "--subject", f"mouse-{n}", *files)
    lines = (f"mouse-{n},{n}.zarr,{n}.tif\n" for n in range(1, count + 1))
    (folder / "study.csv").write_text("subject,scan,labels\n" + "".join(lines))
    return folder / "study.csv"
