"""What `evaluate` reports where there is nothing to find, and on twelve simulated subjects."""

import numpy as np

from bandloom.analysis.methods import METHODS
from bandloom.analysis.studies import Entry, Study, evaluate
from bandloom.analysis.studies.evaluation import unit_of
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import TUMOUR, make_phantom

from ..tests.support.null_studies import KINDS, null_study
from .rows import Row

SEEDS = 10
# Subjects and folds. Where a whole subject has one label, few subjects leave the AUC largely to luck.
SIZES = {"noise": (6, 3), "shuffled regions": (6, 3), "shuffled subjects": (16, 4)}


def measure() -> list[Row]:
    return [*phantoms(), *(row for kind in KINDS for repeats in (1, 2) for row in chance(kind, repeats))]


def chance(kind: str, repeats: int) -> list[Row]:
    methods, (subjects, folds) = [name for name in METHODS if unit_of(name).name == "pixel"], SIZES[kind]
    runs = [
        evaluate(null_study(kind, seed, subjects, repeats), 2, methods, folds=folds, seed=seed)
        for seed in range(SEEDS)
    ]
    means = np.mean([[each.metrics.estimate("auc").value for each in run.results] for run in runs], axis=0)
    return [
        Row(
            f"{method}: {kind}, {repeats} a subject", abs(auc - 0.5), 0.1, "AUC from 0.5", 1, f"AUC {auc:.3f}"
        )
        for method, auc in zip(methods, means.tolist(), strict=True)
    ]


def phantoms() -> list[Row]:
    entries = []
    for subject in range(200, 212):
        cube = SimulatedCube(make_phantom(subject, (260, 348)), range(450, 901, 10), seed=subject)
        entries.append(Entry(str(subject), cube, cube.scene.labels * ~cube.scene.glare))
    rows = []
    for result in evaluate(Study(entries), TUMOUR, ["default", "tensor-svm"]).results:
        for name in ("sensitivity", "specificity"):
            (mean, low, high), worst = result.metrics.estimate(name), result.metrics.by_subject[name].min()
            note = f"simulated; {mean:.3f} ({low:.3f}-{high:.3f}), worst subject {worst:.3f}"
            rows.append(Row(f"{result.method}: 12 phantoms", 1 - mean, 0.05, f"1 - {name}", 1, note))
    return rows
