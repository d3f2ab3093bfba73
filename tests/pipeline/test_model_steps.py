"""Each hand-written numerical step against a plain version."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from scipy.stats import fisk
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

from bandloom.pipeline.classification.bands import LOG_FLOOR, BandStream
from bandloom.pipeline.classification.classifiers import Classifier, kernel_values
from bandloom.pipeline.classification.contour import active_contour
from bandloom.pipeline.classification.inference import best_class, familiar, novelty_measures
from bandloom.pipeline.classification.projection import Projection
from bandloom.pipeline.classification.published import filter_patches
from bandloom.pipeline.classification.smoothed import EdgeSmoother, normalise_scores
from bandloom.pipeline.classification.spectra import ROUGHNESS, glare_limit, sums_of
from bandloom.pipeline.compute import parallel
from bandloom.protocols.models.model import Preprocessing
from tests.support.contours import energy, medians, noisy_map
from tests.toy_cubes import ArrayCube


@pytest.fixture(autouse=True)
def shared_between_cores_as_a_full_frame_is(monkeypatch):
    monkeypatch.setattr(parallel, "LEAST_PIXELS", 0)


@pytest.mark.parametrize("transform", ["log", "linear"])
def test_streamed_projection_is_the_batch_one(transform):
    rng = np.random.default_rng(0)
    values = (10 ** rng.uniform(-4, 1, (19, 23, 31)) - 0.01).astype(np.float32)
    weights, mean = rng.normal(size=(5, 19)).astype(np.float32), rng.normal(size=19).astype(np.float32)
    stream = BandStream(range(19), (23, 31), Preprocessing(transform=transform, level=0.5))
    projection = Projection(weights, mean, np.zeros((6, 23, 31), np.float32))
    for frame in ArrayCube(values, None).frames():
        projection.add(*stream.push(frame))
    scaled = values.astype(float) * 2
    centred = (np.log(np.maximum(scaled, 0) + LOG_FLOOR) if transform == "log" else scaled) - mean[
        :, None, None
    ]
    np.testing.assert_allclose(projection.planes()[:-1], np.tensordot(weights, centred, 1), atol=1e-4)
    np.testing.assert_allclose(projection.planes()[-1], (centred**2).sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("shape", [(9, 12), (8, 1), (1, 7)])
def test_smoothing_is_the_plain_recursion(shape):
    rng = np.random.default_rng(0)
    planes, valid = rng.normal(size=(2, *shape)).astype(np.float32), rng.random(shape) > 0.1
    expected = planes.astype(float)
    for reach in (2.7, 1.35):
        for out, guide, ok in (
            (expected.swapaxes(1, 2), planes.swapaxes(1, 2), valid.T),
            (expected, planes, valid),
        ):
            steps = [(i, i - 1) for i in range(1, len(ok))]
            for to, source in steps + [step[::-1] for step in reversed(steps)]:
                edge = 0.3 * ((guide[:, to] - guide[:, source]) ** 2).sum(axis=0)
                tie = np.exp(-(2**0.5) / reach - edge) * ok[to] * ok[source]
                out[:, to] += tie * (out[:, source] - out[:, to])
    EdgeSmoother(planes, np.array([0.3, 0.3]), valid).smooth(planes, 3)
    np.testing.assert_allclose(planes, expected, atol=1e-5)


@pytest.mark.parametrize("columns", [90, 700, 1300])
def test_a_gap_changes_as_its_surroundings_do(columns):
    texture = np.random.default_rng(0).uniform(1, 2, (40, columns)).astype(np.float32)
    stream = BandStream(range(6), texture.shape, Preprocessing(transform="linear", level=1))
    for band in range(6):
        expected = texture + np.float32(band * np.where(np.arange(columns) < 45, 0.5, -0.2))
        pixels = expected.copy()
        if band:
            pixels[6 * band : 6 * band + 3, 60:67] = pixels[6 * band, 10:14] = np.nan
        np.testing.assert_allclose(stream.band(band, pixels).values, expected, atol=1e-5)


def test_the_screen_holds_the_measures_that_training_sets_limits_on():
    planes = np.random.default_rng(0).normal(size=(6, 30, 41)).astype(np.float32)
    measures = np.array(novelty_measures(planes))
    limits = np.float32(np.percentile(measures, [5, 90], axis=(1, 2)).T)
    expected = ((measures >= limits[:, :1, None]) & (measures <= limits[:, 1:, None])).all(axis=0)
    np.testing.assert_array_equal(familiar(planes, {"novelty_limits": limits}), expected)


def test_kernel_and_best_class_agree_with_the_libraries():
    features, centres = np.random.default_rng(0).normal(size=(2, 50, 4)).astype(np.float32)
    kernel = kernel_values(features.T, {"centres": centres, "kernel_scale": np.float32([0.2])})
    np.testing.assert_allclose(kernel, rbf_kernel(centres, features, gamma=0.2), atol=1e-5)
    np.testing.assert_array_equal(best_class(kernel), kernel.argmax(axis=0))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_lookup_table_gives_the_exact_labels(count):
    rng = np.random.default_rng(count)
    centres, weights = rng.normal(size=(60, count)), rng.normal(size=(3, 61))
    features = rng.normal(0, 2, (count, 20_000))
    exact = weights[:, :-1] @ rbf_kernel(centres, features.T, gamma=2) + weights[:, -1:]
    arrays = {"centres": centres, "class_weights": weights, "kernel_scale": [2]}
    classifier = Classifier("svm", {name: np.float32(each) for name, each in arrays.items()})
    np.testing.assert_allclose(classifier.scores(np.float32(features)), exact, atol=1e-3)
    classifier.prepare(10**6)
    scores = classifier.scores(np.float32(features))
    assert np.abs(scores - exact).mean() < 0.02
    assert (scores.argmax(axis=0) == exact.argmax(axis=0)).mean() > 0.9995


def test_votes_are_those_of_the_librarys_nearest_neighbours():
    rng = np.random.default_rng(0)
    centres, features = np.float32(rng.normal(size=(2, 300, 5)))
    classes = rng.integers(3, size=300)
    arrays = {"centres": centres, "centre_classes": np.float32(classes), "class_offsets": np.zeros(3)}
    expected = 7 * KNeighborsClassifier(7).fit(centres, classes).predict_proba(features).T + 0.5
    np.testing.assert_allclose(np.exp(Classifier("knn", arrays, 7).scores(features.T)), expected, rtol=1e-5)


def test_the_glare_limit_is_where_the_fitted_curve_falls_to_its_share():
    spectra = np.random.default_rng(0).normal(size=(3000, 9)).cumsum(axis=1)
    roughness = sums_of(spectra, np.ones((1, 9)))[ROUGHNESS]
    np.testing.assert_allclose(roughness, np.diff(spectra).std(axis=1), rtol=1e-4)
    grid = np.linspace(0.01, 5, 5000)
    density = fisk.pdf(grid, *fisk.fit(np.float64(roughness), floc=0))
    assert glare_limit(roughness, 0.05) == pytest.approx(
        grid[density > 0.05 * density.max()].max(), rel=0.005
    )


def test_patch_filters_put_the_middle_pixel_in_for_a_missing_one():
    rng = np.random.default_rng(0)
    valid, kernels = rng.random((6, 7)) > 0.3, np.float32(rng.normal(size=(2, 3, 3)))
    planes = np.float32(rng.normal(size=(3, 6, 7)) * valid)
    padded = np.pad(np.where(valid, planes, np.nan), [(0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    windows = np.where(np.isnan(windows), planes[..., None, None], windows)
    expected = np.einsum("kab,pyxab->kpyx", kernels, windows).reshape(6, 6, 7)
    np.testing.assert_allclose(
        filter_patches(planes, valid, kernels)[:, valid], expected[:, valid], atol=1e-5
    )


@pytest.mark.parametrize("weight", [1, 4])
def test_the_contour_has_the_energy_of_the_minimum_cut(weight):
    y, x = np.indices((81, 102))
    probability = noisy_map(np.hypot(y - 35, x - 60) < 28 + 4 * np.sin(y / 4), 1)
    inside = active_contour(probability, np.ones(y.shape, bool), weight)
    costs = [np.abs(probability - each).ravel() for each in medians(probability, inside)]
    node, source, sink = (
        np.arange(y.size).reshape(y.shape),
        np.full(y.size, y.size),
        np.full(y.size, y.size + 1),
    )
    a, b = np.r_[node[1:].ravel(), node[:, 1:].ravel()], np.r_[node[:-1].ravel(), node[:, :-1].ravel()]
    capacity = np.int32(np.round(1000 * np.r_[np.full(2 * len(a), weight), *costs]))
    ends = np.r_[a, b, source, node.ravel()], np.r_[b, a, node.ravel(), sink]
    least = maximum_flow(csr_array((capacity, ends), (y.size + 2,) * 2), y.size, y.size + 1).flow_value / 1000
    assert energy(probability, inside, weight) == pytest.approx(least, rel=0.01)


@pytest.mark.parametrize("mean", [0.15, 0.85])
def test_the_contour_does_not_split_an_image_of_one_class(mean):
    probability = np.float32(mean + 0.1 * np.sin(np.indices((60, 60))[0] / 6))
    assert (active_contour(probability, np.ones((60, 60), bool), 2) == (mean > 0.5)).all()


@pytest.mark.parametrize(
    ("healthy", "tumour", "rows"), [(-0.2, 0.55, 20), (0.3, 1.3, 20), (0.2, 0, 0), (0, 0.8, 100)]
)
def test_levelling_follows_the_subject_and_invents_no_class(healthy, tumour, rows):
    truth = np.indices((100, 100))[0] < rows
    along = np.where(truth, tumour, healthy) + np.random.default_rng(0).normal(0, 0.12, truth.shape)
    scores = np.float32([0.5 - along, along - 0.5])
    normalise_scores(
        scores, np.ones(truth.shape, bool), {"class_levels": np.float32([[0.5, -0.5], [-0.5, 0.5]])}
    )
    assert (best_class(scores) == truth).mean() > 0.995
