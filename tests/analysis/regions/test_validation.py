"""Validation of the region methods on made-up features, where the truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bandloom.analysis.regions.fitting import RegionSample, Site, averaged
from bandloom.analysis.regions.tables import contrast_table
from bandloom.analysis.regions.unit import REGIONS
from bandloom.analysis.studies.metrics import StudyMetrics
from bandloom.analysis.validation.folds import make_folds
from bandloom.pipeline.regions.inference import classify_region
from bandloom.protocols.errors import InputError
from bandloom.protocols.models.regions import FEATURES, ImageType
from bandloom.store.model import model_from_bytes, model_to_bytes

RATIO = FEATURES.index("red-to-green ratio")
NAMES = {1: "benign", 2: "dysplasia", 3: "cancer"}
MODES = {"white": "reflectance", "glow": "fluorescence"}


def samples(seed, subjects=20, effect=0.0, classes=2, repeats=1, shuffled=False, images=("glow",)):
    """Repeats are nearly alike, and are not declared as repeats, so that a leak between folds would show."""
    rng, made = np.random.default_rng(seed), []
    kinds = {name: ImageType(name=name, mode=MODES[name], wheels=None, pixel_size_um=None) for name in images}
    truth = 1 + np.arange(subjects) % classes
    for number, value in enumerate((rng.permutation(truth) if shuffled else truth).tolist()):
        own = {name: rng.normal(size=98) for name in images}
        own["glow"][RATIO] += effect * truth[number]
        for _ in range(repeats):
            site = Site(f"s{number}", "lesion", value, {n: rng.normal(f, 0.02) for n, f in own.items()})
            made.append(RegionSample(site.subject, kinds, {value: NAMES[value]}, [site]))
    return made


def fit(made, method, seed):
    return REGIONS.for_folds().fit(method, made, seed, lambda done: None)


def nested_auc(made, method, seed, folds=2):
    tallies = []
    for held in make_folds({each.name: each.classes for each in made}, {1: "a", 2: "b"}, folds, seed):
        model = fit([each for each in made if each.name not in held], method, seed)
        tallies += [REGIONS.test(model, [], [e for e in made if e.name == s], [2]).counts for s in held]
    return StudyMetrics(tallies, np.array([False, True])).estimate("auc").value


@pytest.mark.parametrize("method", ["roi-lda", "roi-tree"])
@pytest.mark.parametrize("study", [{"repeats": 2}, {"effect": 4, "shuffled": True}])
def test_noise_and_shuffled_labels_score_as_chance(method, study):
    assert 0.4 < np.mean([nested_auc(samples(seed, **study), method, seed) for seed in range(10)]) < 0.6


@pytest.mark.parametrize("method", ["roi-lda", "roi-tree"])
def test_three_classes_are_told_apart_by_the_right_modality(method):
    trained, new = (samples(seed, 24, 8, 3, images=MODES) for seed in (0, 1))
    model = model_from_bytes(model_to_bytes(fit(trained, method, 0)))
    assert [each.modality for each in model.header.subsets] == ["white light", "autofluorescence", "combined"]
    assert model.header.subsets[model.header.chosen].features == (("glow", "red-to-green ratio"),)
    sites = averaged(new)
    verdicts = [classify_region(model, site.name, site.images) for site in sites]
    assert [each.value for each in verdicts] == [site.value for site in sites]
    assert 0.7 < np.mean([max(each.probabilities.values()) for each in verdicts]) < 0.98
    strange = classify_region(model, "drape", {"glow": sites[0].images["glow"] - 100})
    assert (strange.value, strange.probabilities) == (0, {})
    assert "unlike any in training" in strange.reason


def test_a_model_of_noise_is_not_sure_of_anything():
    models = [fit(samples(seed, 30), "roi-lda", 0) for seed in range(4)]
    sites = averaged(samples(9, 30))
    assert (
        np.mean([max(classify_region(m, "", s.images).probabilities.values()) for m in models for s in sites])
        < 0.65
    )


def test_small_studies_are_refused_with_the_cause():
    with pytest.raises(InputError, match=r"Too few subjects.*there are 4"):
        fit(samples(0, 4, repeats=3), "roi-lda", 0)
    with pytest.raises(InputError, match="Class 'cancer' occurs in only 1 "):
        fit([*samples(0, 8), samples(1, 9, classes=3)[-1]], "roi-tree", 0)


def test_usable_repeats_of_one_site_are_averaged():
    first, second, third, other = (replace(each, place="tongue") for each in samples(0, 1, repeats=4))
    third = replace(third, sites=[replace(third.sites[0], images={"glow": "is glare"})])
    tongue, _ = averaged([first, second, third, replace(other, place="lip")])
    expected = (first.sites[0].images["glow"] + second.sites[0].images["glow"]) / 2
    np.testing.assert_allclose(tongue.images["glow"], expected)


def test_contrasts_count_each_subject_once():
    sites, at = averaged(samples(0, 12, images=MODES)), FEATURES.index("michelson grey")
    kinds = {"white": "white light", "glow": "autofluorescence"}
    row = contrast_table(sites * 3, kinds, {1: "benign", 2: "dysplasia"}, [2])[-1]
    white, glow = (np.array([site.images[name][at] for site in sites]) for name in MODES)
    assert (row["contrast"], row["image"]) == ("Michelson", "glow")
    assert row["p_classes"] == pytest.approx(stats.ttest_ind(glow[::2], glow[1::2]).pvalue)
    assert row["p_white_light"] == pytest.approx(stats.ttest_ind(abs(glow[1::2]), abs(white[1::2])).pvalue)
    assert row["above_white_light"] == np.mean(abs(glow[1::2]) > abs(white[1::2]))
