import numpy as np
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

from bandloom.analysis.metrics import rates, score
from bandloom.analysis.studies.metrics import StudyMetrics
from bandloom.analysis.studies.units import Calls, SubjectCounts
from bandloom.analysis.validation.folds import make_folds

SECOND = np.array([False, True])
# Sensitivity and specificity of the twelve mice, in per cent: Table 2 of the tensor-svm paper.
MICE = np.array(
    [
        [94.9, 96.0, 88.7, 96.3, 91.3, 99.8, 99.9, 92.4, 84.2, 55.0, 46.2, 96.7],
        [97.7, 97.3, 97.7, 94.2, 91.5, 88.6, 80.0, 86.6, 88.4, 96.2, 97.9, 68.3],
    ]
)


def counts_of(counts, classes, positive):
    """`counts` by true class, then called class."""
    truth, called = (np.repeat(each.ravel() + 1, np.ravel(counts)) for each in np.indices(np.shape(counts)))
    return SubjectCounts.of(Calls(truth, called, np.isin(called, positive) * 1.0), classes, positive)


def test_twelve_mice_give_their_published_means_with_nobody_left_out():
    tallies = [
        counts_of(size * np.array([[right, 1000 - right], [1000 - found, found]]), [1, 2], [2])
        for size, (found, right) in enumerate(np.rint(MICE.T * 10).astype(int), 1)
    ]
    figures = StudyMetrics(tallies, SECOND)
    for name, published, values in zip(
        ("sensitivity", "specificity"), ((86.8, 17.6), (90.4, 8.9)), MICE, strict=True
    ):
        mean, low, high = figures.estimate(name)
        assert (round(100 * mean, 1), round(100 * figures.deviation(name), 1)) == published
        peer = bootstrap((values / 100,), np.mean, method="percentile", random_state=0).confidence_interval
        assert (low, high) == pytest.approx(tuple(peer), abs=0.01)


@pytest.mark.parametrize(
    ("by_call", "sensitivity", "specificity", "accuracy"),
    [
        ([[50, 1, 0], [3, 23, 4], [0, 5, 16]], 48 / 49, 1 - 0.057, 89 / 102),
        ([[32, 0, 0], [8, 22, 9], [0, 0, 2]], 1, 1 - 0.2, 56 / 73),
    ],
)
def test_three_classes_of_oral_sites(by_call, sensitivity, specificity, accuracy):
    """Table 3 of the wide-field paper: dysplasia called cancer is found, though not correct."""
    figures = StudyMetrics(
        [counts_of(np.transpose(by_call), [1, 2, 3], [2, 3])], np.array([False, True, True])
    )
    found = [figures.pooled[name] for name in ("sensitivity", "specificity", "accuracy")]
    assert found == pytest.approx([sensitivity, specificity, accuracy], abs=0.001)
    assert figures.confusion[:, :3].T.tolist() == by_call


def test_the_roc_agrees_with_scikit_learn_when_subjects_weigh_alike():
    rng = np.random.default_rng(0)
    truths = [rng.integers(1, 3, size) for size in (40, 900, 200)] + [np.full(30, 2), np.full(70, 1)]
    chances = [np.clip(rng.normal(0.2 * t + rng.random() / 3, 0.2), 0, 1).round(2) for t in truths]
    calls = [Calls(t, 1 + (p > 0.5), p) for t, p in zip(truths, chances, strict=True)]
    figures = StudyMetrics([SubjectCounts.of(each, [1, 2], [2]) for each in calls], SECOND)
    truth, chance = np.concatenate(truths) == 2, np.concatenate(chances)
    weight = np.concatenate([1 / np.bincount(t)[t] for t in truths])
    assert figures.estimate("auc").value == pytest.approx(roc_auc_score(truth, chance, sample_weight=weight))
    assert figures.by_subject["auc"][1] == pytest.approx(roc_auc_score(truths[1], chances[1]))
    assert figures.by_subject["f_score"][1] == pytest.approx(f1_score(*calls[1][:2], pos_label=2))
    assert np.isnan(figures.by_subject["sensitivity"][4])
    false, true, thresholds = roc_curve(truth, chance, sample_weight=weight)
    best = np.argmin(np.hypot(false, 1 - true))
    assert figures.q_point[:2] == pytest.approx((true[best], 1 - false[best]))
    assert thresholds[best] - 0.01 <= figures.q_point.threshold < thresholds[best]


def test_the_unclassified_are_errors_in_every_rate_and_in_the_auc():
    truth, called = np.random.default_rng(1).integers(0, 4, (2, 30, 30))
    counts = SubjectCounts.of(Calls(truth, called, (truth == 3) * 1.0), [1, 2, 3], [3])
    positive, expected = np.array([False, False, True]), score(called, truth, 3)
    for name, value in rates(counts.confusion, positive).items():
        assert value == pytest.approx(getattr(expected, name, expected.dice))
    classified = [(called[own] != 0).mean() for own in (truth == 3, np.isin(truth, (1, 2)))]
    assert StudyMetrics([counts], positive).estimate("auc").value == pytest.approx(np.prod(classified))


@pytest.mark.parametrize("seed", range(5))
def test_grouped_folds_hold_each_subject_out_once_and_spread_a_rare_class(seed):
    marked = {f"s{n}": {1, 3} if n < 2 else {1 + n % 2} for n in range(37)}
    folds = make_folds(marked, {1: "a", 2: "b", 3: "c"}, None, seed)
    assert len(folds) == 10
    assert sorted(subject for fold in folds for subject in fold) == sorted(marked)
    assert not any({"s0", "s1"} <= set(fold) for fold in folds)
    assert {len(fold) for fold in folds} == {3, 4}
