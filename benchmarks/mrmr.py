"""mRMR, 50 of the 904 features of simulated spectra, beside mrmr-selection at its fastest."""

import time

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bandloom.analysis.estimators.mrmr import Mrmr
from bandloom.analysis.estimators.spectra import SpectralFeatures
from bandloom.pipeline.runner import registered_frames
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import HEALTHY, TUMOUR, make_phantom
from benchmarks.rows import Row

CHOSEN = 50
PIXELS_PER_CLASS = 250
TRAINING, TESTING = range(50, 58), range(58, 62)


def measure() -> list[Row]:
    import pandas as pd
    from mrmr import mrmr_classif

    (features, labels), (unseen, truth) = _pixels(TRAINING), _pixels(TESTING)
    table, column = pd.DataFrame(features), pd.Series(labels)
    Mrmr(2).fit(features[::50], labels[::50])
    contenders = [
        lambda: Mrmr(CHOSEN).fit(features, labels).ranking_,
        *(
            lambda jobs=jobs: mrmr_classif(table, column, CHOSEN, n_jobs=jobs, show_progress=False)
            for jobs in (1, -1)
        ),
    ]
    results = []
    for contender in contenders:
        start = time.perf_counter()
        chosen = contender()
        seconds = time.perf_counter() - start
        judge = make_pipeline(StandardScaler(), KNeighborsClassifier(7)).fit(features[:, chosen], labels)
        results.append((seconds, judge.score(unseen[:, chosen], truth)))
    (ours, accuracy), (peer, peer_accuracy) = results[0], min(results[1:])
    note = (
        f"mrmr-selection; k-NN on unseen subjects scores {accuracy:.3f} on ours, {peer_accuracy:.3f} on its"
    )
    if accuracy < peer_accuracy - 0.02:
        raise RuntimeError(f"Our features are worse than those of {note}.")
    return [Row("mrmr", ours, peer, "s", 20, note)]


def _pixels(subjects: range) -> tuple[np.ndarray, np.ndarray]:
    spectra, labels, rng = [], [], np.random.default_rng(0)
    for subject in subjects:
        scene = make_phantom(subject, (98, 130))
        cube = SimulatedCube(scene, np.arange(450, 901, 2), subject, moving=False)
        values = np.stack([frame.pixels for frame in registered_frames(cube)], axis=-1)
        for label in (HEALTHY, TUMOUR):
            own = values[(scene.labels == label) & np.isfinite(values).all(axis=-1)]
            spectra.append(rng.permutation(own)[:PIXELS_PER_CLASS])
            labels += [label] * len(spectra[-1])
    return SpectralFeatures().fit_transform(np.vstack(spectra)), np.array(labels)
