"""Rigs simulated from their files: a lamp with no shutter, a maker's table, and listed exposures."""

import time
from pathlib import Path

import numpy as np
import pytest

import bandloom as bl
from bandloom.hil.simulated import SimulatedRig
from bandloom.protocols.errors import BandloomError, InputError
from bandloom.protocols.rig import Safety, Spectrograph
from bandloom.simulators.bench import BenchConfig
from bandloom.store.settings import read_plan, read_rig
from tests.daemon.acquiring import acquiring, plan_of

EXAMPLES = Path(__file__).parents[2] / "examples/rigs"
BANDS = {"bands": [540, 630]}


def unshuttered():
    rig = read_rig(EXAMPLES / "wheel.toml")
    return rig.replace(lamps={"halogen": rig.lamps["halogen"].replace(controller=None)})


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("bare"), rig=unshuttered(), moving=False) as rig:
        rig.references(plan_of(BANDS))
        yield rig


@pytest.mark.parametrize("name", ["lctf", "dual-lctf", "pushbroom", "widefield"])
def test_an_example_rig_file_is_simulated_and_runs_its_plan(name, tmp_path):
    plan = read_plan(EXAMPLES / f"{name}-plan.toml")
    short = [
        each.replace(lines=each.lines and each.lines.replace(count=4), bands=each.bands and each.bands[::20])
        for each in plan.acquisitions[:: 4 if name == "widefield" else 1]
    ]
    with acquiring(tmp_path, rig=EXAMPLES / f"{name}.toml", shape=(250, 32)) as rig:
        assert rig.instrument.rig.lamps.keys() == read_rig(EXAMPLES / f"{name}.toml").lamps.keys()
        rig.scan(rig.references(plan.replace(acquisitions=short, join=None)))


def test_micro_managers_leds_are_simulated_without_their_configuration(tmp_path):
    with acquiring(tmp_path, rig=EXAMPLES / "led.toml") as rig:
        headers = rig.scan(rig.references(plan_of({"bands": [850, 470]}))).journal.headers
    assert [each.lamp for each in headers] == ["led850", "led470"]


def test_a_rig_file_names_its_makers_table(tmp_path):
    text = (EXAMPLES / "pushbroom.toml").read_text(encoding="utf-8")
    (path := tmp_path / "rig.toml").write_text(
        text.replace('line_lamp = "line"', 'wavelengths_nm = "nm.csv"'), "utf-8"
    )
    with pytest.raises(InputError, match=r"nm\.csv, which does not exist"):
        read_rig(path)
    (tmp_path / "nm.csv").write_text("Pixel;Wavelength (nm)\n1;400,5\n2;401,25\n")
    assert read_rig(path).cameras["camera"].spectrograph.wavelengths_nm == ((0, 400.5), (1, 401.25))


def test_a_name_that_is_no_rig_lists_the_rigs():
    with pytest.raises(InputError, match="'weel' is no rig file, and none of lctf"):
        BenchConfig.parse({"rig": "weel"}, "--sim")


def test_a_lamp_with_no_shutter_gives_the_true_reflectance(bare):
    cube = np.asarray(bl.open(bare.scan(plan_of(BANDS)).path))
    for nm, band in zip(BANDS["bands"], cube, strict=True):
        assert np.nanmedian(np.abs(band / bare.bench.reflectance(nm) - 1)) < 0.02


def test_an_uncovered_dark_fails_and_names_the_lamp(bare):
    bare.instrument.load_target("subject")
    bare.restart(holder=None)
    ending = bare.run(plan_of(BANDS), kind="dark").journal.ending
    bare.restart()
    assert ending.state == "failed" and "cover it. Lamp 'halogen' has no shutter" in ending.reason


def test_dose_counts_while_it_is_lit_even_between_frames(bare):
    bare.scan(plan_of(BANDS))
    shutters = bare.instrument.shutters
    before, started = shutters.dose_j_cm2, time.perf_counter()
    shutters.close()
    seconds = time.perf_counter() - started
    assert shutters.dose_j_cm2 - before >= 0.03 * seconds > 0
    shutters.count_earlier_dose(Safety().max_dose_j_cm2)
    shutters.enforce_dose(0)
    with pytest.raises(BandloomError, match="still shining: block it"):
        shutters.check()


