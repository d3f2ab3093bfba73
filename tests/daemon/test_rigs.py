"""The four rigs, each with its example plan, judged by the bench's own log."""

import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from bandloom.daemon.acquisition.engine import manual
from bandloom.daemon.acquisition.engine.resolution import shifted_mosaic
from bandloom.daemon.acquisition.engine.sequencer import Sequencer
from bandloom.daemon.acquisition.safety.shutters import LightCutError
from bandloom.drivers.registry import DRIVERS
from bandloom.protocols.errors import InputError
from bandloom.protocols.plan import Lines
from bandloom.protocols.scan import FramePlace
from bandloom.store.settings import read_plan, read_rig
from tests.daemon.acquiring import acquiring, plan_of
from tests.rigs import until
from tests.viewers import napari_layers

EXAMPLES = Path(__file__).parents[2] / "examples/rigs"
RIGS = ("lctf", "dual-lctf", "pushbroom", "widefield")


def example(name):
    """With fewer lines and bands."""
    plan = read_plan(EXAMPLES / f"{name}-plan.toml")
    return plan.replace(
        acquisitions=[
            each.replace(
                lines=each.lines and each.lines.replace(count=40),
                bands=each.bands and each.bands[:: 1 + len(each.bands) // 40],
            )
            for each in plan.acquisitions
        ]
    )


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    @cache
    def start(name):
        shape = (250, 48) if name == "pushbroom" else (72, 96)
        rig = stack.enter_context(acquiring(tmp_path_factory.mktemp(name), rig=name, shape=shape))
        rig.references(example(name))
        return rig

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("name", RIGS)
def test_the_example_rig_names_the_simulated_devices_and_its_plan_runs(rigs, name):
    rig, written = rigs(name), read_rig(EXAMPLES / f"{name}.toml")
    for kind in ("cameras", "filters", "controllers", "lamps", "stages"):
        assert getattr(written, kind).keys() == getattr(rig.instrument.rig, kind).keys()
        assert all(spec.driver in DRIVERS for spec in getattr(written, kind).values())
    assert written.wheels == rig.instrument.rig.wheels
    rehearsal = rig.dry_run(example(name))
    scan = rig.scan(example(name))
    assert not rehearsal.problems and rehearsal.frames == len(scan.journal.headers)
    assert all(fit.reference for fit in rehearsal.references)


@pytest.mark.parametrize("name", RIGS)
def test_a_scan_opens_in_napari_with_its_wavelengths_as_names(rigs, name):
    scan = rigs(name).scan(example(name))
    layers = napari_layers(scan.path)
    assert len(layers) == sum(image.shape[0] for image in scan.description.images)
    for image in scan.description.images:
        band = f"{round(image.wavelengths_nm[0], 1):g} nm" if image.wavelengths_nm else "band 0"
        np.testing.assert_array_equal(layers[f"{image.name}: {band}"].data, scan.cube(image.name).band(0))


@pytest.mark.parametrize("name", RIGS)
def test_a_stopped_scan_is_continued_and_a_frame_retaken(rigs, name):
    rig, plan = rigs(name), example(name)
    cut = rig.run(plan, on_frame=lambda frame: frame.header.number >= 3 and rig.sequencer.stop())
    rig.check_truth(cut)
    whole = rig.scan(plan, path=cut.path, continues=True)
    assert len(whole.journal.headers) == whole.description.frame_count
    place = FramePlace(acquisition=plan.acquisitions[-1].name, index=0)
    retaken = rig.scan(plan, path=cut.path, continues=True, retake=[place])
    assert [each.index for each in retaken.journal.headers if each.supersedes is not None] == [0]
    if name == "pushbroom":
        assert len({each.exposure_ms for each in retaken.journal.headers}) == 1


@pytest.mark.parametrize("name", RIGS)
def test_live_view_is_well_exposed(rigs, name):
    rig = rigs(name)
    frames = list(manual.view(Sequencer(rig.instrument), example(name).acquisitions[0], 3, 60))
    assert [frame.header.number for frame in frames] == [0, 1, 2]
    assert all(0.2 < frame.header.level < 0.9 for frame in frames) and not rig.bench.open_shutters()


def test_empty_fluorescence_bands_waste_no_exposures(rigs):
    wheels = {"excitation": "455", "emission": "490lp"}
    scan = rigs("lctf").scan(
        plan_of({"mode": "fluorescence", "lamp": "xenon", "wheels": wheels, "bands": "500:900:10"})
    )
    assert min(each.level for each in scan.journal.headers) < 0.05
    assert scan.journal.ending.frames_exposed <= 41 + 3


def test_bands_far_apart_and_out_of_order_start_from_the_last_spectrum(rigs):
    rig = rigs("lctf")
    rig.scan(rig.references(plan_of({"bands": "450:900:10"})))
    rig.bench.set_subject(5)
    scan = rig.scan(plan_of({"bands": [700, 450, 850, 540, 620, 500, 900, 580, 760, 660, 800, 470]}))
    assert scan.journal.ending.frames_exposed <= 12 + 2 + 2  # Two check the lamps at the end.
    assert all(0.6 <= each.level <= 0.9 for each in scan.journal.headers)


def test_pushbroom_stores_true_wavelengths_and_pixel_sizes(rigs):
    rig = rigs("pushbroom")
    scan = rig.scan(example("pushbroom"))
    image = scan.description.image()
    assert image.shape == (250, 40, 48) and image.pixel_size_um == (0.5, 0.5)
    assert np.abs(image.wavelengths_nm - rig.bench.wavelength_map()[:, 24]).max() < 0.5
    assert set(scan.reference_kinds(image.name)) == {"dark", "wavelength", "blank"}
    assert len({each.exposure_ms for each in scan.journal.headers}) == 1
    assert max(each.level for each in scan.journal.headers) < 1


def test_the_stage_is_moved_by_hand_within_its_limits_and_an_abort_stops_it(rigs):
    rig = rigs("pushbroom")
    assert rig.set("relay", "position_um", 1500.0)["position_um"] == pytest.approx(1500, abs=0.1)
    beyond = example("pushbroom").acquisitions[0].replace(lines=Lines(start_um=49_000, step_um=10, count=200))
    with pytest.raises(InputError, match="stage 'relay'"):
        rig.run(plan_of(beyond))
    rig.bench.set_time_scale(3)
    threading.Thread(
        target=lambda: (until(lambda: rig.instrument._moving_stage), rig.instrument.halt())
    ).start()
    with pytest.raises(LightCutError):
        rig.set("relay", "position_um", 45_000.0)
    rig.bench.set_time_scale(0)
    assert rig.instrument.states()["relay"].readings["position_um"] < 40_000


def test_the_em_gain_is_capped_needs_a_cold_sensor_and_is_cut_at_saturation(rigs):
    rig, usual = rigs("pushbroom"), example("pushbroom").acquisitions[0]
    with pytest.raises(InputError, match="max_em_gain"):
        rig.run(plan_of(usual.replace(settings={"em_gain": 500})))
    glaring = rig.run(plan_of(usual.replace(wheels={}, blank=False, exposure_ms=1000)))
    assert "saturated with EM gain" in glaring.journal.ending.reason and not glaring.journal.headers
    rig.instrument.cameras["camera"].snap()
    rig.instrument.cameras["camera"].read()
    assert rig.bench.exposures()[-1].em_gain == 1 and not rig.bench.open_shutters()
    rig.bench.inject("failed_cooler")
    with pytest.raises(InputError, match="'camera' is at 20 °C"):
        rig.run(plan_of(usual))
    rig.bench.clear_faults()


def test_a_flat_of_too_few_photons_is_refused(rigs):
    rig, usual = rigs("pushbroom"), example("pushbroom").acquisitions[0]
    even = usual.replace(flat=True, blank=False, exposure_ms=None, settings={"em_gain": 300})
    (enough,) = rig.run(plan_of(even), "flat").journal.headers
    dim = rig.run(plan_of(even.replace(max_exposure_ms=enough.exposure_ms / 4)), "flat")
    assert "too few photons" in dim.journal.ending.reason


def test_widefield_shares_one_dark_and_exposes_each_image_for_itself(rigs):
    rig, plan = rigs("widefield"), example("widefield")
    scan = rig.scan(plan)
    assert [image.bayer for image in scan.description.images] == ["RGGB"] * 9
    assert len({each.exposure_ms for each in scan.journal.headers}) >= 6
    assert all("dark" in scan.reference_kinds(each.name) for each in plan.acquisitions)
    assert len(rig.run(plan, "dark").description.images) == 1
    assert len(rig.run(plan, "white").description.images) == 5
    with pytest.raises(InputError, match="needs no blank"):
        rig.run(plan, "blank")
    assert rig.set("polariser", "position", "crossed")["position"] == "crossed"


@pytest.mark.parametrize(
    ("x", "y", "pattern"), [(2, 4, "RGGB"), (1, 0, "GRBG"), (0, 3, "GBRG"), (5, 1, "BGGR")]
)
def test_a_crop_shifts_the_mosaic(x, y, pattern):
    assert shifted_mosaic("RGGB", x, y) == pattern
