import numpy as np
import pytest
from scipy.special import erf

from bandloom.pipeline.calibration.line_lamp import fit_wavelengths
from bandloom.protocols.errors import InputError

MERCURY = (404.66, 435.83, 546.07, 576.96, 579.07)
ARGON = (696.54, 706.72, 738.40, 750.39, 763.51, 772.38, 794.82, 811.53, 826.45, 842.46, 912.30, 965.78)
LINES = MERCURY + ARGON


def lamp(seed, shape=(1000, 200), lines=LINES, peak=3000):
    """A frame and its true wavelengths, with bow, tilt, smile, lines that are not listed and hot pixels."""
    rng = np.random.default_rng(seed)
    row, column = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    shift, stretch, bow = rng.uniform(-8, 8, 3)
    truth = 700 + shift + (305 + stretch) * row + bow * row**2 + 0.8 * row**3
    truth += (3 + row) * column**2 + 0.7 * column
    half = 300 / shape[0]
    light = 20.0
    for nm in (*lines, 491.6, 727.29, 852.14):
        seen = erf((truth + half - nm) / 1.68) - erf((truth - half - nm) / 1.68)
        light += peak * rng.uniform(0.1, 1) * seen * (1 - 0.4 * column**2)
    counts = rng.poisson(light) + rng.normal(0, 5, shape)
    counts.flat[rng.integers(counts.size, size=20)] = 60000
    return counts, truth


@pytest.mark.parametrize(
    ("seed", "shape"), [(0, (1000, 200)), (1, (1000, 60)), (2, (500, 99)), (3, (250, 64))]
)
def test_every_pixel_is_within_half_a_nanometre(seed, shape):
    counts, truth = lamp(seed, shape)
    fitted = fit_wavelengths(counts, (400, 1000), LINES)
    assert fitted.dtype == np.float32
    assert np.abs(fitted - truth).max() < 0.5


def test_wavelengths_may_fall_along_the_sensor():
    counts, truth = lamp(4)
    assert np.abs(fit_wavelengths(counts[::-1], (1000, 400), LINES) - truth[::-1]).max() < 0.5


@pytest.mark.parametrize(
    ("frame", "range_nm", "lines"),
    [
        ({"peak": 0}, (400, 1000), LINES),
        ({"shape": (30, 40)}, (400, 1000), LINES),
        ({}, (1000, 400), LINES),
        ({}, (500, 900), LINES),
        ({}, (400, 1000), MERCURY[:3]),
        ({"lines": ARGON[:8]}, (400, 1000), ARGON[:8]),
        ({"lines": np.random.default_rng(0).uniform(400, 1000, 20)}, (400, 1000), LINES),
    ],
    ids=[
        "lamp off",
        "too coarse",
        "range reversed",
        "range wrong",
        "too few",
        "one end only",
        "another lamp",
    ],
)
def test_doubt_is_an_error(frame, range_nm, lines):
    with pytest.raises(InputError, match="no wavelength calibration"):
        fit_wavelengths(lamp(5, **frame)[0], range_nm, lines)
