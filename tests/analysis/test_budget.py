"""Picking bands, and the rule by which an adaptive scan stops."""

from dataclasses import replace

import numpy as np
import pytest

from bandloom.analysis.apply import classify
from bandloom.analysis.train import Example, extract, fit, train
from bandloom.analysis.training.budget import calibrate_stopping
from bandloom.analysis.validation.held_out import Predictions
from bandloom.pipeline.classification.accumulators import map_change
from bandloom.pipeline.classify import Classify
from bandloom.protocols.errors import InputError
from bandloom.protocols.frames import ClassMap
from bandloom.protocols.models.model_plans import narrowed
from bandloom.protocols.plan import Plan
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy, toy_example, toy_model


@pytest.fixture(scope="module")
def adaptive():
    return train([toy_example(seed) for seed in range(3)], method="linear", adaptive=True)


def final_maps(model, values, unusable=(), count=None):
    nm = model.header.wavelengths_nm
    cube = ArrayCube(values[[WAVELENGTHS.index(each) for each in nm]], nm)
    stage = Classify(model)
    stage.start(cube.image.replace(adaptive=True), None)
    outputs = [output for frame in list(cube.frames(unusable))[:count] for output in stage.push(frame)]
    return [
        each
        for each in (*outputs, *stage.finish())
        if isinstance(each, ClassMap) and not each.header.provisional
    ]


def test_a_slow_band_gives_way_to_a_quick_one_that_tells_nearly_as_much():
    samples = [extract(toy_example(seed)) for seed in range(3)]
    model = fit(samples, method="linear", bands_budget=2)
    values, labels = toy(9)
    assert (classify(ArrayCube(values), model).labels == labels).mean() > 0.97
    picked = model.header.wavelengths_nm
    costs_ms = np.where(np.isin(WAVELENGTHS, picked), 1000.0, 50.0)
    slow = fit([replace(each, costs_ms=costs_ms) for each in samples], method="linear", bands_budget=2)
    assert not set(picked) & set(slow.header.wavelengths_nm) and slow.header.accuracy > 0.9
    assert final_maps(model, values) and not final_maps(model, values, unusable=[1])


def test_picking_among_bands_that_tell_nothing_does_not_flatter():
    labels, examples = toy(0, shape=(24, 24))[1], []
    for seed in range(8):
        # In each subject and band the classes differ, by chance: some band will seem to agree in all eight.
        rng = np.random.default_rng(seed)
        values = 1 + 0.05 * rng.choice([-1, 1], (400, 1, 1)) * (labels - 5) / 2
        values = values * rng.normal(1, 0.01, values.shape)
        cube = ArrayCube(values.astype(np.float32), None, sweep="lines")
        examples.append(Example(cube, labels, str(seed)))
    assert train(examples, method="linear", bands_budget=1).header.accuracy < 0.8


def test_frames_after_the_decision_change_nothing(adaptive):
    values, labels = toy(9)
    (whole,) = final_maps(adaptive, values)
    (just,) = final_maps(adaptive, values, count=whole.header.bands_used)
    assert whole.header.bands_used < len(WAVELENGTHS) and (whole.labels == labels).mean() > 0.97
    np.testing.assert_array_equal(whole.probabilities, just.probabilities)
    assert not final_maps(adaptive, values, count=whole.header.bands_used - 1)


def test_an_unfamiliar_subject_or_a_lost_band_never_stops_a_scan(adaptive):
    values, _ = toy(9)
    assert [each.header.bands_used for each in final_maps(adaptive, values * 30)] == [len(WAVELENGTHS)]
    assert not final_maps(adaptive, values, unusable=[2], count=18)


def test_a_small_class_that_moves_is_a_large_change():
    before, after = np.ones((2, 1000), np.uint8)
    before[:20], after[10:30] = 2, 2
    assert (map_change(before, after), map_change(before, before)) == (0.5, 0)


def test_the_limit_stays_below_the_change_at_which_a_held_out_scan_lost_accuracy():
    target = np.arange(1000) % 2

    def wrong(*counts):
        calls = (np.where(np.arange(1000) < count, 1 - target, target) for count in counts)
        return {
            n: Predictions(target, np.ones(1000), target >= 0, np.eye(2)[:, own], np.full(1000, n))
            for n, own in enumerate(calls)
        }

    stops, provisional = toy_model("linear").header.checkpoints[:1], [wrong(10, 20, 60), wrong(0, 0, 0)]
    for at_stop, limit in (((0, 0, 0), 0.06), ((0, 0, 50), 0.02), ((50, 0, 0), None)):
        stopping = calibrate_stopping(stops, provisional, [wrong(*at_stop), wrong(0, 0, 0)])
        assert stopping.most_change == pytest.approx(limit)


def test_a_joined_plan_keeps_the_bands_that_its_join_rests_on():
    cameras = [{"name": "vis", "bands": "500:700:50"}, {"name": "nir", "bands": "650:900:50"}]
    plan = narrowed(Plan(acquisitions=cameras, join=("vis", "nir")), (550, 850))
    assert [each.bands for each in plan.acquisitions] == [(550, 650, 700), (650, 700, 850)]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"method": "tensor-svm", "bands_budget": 5}, "default or linear"),
        ({"method": "roi-lda", "adaptive": True}, "default or linear"),
        ({"bands_budget": 0}, "at least one band"),
        ({"adaptive": True, "bands_budget": 6}, "at the earliest"),
        ({"adaptive": True}, "held-out subjects"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, why):
    with pytest.raises(InputError, match=why):
        train([toy_example(0)], **options)
