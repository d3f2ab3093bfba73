from concurrent.futures import ThreadPoolExecutor

import pytest

from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import SerialSpec
from bandloom.simulators.firmware.lambda10 import Lambda10
from tests.drivers.faulty_line import FaultyLine


@pytest.fixture
def spec_of(serve):
    return lambda firmware, time_scale=0: SerialSpec(driver="lambda-10-3", port=serve(firmware, time_scale))


@pytest.mark.parametrize("time_scale", [0, 1])
@pytest.mark.parametrize("variant", [False, True])
def test_moves_are_done_on_return_even_when_repeated(spec_of, connected, variant, time_scale):
    firmware = Lambda10(ignores_repeats=variant, numbers_modes=variant, answers_on_line_again=not variant)
    sutter = connected("sutter", spec_of(firmware, time_scale))
    assert sutter.identity.startswith("Lambda 10-3 (WA-25")
    for shutter, is_open in [("A", True), ("A", True), ("B", True), ("A", False), ("A", False)]:
        sutter.set_shutter(shutter, is_open)
        assert firmware.is_open(shutter) == is_open
    assert sutter.shutters() == sutter.shutters() == {"A": False, "B": True}


@pytest.mark.parametrize("local", [False, True])
def test_connecting_closes_what_the_last_owner_left_open(spec_of, connected, local):
    firmware = Lambda10()
    spec = spec_of(firmware, time_scale=1)
    first = connected("sutter", spec)
    first.set_shutter("A", True)
    first.set_shutter("B", True)
    first.close()
    firmware.local = local
    connected("sutter", spec)
    assert not firmware.open_shutters.latest


def test_closes_after_the_keypad_took_control(spec_of, connected):
    firmware = Lambda10()
    sutter = connected("sutter", spec_of(firmware))
    sutter.set_shutter("A", True)
    firmware.local = True
    sutter.set_shutter("A", False)
    assert not firmware.is_open("A")


def test_a_late_reply_is_not_taken_for_a_later_command(spec_of, connected):
    firmware = Lambda10()
    sutter, line = connected("sutter", spec_of(firmware)), FaultyLine(firmware)
    line.hold()
    with pytest.raises(DeviceError, match=r"^sutter: no answer"):
        sutter.shutters()
    firmware._shutters["B"] = 0xA  # Opened by hand since that answer.
    line.release()
    assert sutter.shutters() == {"A": False, "B": True}


def test_a_shutter_that_stays_open_is_reported(spec_of, connected):
    firmware = Lambda10()
    spec = spec_of(firmware)
    FaultyLine(firmware).rewrite = lambda data: data.replace(b"\xac\xbc", b"\xaa\xbc")
    with pytest.raises(DeviceError, match=r"^sutter: shutter A does not close"):
        connected("sutter", spec)


def test_a_partial_opening_of_13_does_not_end_the_status(spec_of, connected):
    firmware = Lambda10()
    firmware._modes["A"] = b"\xde\r"
    sutter = connected("sutter", spec_of(firmware))
    sutter.set_shutter("A", True)
    assert sutter.shutters() == {"A": True, "B": False}


def test_two_threads_share_it(spec_of, connected):
    firmware = Lambda10()
    sutter = connected("sutter", spec_of(firmware))

    def blink(shutter):
        for is_open in [True, False] * 10:
            sutter.set_shutter(shutter, is_open)
            assert sutter.shutters()[shutter] == firmware.is_open(shutter) == is_open

    with ThreadPoolExecutor() as pool:
        list(pool.map(blink, "AB"))


def test_refuses_an_unknown_shutter(spec_of, connected):
    with pytest.raises(InputError, match=r"^sutter: there is no shutter 'C'"):
        connected("sutter", spec_of(Lambda10())).set_shutter("C", True)


def test_wheels_have_arrived_on_return(spec_of, connected):
    firmware = Lambda10()
    sutter = connected("sutter", spec_of(firmware, 0.1))
    for wheel, position in [("A", 3), ("A", 3), ("B", 9), ("C", 3), ("C", 3), ("A", 0)]:
        sutter.set_wheel(wheel, position)
        assert firmware.wheel_positions[wheel].latest == position
    assert sutter.wheels() == {"A": 0, "B": 9, "C": 3}
    for wheel, position in [("D", 1), ("A", 10)]:
        with pytest.raises(InputError, match=r"^sutter: "):
            sutter.set_wheel(wheel, position)


@pytest.mark.parametrize("ignores_repeats", [False, True])
def test_a_10_b_has_one_wheel_and_one_shutter(spec_of, connected, ignores_repeats):
    firmware = Lambda10(model="10-B", ignores_repeats=ignores_repeats)
    sutter = connected("sutter", spec_of(firmware))
    sutter.set_wheel("A", 3)
    sutter.set_shutter("A", True)
    assert sutter.identity == "Lambda 10-B (W-25 S-IQ)"
    assert (sutter.wheels(), sutter.shutters(), firmware.is_open("A")) == ({"A": 3}, {"A": True}, True)
    with pytest.raises(InputError, match="no shutter 'B', only A"):
        sutter.set_shutter("B", True)