def test_another_lamp_is_refused_while_it_is_lit(bare):
    led = {"kind": "led", "controller": "shutters", "band": {"centre_nm": 540}}
    bare.restart(lamps=bare.instrument.rig.lamps | {"green": led})
    with pytest.raises(InputError, match="'halogen' has no shutter, and would add to the light of 'green'"):
        bare.run(plan_of({"bands": [540], "lamp": "green"}))
    bare.restart()


def test_the_status_follows_a_lamp_with_no_shutter(tmp_path):
    with SimulatedRig(BenchConfig(rig=unshuttered(), shape=(32, 32), time_scale=0), tmp_path, []) as rig:
        assert rig.client.status().light == rig.client.abort().light == "open"
        assert 0.6 < rig.client.snap(540).header.level < 0.9
        assert rig.client.set_device("halogen", "on", False).light == "closed"


def test_each_band_keeps_its_listed_exposure(bare):
    plan = plan_of({**BANDS, "exposures_ms": [7, 2.5]})
    assert [each.exposure_ms for each in bare.scan(plan).journal.headers] == [7, 2.5]
    one = plan.replace(acquisitions=[plan.acquisitions[0].replace(bands=[630])])
    assert [each.exposure_ms for each in bare.scan(one).journal.headers] == [2.5]
    with pytest.raises(InputError, match="no exposure at 560 nm"):
        bare.run(plan_of({"bands": [560], "exposures_ms": {"540": 7}}))
    with pytest.raises(InputError, match="lists 1 exposures, and `bands` has 2"):
        plan_of({**BANDS, "exposures_ms": [7]})


def test_averaging_sixteen_frames_quarters_the_noise_and_counts_their_dose(bare):
    noise, dose = {}, {}
    for count in (1, 16):
        plan = plan_of({"bands": [630], "exposure_ms": 2, "average": count})
        first, second = (bare.run(plan).frame(0).pixels.astype(float) for _ in range(2))
        noise[count] = np.std(first - second)
        dose[count] = bare.dry_run(
            plan_of({"bands": [630], "exposure_ms": 900, "average": count})
        ).dose_j_cm2[0]
    assert noise[1] / noise[16] == pytest.approx(4, rel=0.1)
    assert dose[16] - dose[1] == pytest.approx(15 * 0.9 * 0.03, rel=0.1)


def test_a_makers_table_gives_the_wavelengths_of_binned_and_cropped_rows(tmp_path):
    rig = read_rig(EXAMPLES / "pushbroom.toml")
    camera = rig.cameras["camera"]
    table = camera.spectrograph.replace(line_lamp=None, wavelengths_nm=[400, 1000])
    rig = rig.replace(cameras={"camera": camera.replace(spectrograph=table)})
    lines = {"start_um": 1000, "step_um": 10, "count": 3}
    settings = {"binning": 2, "crop": [0, 20, 16, 60]}
    plan = plan_of({"mode": "transmittance", "lamp": "xenon", "lines": lines, "settings": settings})
    with acquiring(tmp_path, rig=rig, shape=(250, 32)) as rig:
        true_nm = rig.bench.wavelength_map()[:, 16]
        camera = rig.instrument.rig.cameras["camera"]

        def give(table):
            spectrograph = camera.spectrograph.replace(wavelengths_nm=table)
            rig.restart(cameras={"camera": camera.replace(spectrograph=spectrograph)})

        give([(row, float(true_nm[row])) for row in (0, 60, 125, 190, 249)])
        cube = bl.open(rig.scan(rig.references(plan)).path)
        assert cube.wavelengths_nm == pytest.approx(true_nm[40:160].reshape(-1, 2).mean(axis=1), abs=0.01)
        assert 0.1 < np.nanmedian(np.asarray(cube)) < 1.05
        give(true_nm[::2].tolist())
        with pytest.raises(InputError, match="from row 0 to 124, but its sensor has rows 0 to 249"):
            rig.run(plan)


@pytest.mark.parametrize("table", [[500], [400, 600, 500], [(3, 400), (1, 500)], [0.4, 0.9]])
def test_a_table_that_cannot_be_right_is_refused(table):
    with pytest.raises(InputError, match="wavelengths_nm"):
        Spectrograph.parse({"stage": "relay", "wavelengths_nm": table}, "rig")
