"""Lamps, dose, room light and the fitness of references."""

import ctypes
import sys
import time
from unittest.mock import patch

import psutil
import pytest

from bandloom.daemon.acquisition.engine import manual
from bandloom.daemon.acquisition.engine.sequencer import Sequencer
from bandloom.daemon.acquisition.safety import shutters
from bandloom.daemon.acquisition.safety.lamps import UNWATCHED_S, LampBook
from bandloom.hil.simulated import warm_lamps
from bandloom.protocols.errors import BandloomError, InputError
from bandloom.protocols.rig import Safety
from tests.daemon.acquiring import acquiring, plan_of

PLAN = plan_of({"bands": "760:840:10"})


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("home")) as rig:
        yield rig


@pytest.fixture
def rig(bench, tmp_path):
    """Warm and with references, in a home of its own."""
    bench.instrument.disconnect()
    bench.bench.set_room_light(0)
    bench.home = bench.home.find(tmp_path)
    warm_lamps(bench.bench.rig(), bench.bench.rig(), bench.home)
    bench.restart()
    bench.references(PLAN)
    return bench


def refused_in_the_dark(rig, plan, reason, kind="scan"):
    moves = len(rig.bench.light_log())
    with pytest.raises(BandloomError, match=reason):
        rig.run(plan, kind)
    assert not any(move.is_open for move in rig.bench.light_log()[moves:])


def test_a_lamps_timers_hold_across_restarts(rig):
    rig.set("xenon", "on_for_min", 5.0)
    with pytest.raises(InputError, match="leave it on for 25 min"):
        rig.set("xenon", "on", False)
    assert not rig.set("xenon", "emergency_off")["on"]
    rig.restart()
    refused_in_the_dark(rig, PLAN, "'xenon' is not on")
    with pytest.raises(InputError, match=r"too hot.* 20 min"):
        rig.set("xenon", "on")
    rig.instrument.lamps.book.note("xenon", out_at=time.time() - 3600)
    assert rig.set("xenon", "on")["warm_up_left_s"] > 1700
    rig.restart()
    refused_in_the_dark(rig, PLAN, "'xenon' is warming up")
    refused_in_the_dark(rig, PLAN, "'xenon' is warming up", "white")


def test_hours_are_counted_and_a_spent_lamp_is_not_lit(rig):
    rig.instrument.lamps.book.note("infrared", hours=10.0, seen_at=time.time() - 360)
    assert rig.instrument.states()["infrared"].readings["hours"] == pytest.approx(10.1, abs=0.011)
    rig.set("xenon", "on", False)
    assert rig.set("xenon", "hours", 1000.0)["worn"]
    rig.instrument.lamps.book.note("xenon", out_at=0.0)
    rig.restart()
    with pytest.raises(InputError, match="change the bulb"):
        rig.set("xenon", "on")


def test_a_hand_switched_lamp_must_be_confirmed_again_after_a_night(rig):
    LampBook(rig.home.root).note("infrared", seen_at=time.time() - 2 * UNWATCHED_S)
    rig.restart()
    refused_in_the_dark(rig, PLAN, "'infrared' is not on: switch it on")
    assert rig.set("infrared", "on_for_min", 20.0)["warm_up_left_s"] == 0
    rig.scan(PLAN)


def test_a_white_is_refused_when_old_or_from_before_a_restart_or_another_level(rig):
    rig.restart(safety=Safety(white_max_age_h=1e-7))
    refused_in_the_dark(rig, PLAN, "white reference.* h old")
    instant = rig.instrument.rig.lamps["infrared"].replace(warm_up_min=0)
    watts = rig.instrument.states()["xenon"].readings["watts"]
    dimmable = rig.instrument.rig.lamps["xenon"].replace(options={"range_w": [0.9 * watts, watts]})
    rig.restart(lamps={"xenon": dimmable, "infrared": instant})
    rig.references(PLAN)
    rig.set("xenon", "level", 0.0)
    refused_in_the_dark(rig, PLAN, "(level|watts) of lamp 'xenon'")
    rig.set("xenon", "level", 1.0)
    rig.set("infrared", "on", False)
    rig.set("infrared", "on", True)
    refused_in_the_dark(rig, PLAN, "before lamp 'infrared' was restarted")
    refused_in_the_dark(
        rig, plan_of({"bands": "760", "wheels": {"emission": "490lp"}}), "wheel 'emission' was open"
    )


def test_a_clipped_white_is_refused(rig):
    rig.restart(cameras={"camera": rig.instrument.rig.cameras["camera"].replace(min_exposure_ms=500)})
    assert "is clipped" in rig.run(plan_of({"bands": "550"}), "white").journal.ending.reason


