from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from bandloom.analysis.selection.cases import Cases, read_cases
from bandloom.analysis.selection.estimators import MahalanobisSelector, VotingSelector, squared_distances
from bandloom.analysis.selection.nested import held_out
from bandloom.analysis.selection.select import case_metrics, select_bands, write_plan
from bandloom.analysis.selection.svm import decisions
from bandloom.analysis.selection.voting import VotingScorer, balanced_sets, forward_search
from bandloom.protocols.errors import InputError
from bandloom.store.settings import read_plan
from tests.rigs import bandloom
from tests.shared_data import shared


def lesions(seed=0, subjects=32, bands=12, signal=0.0, repeats=1, shuffled=False):
    """About a quarter are positive, which shows in bands 2 and 7. A subject's repeats are nearly alike."""
    rng = np.random.default_rng(seed)
    positive, values = np.arange(subjects) < subjects // 4, rng.normal(size=(subjects, bands))
    values[np.ix_(positive, [2, 7])] += signal
    positive = rng.permutation(positive) if shuffled else positive
    rows = np.arange(subjects).repeat(repeats)
    values = values[rows] + rng.normal(0, 0.05, (len(rows), bands))
    return Cases(values, range(450, 450 + 10 * bands, 10), positive[rows], rows)


# Table 1 of the paper on band selection for melanoma: hits among 7 and 25 lesions, and the percentages.
@pytest.mark.parametrize(
    ("found", "cleared", "percentages"),
    [
        (6, 14, (86, 56)), (7, 14, (100, 56)), (7, 15, (100, 60)), (7, 16, (100, 64)), (7, 17, (100, 68)),
        (7, 18, (100, 72)), (6, 18, (86, 72)), (6, 17, (86, 68)), (5, 18, (71, 72)), (5, 17, (71, 68)),
        (5, 19, (71, 76)),
    ],
)  # fmt: skip
def test_published_rates(found, cleared, percentages):
    called = np.r_[np.arange(7) < found, np.arange(25) >= cleared]
    result = case_metrics(np.arange(32) < 7, called, called, np.arange(32))
    assert (round(100 * result["sensitivity"].value), round(100 * result["specificity"].value)) == percentages


def test_auc_and_distance_agree_with_libraries():
    rng = np.random.default_rng(0)
    truth, scores = rng.random(90) < 0.3, rng.integers(8, size=90)
    assert case_metrics(truth, truth, scores, np.arange(90))["auc"].value == pytest.approx(
        roc_auc_score(truth, scores)
    )
    gap, covariance = rng.normal(size=3), np.cov(rng.normal(size=(3, 9)))
    expected = mahalanobis(gap[::2], [0, 0], np.linalg.inv(covariance[::2, ::2])) ** 2
    assert squared_distances(gap, covariance, [(0, 2)]) == pytest.approx([expected])


@pytest.mark.parametrize(("cost", "gamma"), [(1, 0.02), (10, 0.3), (100, 2)])
def test_svms_agree_with_scikit_learn(cost, gamma):
    values = lesions(subjects=60, signal=1).spectra[::-1]
    signs, subsets = np.where(np.arange(50) % 2, 1, -1).astype("float32"), np.array([[0, 2, 7], [2, 3, 5]])
    ours = decisions(np.ascontiguousarray(values.T, "float32"), signs, subsets, cost, gamma)
    for subset, found in zip(subsets, ours, strict=True):
        peer = SVC(C=cost, gamma=gamma, tol=1e-6).fit(values[:50, subset], signs)
        assert found == pytest.approx(peer.decision_function(values[50:, subset]), abs=0.01)


