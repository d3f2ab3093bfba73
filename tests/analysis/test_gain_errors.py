"""A bench's errors of gain must leave the map right, or unclassified."""

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.train import Example, train
from bandloom.protocols.models.model import Model
from bandloom.store.model import model_from_bytes, model_to_bytes
from tests.toy_cubes import WAVELENGTHS, ArrayCube

BANDS = np.arange(len(WAVELENGTHS))
# The classes differ faintly, and at the spectrum's end, where one band can undo the difference.
LESION = 0.06 * np.exp(-BANDS / 3)


def subject(seed, gains=1.0):
    rng, labels = np.random.default_rng(seed), np.tile(1 + (np.arange(60) % 30 >= 20), (48, 1))
    values = (0.3 * gains * np.ones(len(BANDS)))[:, None, None] * (1 - LESION[:, None, None] * (labels == 2))
    values *= rng.uniform(0.8, 1.2, labels.shape) * rng.normal(1, 0.005, values.shape)
    return ArrayCube(values.astype(np.float32)), labels


@pytest.fixture(scope="module")
def model():
    return train([Example(*subject(0), "a")])


@pytest.mark.parametrize(("band", "error"), [(0, 0), (0, 0.12), (0, -0.12), (1, 0.2), (2, 0.08)])
def test_one_band_that_is_off_leaves_the_map_right(model, band, error):
    cube, labels = subject(1, 1 + error * (band == BANDS))
    assert (classify(cube, model).labels == labels).mean() > 0.98


@pytest.mark.parametrize("method", ["tensor-svm", "mrmr-knn"])
def test_the_papers_methods_mend_errors_of_gain_or_give_no_class(method):
    model = train([Example(*subject(0), "a")], method=method)
    clean = classify(subject(1)[0], model).labels
    for error in (0.12, -0.12):
        assert (classify(subject(1, 1 + error * (BANDS == 0))[0], model).labels == clean).mean() > 0.95
    assert not classify(subject(1, 1 + 0.025 * (-1) ** BANDS)[0], model).labels.any()
    # As it was stored before it had this guard.
    arrays = {name: each for name, each in model.arrays.items() if name != "9.usual_variation"}
    older = model_from_bytes(model_to_bytes(Model(model.header, arrays)))
    assert (classify(subject(1)[0], older).labels == clean).all()
    assert (classify(subject(1, 1 + 0.12 * (BANDS == 0))[0], older).labels == clean).mean() < 0.9


def test_an_error_that_hides_the_lesion_gives_no_class(model):
    assert not classify(subject(1, 1 + LESION)[0], model).labels.any()
