import numpy as np
import pytest
import tifffile
from scipy.signal import savgol_filter

import bandloom as bl
from bandloom.pipeline.products.indices import Indices
from bandloom.pipeline.stage import run_stages
from bandloom.store.formats.export import write_cube
from tests.rigs import bandloom
from tests.toy_cubes import WAVELENGTHS, ArrayCube, toy

NM = np.array(WAVELENGTHS)
VALUES = toy(0)[0]
ABSORBERS = {"blood": np.exp(-(((NM - 555) / 30) ** 2)), "melanin": (NM / 500) ** -3.3}
either_sweep = pytest.mark.parametrize("sweep", ["bands", "lines"])


def cube_of(values=VALUES, sweep="bands", wavelengths=WAVELENGTHS, mode="reflectance"):
    cube = ArrayCube(values.astype("f4"), wavelengths, sweep=sweep)
    cube.image = cube.image.replace(mode=mode, prepared=True, pixel_size_um=(50, 100))
    return cube


def absorbing(shaded):
    amounts = np.random.default_rng(0).uniform(0.1, 0.8, (2, 12, 16))
    shading = np.linspace(0.4, 1.2, 16) if shaded else 1
    return shading * 10 ** -np.einsum("kc,kyx->cyx", list(ABSORBERS.values()), amounts), amounts


@either_sweep
@pytest.mark.parametrize("mode", ["reflectance", "transmittance"])
def test_more_blood_is_unmixed_as_more_blood_and_can_be_removed(mode, sweep):
    values, amounts = absorbing(shaded=mode == "reflectance")
    cube = cube_of(values, sweep, mode=mode)
    found = bl.unmix_known(cube, ABSORBERS, halve=False)
    assert found.maps == pytest.approx(amounts, abs=1e-3)
    bloodless = values * 10 ** (ABSORBERS["blood"][:, None, None] * amounts[0])
    assert np.asarray(found.remove(cube, ["blood"])) == pytest.approx(bloodless, rel=5e-3)


def test_fractions_of_unknown_kind_are_not_guessed_at():
    with pytest.raises(bl.InputError, match="does not say what its values are"):
        bl.unmix_known(absorbing(True)[0], ABSORBERS)


def test_removing_every_component_leaves_the_mean():
    values = np.log(absorbing(False)[0])
    rebuilt = np.asarray(bl.unmix(values, "ica", 2, halve=False).remove(values, [0, "ICA 1"]))
    assert np.abs(rebuilt - values.mean(axis=(1, 2), keepdims=True)).max() < 1e-4


@either_sweep
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_smoothing_is_scipys_in_any_order_of_bands(sweep, derivative):
    order = np.random.default_rng(0).permutation(20)
    smoothed = bl.smooth(cube_of(VALUES[order], sweep, NM[order].tolist()), 7, 3, derivative)
    expected = savgol_filter(VALUES, 7, 3, derivative, delta=10, axis=0)[order]
    assert np.abs(np.asarray(smoothed) - expected).max() < 1e-6


def test_a_slope_is_right_on_uneven_bands():
    nm = np.array([500, 504, 520, 525, 560, 561, 600.0])
    slope = bl.smooth(
        cube_of(np.ones((7, 2, 2)) * nm[:, None, None] / 1000, wavelengths=nm.tolist()), 5, 2, 1
    )
    assert (slope.quantity, np.asarray(slope)) == ("reflectance per nm", pytest.approx(1e-3, rel=1e-3))


@either_sweep
def test_crop_binning_and_absorbance_keep_scale_wavelengths_and_gaps(sweep):
    values = VALUES.copy()
    values[3, 5, 9] = np.nan
    made = bl.absorbance(bl.binned(bl.crop(cube_of(values, sweep), (7, 4, 21, 10), (520, 600)), 2, 3))
    expected = -np.log10(values[2:11, 4:14, 7:27].reshape(3, 3, 5, 2, 10, 2).mean(axis=(1, 3, 5)))
    assert np.asarray(made) == pytest.approx(expected, abs=1e-6, nan_ok=True)
    assert (made.image.wavelengths_nm, made.image.pixel_size_um) == ((530, 560, 590), (100, 200))
    with pytest.raises(bl.InputError, match="has no absorbance"):
        bl.absorbance(made)


@either_sweep
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(R690 - R500) / (R690 + R500)", (VALUES[19] - VALUES[0]) / (VALUES[19] + VALUES[0])),
        ("R502.5", 0.75 * VALUES[0] + 0.25 * VALUES[1]),
        ("A(500, 520) - 2 * band(4)^2", -np.log10(VALUES[:3].mean(axis=0)) - 2 * VALUES[4] ** 2),
        ("R500 / 0 + 9^9^9^9", VALUES[0] * np.nan),
    ],
)
def test_formulas_give_the_same_live_and_stored(sweep, formula, expected):
    stage, cube = Indices(), cube_of(sweep=sweep)
    stage.options = Indices.Options(formulas={"mine": formula})
    (live,) = (each for _, each in run_stages([stage], cube) if isinstance(each, bl.Product))
    for product in live, bl.index(cube, formula):
        assert product.values == pytest.approx(expected, abs=1e-6, nan_ok=True)
        assert product.header.pixel_size_um == (50, 100)


@pytest.mark.parametrize(
    "formula", ["print(1)", "R500.real", "[R500]", "R500 +", "1 + 2", "R900", "band(20)", "red", "-" * 500]
)
def test_a_bad_formula_is_refused(formula):
    with pytest.raises(bl.InputError):
        bl.index(cube_of(), formula)


@either_sweep
def test_the_spectral_angle_ignores_brightness(sweep):
    reference = VALUES[:, 0, 0].astype(float)
    cosines = np.einsum("c,cyx->yx", reference, VALUES) / np.linalg.norm(VALUES.astype(float), axis=0)
    expected = np.arccos(np.minimum(cosines / np.linalg.norm(reference), 1))
    assert bl.spectral_angle(cube_of(3 * VALUES, sweep), reference).values == pytest.approx(
        expected, abs=1e-5
    )


def test_the_commands(tmp_path):
    values, amounts = absorbing(True)
    write_cube(tmp_path / "a.hdr", cube_of(values).image, cube_of(values).frames())
    table = np.c_[NM, *ABSORBERS.values()]
    np.savetxt(tmp_path / "known.csv", table, delimiter=",", header="nm,blood,melanin", comments="")
    for words in (
        "unmix a.hdr --spectra known.csv --remove melanin --rebuilt b.hdr --out parts",
        "transform b.hdr c.hdr --absorbance --crop 0,0,8,6 --smooth 3",
        "index c.hdr R550-R690 --out blood.tif",
        "angle b.hdr --pixel 3,2 --out angle.tif",
    ):
        bandloom(*words.split(), cwd=tmp_path)
    blood = tifffile.imread(tmp_path / "blood.tif")
    assert blood == pytest.approx(amounts[0, :6, :8] * ABSORBERS["blood"][5], abs=5e-3)
    for name in "blood.tif", "angle.tif", "parts/maps.tif":
        with tifffile.TiffFile(tmp_path / name) as tiff:
            assert tiff.pages[0].resolution == (100, 200)
