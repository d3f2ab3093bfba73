"""Room light, a lamp that changes and a stuck shutter: no frame with the wrong light passes as good."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from bandloom.daemon.acquisition.safety.stuck_shutter import recheck
from bandloom.protocols.errors import BandloomError
from bandloom.protocols.plan import Plan
from bandloom.protocols.scan import FramePlace
from bandloom.simulators.optics.wheels import GFP_WHEELS, WIDEFIELD_IMAGES
from tests.daemon.acquiring import acquiring, plan_of
from tests.rigs import simulated, truth_of, until

LINES = {"lamp": "xenon", "lines": {"start_um": 1000, "step_um": 10, "count": 16}}
# Each case's rig, lamp and plan.
CASES = {
    "lctf": ("lctf", "xenon", plan_of({"bands": "480:555:5"})),
    "lctf-glow": (
        "lctf",
        "xenon",
        plan_of({"mode": "fluorescence", "wheels": GFP_WHEELS, "bands": "500:575:5", "blank": True}),
    ),
    "dual-lctf": (
        "dual-lctf",
        "halogen",
        plan_of(
            {"name": "vis", "camera": "vis", "bands": "500:610:10"},
            {"name": "nir", "camera": "nir", "bands": "650:680:10"},
        ),
    ),
    "pushbroom": ("pushbroom", "xenon", plan_of({"mode": "transmittance", **LINES})),
    "pushbroom-glow": (
        "pushbroom",
        "xenon",
        plan_of(
            {
                "mode": "fluorescence",
                "wheels": {"excitation": "330-385"},
                "settings": {"em_gain": 50},
                **LINES,
            }
        ),
    ),
    "widefield": ("widefield", "xenon", Plan(acquisitions=WIDEFIELD_IMAGES[::2])),
}


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    @cache
    def start(name):
        shape = (250, 32) if name == "pushbroom" else (72, 96)
        rig = stack.enter_context(acquiring(tmp_path_factory.mktemp(name), rig=name, shape=shape))
        for own, _, plan in CASES.values():
            if own == name:
                rig.references(plan)
        return rig

    with ExitStack() as stack:
        yield start


@pytest.fixture
def case(request, rigs):
    name, lamp, plan = CASES[request.param]
    rig = rigs(name)
    yield rig, lamp, plan
    rig.bench.clear_faults()
    recheck(rig.instrument)


def on(*names):
    return pytest.mark.parametrize("case", names or CASES, indirect=True)


def wrongly_lit(rig, scan, room=0.0, lamp=0.0):
    """The frames that count, and that had more wrong light than that by the bench's log."""
    headers = [each for place, each in scan.journal.current.items() if place not in scan.journal.spoilt]
    truths = truth_of(rig.bench, [scan.frame(header.number) for header in headers])
    return [
        (header.acquisition, header.index)
        for header, truth in zip(headers, truths, strict=True)
        if truth.room_light > room or abs(truth.lamp_gains.get(header.lamp, 1) - 1) > lamp
    ]


def resumed(rig, plan, scan):
    """As `resume` does."""
    sound = scan.journal.current.keys() - scan.journal.spoilt
    wanted = [
        FramePlace(acquisition=image.name, index=index)
        for image in scan.description.images
        for index in range(image.frame_count)
        if scan.journal.spoilt and (image.name, index) not in sound
    ]
    return rig.run(plan, path=scan.path, continues=True, retake=wanted, same_subject=True)


def mended(rig, plan):
    """At once. Fluorescence is loosely predicted, and EM gain cannot wait, so there it may take `resume`."""
    if plan.acquisitions[0].mode != "fluorescence":
        return rig.scan(plan)
    scan = rig.run(plan)
    assert not wrongly_lit(rig, scan)
    if not scan.complete:
        rig.bench.clear_faults()
        scan = resumed(rig, plan, scan)
    assert scan.complete
    return scan


@on()
@pytest.mark.parametrize(("after", "count"), [(11, 1), (12, 1), (11, 6)])
def test_frames_under_passing_room_light_are_retaken(case, after, count):
    rig, _, plan = case
    # More would clip with EM gain on, which ends a scan by itself.
    amount = 0.003 if plan.acquisitions[0].settings.em_gain > 1 else 1
    rig.bench.inject("room_light", after=after, count=count, amount=amount)
    assert not wrongly_lit(rig, mended(rig, plan))


@on()
@pytest.mark.parametrize("gain", [0.0, 0.8])
def test_frames_under_a_lamp_that_dips_are_retaken(case, gain):
    rig, lamp, plan = case
    rig.bench.inject("lamp_change", lamp, after=11, count=1 if gain == 0 else 2, amount=gain)
    assert not wrongly_lit(rig, mended(rig, plan))


@on()
def test_a_scan_goes_on_only_under_the_light_that_it_began_with(case):
    rig, lamp, plan = case
    rig.bench.inject("lamp_change", lamp, after=11, amount=1.1)
    scan = rig.run(plan)
    assert f"lamp '{lamp}' has changed by +" in scan.journal.ending.reason and not wrongly_lit(rig, scan)
    with pytest.raises(BandloomError, match=r"has changed by \+(9|10|11)%"):
        resumed(rig, plan, scan)
    rig.bench.clear_faults()
    scan = resumed(rig, plan, scan)
    assert scan.complete and not wrongly_lit(rig, scan)


