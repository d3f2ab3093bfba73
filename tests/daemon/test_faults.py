"""Under every fault, a stored frame is what its header says, or the scan fails naming the device."""

from contextlib import suppress
from itertools import permutations
from unittest.mock import patch

import pytest

from bandloom.daemon.acquisition.checks import light, post_scan
from bandloom.drivers.varispec import VariSpec
from bandloom.protocols.errors import BandloomError, DeviceError
from tests.daemon.acquiring import acquiring, plan_of
from tests.rigs import until

BANDS = plan_of({"bands": "740:850:10"})
FIXED = plan_of({"bands": [760, 740, 790, 750, 780, 770], "exposure_ms": 12.5})
GLOW = plan_of(
    {
        "mode": "fluorescence",
        "lamp": "xenon",
        "wheels": {"excitation": "455", "emission": "490lp"},
        "bands": "500:570:10",
    }
)
LINES = plan_of(
    {
        "mode": "fluorescence",
        "wheels": {"excitation": "330-385"},
        "lines": {"start_um": 1000, "step_um": 10, "count": 12},
        "settings": {"em_gain": 50},
    }
)


def ready(rig, *plans):
    for plan in plans:
        rig.references(plan)
    return rig


@pytest.fixture(scope="module")
def lctf(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("lctf")) as rig:
        yield ready(rig, BANDS, GLOW)


@pytest.fixture(scope="module")
def triggered(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("triggered"), triggered=True) as rig:
        yield ready(rig, plan_of({"bands": "450:900:2"}))


@pytest.fixture(scope="module")
def pushbroom(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("pushbroom"), rig="pushbroom", shape=(250, 32)) as rig:
        yield ready(rig, LINES)


def reconnected(rig):
    """As the idle daemon does; a cable may be out for a moment."""
    with suppress(DeviceError):
        rig.instrument.connect()
        return True


def scan_under(rig, plan, kind, device, **details):
    """Gives the reason why it failed, if it did."""
    rig.bench.inject(kind, device, **details)
    try:
        scan = rig.run(plan)
    except BandloomError as error:
        reason = str(error)
        scan = None
    rig.bench.clear_faults()
    until(lambda: reconnected(rig))
    if scan:
        rig.check_truth(scan)
        reason = scan.journal.ending.reason
    assert reason is None or device in reason
    return reason


@pytest.mark.parametrize("kind", ["dropped_frame", "repeated_frame", "camera_reset"])
def test_a_frame_that_the_camera_spoilt_is_retaken(lctf, pushbroom, kind):
    assert scan_under(lctf, FIXED, kind, "camera", after=3) is None
    assert scan_under(pushbroom, LINES, kind, "camera", after=9) is None


@pytest.mark.parametrize(
    "kind", ["late", "split", "lost", "doubled", "unsolicited", "unplug", "power_cycle", "stall"]
)
@pytest.mark.parametrize("device", ["lctf", "shutters", "relay"])
def test_a_faulty_line_never_spoils_a_stored_frame(lctf, pushbroom, device, kind):
    rig, plan = {"lctf": (lctf, BANDS), "shutters": (lctf, GLOW), "relay": (pushbroom, LINES)}[device]
    camera = rig.instrument.cameras["camera"]
    scan_under(rig, plan, kind, device, after=5, amount=0.05)
    if device == "relay":
        rig.set("relay", "home")
    rig.scan(plan)
    assert rig.instrument.cameras["camera"] is camera


def test_a_reset_controller_is_not_taken_for_a_failed_lamp(lctf):
    assert scan_under(lctf, plan_of({"bands": "810:850:10"}), "power_cycle", "shutters", after=4)
    lctf.scan(BANDS)


def test_each_acquisition_keeps_its_own_exposure_in_any_order(lctf):
    parts = [{"name": f"at-{ms}", "bands": "760,740", "exposure_ms": ms} for ms in (3, 10, 21)]
    for order in permutations(parts):
        headers = lctf.scan(plan_of(*order)).journal.headers
        assert all(header.acquisition == f"at-{header.exposure_ms:g}" for header in headers)


def test_devices_reset_between_scans_are_set_again_and_a_stage_must_be_homed(pushbroom):
    pushbroom.bench.inject("camera_reset")
    pushbroom.bench.inject("power_cycle", "shutters")
    pushbroom.scan(LINES)
    pushbroom.bench.inject("power_cycle", "relay")
    with pytest.raises(BandloomError, match="'relay' is not homed"):
        pushbroom.run(LINES)
    pushbroom.set("relay", "home")


