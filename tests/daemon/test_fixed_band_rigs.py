"""The rigs whose bands come from a filter wheel or from LEDs, judged by the bench's own log."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

import bandloom as bl
from bandloom.protocols.commands import PlanChoice
from bandloom.protocols.errors import BandloomError, InputError
from tests.daemon.acquiring import acquiring, plan_of
from tests.daemon.test_faults import scan_under

CONTROLLERS = {"wheel": "shutters", "led": "leds"}
each_rig = pytest.mark.parametrize("name", CONTROLLERS)


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    @cache
    def start(name):
        rig = stack.enter_context(acquiring(tmp_path_factory.mktemp(name), rig=name))
        return rig, rig.references(PlanChoice().plan_on(rig.instrument.rig))

    with ExitStack() as stack:
        yield start


@each_rig
def test_a_scan_is_well_exposed_and_gives_the_true_reflectance(rigs, name):
    rig, plan = rigs(name)
    scan = rig.scan(plan)
    assert all(0.6 <= header.level <= 0.9 for header in scan.journal.headers)
    cube = bl.open(scan.path)
    assert tuple(cube.wavelengths_nm) == plan.acquisitions[0].bands
    assert len(cube.image.widths_nm) == len(cube) and all(cube.image.widths_nm)
    for nm, band in zip(cube.wavelengths_nm, np.asarray(cube), strict=True):
        assert np.nanmedian(np.abs(band / rig.bench.reflectance(nm) - 1)) < 0.04, nm


@each_rig
@pytest.mark.parametrize(
    "kind", ["late", "split", "lost", "doubled", "unsolicited", "unplug", "power_cycle", "stall"]
)
def test_a_faulty_line_never_spoils_a_stored_frame(rigs, name, kind):
    rig, plan = rigs(name)
    few = plan_of({"bands": plan.acquisitions[0].bands[1:5]})
    scan_under(rig, few, kind, CONTROLLERS[name], after=4, amount=0.05)
    rig.scan(few)


def test_an_led_that_fails_or_sticks_is_named(rigs):
    rig, plan = rigs("led")
    assert "no light" in scan_under(rig, plan, "lamp_failure", "led590")
    assert "stuck open" in scan_under(rig, plan, "stuck_shutter", "led530", amount=1)
    rig.scan(plan)
    with pytest.raises(InputError, match="needs no switching"):
        rig.set("led530", "on", False)


def test_room_light_is_judged_against_the_weakest_led(rigs):
    rig, plan = rigs("led")
    brightness = {each.lamp: each.level / each.exposure_ms for each in rig.scan(plan).journal.headers}
    weakest = min(brightness, key=brightness.get)
    assert weakest != "led530"
    rig.bench.set_room_light(0.001)
    with pytest.raises(BandloomError, match=f"Room light .* at {weakest[3:]} nm"):
        rig.run(plan)
    rig.bench.set_room_light(0)


def test_a_white_does_not_serve_a_filter_of_another_width(rigs):
    rig, plan = rigs("wheel")
    wheel = rig.instrument.rig.wheels["bands"]
    wider = wheel.bands | {"540nm": wheel.bands["540nm"].replace(width_nm=40)}
    rig.restart(wheels={"bands": wheel.replace(bands=wider)})
    with pytest.raises(InputError, match="band at 540 nm was 10 nm wide and is now 40"):
        rig.run(plan)
    rig.restart()