def test_smote_points_lie_between_near_neighbours():
    cases = lesions()
    sets, labels = balanced_sets(cases.spectra, cases.positive, 5, np.random.default_rng(0))
    assert labels.mean() == 0.5 and not np.allclose(sets[0], sets[1])
    rare = cases.spectra[cases.positive]
    starts, ends = rare[:, None], rare[NearestNeighbors(n_neighbors=3).fit(rare).kneighbors()[1]]
    for point in sets[:, 32:].reshape(-1, 12):
        a, b, c = (np.linalg.norm(each, axis=-1) for each in (point - starts, point - ends, ends - starts))
        assert (a + b - c).min() < 1e-9


def test_two_of_five_votes_make_a_case_positive():
    cases = lesions(subjects=20, signal=1)
    judge = VotingScorer(cases.spectra, cases.positive, list(LeaveOneOut().split(cases.spectra)), 0)
    subsets, tallies = [(0, 1), (2, 7), (3, 7)], set()
    for subset, hits in zip(subsets, judge(subsets, 10, 0.5), strict=True):
        votes = np.array(
            [
                sum(SVC(C=10, gamma=0.5).fit(rows[:-1], signs).predict(rows[-1:])[0] > 0 for rows in chosen)
                for sets, signs, _ in judge.folds
                for chosen in [sets[:, subset].transpose(0, 2, 1)]
            ]
        )
        tallies |= set(votes)
        assert hits == ((votes[cases.positive] >= 2).sum(), (votes[~cases.positive] < 2).sum())
    assert {1, 2} <= tallies


def test_floating_undoes_a_greedy_choice_and_matches_brute_force():
    def worth(subset):
        return sum((3, 2, 2, 0, 1)[each] for each in subset) + 5 * ({1, 2} <= set(subset))

    def judge(subsets):
        return list(map(worth, subsets))

    assert forward_search(judge, 5, 4, floating=False)[2] == ((0, 2), 5)
    for size, (_, score) in forward_search(judge, 5, 4).items():
        assert score == max(map(worth, combinations(range(5), size)))


def test_ties_go_to_the_farthest_band():
    path = forward_search(lambda subsets: [(1, 1)] * len(subsets), 5, 3, positions=[500, 900, 510, 690, 880])
    assert [subset for subset, _ in path.values()] == [(0,), (0, 1), (0, 1, 3)]


@pytest.mark.parametrize("method", ["voting", "mahalanobis"])
@pytest.mark.parametrize("data", [{}, {"repeats": 2}, {"signal": 3, "shuffled": True, "repeats": 2}])
def test_chance_is_reported_as_chance(method, data):
    aucs = [select_bands(lesions(seed, 24, 8, **data), 2, method, seed).auc for seed in range(10)]
    assert 0.4 <= np.mean(aucs) <= 0.6


@pytest.mark.parametrize("method", [None, "mahalanobis"])
def test_telling_bands_are_found_and_make_a_plan(method, tmp_path):
    found = select_bands(lesions(signal=3), 2, method)
    assert found.method == (method or "voting")
    assert {470, 520} & set(found.bands_nm) and found.auc > 0.9
    assert found.intervals["auc"][0] <= found.auc <= found.intervals["auc"][1]
    for name in ("plan.toml", "plan.json"):
        write_plan(found, tmp_path / name)
        assert list(read_plan(tmp_path / name).acquisitions[0].bands) == found.bands_nm


@pytest.mark.parametrize("selector", [VotingSelector(2), MahalanobisSelector(2)])
def test_selectors_work_in_a_pipeline(selector):
    cases = lesions(signal=4, subjects=20, repeats=2)
    names = np.where(cases.positive, "tumour", "normal")
    outcome = held_out(make_pipeline(selector, LogisticRegression()), cases.spectra, names, cases.subjects, 3)
    assert (outcome.predictions == names).mean() > 0.85
    assert outcome.models[0][0].transform(cases.spectra).shape[1] <= 2


