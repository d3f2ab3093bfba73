"""What the default model must reach: on simulated subjects, and on a real cube under simulated optics."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_erosion
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tensorly.datasets import load_indian_pines

from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.reports.picture import save_overview
from bandloom.analysis.train import Example, train
from bandloom.pipeline.runner import default_chain
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.errors import InputError
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.simulators.scenes.replay import scene_from_cube
from tests.toy_cubes import ArrayCube, toy_example, toy_model

UNSEEN = range(100, 104)


def scan(subject):
    return SimulatedCube(make_phantom(subject, (260, 348)), range(450, 901, 10), seed=subject)


def examples():
    return [Example(cube, cube.scene.labels, str(n)) for n, cube in enumerate(map(scan, range(5)))]


def test_unseen_moving_phantom_subjects():
    model = train(examples())
    half, final, probabilities, truths = [], [], [], []
    for cube in map(scan, UNSEEN):
        maps = [output for topic, output in run_stages(default_chain(model), cube) if topic == "map"]
        assert maps[4].header.bands_used == 23
        for rates, class_map in ((half, maps[4]), (final, maps[-1])):
            scores = score(class_map, cube.scene.labels, 2, cube.scene.glare)
            rates.append((scores.sensitivity, scores.specificity))
        probabilities.append(maps[-1].probabilities[1][maps[-1].labels != 0])
        truths.append(cube.scene.labels[maps[-1].labels != 0] == 2)
    assert np.min(half) >= 0.90
    assert np.min(final) >= 0.95
    assert model.header.accuracy <= np.mean(final) + 0.01

    probability, truth = np.concatenate(probabilities), np.concatenate(truths)
    weight, bins = 0.5 / np.bincount(truth)[truth * 1], (probability * 10).astype(int)
    assert np.abs(np.bincount(bins, weight * (probability - truth))).sum() < 0.03


def test_tensor_svm_on_unseen_moving_phantom_subjects():
    model = train(examples(), method="tensor-svm")
    scores = [
        score(classify(cube, model), cube.scene.labels, 2, cube.scene.glare) for cube in map(scan, UNSEEN)
    ]
    assert np.mean([(each.sensitivity, each.specificity) for each in scores], axis=0).min() >= 0.95


@pytest.mark.parametrize("moving", [False, True])
def test_indian_pines_beside_the_svm_on_the_still_cube(moving):
    data = load_indian_pines()
    values, crops = np.moveaxis(data.tensor * 0.9 / data.tensor.max(), 2, 0), np.asarray(data.ticks[0])
    nm = np.array(data.ticks[1], float)
    labels = np.select([np.isin(crops, [2, 3, 4]), np.isin(crops, [10, 11, 12]), crops > 0], [1, 2, 3])
    first = second = ArrayCube(values, tuple(nm))
    if moving:
        scene, values = scene_from_cube(first), values[(nm >= 455) & (nm <= 945)]
        first, second = (SimulatedCube(scene, range(460, 941, 10), seed) for seed in (5, 6))
    spectra = np.moveaxis(values, 0, 2)
    ours, peer = [], []
    for side in (20, 26, 34):
        board = (np.indices(labels.shape) // side).sum(axis=0) % 2 == 0
        fitted = board & (labels > 0)
        scored = binary_erosion(~board, np.ones((5, 5)), border_value=1) & (labels > 0)
        ours.append(
            (classify(second, train([Example(first, labels * board, "a")])).labels != labels)[scored].mean()
        )
        svm = make_pipeline(StandardScaler(), SVC(C=10)).fit(spectra[fitted], labels[fitted])
        peer.append(1 - svm.score(spectra[scored], labels[scored]))
    assert np.mean(ours) < np.mean(peer) * (1 if moving else 0.5)
    assert np.mean(peer) < 0.17


def test_unclassified_pixels_are_errors_unless_ignored():
    truth = np.array([[2, 2, 2, 2, 1, 1, 1, 1, 0, 2]])
    labels = np.array([[2, 2, 1, 0, 1, 1, 1, 0, 2, 0]])
    scores = score(labels, truth, 2, ignore=np.arange(10)[None] == 9)
    assert (scores.sensitivity, scores.specificity, scores.precision) == (0.5, 0.75, 1)
    assert (scores.accuracy, scores.unclassified, scores.pixels) == (5 / 8, 0.25, 8)
    assert score(labels, truth, 5).sensitivity is None
    with pytest.raises(InputError, match="does not fit"):
        score(labels, truth.T, 2)


@pytest.mark.parametrize("with_truth", [True, False])
def test_the_overview_shows_the_map(tmp_path, with_truth):
    example = toy_example(9)
    class_map = classify(example.cube, toy_model())
    save_overview(
        example.cube, class_map, example.labels if with_truth else None, tmp_path / "a.png", title="$\\x$"
    )
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB"))
    assert ((pixels == (0x56, 0xB4, 0xE9)).all(axis=2).mean() > 0.03) == with_truth
    assert ((pixels[..., 0] > 240) & (pixels[..., 2] < 90)).mean() > 0.03


def test_a_model_of_one_subject_carries_over():
    """Blocks of this subject favour a curved boundary, which misses most of some other tumours."""
    own, *others = (
        SimulatedCube(make_phantom(n, (130, 174)), range(450, 901, 10), seed=n) for n in (7, *range(100, 106))
    )
    model = train([Example(own, own.scene.labels, "a")])
    scores = [score(classify(cube, model), cube.scene.labels, 2, cube.scene.glare) for cube in others]
    assert np.min([(each.sensitivity, each.specificity) for each in scores]) > 0.9
