"""From the last registered band to the final map, at full size, for an RBF SVM and an active contour.

The peer gets the same features for nothing, and an SVM fitted on the same pixels with the same settings.
"""

import time

import numpy as np
from sklearn.metrics import f1_score

from bandloom.analysis.estimators.svm import TunedSvm
from bandloom.analysis.train import train
from bandloom.analysis.training.examples import Example
from bandloom.pipeline.classification.classifiers import Classifier
from bandloom.pipeline.classify import Classify
from bandloom.pipeline.runner import registered_frames
from bandloom.protocols.frames import Frame
from bandloom.protocols.models.model import Model
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import TUMOUR, make_phantom
from benchmarks.rows import Row

# What follows the last band does not depend on how many came before it.
BANDS = np.arange(450, 901, 10)
TARGETS = {1: 30, 3: 30, 16: 2}
TRAINING_PIXELS, PEER_PIXELS = 1500, 60_000
CONTOUR_PX = 9.3
# scikit-image's own limit is 500 iterations; from the SVM's labels, these few are enough to remove speckle.
PEER_ITERATIONS = 10


def measure() -> list[Row]:
    from skimage.segmentation import chan_vese

    try:
        from sklearnex.svm import SVC
    except ImportError:
        from sklearn.svm import SVC

    scenes = [make_phantom(subject, (130, 174)) for subject in range(3)]
    examples = [Example(SimulatedCube(each, BANDS, n), each.labels, str(n)) for n, each in enumerate(scenes)]
    base = train(examples, method="tensor-svm")
    cube = SimulatedCube(make_phantom(42), BANDS, 42)
    frames = list(registered_frames(cube))
    spectra = np.stack([frame.pixels.ravel() for frame in frames], axis=1)
    known = np.flatnonzero(np.isfinite(spectra).all(axis=1))
    spectra = np.nan_to_num(spectra / spectra.sum(axis=1, keepdims=True))
    before, own, after = spectra[:, :-2], spectra[:, 1:-1], spectra[:, 2:]
    spectra[:, 1:-1] = np.clip(own, np.minimum(before, after), np.maximum(before, after))
    rng, truth = np.random.default_rng(0), cube.scene.labels.ravel()
    taught = np.concatenate([rng.choice(known[truth[known] == c], TRAINING_PIXELS // 2) for c in (1, 2)])
    results = []
    for count, target in TARGETS.items():
        model, features, svm = _with_features(base, count, spectra, taught, truth[taught])
        ours, labels = _finish(model, cube, frames)
        peer = SVC(class_weight="balanced", **svm.best_params_).fit(features[taught], truth[taught])
        sample = rng.choice(known, PEER_PIXELS, replace=False)
        peer.decision_function(features[sample[:1000]])
        start = time.perf_counter()
        exact = peer.decision_function(features[sample]) > 0
        seconds = (time.perf_counter() - start) * len(features) / len(sample)

        classifier = Classifier("svm", svm.arrays_)
        classifier.prepare(len(features))
        margins = np.diff(classifier.scores(np.ascontiguousarray(features.T)), axis=0)[0]
        agreement = np.mean((margins[sample] > 0) == exact)
        if agreement < 0.999:
            raise RuntimeError(f"With {count} features only {agreement:.2%} of labels agree.")
        probability = 1 / (1 + np.exp(-2 * margins.reshape(cube.scene.shape)))
        start = time.perf_counter()
        inside = chan_vese(probability, max_num_iter=PEER_ITERATIONS, init_level_set=probability - 0.5)
        seconds += time.perf_counter() - start
        dice, their_dice = (
            f1_score(truth[known] == TUMOUR, each.ravel()[known]) for each in (labels == TUMOUR, inside)
        )
        if dice < their_dice - 0.01:
            raise RuntimeError(f"With {count} features our map's Dice is {dice:.3f}, not {their_dice:.3f}.")
        note = (
            f"{SVC.__module__.split('.')[0]} ({len(peer.support_)} vectors; extrapolated from {PEER_PIXELS} "
            f"pixels), then {PEER_ITERATIONS} steps of scikit-image's Chan-Vese; "
            f"{agreement:.2%} of labels agree; Dice {dice:.3f} against {their_dice:.3f}"
        )
        results.append(Row(f"last-band-to-map-{count}", 1000 * ours, 1000 * seconds, "ms", target, note))
    return results


def _with_features(
    base: Model, count: int, spectra: np.ndarray, taught: np.ndarray, labels: np.ndarray
) -> tuple[Model, np.ndarray, TunedSvm]:
    """The model with principal components after its one feature, up to `count`, and an SVM to match."""
    last = len(base.header.checkpoints) - 1
    axes = np.linalg.svd(spectra[taught] - spectra[taught].mean(axis=0), full_matrices=False)[2]
    weights = np.vstack([base.arrays[f"{last}.band_weights"][:1], axes[: count - 1]])
    features = spectra @ weights.T
    means, scales = features[taught].mean(axis=0), features[taught].std(axis=0) * np.float32(count**0.5)
    features = (features - means) / scales
    svm = TunedSvm().fit(features[taught], labels)
    arrays = svm.arrays_ | {
        "band_weights": weights,
        "moment_weights": np.zeros((count, 2), np.float32),
        "patch_filters": np.pad(np.ones((1, 1, 1), np.float32), [(0, 0), (1, 1), (1, 1)]),
        "feature_means": means,
        "feature_scales": scales,
    }
    *early, final = base.header.checkpoints
    final = final.replace(features=count, recipe=final.recipe.replace(contour_px=CONTOUR_PX))
    header = base.header.replace(checkpoints=(*early, final))
    model = Model(header, base.arrays | {f"{last}.{name}": array for name, array in arrays.items()})
    model.check_arrays()
    return model, features, svm


def _finish(model: Model, cube: SimulatedCube, frames: list[Frame]) -> tuple[float, np.ndarray]:
    stage, laps, maps = Classify(model), [], []
    for _ in range(5):
        stage.start(cube.image, None)
        for frame in frames[:-1]:
            stage.push(frame)
        start = time.perf_counter()
        stage.push(frames[-1])
        # Until the map is given, which is when a host publishes it.
        for final in stage.finish():
            laps.append(time.perf_counter() - start)
            maps.append(final.labels)
    return float(np.median(laps)), maps[-1]
