"""A verdict from a fraction of the bands, against our own full scan."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import binary_erosion
from tensorly.datasets import load_indian_pines

from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.train import Example, extract, fit, train
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.plan import Acquisition
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import TUMOUR, make_phantom
from bandloom.store.cubes import open_cube
from bandloom.store.model import save_model
from benchmarks.rows import Row
from benchmarks.scans.timing import BANDS, running, timed_scan

SUBJECTS = (40, 41, 42)
BUDGET = 10
TOLERANCE = 0.02
FULL = Acquisition(bands=BANDS)


def _scan(simulated: SimulatedRig, acquisition: Acquisition, model: Path) -> tuple[float, float, int]:
    """Seconds from the request to the results, the map's Dice, and the bands that it used."""
    job, _, seconds = timed_scan(simulated, acquisition, model=model)
    class_map, truth = simulated.client.map(job), simulated.bench.truth()
    dice = score(class_map, truth.labels, TUMOUR, ignore=truth.glare).dice
    return seconds, dice or 0.0, class_map.header.bands_used


def phantom(subjects: tuple[int, ...] = SUBJECTS, **config: Any) -> list[Row]:
    scenes = [make_phantom(subject, (260, 348)) for subject in range(5)]
    samples = [
        extract(Example(SimulatedCube(each, BANDS, n), each.labels, str(n))) for n, each in enumerate(scenes)
    ]
    short = fit(samples, bands_budget=BUDGET)
    ways = {
        "full": (FULL, fit(samples)),
        "adaptive": (Acquisition(adaptive=True), fit(samples, adaptive=True)),
        "adaptive-budget": (Acquisition(bands=short.header.wavelengths_nm), short),
    }
    found: dict[str, list[tuple[float, float, int]]] = {name: [] for name in ways}
    with running(FULL, **config) as simulated:
        for name, (acquisition, model) in ways.items():
            save_model(model, path := simulated.daemon.home.root / name)
            for subject in subjects:
                simulated.bench.set_subject(subject)
                found[name].append(_scan(simulated, acquisition, path))
    full_seconds, full_dice, _ = np.transpose(found.pop("full"))
    rows = []
    for name, scans in found.items():
        seconds, dice, bands = np.transpose(scans)
        if dice.mean() < full_dice.mean() - TOLERANCE:
            raise RuntimeError(f"{name}: Dice is {dice.round(3)}, and the full scans' {full_dice.round(3)}.")
        note = (
            f"{', '.join(f'{count:g}' for count in bands)} of {len(BANDS)} bands; "
            f"Dice {dice.mean():.3f} against the full scans' {full_dice.mean():.3f}, "
            f"and {(dice - full_dice).min():+.3f} at worst"
        )
        rows.append(Row(name, seconds.mean(), full_seconds.mean(), "s", 8, note))
    return rows


def indian_pines(folder: Path) -> Row:
    data = load_indian_pines()
    values, crops = np.moveaxis(data.tensor * 0.9 / data.tensor.max(), 2, 0), np.asarray(data.ticks[0])
    labels = np.select([np.isin(crops, [2, 3, 4]), np.isin(crops, [10, 11, 12]), crops > 0], [1, 2, 3])
    np.save(folder / "pines.npy", values.astype(np.float32))
    cube = open_cube(folder / "pines.npy", wavelengths=list(map(float, data.ticks[1])), axes="byx")
    quarter = len(values) // 4
    accuracies = []
    for side in (20, 26, 34):
        board = (np.indices(labels.shape) // side).sum(axis=0) % 2 == 0
        scored = binary_erosion(~board, np.ones((5, 5)), border_value=1) & (labels > 0)
        models = [train([Example(cube, labels * board, "a")], bands_budget=each) for each in (quarter, None)]
        accuracies.append([(classify(cube, model).labels == labels)[scored].mean() for model in models])
    few, every = np.mean(accuracies, axis=0)
    note = f"accuracy {few:.3f} against {every:.3f} with all bands"
    if few < every - TOLERANCE:
        raise RuntimeError(f"Indian Pines: {note}.")
    return Row("adaptive-pines", quarter, len(values), "bands", 4, note)


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [*phantom(), indian_pines(Path(folder))]
