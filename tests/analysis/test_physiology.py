"""Tissue parameters: the transport model, its inverse on other tissue, and the ways to reach it."""

import json
from concurrent.futures import Future

import numpy as np
import pytest
import scipy.io
import tifffile

import bandloom as bl
from bandloom.cli.data.physiology import physiology as physiology_command
from bandloom.cli.data.physiology import propose_bands as propose_command
from bandloom.hil.simulated import SimulatedRig
from bandloom.pipeline.physiology import monte_carlo, transport
from bandloom.pipeline.physiology.inverse import STEPS, fit_inverse
from bandloom.pipeline.physiology.planes import Planes
from bandloom.pipeline.physiology.tissue import NM, Band
from bandloom.pipeline.products import physiology as stage_module
from bandloom.pipeline.products.physiology import Physiology
from bandloom.pipeline.stage import Chain, run_stages
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.products import Product
from bandloom.simulators.bench import BenchConfig
from bandloom.store.settings import read_plan
from tests.shared_data import shared
from tests.support.monte_carlo_tissue import (
    BANDS_NM,
    HELD_OUT,
    measured,
    nist_people,
    passband,
    scores,
    sites,
)
from tests.toy_cubes import ArrayCube

SITES = 200


def estimate(seen, bands_nm=BANDS_NM, width_nm=None):
    return fit_inverse(tuple(Band((nm,), width_nm) for nm in bands_nm), STEPS).estimate(seen.T)


def patches(bands_nm=BANDS_NM):
    """A cube of 64 sites of 8 x 8 pixels, and its true saturation."""
    truth, spectra = sites(HELD_OUT, "light", SITES)
    places = np.kron(np.arange(64).reshape(8, 8), np.ones((8, 8), int))
    clean = measured(spectra, bands_nm, noise=0)[places].transpose(2, 0, 1)
    return (clean * np.random.default_rng(0).normal(1, 0.01, clean.shape)).astype("f4"), truth["sto2"][places]


def sto2_maps(outputs):
    return [each for _, each in outputs if isinstance(each, Product) and each.header.name == "sto2"]


def test_transport_agrees_with_a_published_monte_carlo():
    file = scipy.io.loadmat(shared("monte-carlo-two-layer/ReflectanceN144.mat"))
    of = {name: values.ravel().astype(float) for name, values in file.items() if name[0] != "_"}
    top, lower = of["mus_1"] * (1 - of["g"]), of["mus_2"] * (1 - of["g"])
    ours = transport.diffuse_reflectance(top * of["L_1"], of["mua_1"] * of["L_1"], of["mua_2"] / lower)
    errors = np.abs(ours / of["Rd"] - 1)
    assert np.median(errors) < 0.02
    assert np.quantile(errors, 0.95) < 0.04


def test_the_shipped_table_is_what_its_script_makes():
    shipped, fresh = np.exp(np.load(transport.TABLE)), np.exp(monte_carlo.log_reflectance_table(4000))
    assert np.abs(fresh - shipped).max() < 0.025


@pytest.mark.parametrize(("tone", "limit"), [("no melanin", 4.5), ("light", 4.5), ("dark", 9)])
def test_saturation_of_tissue_unlike_the_models(tone, limit):
    truth, spectra = sites(HELD_OUT, tone, SITES)
    seen = measured(np.tile(spectra, (5, 1)))
    found = scores(*estimate(seen)[:, 0], np.tile(truth["sto2"], 5), seen)
    assert found["share"] >= 0.8
    assert found["error"] <= min(limit, 0.75 * found["beer_lambert"])
    assert 0.63 < found["within_one"] < 0.92
    assert found["within_two"] > 0.93


def test_blood_and_melanin_follow_the_truth_and_water_needs_its_band():
    truth, spectra = sites(HELD_OUT, "light", SITES)
    _, blood, melanin, _, water = estimate(measured(spectra))[0]
    for found, name in ((blood, "blood"), (melanin, "melanin")):
        assert np.ma.corrcoef(np.ma.masked_invalid(found), truth[name])[0, 1] > 0.7
    assert np.isnan(water).all()


def test_noise_widens_the_uncertainty():
    _, spectra = sites(HELD_OUT, "light", SITES)
    quiet, noisy = (np.nanmedian(estimate(measured(spectra, noise=each))[1, 0]) for each in (0.005, 0.04))
    assert noisy > 1.4 * quiet


