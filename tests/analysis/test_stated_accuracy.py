"""The accuracy that a model states: its interval, `evaluate`'s figure, and models that only guess."""

import numpy as np
import pytest
from scipy import stats

import bandloom as bl
from bandloom.analysis.regions.fitting import averaged
from bandloom.analysis.regions.unit import REGIONS
from bandloom.analysis.validation.accuracy import balanced_accuracy
from bandloom.pipeline.classify import Classify
from bandloom.pipeline.regions.inference import classify_region
from bandloom.pipeline.stage import run_stages
from bandloom.store.tables.study import Entry
from tests.analysis.regions.test_validation import samples
from tests.toy_cubes import ArrayCube, toy, toy_model


def test_one_verdict_a_subject_gives_about_the_binomial_interval():
    counts = np.eye(2)[np.arange(40) % 2]
    value, *interval = balanced_accuracy(counts * (np.arange(40) < 32)[:, None], counts)
    assert value == pytest.approx(0.8)
    assert interval == pytest.approx(list(stats.binomtest(32, 40).proportion_ci()), abs=0.015)
    assert balanced_accuracy(counts, counts).low == pytest.approx(0.025 ** (1 / 40))


@pytest.mark.parametrize("subjects", [3, 8, 30])
def test_the_interval_covers_the_truth_when_subjects_differ(subjects):
    rng, counts = np.random.default_rng(0), np.full((subjects, 2), 5000)
    found = (balanced_accuracy(rng.beta([6, 9], [4, 1], counts.shape), counts) for _ in range(300))
    assert 0.92 < np.mean([low < 0.75 < high for _, low, high in found]) < 0.995


def test_training_states_what_evaluate_finds_though_subjects_differ_in_size():
    entries = []
    for number, shape in enumerate([(96, 120), (24, 40), (24, 40), (24, 40)]):
        values, labels = toy(number, shape)
        labels[: 0 if number else 32] = 10 - labels[: 0 if number else 32]
        entries.append(Entry(str(number), ArrayCube(values), labels))
    stated = bl.train_study(bl.Study(entries), "linear").header.checkpoints[-1]
    found = bl.evaluate(bl.Study(entries), 7, "linear").summary()
    assert stated.accuracy == pytest.approx(found["balanced_accuracy"], abs=0.01)
    assert stated.accuracy == pytest.approx((3 + 2 / 3) / 4, abs=0.02)
    assert stated.interval == pytest.approx(found["intervals"]["balanced_accuracy"], abs=0.03)


def maps_of(model):
    return [each for _, each in run_stages([Classify(model)], ArrayCube(toy(9)[0]))]


def test_a_model_that_guesses_says_so_on_every_map():
    rng = np.random.default_rng(0)
    examples = [bl.Example(ArrayCube(toy(n)[0]), rng.integers(1, 3, (48, 60)), str(n)) for n in range(4)]
    maps = maps_of(bl.train(examples, method="linear"))
    assert len(maps) == 10 and all("better than chance" in each.header.notes[0] for each in maps)
    assert "guessing" in maps[-1].header.doubts[-1]
    good = maps_of(toy_model())[-1].header
    assert good.notes == () and 0.5 < good.accuracy_interval[0] <= good.accuracy <= good.accuracy_interval[1]


@pytest.mark.parametrize(("effect", "warned"), [(0, True), (8, False)])
def test_a_region_model_that_guesses_says_so_in_its_verdicts(effect, warned):
    made = samples(0, 20, effect)
    model = REGIONS.fit("roi-lda", made, 0, lambda done: None)
    assert bool(classify_region(model, "lesion", averaged(made)[0].images).notes) == warned
