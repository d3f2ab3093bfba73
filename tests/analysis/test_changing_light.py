"""A change of light leaves the map as it was, or the verdict says that it has not."""

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.train import Example, extract, fit
from bandloom.pipeline.runner import registered_frames
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import HEALTHY, TUMOUR, make_phantom
from tests.toy_cubes import ArrayCube

NM, SHAPE = np.arange(450.0, 901, 10), (78, 104)
BAND, (Y, X) = np.arange(len(NM))[:, None, None], np.indices(SHAPE)
RUN = (BAND >= 13) & (BAND < 25)


def hand(x):
    return np.exp(-((((X - x) / 22) ** 2 + ((Y - 39) / 30) ** 2) ** 2))


def subject(number):
    skin = make_phantom(number, SHAPE)
    frames = registered_frames(SimulatedCube(skin, NM, number, moving=False))
    return np.stack([frame.pixels.copy() for frame in frames]), skin.labels


def cube(values):
    return ArrayCube(values.astype(np.float32), tuple(NM))


@pytest.fixture(scope="module")
def samples():
    return [
        extract(Example(cube(values), labels, str(n)))
        for n, (values, labels) in enumerate(map(subject, (1, 2, 3)))
    ]


@pytest.fixture(scope="module")
def model(samples):
    return fit(samples, method="linear")


@pytest.fixture(scope="module")
def unseen(model):
    values, labels = subject(12)
    clean = classify(cube(values), model)
    assert (clean.quality.verdict, clean.quality.corrections) == ("good", ())
    assert min((clean.labels == each)[labels == each].mean() for each in (HEALTHY, TUMOUR)) > 0.93
    return values, clean.labels


@pytest.mark.parametrize(
    ("light", "where"),
    [
        (1 + 0.12 * (BAND >= 36), "the whole view"),
        (1 - 0.12 * (BAND >= 15), "the whole view"),
        (0.5, "the whole view"),
        (1 - 0.15 * np.clip((BAND - 20) / 15, 0, 1), "the whole view"),
        (1 - 0.1 * hand(27) * RUN, "part of the view"),
        (1 - 0.15 * hand(5 * BAND - 50), "part of the view"),
        (0.6 * (1 - 0.2 * hand(52) * RUN), "part of the view"),
    ],
    ids=["step up", "step down", "half", "drift", "shadow", "passing shadow", "shadow in dim light"],
)
def test_a_change_of_light_is_corrected_and_named(model, unseen, light, where):
    values, clean = unseen
    found = classify(cube(values * light), model)
    assert found.quality.verdict == "good" and where in found.quality.corrections[-1]
    assert min((found.labels == each)[clean == each].mean() for each in (HEALTHY, TUMOUR)) > 0.97


def test_light_that_flickers_in_part_of_the_view_leaves_it_unclassified(model, unseen):
    values, clean = unseen
    flicker = np.random.default_rng(0).normal(0, 0.04, BAND.shape)
    found = classify(cube(values * (1 + flicker * (X < 30))), model)
    assert found.quality.verdict == "doubtful" and "out of the light" in found.quality.problems[0]
    assert not found.labels[:, :26].any()
    assert (found.labels == clean)[:, 40:].mean() > 0.97


@pytest.mark.parametrize("share", [0.45, 0.6, 0.8, 1.0, -0.6])
def test_a_shift_towards_another_class_never_turns_the_map_under_good(model, unseen, share):
    values, clean = unseen
    healthy, tumour = (np.nanmedian(np.log(values[:, clean == each]), axis=1) for each in (HEALTHY, TUMOUR))
    found = classify(cube(values * np.exp(share * (tumour - healthy))[:, None, None]), model)
    turned = max((found.labels == 3 - each)[clean == each].mean() for each in (HEALTHY, TUMOUR))
    assert turned < 0.05 or (found.quality.verdict != "good" and "new white" in found.quality.problems[0])


def test_a_map_that_is_largely_unclassified_is_not_good(model, unseen):
    drape = np.where(BAND < 10, 0.6, 0.03)
    quality = classify(cube(np.where(X < 30, drape, unseen[0])), model).quality
    assert quality.verdict == "doubtful"
    assert "unlike the model's training" in quality.problems[0] and "could not be" in quality.problems[1]
