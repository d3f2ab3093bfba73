"""What a rig adds to every picture never shows that two subjects are one."""

import numpy as np
import pytest

from bandloom.pipeline.registration.likeness import frame_detail, likeness, line_detail
from tests.support.visits import cases

SHAPE = (130, 174)


def rig_pattern(kind, rng):
    y, x = np.indices(SHAPE)
    radius = np.hypot(y - 65, x - 87) / 109
    pattern = (1 - 0.6 * radius**2) * rng.normal(1, 0.02, SHAPE)
    if kind == "dust":
        for row, column in rng.integers(0, SHAPE, (12, 2)):
            pattern *= 1 - 0.3 * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 4)
    return pattern * (radius < 0.55 if kind == "field stop" else 1)


@pytest.mark.parametrize("kind", ["vignetting", "dust", "field stop"])
def test_two_even_glows_without_a_flat_reference_prove_nothing(kind):
    rng = np.random.default_rng(0)
    pattern = rig_pattern(kind, rng)
    one, other = (frame_detail(pattern + rng.normal(0, 0.003, SHAPE)) for _ in range(2))
    assert likeness(one, other) == "unknown"


def test_dust_on_a_slit_proves_nothing():
    rng = np.random.default_rng(0)
    slit = rng.uniform(0.7, 1, 200)
    one, other = (line_detail(list(slit * rng.normal(1, 0.003, (8, 2, 200)))) for _ in range(2))
    assert likeness(one, other) == "unknown"


def test_moved_and_bleached_subjects_are_known_and_others_are_not():
    for name, (one, other) in cases(range(2), []):
        assert likeness(*one) == likeness(*other) == "same", name
        assert likeness(one[0], other[1]) != "same", name
