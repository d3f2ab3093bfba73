import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, roc_curve

from bandloom.protocols.errors import InputError
from bandloom.simulators.phantom import HEALTHY, TUMOUR, make_phantom
from bandloom.simulators.scenes.motion import Motion
from tests.shared_data import shared

BANDS = np.arange(450, 951, 10)


@pytest.fixture(scope="module")
def subjects():
    """Each subject's spectra, one a row, and their labels."""
    scenes = [make_phantom(subject, (52, 70)) for subject in range(10)]
    return [(np.stack([s.reflectance(nm).ravel() for nm in BANDS], 1), s.labels.ravel()) for s in scenes]


def pooled(subjects):
    return (np.concatenate(part) for part in zip(*subjects, strict=True))


def test_no_threshold_on_one_band_finds_the_tumours(subjects):
    spectra, labels = pooled(subjects)
    for band in spectra.T:
        false, true, _ = roc_curve(labels == TUMOUR, band)
        assert 0.5 + np.abs(true - false).max() / 2 < 0.87


def test_spectra_find_the_tumours_of_unseen_subjects(subjects):
    def measured(spectra):
        return np.log(spectra) + np.random.default_rng(0).normal(0, 0.01, spectra.shape)

    spectra, labels = pooled(subjects[:5])
    model = LinearDiscriminantAnalysis(priors=[0.5, 0.5]).fit(measured(spectra), labels)
    for spectra, labels in subjects[5:]:
        assert balanced_accuracy_score(labels, model.predict(measured(spectra))) > 0.95


def test_healthy_skin_is_like_that_of_a_hundred_people(subjects):
    path = shared("skin-reflectance-nist/M38597.csv")
    table = np.genfromtxt(path, delimiter=",", skip_header=8, encoding="latin1")[:, :401]
    people = np.stack([np.interp(BANDS, table[:, 0], person) for person in table[:, 4::4].T])
    skins = np.stack([np.median(spectra[labels == HEALTHY], axis=0) for spectra, labels in subjects])
    assert np.abs(np.median(skins, axis=0) - np.median(people, axis=0)).max() < 0.06
    for skin in skins:
        assert np.sqrt(((people - skin) ** 2).mean(axis=1)).min() < 0.04


def test_a_subject_has_one_anatomy_at_any_size():
    small, large = make_phantom(3, (60, 80)), make_phantom(3, (180, 240))
    assert (small.labels == large.labels[1::3, 1::3]).mean() > 0.999
    assert np.corrcoef(small.reflectance(560).ravel(), large.reflectance(560)[1::3, 1::3].ravel())[0, 1] > 0.9
    assert 0.002 < large.glare.mean() < 0.02
    assert np.array_equal(small.maps, make_phantom(3, (60, 80)).maps)


def test_an_impossible_phantom_is_refused():
    with pytest.raises(InputError, match="16 rows"):
        make_phantom(0, (4, 100))


@pytest.mark.parametrize("width", [1392, 348])
def test_motion_starts_at_rest_jerks_by_its_size_and_stays_in_view(width):
    shape = (width * 3 // 4, width)
    motion = Motion(shape, 1)
    centre = np.array([width / 2, shape[0] / 2, 1])
    path = np.array([motion.pose(t) @ centre - centre[:2] for t in np.arange(0, 120, 0.05)]) * 1392 / width
    steps = np.linalg.norm(np.diff(path, axis=0), axis=1)
    assert np.array_equal(motion.pose(0), np.eye(2, 3))
    assert np.allclose(steps[steps > 2], 20, atol=1)
    assert (steps > 2).sum() >= 20
    assert np.median(steps) > 0.02
    assert np.abs(path).max() < 60
    assert np.array_equal(motion.pose(50), Motion(shape, 1).pose(50))
