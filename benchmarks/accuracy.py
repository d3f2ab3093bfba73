"""Three models of each kind, each applied to 30 other moving phantom subjects."""

import numpy as np

from bandloom.analysis.metrics import score
from bandloom.analysis.train import Example, extract, fit
from bandloom.pipeline.runner import default_chain
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.frames import ClassMap
from bandloom.protocols.models.model import Model
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import TUMOUR, make_phantom
from benchmarks.rows import Row

BANDS, SHAPE = range(450, 901, 10), (260, 348)
TRAINING, UNSEEN = (range(7000, 7005), range(7005, 7010), range(7010, 7015)), range(7100, 7130)
KINDS = (("default", 5), ("default", 3), ("tensor-svm", 5))
GOALS = {"final": 0.95, "half the bands": 0.90}


def _scan(subject: int) -> SimulatedCube:
    return SimulatedCube(make_phantom(subject, SHAPE), BANDS, subject)


def _rates(cube: SimulatedCube, model: Model) -> list[tuple[float | None, float | None]]:
    """Sensitivity and specificity, in the order of `GOALS`."""
    maps = [output for _, output in run_stages(default_chain(model), cube) if isinstance(output, ClassMap)]
    half = [each for each in maps if each.header.bands_used <= len(BANDS) / 2][-1]
    scores = [score(each, cube.scene.labels, TUMOUR, cube.scene.glare) for each in (maps[-1], half)]
    return [(each.sensitivity, each.specificity) for each in scores]


def measure() -> list[Row]:
    groups = [
        [extract(Example(cube, cube.scene.labels, str(n)), cubes=5) for n, cube in enumerate(map(_scan, own))]
        for own in TRAINING
    ]
    models = [[fit(samples[:count], method=method) for samples in groups] for method, count in KINDS]
    found = np.array(
        [[[_rates(cube, model) for model in own] for own in models] for cube in map(_scan, UNSEEN)], float
    )
    rows = []
    for kind, (method, count) in enumerate(KINDS):
        for place, (name, goal) in enumerate(GOALS.items()):
            rates = found[:, kind, :, place].reshape(-1, 2)
            means, worst, reached = rates.mean(axis=0), rates.min(axis=0), (rates.min(axis=1) >= goal).sum()
            note = (
                f"sensitivity {means[0]:.3f} ({worst[0]:.3f}), specificity {means[1]:.3f} ({worst[1]:.3f}); "
                f"{reached} of {len(rates)} maps reach {goal}; simulated"
            )
            rows.append(
                Row(f"{method}, {count} subjects, {name}", 1 - means.min(), 1 - goal, "missed", 1, note)
            )
    return rows