def test_no_fit_sees_a_subject_that_it_is_judged_on():
    class Spy(LogisticRegression):
        def fit(self, X, y, groups):
            self.seen_ = groups
            return super().fit(X, y)

        def decision_function(self, X):
            return np.isin(X[:, 0], self.seen_) * 1.0

    cases = lesions(repeats=3)
    assert not held_out(
        make_pipeline(Spy()), cases.subjects[:, None], cases.positive, cases.subjects
    ).scores.any()


def table(tmp_path, rows, header="id,class,450 nm,460nm,X470"):
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    ("name", "separator", "subjects"),
    [
        ("{0}_{1}", None, 8),
        ("{0}_{1}", "", 16),
        ("{0}-{1}", "-", 8),
        ("P_{0}", None, 8),
        ("P_{0}{1}", None, 16),
    ],
)
def test_subjects_from_a_column_or_its_prefix(name, separator, subjects, tmp_path):
    rows = [f"{name.format(*divmod(row, 2))},{'ab'[row % 2]},1,2,{row}" for row in range(16)]
    cases = read_cases(table(tmp_path, rows), "Class", ["A"], "id", separator)
    assert (len(set(cases.subjects)), cases.wavelengths_nm, cases.positive.sum()) == (
        subjects,
        (450, 460, 470),
        8,
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["9,a,1,2,3"], "only one case"),
        (["9,a,1,2,3", "9,a,1,2,4", "8,a,1,2,5"], "Too few subjects.*2 subjects"),
        (["7,a,1,2,3", "8,a,1,2,3", "9,a,1,2,3"], "Too few subjects"),
        (["9,a,1,NaN,3"], "line 7, column '460nm'"),
        (["9,a,1,2,3", ",a,1,2,3"], "line 8: 'id' is missing"),
        ([], "no class 'a'; it has b"),
    ],
)
def test_bad_tables_name_their_cause(rows, cause, tmp_path):
    path = table(tmp_path, [f"{row},b,{row},0,1" for row in range(5)] + rows)
    with pytest.raises(InputError, match=cause):
        select_bands(read_cases(path, "class", ["a"], "id"))


def test_skin_lesions_by_patient():
    command = ("select-bands", shared("skin-lesions-nir/Databrief.csv"), "--label", "Class")
    command += ("--positive", "CBC,CEC,MEL")
    assert "--independent-rows" in bandloom(*command, status=2)
    result = bandloom(*command, "--group", "Sample")
    assert (result["subjects"], result["method"]) == (331, "mahalanobis")
    assert result["auc"] >= 0.83 and len(result["bands_nm"]) <= 9


def test_spellings_of_a_subject_stay_together_and_band_numbers_are_no_wavelengths(tmp_path):
    (table := tmp_path / "a.csv").write_text("id,class,450\nP 1,a,1\np01,b,2\n007,a,3\n7,b,4\n")
    assert len(set(read_cases(table, "class", ["a"], "id").subjects)) == 2
    table.write_text("class,450\nn\u00e6vus,1\nm\u00e9la,2\nMe\u0301la,3\n", "utf-8")
    assert read_cases(table, "class", ["m\u00e9la"], None).positive.tolist() == [False, True, True]
    table.write_text("class,98,99,100,101\na,1,2,3,4\nb,2,3,4,5\n")
    with pytest.raises(InputError, match="by its wavelength"):
        read_cases(table, "class", ["a"], None)


@pytest.mark.parametrize("bands", ["450,46O,470", "450,,470", "450,46,470", "45O,460,470", "450,460,470 mn"])
def test_a_garbled_band_heading_is_refused(tmp_path, bands):
    (table := tmp_path / "a.csv").write_text(f"class,age,{bands}\na,50,1,2,3\nb,60,2,3,4\n")
    with pytest.raises(InputError, match="is no wavelength"):
        read_cases(table, "class", ["a"], None)
    table.write_text("class,age,450,460,weight\na,50,1,2,3\nb,60,2,3,4\n")
    assert read_cases(table, "class", ["a"], None).wavelengths_nm == (450, 460)
