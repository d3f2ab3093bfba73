"""Each hand-written numerical step against a plain version."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from bandloom.pipeline.models.bands import LOG_FLOOR, BandStream
from bandloom.pipeline.models.classifiers import kernel_values
from bandloom.pipeline.models.inference import best_class
from bandloom.pipeline.models.projection import Projection
from bandloom.pipeline.models.smoothing import EdgeSmoother
from bandloom.protocols.model import Preprocessing
from tests.toy_cubes import ArrayCube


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


def test_kernel_and_best_class_agree_with_the_libraries():
    features, centres = np.random.default_rng(0).normal(size=(2, 50, 4)).astype(np.float32)
    kernel = kernel_values(features.T, {"centres": centres, "kernel_scale": np.float32([0.2])})
    np.testing.assert_allclose(kernel, rbf_kernel(centres, features, gamma=0.2), atol=1e-5)
    np.testing.assert_array_equal(best_class(kernel), kernel.argmax(axis=0))
