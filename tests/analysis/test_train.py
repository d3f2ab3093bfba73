from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from bandloom.analysis.apply import classify
from bandloom.analysis.train import Example, train
from bandloom.protocols.errors import InputError
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy, toy_example, toy_model


def test_three_classes_from_strokes_on_one_cube():
    classes = (1, 2, 300)
    example = toy_example(0, classes=classes)
    strokes = np.where(np.arange(48)[:, None] % 8 == 3, example.labels, 0)
    steps = []
    model = train(
        [replace(example, labels=strokes, class_names={2: "fat"})], progress=lambda *step: steps.append(step)
    )
    assert model.header.validation == "blocks"
    assert model.header.class_names == ("class 1", "fat", "class 300")
    other = toy_example(1, classes=classes)
    assert (classify(other.cube, model).labels == other.labels).mean() > 0.98
    assert [done for done, *_ in steps] == sorted(done for done, *_ in steps)
    assert steps[-1][0] == steps[-1][1]


@pytest.mark.parametrize("bands", [1, 2])
def test_very_few_bands_of_unknown_wavelengths(bands):
    labels = toy(0)[1]
    cube = ArrayCube(np.random.default_rng(0).normal(labels - 5, 0.3, (bands, *labels.shape)), None)
    model = train([Example(cube, labels, "a")])
    assert model.header.preprocessing.transform == "linear"
    assert (classify(cube, model).labels == labels).mean() > 0.98


def test_labels_that_mean_nothing_get_chance_accuracy_and_even_odds():
    """Each subject has repeats and its own smooth spectra: easy to memorise, and nothing to learn."""
    examples = []
    for subject in range(6):
        rng = np.random.default_rng(subject)
        values = np.exp(gaussian_filter(rng.normal(size=(20, 44, 84)), (0, 2, 2)))
        labels = 1 + (gaussian_filter(rng.normal(size=(44, 84)), 2) > 0)
        examples += [Example(ArrayCube(values), labels, str(subject))] * 2
    model = train(examples[:-2])
    assert model.header.subjects == 5
    assert all(0.4 < checkpoint.accuracy < 0.56 for checkpoint in model.header.checkpoints)
    assert np.nanmean(np.abs(classify(examples[-1].cube, model).probabilities - 0.5)) < 0.05


def test_no_accuracy_is_stated_for_a_class_that_cannot_be_held_out():
    first, second = toy_example(0), toy_example(1)
    model = train([first, replace(second, labels=second.labels * (second.labels == 3))], method="linear")
    assert model.header.accuracy is None


def test_training_repeats_exactly():
    again = train([toy_example(seed) for seed in range(3)], method="linear")
    np.testing.assert_equal(again.arrays, toy_model("linear").arrays)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda v, y: (v, np.ones_like(y)), "only class 1"),
        (lambda v, y: (v, y * 0), "mark no pixel"),
        (lambda v, y: (v, y.T), "60 x 48.*48 rows"),
        (lambda v, y: (v, y * 0.5), "integers"),
        (lambda v, y: (v, y + np.arange(60)), "different values"),
        (lambda v, y: (np.where(y == 7, np.nan, v), y), "Label 7.*0 usable"),
        (lambda v, y: (v * 0, y), "blank"),
    ],
)
def test_bad_examples_are_refused_with_their_cause(change, message):
    values, labels = change(*toy(0))
    with pytest.raises(InputError, match=message):
        train([Example(ArrayCube(values), labels, "a")])


def test_cubes_with_other_wavelengths_and_unknown_methods_are_refused():
    values, labels = toy(1)
    other = Example(ArrayCube(values, tuple(nm + 5 for nm in WAVELENGTHS), "other"), labels, "b")
    with pytest.raises(InputError, match=r"toy 0 has 20 bands from 500.*other has 20 bands from 505"):
        train([toy_example(0), other])
    with pytest.raises(InputError, match="no method 'magic'"):
        train([other], method="magic")


def test_an_unfinished_cube_gives_neither_model_nor_map():
    example = toy_example(0)
    example.cube.values = example.cube.values[:12]
    with pytest.raises(InputError, match="12 of the 20"):
        train([example])
    with pytest.raises(InputError, match="12 of the 20"):
        classify(example.cube, toy_model())
