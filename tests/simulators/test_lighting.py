import numpy as np
import pytest

from bandloom.protocols.errors import InputError
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import SKIN_TONES, TUMOUR, Traits, make_phantom, make_varied_phantom
from bandloom.simulators.records import Fault

NM, SHAPE = (600, 650, 700, 750, 850, 900), (48, 64)


def light(**fault):
    """Each band's counts over those without the fault, away from glare; and the cube."""
    skin = make_phantom(1, SHAPE)
    plain, faulty = (SimulatedCube(skin, NM, moving=False, faults=each) for each in ([], [Fault(**fault)]))
    before, after = (
        np.stack([each.band(n) - each.dark(n).offset for n in range(6)]) for each in (plain, faulty)
    )
    np.testing.assert_array_equal(plain.white(3).pixels, faulty.white(3).pixels)
    return (after / before)[:, ~skin.glare], faulty


def test_a_lamp_steps_or_drifts():
    step = light(kind="lamp_change", device="infrared", amount=1.12)[0]
    np.testing.assert_allclose(np.median(step, axis=1), [1, 1, 1, 1, 1.12, 1.12], atol=0.005)
    drift = light(kind="lamp_change", amount=0.8, ramp=4)[0]
    np.testing.assert_allclose(np.median(drift, axis=1), [0.95, 0.9, 0.85, 0.8, 1, 1], atol=0.005)


def test_a_shadow_dims_part_of_the_view_in_a_run_of_bands():
    shares = light(kind="shadow", amount=0.3, after=1, count=2)[0]
    np.testing.assert_allclose(shares.min(axis=1), [1, 0.7, 0.7, 1, 1, 1], atol=0.02)
    np.testing.assert_allclose(shares.max(axis=1), 1, atol=0.01)
    passing = light(kind="passing_shadow", amount=0.3, count=6)[0] < 0.85
    assert passing[1].any() and passing[4].any() and not (passing[1] & passing[4]).any()


def test_a_subject_further_away_is_smaller_and_dimmer():
    shares, cube = light(kind="distance", amount=1.25, after=3)
    np.testing.assert_allclose(np.median(shares, axis=1), [1, 1, 1, 0.64, 0.64, 0.64], atol=0.03)
    np.testing.assert_allclose(cube.transforms[4] @ [41.5, 23.5, 1], [39.5, 23.5])


def test_a_fault_that_needs_a_bench_is_refused():
    with pytest.raises(InputError, match="needs a bench"):
        light(kind="hung_camera")


def test_the_varied_phantom_follows_its_traits():
    for subject, (low, high) in enumerate(SKIN_TONES.values()):
        assert low <= Traits.of(subject).melanin <= high
    none, faint, clear = (make_varied_phantom(4, SHAPE, severity, 0.03) for severity in (0, 0.4, 1))
    losses = [1 - each.reflectance(630) / none.reflectance(630) for each in (faint, clear)]
    inside = [each[clear.labels == TUMOUR] for each in losses]
    assert 0 < 2 * inside[0].mean() < inside[1].mean() and inside[1].std() > 0.15 * inside[1].mean()
    assert make_varied_phantom(4, SHAPE, 1, 0.3).reflectance(630).mean() < 0.6 * clear.reflectance(630).mean()
