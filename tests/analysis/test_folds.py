import numpy as np
import pytest
from sklearn.svm import SVC

from bandloom.analysis.estimators.svm import TunedSvm
from bandloom.analysis.validation.folds import assign_folds


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_subjects_whole_and_spread_a_rare_class(seed):
    rng = np.random.default_rng(seed)
    subjects = rng.permutation(np.repeat(np.arange(20), rng.integers(1, 9, 20)))
    labels = np.where(subjects < 3, 2, rng.integers(2, size=len(subjects)))
    folds = assign_folds(labels, subjects.astype(str), 5, seed)
    assert len(set(zip(subjects, folds, strict=True))) == 20
    assert (len(set(folds)), len(set(folds[labels == 2]))) == (5, 3)


@pytest.mark.parametrize("class_of_subject", [(0, 1, 0, 1, 0, 1), (0, 0, 0, 1)])
def test_the_svm_never_trains_on_part_of_a_subject(class_of_subject, monkeypatch):
    subjects, seen, fit = np.arange(len(class_of_subject)).repeat(10), [], SVC.fit
    labels = np.array(class_of_subject)[subjects]
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: seen.append(X[:, 0].astype(int)) or fit(self, X, y))
    TunedSvm((1, 2), (1,)).fit(np.c_[subjects, labels].astype(float), labels, subjects)
    assert {count for each in seen for count in np.bincount(each)} - {0} == {10}