def test_real_people_get_plausible_values():
    people = nist_people(shared("skin-reflectance-nist/M38597.csv"))
    sto2, blood, melanin, *_ = estimate(people @ passband(BANDS_NM, 10))[0]
    # One is so near to being refused that rounding decides.
    fitted = np.isfinite(sto2)
    assert fitted.sum() >= 98
    people, sto2, blood, melanin = (each[fitted] for each in (people, sto2, blood, melanin))
    assert 0.35 < np.median(sto2) < 0.8
    assert np.all((blood > 0.001) & (blood < 0.05))
    assert np.corrcoef(melanin, np.log(people[:, NM == 650][:, 0]))[0, 1] < -0.9


def peak(centre_nm, sd_nm):
    return np.exp(-0.5 * ((NM - centre_nm) / sd_nm) ** 2)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda skin: 0 * skin + 0.08 + 0.3 * peak(500, 40), id="green drape"),
        pytest.param(lambda skin: 0 * skin + 0.8, id="gauze"),
        pytest.param(lambda skin: 0 * skin + 0.02, id="black cloth"),
        pytest.param(lambda skin: skin * np.exp(-0.6 * peak(664, 25) - 0.3 * peak(610, 20)), id="blue dye"),
        pytest.param(lambda skin: skin * np.exp(-0.5 * peak(790, 35)), id="green dye"),
        pytest.param(lambda skin: skin + 0.6, id="glare"),
    ],
)
def test_what_is_not_plain_tissue_gets_no_values(change):
    maps = estimate(measured(change(sites(HELD_OUT, "light", SITES)[1])))
    assert np.isfinite(maps).any((0, 1)).mean() <= 0.05


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0, -1, 1e30])
def test_one_bad_value_blanks_its_pixel_alone(value):
    seen = measured(sites(HELD_OUT, "light", SITES)[1])
    before = estimate(seen)
    seen[7, 11] = value
    before[..., 7] = np.nan
    np.testing.assert_array_equal(estimate(seen), before)


def test_bands_that_cannot_tell_give_no_saturation_and_fits_repeat_exactly():
    nm = np.array([790.0, 800.0, 810.0])
    first, second = (fit_inverse.__wrapped__(tuple(Band((each,)) for each in nm), 500) for _ in range(2))
    assert np.isnan(first.estimate(measured(sites(HELD_OUT, "light", SITES)[1], nm).T)[0, 0]).all()
    assert all(map(np.array_equal, first.layers, second.layers))


def test_the_command_writes_maps_of_another_programs_cube(tmp_path, capsys):
    cube, truth = patches()
    np.save(tmp_path / "skin.npy", cube[::-1])
    arguments = {
        "cube": tmp_path / "skin.npy",
        "out": tmp_path / "out",
        "wavelengths": BANDS_NM[::-1].tolist(),
    }
    physiology_command(**arguments, as_json=True)
    printed = json.loads(capsys.readouterr().out)
    sto2 = tifffile.imread(printed["maps"]["sto2"])
    assert sto2.dtype == np.float32
    assert np.isfinite(sto2).mean() > 0.8
    assert np.nanmean(np.abs(sto2 - truth)) < 0.05
    assert np.array_equal(np.isnan(tifffile.imread(printed["maps"]["sto2_sd"])), np.isnan(sto2))
    assert printed["summary"]["water"]["median"] is None
    with pytest.raises(bl.InputError, match="already exists"):
        physiology_command(**arguments)


@pytest.mark.parametrize(
    ("scale", "options", "message"),
    [
        (100, {"wavelengths": BANDS_NM}, "not reflectance from 0 to 1"),
        (1, {}, "no wavelengths"),
        (1, {"wavelengths": BANDS_NM[1:]}, "45 bands, but 44"),
        (1, {"wavelengths": BANDS_NM + 600}, "3 bands from 460 to 990"),
        (1, {"wavelengths": BANDS_NM, "bandwidth_nm": [10, 10]}, "2 widths"),
        (1, {"wavelengths": BANDS_NM, "bandwidth_nm": -1}, "bandwidth_nm"),
    ],
)
def test_unsuitable_cubes_are_refused_with_the_cause(scale, options, message):
    with pytest.raises(bl.InputError, match=message):
        bl.physiology(scale * patches()[0], **options)


