"""Models on push-broom images."""

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.train import Example, train
from bandloom.pipeline.classification import accumulators
from bandloom.pipeline.classify import Classify
from tests.toy_cubes import ArrayCube, toy, toy_model


def maps(model, values, unusable=(), stop=None):
    stage, cube = Classify(model), ArrayCube(values, sweep="lines")
    stage.start(cube.image, None)
    provisional = [each for frame in list(cube.frames(unusable))[:stop] for each in stage.push(frame)]
    return provisional, next(stage.finish(), None) or stage.shortfall


@pytest.mark.parametrize("plane_values", [10**8, 10_000])
@pytest.mark.parametrize("method", [None, "tensor-svm", "mrmr-knn"])
def test_lines_give_the_map_that_bands_do(method, plane_values, monkeypatch):
    monkeypatch.setattr(accumulators, "MAX_PLANE_VALUES", plane_values)
    values, _ = toy(10, shape=(53, 47))
    _, final = maps(toy_model(method), values)
    whole = classify(ArrayCube(values), toy_model(method))
    np.testing.assert_array_equal(final.labels, whole.labels)
    np.testing.assert_allclose(final.probabilities, whole.probabilities, atol=1e-4)


def test_train_on_lines_then_watch_the_map_grow():
    examples = [
        Example(ArrayCube(v, sweep="lines"), y, str(n)) for n, (v, y) in enumerate(map(toy, range(2)))
    ]
    values, labels = toy(10, shape=(230, 200))
    provisional, final = maps(train(examples), values)
    assert (final.labels == labels).mean() > 0.99
    assert all(each.header.provisional and each.header.reduction == 2 for each in provisional)
    assert [each.labels.any(axis=1).sum() for each in provisional] == [23 * n // 2 for n in range(1, 10)]
    assert (provisional[4].labels == labels[1::2, 1::2])[:57].mean() > 0.99


def test_a_lost_line_is_unclassified_and_an_unfinished_image_has_no_final_map():
    values, labels = toy(10)
    _, final = maps(toy_model(), values, unusable=(20,))
    assert not final.labels[20].any()
    assert (np.delete(final.labels == labels, 20, axis=0)).mean() > 0.98
    assert "30 of its 48 lines" in maps(toy_model(), values, stop=30)[1]
