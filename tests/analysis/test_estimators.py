"""The papers' estimators against plain versions, and in a user's own Pipeline."""

import numpy as np
import pytest
from scipy.ndimage import median_filter
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bandloom.analysis.estimators.hoda import Hoda
from bandloom.analysis.estimators.mrmr import Mrmr, binned, pairwise_information
from bandloom.analysis.estimators.spectra import CleanSpectra, SpectralFeatures
from bandloom.analysis.estimators.svm import TunedSvm
from tests.toy_cubes import toy


@pytest.mark.parametrize("bands", [226, 7])
def test_the_features_are_the_plain_formulas(bands):
    spectra = np.random.default_rng(0).uniform(0.1, 1, (9, bands))
    shape = spectra / spectra.sum(axis=1, keepdims=True)
    fourier = np.fft.fft(shape)
    moments = [spectra.mean(axis=1), spectra.std(axis=1), spectra.sum(axis=1)]
    halves = [fourier.real[:, : bands // 2 + 1], fourier.imag[:, 1 : (bands + 1) // 2]]
    expected = np.column_stack([shape, np.diff(shape), np.diff(shape, 2), *moments, *halves])
    extractor = SpectralFeatures()
    np.testing.assert_allclose(extractor.fit_transform(spectra), expected, rtol=1e-4, atol=1e-6)
    assert len(set(extractor.get_feature_names_out())) == 4 * bands


def test_cleaning_is_division_then_a_median_then_dropping():
    patches = np.random.default_rng(0).uniform(0.1, 1, (5, 3, 3, 12))
    expected = median_filter(patches / patches.sum(axis=-1, keepdims=True), (1, 1, 1, 3), mode="nearest")
    cleaned = CleanSpectra(dropped=(4, 5)).fit_transform(patches)
    np.testing.assert_allclose(cleaned, np.delete(expected, [4, 5], axis=-1), rtol=1e-5)


def test_hoda_of_vectors_is_fishers_discriminant():
    rng, labels = np.random.default_rng(0), np.arange(300) % 2
    rows = (rng.normal(size=(300, 6)) + labels[:, None]) @ rng.normal(size=(6, 6))
    direction = LinearDiscriminantAnalysis().fit(rows, labels).coef_[0]
    (factor,) = Hoda(ranks=(1,)).fit(rows, labels).factors_
    assert abs(direction @ factor[:, 0]) / np.linalg.norm(direction) > 0.9999


def test_hoda_reaches_the_ratio_that_a_general_optimiser_does():
    rng, labels = np.random.default_rng(1), np.arange(150) % 3
    tensor = rng.normal(size=(150, 3, 5)) @ rng.normal(size=(5, 5)) + rng.normal(size=(3, 3, 5))[labels]

    def ratio(cores):
        means = np.array([cores[labels == own].mean(axis=0) for own in range(3)])[labels]
        return np.square(means - cores.mean(axis=0)).sum() / np.square(cores - means).sum()

    def loss(flat):
        first, second = np.linalg.qr(flat[:6].reshape(3, 2))[0], np.linalg.qr(flat[6:].reshape(5, 2))[0]
        return -ratio(first.T @ tensor @ second)

    best = -min(minimize(loss, rng.normal(size=16)).fun for _ in range(3))
    assert ratio(Hoda(ranks=(2, 2)).fit_transform(tensor, labels)) == pytest.approx(best, rel=0.01)
    assert Hoda().fit_transform(tensor + 1000, labels).shape == (150, 1)
    assert Hoda(max_features=6).fit_transform(tensor, labels).shape == (150, 6)


def test_mrmr_is_the_greedy_search_on_mutual_information():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    rows = rng.normal(size=(600, 12)) + labels[:, None] * rng.uniform(0, 2, 12)
    rows[:, 6:] += 2 * rows[:, :6]
    codes = binned(rows)
    assert np.ptp(np.bincount(codes[0], minlength=16)) <= 2
    relevance = np.array([mutual_info_score(each, labels) for each in codes])
    pairs = np.array([[mutual_info_score(a, b) for b in codes] for a in codes])
    chosen = [relevance.argmax()]
    while len(chosen) < 6:
        chosen.append(max(set(range(12)) - set(chosen), key=lambda f: relevance[f] - pairs[f, chosen].mean()))
    selector = Mrmr(6).fit(np.column_stack([rows, np.ones(600)]), labels)
    assert list(selector.ranking_) == chosen
    np.testing.assert_allclose(selector.relevance_[:12], relevance, atol=1e-9)
    np.testing.assert_allclose(pairwise_information(codes), pairs, atol=1e-5)


def test_the_svm_as_arrays_is_the_librarys():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    labels = np.where(np.hypot(*rows.T) > 1.1, "far", "near")
    svm = TunedSvm((1, 8), (0.01, 1)).fit(rows[:200], labels[:200], groups=np.arange(200) % 4)
    assert svm.best_params_["gamma"] == 1
    exact = SVC(class_weight="balanced", **svm.best_params_).fit(rows[:200], labels[:200])
    np.testing.assert_array_equal(svm.predict(rows[200:]), exact.predict(rows[200:]))
    assert np.abs(svm.predict_proba(rows[200:])[:, 1] - (labels[200:] == "near")).mean() < 0.1


@pytest.mark.parametrize(
    "steps",
    [
        (SpectralFeatures(), StandardScaler(), Mrmr(3), KNeighborsClassifier()),
        (CleanSpectra(), Hoda(ranks=(2,)), StandardScaler(), TunedSvm((1,), (0.5, 2))),
    ],
)
def test_they_work_in_a_pipeline(steps):
    values, labels = toy(0, shape=(6, 60), classes=(1, 2, 3))
    assert (
        cross_val_score(clone(make_pipeline(*steps)), values.reshape(20, -1).T, labels.ravel(), cv=2).min()
        > 0.95
    )
