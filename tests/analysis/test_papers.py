"""The papers' pixel methods, from labelled cubes to a stored model's live maps."""

import pickle  # noqa: TID251

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.metrics import score
from bandloom.analysis.studies.plots import save_selection
from bandloom.analysis.train import Example, extract, fit, train
from bandloom.analysis.truth import gfp_truth
from bandloom.pipeline.classification import accumulators
from bandloom.pipeline.runner import default_chain
from bandloom.pipeline.stage import run_stages
from bandloom.protocols.errors import InputError
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom
from bandloom.store.model import model_from_bytes, model_to_bytes
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy, toy_example, toy_model


@pytest.mark.parametrize("method", ["tensor-svm", "spectrum-svm", "spectrum-knn", "pca-knn", "mrmr-knn"])
def test_a_stored_model_maps_a_new_subject_as_its_bands_arrive(method):
    model = model_from_bytes(model_to_bytes(toy_model(method)))
    assert model.header.checkpoints[-1].recipe.dropped_nm == (() if method == "mrmr-knn" else (510,))
    values, labels = toy(10)
    values[:, 5:15, 5:15] = np.nan
    *provisional, final = (
        out for topic, out in run_stages(default_chain(model), ArrayCube(values)) if topic == "map"
    )
    assert len(provisional) == 9
    assert not final.labels[7:13, 7:13].any()
    assert (final.labels == labels)[18:].mean() == pytest.approx(model.header.accuracy, abs=0.03)
    assert model.header.accuracy > 0.93


def test_three_classes_and_a_lost_frame_under_the_contour():
    model = train([toy_example(0, classes=(1, 2, 3))], method="tensor-svm")
    values, labels = toy(1, classes=(1, 2, 3))
    values[9] = 0
    assert (classify(ArrayCube(values), model).labels == labels).mean() > 0.95


def test_a_model_too_wide_for_memory_takes_fewer_pixels(monkeypatch):
    values, labels = toy(10, shape=(47, 61))
    monkeypatch.setattr(accumulators, "MAX_PLANE_VALUES", 30_000)
    final = classify(ArrayCube(values), toy_model("pca-knn"))
    np.testing.assert_array_equal(final.labels[1::2, 1::2], final.labels[:-1:2, :-1:2])
    assert (final.labels == labels).mean() > 0.95


def test_steps_along_the_spectrum_refuse_another_order():
    with pytest.raises(InputError, match="another order"):
        classify(ArrayCube(toy(10)[0][::-1], WAVELENGTHS[::-1]), toy_model("tensor-svm"))


def test_glare_that_did_not_clip_is_found_by_its_roughness(tmp_path):
    values, _ = toy(10)
    values[::2, 10:14, 3:9] *= 1.05
    assert classify(ArrayCube(values), toy_model()).labels[10:14, 3:9].all()
    assert (classify(ArrayCube(values), toy_model("mrmr-knn")).labels[10:14, 3:9] == 0).mean() > 0.6

    notes = toy_model("mrmr-knn").notes
    assert notes["redundancy"].shape == (80, 80) and notes["ranking"][0] == notes["relevance"].argmax()
    np.testing.assert_allclose(notes["rank_frequency"].sum(axis=1), np.ones(20), atol=1e-6)
    save_selection(toy_model("mrmr-knn"), tmp_path / "plots.png")
    assert (tmp_path / "plots.png").read_bytes().startswith(b"\x89PNG")


def test_samples_travel_and_need_not_share_their_order_level_or_classes():
    values, labels = toy(1)
    other = Example(ArrayCube(values[::-1] * 1.1, WAVELENGTHS[::-1]), labels * (labels == 7), "b")
    samples = [extract(each) for each in (toy_example(0), other, toy_example(2))]
    model = fit(pickle.loads(pickle.dumps(samples)), method="linear")  # noqa: S301
    assert model.header.accuracy > 0.99
    np.testing.assert_equal(fit(samples, method="linear").arrays, model.arrays)


def test_gfp_gives_the_truth_and_autofluorescence_alone_gives_none():
    scene = make_phantom(3, (98, 130))
    cube = SimulatedCube(scene, range(500, 701, 10), 3, mode="fluorescence")
    scores = score(gfp_truth(cube), scene.labels, 2)
    assert scores.dice > 0.97 and scores.unclassified < 0.1

    rng, nm = np.random.default_rng(0), np.array(WAVELENGTHS)[:, None, None]
    glow = np.exp(-(((nm - 525) / 60) ** 2)) * rng.uniform(0.5, 2, (40, 40)) + rng.normal(
        0, 0.02, (20, 40, 40)
    )
    with pytest.raises(InputError, match="No GFP"):
        gfp_truth(ArrayCube(glow))
    with pytest.raises(InputError, match="reflectance image"):
        gfp_truth(SimulatedCube(scene, range(500, 701, 10)))
