"""Clients that others wrote, against our simulators."""

import sys

import pytest

from bandloom.simulators.firmware.optosigma import OptoSigma
from bandloom.simulators.firmware.zaber import Zaber
from bandloom.simulators.ports import SocketPort, TerminalPort

needs_a_terminal = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")


def test_zaber_motion(cleanup):
    from zaber_motion import CommandFailedException
    from zaber_motion.ascii import Connection

    firmware = Zaber(firmware=7, alerts=True, checksums=True)
    port = cleanup.enter_context(SocketPort(firmware, time_scale=0.05))
    with Connection.open_tcp("127.0.0.1", int(port.url.rpartition(":")[2])) as connection:
        connection.default_request_timeout = 10_000
        # Never identified, which would fetch Zaber's device database.
        axis = connection.get_device(1).get_axis(1)
        assert axis.warnings.get_flags() == {"WR"}
        axis.home()
        axis.move_absolute(21_000)
        axis.move_relative(210)
        assert axis.get_position() == 21_210 and not axis.is_busy()
        with pytest.raises(CommandFailedException, match="BADDATA"):
            axis.move_absolute(-5)
    assert firmware.axis.position_um() == pytest.approx(21_210 * 0.047625)


@needs_a_terminal
def test_zaber_serial(cleanup):
    from zaber.serial import AsciiDevice, AsciiSerial

    firmware = Zaber()
    port = cleanup.enter_context(TerminalPort(firmware, time_scale=0.05))
    with AsciiSerial(port.url) as line:
        device = AsciiDevice(line, 1)
        refusal = device.move_abs(100)
        assert (refusal.reply_flag, refusal.warning_flag, refusal.data) == ("RJ", "WR", "BADDATA")
        device.home()
        device.move_abs(21_000)
        device.axis(1).move_rel(-1000)
        assert device.get_position() == 20_000
    assert firmware.axis.position_um() == pytest.approx(20_000 * 0.047625 + firmware.axis.backlash_um)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@needs_a_terminal
def test_pysigmakoki(cleanup):
    from sigma_koki import SHOT702

    firmware = OptoSigma(axes=2)
    port = cleanup.enter_context(TerminalPort(firmware, time_scale=0))
    shot = SHOT702()
    shot.open(port.url, readTimeOut=10)
    cleanup.callback(shot.close)
    shot.setSpeed(500, 8000, 100, 500, 8000, 100)
    shot.returnToMechanicalOrigin(True, True)
    shot.move_absolute(1000, 20)
    shot.move_relative(10, 5)
    assert shot.getACK3() == "R"
    assert shot.getStatus() == "      1010,        25,K,K,R"
    assert [axis.position_um() for axis in firmware.axes] == [1010, 25]