def test_another_filter_on_the_port_is_refused(lctf):
    with pytest.raises(DeviceError, match=r"lctf.*serial number"):
        lctf.restart(filters={"lctf": lctf.instrument.rig.filters["lctf"].replace(serial_number="1")})
    lctf.restart()


@pytest.mark.parametrize("how", ["abort", "exception"])
def test_the_light_ends_closed_wherever_a_scan_is_cut(lctf, monkeypatch, how):
    camera, left = lctf.instrument.cameras["camera"], 0

    def cut_before(call):
        def cutting(*arguments):
            nonlocal left
            left -= 1
            if left == 0 and how == "exception":
                raise RuntimeError("a bug")
            if left == 0:
                lctf.sequencer.stop()
            return call(*arguments)

        return cutting

    for name in ("set_exposure", "snap", "read"):
        monkeypatch.setattr(camera, name, cut_before(getattr(camera, name)))
    # The first three calls look for room light.
    for calls in range(4, 13):
        left = calls
        scan = lctf.run(plan_of({"bands": "790:810:10", "exposure_ms": 5}))
        assert scan.journal.ending.state == {"abort": "aborted", "exception": "failed"}[how]
        lctf.check_truth(scan)


def test_a_stage_that_loses_steps_fails_the_scan(pushbroom):
    assert scan_under(pushbroom, LINES, "lost_steps", "relay", after=9)


def test_a_shutter_that_stays_shut_fails_the_scan(lctf):
    assert scan_under(lctf, BANDS, "stuck_shutter", "xenon", amount=0)


@pytest.mark.parametrize(("lamp", "after"), [("xenon", 4), ("infrared", 11)])
def test_no_frame_is_stored_once_its_lamp_has_failed(tmp_path, lamp, after):
    with acquiring(tmp_path) as rig:
        assert scan_under(ready(rig, BANDS), BANDS, "lamp_failure", lamp, after=after)
        with pytest.raises(BandloomError, match=lamp):
            rig.run(BANDS)


@pytest.mark.parametrize("mode", ["reflectance", "fluorescence"])
def test_a_lamp_that_cannot_tell_is_proved_after_its_last_frame(tmp_path, mode):
    with acquiring(tmp_path) as rig:
        plan = rig.references(plan_of({"mode": mode, "bands": "810:830:10"}))
        check = post_scan.check_lamps

        def failed_by_now(*arguments):
            rig.bench.inject("lamp_failure", "infrared")
            check(*arguments)

        with patch.object(post_scan, "check_lamps", failed_by_now):
            journal = rig.run(plan).journal
        assert journal.ending.state == "failed" and "infrared: no light" in journal.ending.reason
        assert journal.spoilt == {("reflectance", 2)} and not rig.bench.open_shutters()


def test_the_trigger_steps_more_bands_than_a_table_holds(triggered):
    tunable, tables = triggered.instrument.filters["lctf"], []
    arm = tunable.arm
    tunable.arm = lambda bands: tables.append(bands) or arm(bands)
    scan = triggered.scan(plan_of({"bands": "450:900:2", "exposure_ms": 5}))
    assert scan.journal.ending.frames_exposed == 226 + 2  # Each lamp is checked at the end.
    assert tables[0] == [546, 850, 450]  # The looks at the room lead on to the first band.
    assert [len(table) for table in tables[1:]] == [128, 99]


@pytest.mark.parametrize("kind", ["lost_pulse", "doubled_pulse", "dropped_frame"])
@pytest.mark.parametrize("plan", [BANDS, FIXED], ids=["automatic", "fixed"])
def test_filter_and_frames_are_brought_back_in_step(triggered, plan, kind):
    assert scan_under(triggered, plan, kind, "camera", after=4) is None


@pytest.mark.parametrize(
    "config", [{}, {"early_snap": False}, {"triggered": True}, {"stale_frames": 2, "snap_latency_ms": 5}]
)
def test_with_real_delays_each_frame_has_settled(tmp_path, monkeypatch, config):
    # So that a short scan has several looks at the room, and several tables.
    monkeypatch.setattr(light, "BANDS_PER_BACKGROUND", 10)
    monkeypatch.setattr(VariSpec, "table_size", 5)
    with acquiring(tmp_path, **config) as rig:
        ready(rig, BANDS).restart(time_scale=0.5)
        rig.scan(BANDS)
        rig.scan(plan_of({"bands": [*range(760, 851, 10), 740, 750], "exposure_ms": 5}))
