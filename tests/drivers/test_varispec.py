import math

import pytest

from bandloom.daemon.acquisition.initialisations import Initialisations
from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import FilterSpec
from bandloom.simulators.firmware.varispec import VariSpec
from tests.drivers.faulty_line import FaultyLine


@pytest.fixture
def drive(serve, connected):
    def drive(firmware, time_scale=0, **fields):
        port = serve(firmware, time_scale, baud=9600)
        return connected("lctf", FilterSpec(driver="varispec", port=port, **fields))

    return drive


@pytest.mark.parametrize("as_manual", [False, True])
@pytest.mark.parametrize("reply_format", [0, 1, 2])
def test_tunes_however_another_program_left_it(drive, as_manual, reply_format):
    firmware = VariSpec((650, 1100), as_manual=as_manual)
    firmware.reply_format, firmware.error, firmware.exercised = reply_format, 12, False
    lctf = drive(firmware, serial_number="52366")
    assert (lctf.range_nm, lctf.settle_ms) == ((650, 1100), 150)
    assert "52366" in lctf.identity
    assert firmware.exercised and firmware.sync_every == 0
    for wavelength in (650, 700.125, 1000, 1000, 1100):
        lctf.tune(wavelength)
        assert firmware.wavelength_nm == wavelength


@pytest.mark.parametrize("compute_ms", [1.5, 120])
def test_settling_counts_from_no_earlier_than_the_drive(drive, compute_ms):
    firmware = VariSpec(compute_ms=compute_ms, just_powered=True, initialise_seconds=0.1)
    settled_at = drive(firmware, time_scale=1, settle_ms=50).tune(450)
    tuning = firmware.tunings.at(settled_at - 0.050)
    assert (tuning.previous_nm, tuning.wavelength_nm) == (560, 450)


@pytest.mark.parametrize("wavelength", [399.9, 900, math.nan])
def test_refuses_a_wavelength_outside_the_range(drive, wavelength):
    with pytest.raises(InputError, match=r"^lctf: .* outside its range, 400-720 nm"):
        drive(VariSpec()).tune(wavelength)


def test_a_failed_move_is_reported_and_the_next_one_works(drive):
    firmware = VariSpec()
    lctf = drive(firmware)
    firmware.initialised = False
    with pytest.raises(DeviceError, match=r"^lctf: tuning to 500 nm failed with error 4"):
        lctf.tune(500)
    lctf.tune(500)
    assert firmware.wavelength_nm == 500


def test_a_late_reply_does_not_confirm_the_same_command_sent_again(drive):
    firmware = VariSpec()
    lctf, line = drive(firmware), FaultyLine(firmware)
    line.hold()
    with pytest.raises(DeviceError, match=r"^lctf: no answer"):
        lctf.tune(500)
    line.release()
    firmware.initialised = False
    with pytest.raises(DeviceError, match="error 4"):
        lctf.tune(500)


@pytest.mark.parametrize(("sent", "garbled"), [(b"5", b"6"), (b"r   ", b"b   "), (b"W", b"r     0\rW")])
def test_a_garbled_exchange_confirms_nothing(drive, sent, garbled):
    firmware = VariSpec()
    lctf, line = drive(firmware), FaultyLine(firmware)
    line.rewrite = lambda data: data.replace(sent, garbled)
    with pytest.raises(DeviceError, match=r"^lctf: unexpected reply"):
        lctf.tune(500)
    line.release()
    lctf.tune(600)
    assert firmware.wavelength_nm == 600


def test_another_unit_is_refused_and_its_port_released(serve, connected):
    spec = FilterSpec(driver="varispec", port=serve(VariSpec()))
    with pytest.raises(DeviceError, match=r"^lctf: .*serial number 52366, not 1"):
        connected("lctf", spec.replace(serial_number="1"))
    assert connected("lctf", spec).range_nm == (400, 720)


def test_initialising_again_is_due_as_it_warms_and_parts_it_from_earlier_references(drive, tmp_path):
    firmware = VariSpec()
    lctf, book = drive(firmware), Initialisations(tmp_path)
    assert book.readings(lctf) == {"temperature_c": 25, "initialise_due": False}
    firmware.temperature_c = 28.5
    assert book.readings(lctf)["initialise_due"] and not book.conditions(lctf)
    book.initialise(lctf)
    assert firmware.initialisations == 1 and not book.readings(lctf)["initialise_due"]
    assert Initialisations(tmp_path).conditions(lctf) == book.conditions(lctf) != {}
    lctf.tune(550)