@on("lctf", "lctf-glow", "dual-lctf")
def test_light_from_the_first_frame_on_is_found_though_it_goes_off_again(case):
    rig, _, plan = case
    rig.bench.inject("room_light", after=len(plan.acquisitions), count=9)
    assert not wrongly_lit(rig, rig.run(plan))


@on()
@pytest.mark.parametrize("kind", ["room_light", "lamp_change"])
def test_light_that_rises_slowly_fails_the_scan(case, kind):
    rig, lamp, plan = case
    amount, device = (0.3, None) if kind == "room_light" else (1.15, lamp)
    rig.bench.inject(kind, device, after=4, amount=amount, ramp=20)
    scan = rig.run(plan)
    assert scan.journal.ending.state == "failed" and not wrongly_lit(rig, scan, room=0.03, lamp=0.04)


@on("lctf")
def test_light_that_crept_up_before_an_abort_is_found_on_resuming(case):
    rig, _, plan = case
    rig.bench.inject("room_light", after=7, amount=0.2, ramp=12)
    scan = rig.run(plan, on_frame=lambda frame: frame.header.index >= 10 and rig.sequencer.stop())
    assert scan.journal.ending.state == "aborted" and wrongly_lit(rig, scan, room=0.05)
    rig.bench.clear_faults()
    scan = resumed(rig, plan, scan)
    assert "other light" in scan.journal.ending.reason and not wrongly_lit(rig, scan)
    assert resumed(rig, plan, scan).complete


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        ("lctf", "white"),
        ("lctf-glow", "blank"),
        ("dual-lctf", "white"),
        ("pushbroom", "white"),
        ("widefield", "white"),
    ],
    indirect=["case"],
)
@pytest.mark.parametrize(("after", "count"), [(0, 7), (3, 1), (6, 4)])
def test_a_reference_keeps_no_frame_from_a_lit_room(case, kind, after, count):
    rig, _, plan = case
    rig.bench.inject("room_light", after=after, count=count)
    reference = rig.run(plan, kind)
    assert not (reference.complete and wrongly_lit(rig, reference))


@on("lctf")
def test_a_white_fails_if_its_lamp_drifts(case):
    rig, lamp, plan = case
    rig.bench.inject("lamp_change", lamp, after=5, amount=0.9, ramp=15)
    assert "has changed by -" in rig.run(plan, "white").journal.ending.reason


@on("pushbroom")
def test_wavelengths_are_not_fitted_in_a_lit_room(case):
    rig, _, plan = case
    rig.bench.inject("room_light", amount=0.1)
    assert "Room light" in rig.run(plan, "wavelength").journal.ending.reason


@on("lctf")
def test_a_dark_leaves_out_frames_that_saw_light(case, monkeypatch):
    rig, _, plan = case
    rig.instrument.load_target("subject")
    monkeypatch.setattr(rig.instrument, "load_target", lambda target: None)  # The cap was forgotten.
    rig.set("lctf", "wavelength_nm", 546.0)
    clean = np.mean(rig.run(plan, "dark").frame(1).pixels)
    rig.bench.inject("room_light", after=17, count=1, amount=0.003)
    assert np.mean(rig.run(plan, "dark").frame(1).pixels) == pytest.approx(clean, rel=0.05)


@on()
def test_a_stuck_shutter_is_named_and_counts_as_open_until_the_camera_sees_the_dark(case):
    rig, lamp, plan = case
    rig.bench.inject("stuck_shutter", lamp, amount=1)
    with pytest.raises(BandloomError, match=f"shutter of lamp '{lamp}' is stuck open"):
        rig.run(plan)
    rig.restart()
    recheck(rig.instrument)
    shutters = rig.instrument.shutters
    dose = shutters.dose_j_cm2
    assert shutters.light == "open" and until(lambda: shutters.dose_j_cm2 > dose)
    rig.bench.clear_faults()
    recheck(rig.instrument)
    assert shutters.light == "closed"


@on()
@pytest.mark.parametrize("level", [0.03, 0.3])
def test_room_light_is_not_taken_for_a_stuck_shutter(case, level):
    rig, _, plan = case
    rig.bench.inject("room_light", amount=level)
    with pytest.raises(BandloomError, match="Darken the room"):
        rig.run(plan)
    assert rig.instrument.shutters.light == "closed"


@on("lctf-glow")
def test_room_light_that_drowns_the_lamp_stops_scans_only_while_it_lasts(case):
    rig, _, plan = case
    rig.bench.inject("room_light", amount=3)
    with pytest.raises(BandloomError, match="darken the room"):
        rig.run(plan)
    rig.bench.clear_faults()
    assert rig.scan(plan).complete and rig.instrument.shutters.light == "closed"


def test_status_shows_a_stuck_shutter_until_it_has_closed(tmp_path):
    with simulated(tmp_path, "500:600:10") as rig:
        rig.bench.inject("stuck_shutter", "xenon", amount=1, after=4)
        assert "stuck open" in rig.client.wait(rig.client.start_scan(bands="500:600:10")).error
        frames = rig.bench.frame_count()
        until(lambda: rig.bench.frame_count() > frames)  # It has reconnected, and looks again.
        status = rig.client.status()
        assert (status.state, status.light) == ("fault", "open") and "xenon" in status.fault
        rig.bench.clear_faults()
        until(lambda: rig.client.status().state == "idle")
        assert rig.client.status().light == "closed"