def test_close_bands_are_averaged_alike_from_bands_and_lines_and_a_lost_one_is_left_out():
    nm = [440, 504, 500, 508, 520, 530]
    values = np.random.default_rng(0).random((6, 5, 7), np.float32)
    values[5, 1:] = np.nan
    for sweep in ("bands", "lines"):
        cube = ArrayCube(values, nm, sweep=sweep)
        planes = Planes(cube.image, [None] * 6)
        for frame in cube.frames():
            planes.add(frame)
        assert planes.usable(6) == {0: Band((500, 504, 508)), 1: Band((520,))}
        np.testing.assert_allclose(planes.values([0, 1], 1), [values[1:4].mean(0), values[4]], rtol=1e-5)


def test_widths_come_from_an_envi_header(tmp_path):
    np.zeros((3, 2, 2), "<f4").tofile(tmp_path / "a.img")
    header = "ENVI\nsamples = 2\nlines = 2\nbands = 3\ndata type = 4\ninterleave = bsq\nbyte order = 0\n"
    bands = "wavelength units = Micrometers\nwavelength = {0.5, 0.6, 0.7}\nfwhm = {0.01, 0.02, 0.03}\n"
    (tmp_path / "a.hdr").write_text(header + bands)
    cube = bl.open(tmp_path / "a.hdr")
    assert cube.image.widths_nm == (10, 20, 30)
    bl.export_raw(cube, tmp_path / "b.hdr")
    assert bl.open(tmp_path / "b.hdr").image.select_bands([2, 0]).widths_nm == (30, 10)


class Fitter:
    """Fits at once, or only when a result is waited for."""

    def __init__(self, at_once):
        self.at_once = at_once

    def submit(self, function, *arguments):
        future = Future()
        future.result, future.done = lambda: function(*arguments), lambda: self.at_once
        return future


def test_maps_sharpen_as_the_bands_come(monkeypatch):
    monkeypatch.setattr(stage_module, "_fitter", Fitter(at_once=True))
    cube, truth = patches()
    maps = sto2_maps(run_stages([Physiology()], ArrayCube(cube, tuple(BANDS_NM))))
    assert [each.header.provisional for each in maps] == [True, True, True, False]
    assert [each.header.attributes["bands_used"] for each in maps] == [16, 22, 34, 45]
    first, *_, last = (np.nanmean(np.abs(each.values - truth)) for each in maps)
    assert last < first < 0.08


def test_no_frame_waits_for_a_fit_and_a_spoilt_band_is_done_without(monkeypatch):
    monkeypatch.setattr(stage_module, "_fitter", Fitter(at_once=False))
    monkeypatch.setattr(stage_module, "STEPS", stage_module.PROVISIONAL_STEPS)
    values, truth = patches()
    values[10] = 0.9
    cube = ArrayCube(values, tuple(BANDS_NM))
    chain = Chain([Physiology()], cube.image, None)
    assert not sto2_maps(output for frame in cube.frames(unusable=[10]) for output in chain.push(frame))
    (final,) = sto2_maps(chain.finish())
    assert final.header.attributes["bands_used"] == 44
    assert np.isfinite(final.values).mean() > 0.9
    assert np.nanmean(np.abs(final.values - truth)) < 0.06


def test_a_proposed_plan_tells_saturation_and_runs_live(tmp_path, capsys):
    propose_command(8, "450:900:10", "20", tmp_path / "plan.toml", as_json=True)
    nm, plan = np.array(json.loads(capsys.readouterr().out)["bands_nm"]), read_plan(tmp_path / "plan.toml")
    truth, spectra = sites(HELD_OUT, "light", SITES)
    sto2 = estimate(measured(spectra, nm, 20), nm, 20)[0, 0]
    assert np.isfinite(sto2).mean() > 0.8
    assert np.nanmean(np.abs(sto2 - truth["sto2"])) < 0.09

    quick = plan.replace(stage_options={"physiology": {"bandwidth_nm": 20, "provisional": False}})
    config = BenchConfig(shape=(64, 96), time_scale=0, moving=False)
    with SimulatedRig(config, tmp_path / "home", [PlanChoice(plan=plan)]) as rig:
        job = rig.client.scan(quick)
        live = rig.client.product(job, "sto2")
        assert not rig.client.products(rig.client.scan(bands=list(nm)))
        with pytest.raises(bl.InputError, match="physiology"):
            rig.client.scan(bands=list(nm), stages=["os:system"])
    assert np.isfinite(live.values).any()
    assert live.header.pixel_size_um
    np.testing.assert_allclose(bl.physiology(job.path).sto2, live.values, atol=1e-3)