def test_room_light_stops_a_scan_before_it_starts_and_spoils_a_white(rig):
    rig.bench.set_room_light(1)
    before = rig.bench.frame_count()
    with pytest.raises(BandloomError, match="Room light reaches camera"):
        rig.run(PLAN)
    # One frame of each lamp tells that no shutter is to blame.
    assert sum(bool(each.lamps) for each in rig.bench.exposures()[before:]) <= 2
    assert not list(rig.home.scans.iterdir())
    assert "Room light" in rig.run(plan_of({"bands": "550"}), "white").journal.ending.reason


def test_fluorescence_is_not_continued_under_another_lamp_level(rig):
    watts = rig.instrument.states()["xenon"].readings["watts"]
    lamps = rig.instrument.rig.lamps
    rig.restart(lamps={**lamps, "xenon": lamps["xenon"].replace(options={"range_w": [0.9 * watts, watts]})})
    glow = plan_of({"mode": "fluorescence", "bands": "500,510"})
    scan = rig.run(glow)
    rig.set("xenon", "level", 0.0)
    with pytest.raises(InputError, match=r"cannot be continued.*of lamp 'xenon'"):
        rig.run(glow, path=scan.path, continues=True, retake=[{"acquisition": "reflectance", "index": 0}])
    rig.set("xenon", "level", 1.0)


def test_lamps_are_watched_though_their_book_cannot_be_written(rig):
    with patch("bandloom.daemon.acquisition.safety.lamps.write_durably", side_effect=OSError("disk full")):
        assert not rig.set("infrared", "on", False)["on"]


def test_the_dose_is_refused_beforehand_or_stops_the_light(rig):
    rig.restart(safety=Safety(max_dose_j_cm2=0.01))
    refused_in_the_dark(rig, plan_of({"bands": "760:840:10", "exposure_ms": 100}), "max_dose_j_cm2 is 0.01")
    rig.restart(1, safety=Safety(max_dose_j_cm2=0.006))
    moves = len(rig.bench.light_log())
    with pytest.raises(BandloomError, match="dose limit"):
        list(manual.view(Sequencer(rig.instrument), PLAN.acquisitions[0], 1000, 60))
    opened, closed = rig.bench.light_log()[moves:]
    assert opened.is_open and not closed.is_open


@pytest.mark.parametrize("last_frame", [4, 8])
def test_a_scan_across_a_sleep_fails_and_can_be_continued(rig, last_frame):
    def asleep_s():
        return 600.0 * (rig.sequencer.frames_exposed > last_frame)

    rig.sequencer = Sequencer(rig.instrument)
    with patch("bandloom.daemon.acquisition.safety.shutters.seconds_asleep", asleep_s):
        scan = rig.run(PLAN)
    ending = scan.journal.ending
    assert ending.state == "failed" and "computer slept" in ending.reason and not rig.bench.open_shutters()
    assert len(scan.journal.headers) <= last_frame
    assert rig.scan(PLAN, path=scan.path, continues=True)


def test_the_computer_is_asked_to_stay_awake_and_then_let_go(monkeypatch):
    if sys.platform == "win32":

        def is_asked():
            state = ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint(shutters.ES_CONTINUOUS))
            ctypes.windll.kernel32.SetThreadExecutionState(state)
            return state & shutters.ES_SYSTEM_REQUIRED
    else:
        monkeypatch.setitem(shutters.INHIBITORS, sys.platform, ["cat"])

        def is_asked():
            return any(child.name() == "cat" for child in psutil.Process().children())

    with shutters.staying_awake():
        assert is_asked()
    assert not is_asked()


def test_a_dry_run_names_every_problem_at_once_and_uses_no_light(rig):
    rig.set("infrared", "on", False)
    moves = len(rig.bench.light_log())
    rehearsal = rig.dry_run(
        plan_of(
            {"name": "outside", "bands": "990"},
            {"name": "unreferenced", "bands": "500,810"},
            {"name": "long", "bands": "760:790:10", "exposure_ms": 900_000},
        )
    )
    for cause in ("990 nm is outside", "lack 500 nm", "'infrared' is not on", "max_dose_j_cm2"):
        assert any(cause in problem for problem in rehearsal.problems)
    assert [bool(fit.reference) for fit in rehearsal.references] == [True, False, True, True]
    assert rehearsal.seconds[0] > 3600 and rehearsal.dose_j_cm2[0] == pytest.approx(72, rel=0.05)
    assert len(rig.bench.light_log()) == moves


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        (("lctf", "wavelength_nm", 1200.0), "outside its range"),
        (("lctf", "wavelength_nm", "red"), "takes a number"),
        (("xenon", "colour", 1.0), "that device has on"),
        (("xenon", "level", 2.0), "outside 0 to 1"),
        (("emission", "position", "none"), "holds open, 490lp"),
    ],
)
def test_a_wrong_setting_is_explained(bench, setting, named):
    with pytest.raises(InputError, match=named):
        bench.set(*setting)
