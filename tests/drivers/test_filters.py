import time
from unittest.mock import Mock

import pytest

from bandloom.daemon.acquisition import instrument
from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.home import Home
from bandloom.protocols.rig import FilterSpec, Rig
from bandloom.simulators.firmware.kurios import BLACK, NARROW, WIDE, Kurios
from bandloom.simulators.firmware.varispec import NIR_NM, VariSpec

FILTERS = {
    "varispec vis": lambda: VariSpec(),
    "varispec nir": lambda: VariSpec(NIR_NM, as_manual=True),
    "kurios vb1": lambda: Kurios(),
    "kurios xe2": lambda: Kurios(NIR_NM, modes=BLACK | WIDE, other_reading=True),
}


@pytest.fixture
def drive(serve, connected):
    def drive(firmware, time_scale=0, **options):
        driver = type(firmware).__name__.lower()
        return connected("lctf", FilterSpec(driver=driver, port=serve(firmware, time_scale), options=options))

    return drive


@pytest.mark.parametrize("model", FILTERS)
def test_pulses_step_it_only_while_armed(drive, model):
    firmware = FILTERS[model]()
    lctf = drive(firmware)
    assert lctf.range_nm == firmware.range_nm
    full = [650 + step * step / 250 for step in range(128)]
    for bands in ([660, 670, 680], [720, 717.5, 715], [700, 651.25, 690, 700], [655], full):
        lctf.arm(bands)
        for band in bands:
            assert firmware.wavelength_nm == pytest.approx(band)
            assert lctf.wavelength_nm() == pytest.approx(band, abs=0.006)
            firmware.pulse(time.perf_counter())
    lctf.tune(666)
    firmware.pulse(time.perf_counter())
    assert lctf.wavelength_nm() == firmware.wavelength_nm == 666
    for bands in ([], [700] * (lctf.table_size + 1), [700, 300]):
        with pytest.raises(InputError, match=r"^lctf: "):
            lctf.arm(bands)


@pytest.mark.parametrize("model", ["varispec vis", "kurios vb1"])
def test_a_pulse_acts_at_its_time(drive, model):
    firmware = FILTERS[model]()
    lctf, at = drive(firmware), time.perf_counter() + 1000
    lctf.arm([500, 510])
    firmware.pulse(at)
    assert (lctf.wavelength_nm(), firmware.tunings.at(at).wavelength_nm) == (500, 510)


def test_a_varispec_jump_past_its_range_does_not_spoil_the_next_move(drive):
    firmware = VariSpec()
    lctf = drive(firmware)
    lctf.arm([700, 720])
    for _ in range(2):
        firmware.pulse(time.perf_counter())
    lctf.disarm()
    lctf.tune(500)
    assert lctf.wavelength_nm() == 500


def test_kurios_bandwidth_sets_its_settling_and_holds_in_a_sequence(drive):
    firmware = Kurios()
    lctf = drive(firmware, bandwidth="narrow")
    assert lctf.tune(500) - firmware.tunings.latest.applied_at >= 0.230
    lctf.arm([510, 520])
    firmware.pulse(time.perf_counter())
    assert firmware.bandwidths.latest == NARROW and "narrow" in lctf.identity
    with pytest.raises(InputError, match=r"^lctf: it has no narrow bandwidth, only wide"):
        drive(Kurios(modes=BLACK | WIDE), bandwidth="narrow")


def test_kurios_is_not_used_cold(drive):
    firmware = Kurios(just_powered=True, warm_up_seconds=0.3)
    lctf = drive(firmware, time_scale=1)
    lctf.tune(500)
    firmware.status = 1
    with pytest.raises(DeviceError, match=r"^lctf: .*warming up"):
        lctf.tune(510)
    with pytest.raises(DeviceError, match=r"^lctf: .*warming up"):
        drive(Kurios(just_powered=True), time_scale=1, warm_up_s=0)


def test_a_kurios_that_warms_up_is_not_taken_for_hung(tmp_path, monkeypatch):
    monkeypatch.setattr(instrument, "SLOW_DEADLINE_S", 0)
    overdue = {}

    def connect(name, spec):
        overdue[name] = devices.overdue()
        return Mock()

    monkeypatch.setattr(instrument, "connect", connect)
    rig = Rig(
        cameras={"camera": {}},
        controllers={"shutters": {"driver": "lambda-10-3", "port": "loop://"}},
        lamps={"lamp": {"controller": "shutters"}},
        filters={driver: {"driver": driver, "port": f"loop://{driver}"} for driver in ("kurios", "varispec")},
    )
    devices = instrument.Instrument(rig, Home(tmp_path))
    devices.connect()
    assert (overdue["kurios"], overdue["varispec"]) == (None, "varispec")
