import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from bandloom.analysis.regions.estimators import (
    PrunedTree,
    RegularisedLDA,
    RepeatedForwardSelector,
    enough_features,
    pruned_predictions,
)
from bandloom.analysis.regions.scorers import LinearScorer, TreeScorer


def table(classes=2, count=90, width=8, seed=0):
    rng = np.random.default_rng(seed)
    target = rng.permutation(np.arange(count) % (classes + 1)).clip(max=classes - 1)
    rows = rng.normal(size=(count, width))
    rows[:, [2, 5]] += 1.5 * target[:, None]
    return (rows - rows.mean(axis=0)) / rows.std(axis=0), target


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_classifier_and_its_judge_agree_with_scikit_learn(classes):
    rows, target = table(classes)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(rows, target)
    even = peer.predict_proba(rows) / peer.priors_
    ours = RegularisedLDA(ridge=0).fit(rows * 1e-6 + 1, target).predict_proba(rows * 1e-6 + 1)
    np.testing.assert_allclose(ours, even / even.sum(axis=1, keepdims=True), atol=1e-6)

    folds, expected = np.arange(len(rows)) % 5, []
    for new in range(3, 8):
        chances = cross_val_predict(
            RegularisedLDA(), rows[:, [1, 2, new]], target, cv=PredefinedSplit(folds), method="predict_proba"
        )
        leads = [chances[:, c] / np.delete(chances, c, axis=1).max(axis=1) for c in range(classes)]
        expected.append(np.mean([roc_auc_score(target == c, lead) for c, lead in enumerate(leads)]))
    np.testing.assert_allclose(LinearScorer(rows, target, folds)([1, 2])[3:], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("classes", "chosen", "depth"), [(2, [], 1), (2, [2], 2), (3, [], 2), (3, [1, 2], 3)]
)
def test_the_tree_judge_agrees_with_scikit_learn(classes, chosen, depth):
    rows, target = table(classes, count=601)
    folds = np.arange(len(rows)) % 5
    peer = DecisionTreeClassifier(
        max_depth=depth, min_samples_leaf=2, class_weight="balanced", random_state=0
    )
    called = [
        cross_val_predict(peer, rows[:, [*chosen, new]], target, cv=PredefinedSplit(folds)) for new in (4, 5)
    ]
    expected = [balanced_accuracy_score(target, each) for each in called]
    # Equally good splits may be taken in another order.
    np.testing.assert_allclose(TreeScorer(rows, target, folds)(chosen)[4:6], expected, atol=0.004)


def test_pruning_leaves_the_one_true_split_in_any_unit():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(150, 3))
    target = (rows[:, 1] > 0) ^ (rng.random(150) < 0.1)
    tree = PrunedTree().fit(rows * 1e-9, target)
    assert tree.estimator_.get_n_leaves() == 2
    np.testing.assert_array_equal(tree.predict(rows * 1e-9), tree.estimator_.predict(rows / rows.std(axis=0)))


def test_pruning_a_grown_tree_agrees_with_growing_a_pruned_one():
    (rows, target), (new, _) = table(3), table(3, seed=1)
    strengths = np.array([0, 0.011, 0.023, 0.047, 0.13, 1])
    trees = [DecisionTreeClassifier(ccp_alpha=each, random_state=0).fit(rows, target) for each in strengths]
    np.testing.assert_array_equal(
        pruned_predictions(trees[0], strengths, new), [t.predict(new) for t in trees]
    )


def test_collinear_features_do_no_harm():
    rows, target = table()
    alone = RegularisedLDA().fit(rows[:, [2]], target).predict_proba(rows[:, [2]])
    twins = np.c_[rows[:, 2], 2 * rows[:, 2] - 1]
    np.testing.assert_allclose(RegularisedLDA().fit(twins, target).predict_proba(twins), alone, atol=1e-3)


@pytest.mark.parametrize(("kind", "classifier"), [("linear", RegularisedLDA()), ("tree", PrunedTree())])
def test_a_pipeline_finds_the_planted_features(kind, classifier):
    rows, target = table(count=150, width=30)
    pipeline = make_pipeline(RepeatedForwardSelector(kind, repeats=8), classifier)
    assert set(pipeline.fit(rows, target)[0].selected_[:2]) == {2, 5}
    assert cross_val_score(pipeline, rows, target, cv=3).mean() > 0.72


def test_a_gain_within_the_scatter_adds_no_feature():
    scatter = np.random.default_rng(0).normal(0, 0.02, (25, 1))
    assert enough_features(scatter + np.array([0.8, 0.9, 0.905, 0.905])) == 2
    assert enough_features(scatter + np.array([0.8, 0.9, 0.93, 0.93])) == 3
