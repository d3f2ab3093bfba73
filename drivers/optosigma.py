"""OptoSigma (Sigma Koki) GSC-01 and SHOT-mode stage controllers."""

import re
from typing import Literal

from ..protocols.base import Written
from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import StageSpec
from .dialogue import Dialogue, Question
from .link import SerialDevice
from .options import read_options
from .stage import ForgetfulStage

# The codec. A move is loaded by one command and run by another.

ENDING = b"\n"
ASK_BUSY = Question(b"!:\r\n", re.compile(rb"[BR]"))
ASK_STATUS = Question(b"Q:\r\n", re.compile(rb"((?:[ +-]*\d+,)+)([KX]),([A-Z0-9]),([BR])"))
ACKNOWLEDGEMENT = re.compile(rb"OK|NG")
COUNTER_RANGE = 16_777_215


def encode_target(axis: int, steps: int) -> str:
    return f"A:{axis}{'-' if steps < 0 else '+'}P{abs(steps)}"


def decode_positions(status: re.Match[bytes]) -> list[int]:
    return [int(field) for field in status[1].replace(b" ", b"").split(b",")[:-1]]


# The driver.

BAUDS = (9600, 38400)


class Options(Written):
    axis: Literal[1, 2] = 1
    acknowledges: bool = True
    """False for a controller that is set to send no `OK`."""
    rtscts: bool = False


class OptoSigma(ForgetfulStage, SerialDevice):
    def __init__(self, name: str, spec: StageSpec) -> None:
        super().__init__(name, spec, spec.um_per_step)
        self._options = options = read_options(name, spec, Options)
        self._check_travel(0, COUNTER_RANGE)
        with self._connecting(name, spec, BAUDS, rtscts=options.rtscts):
            self._check_serial_number(None)
            self._dialogue = Dialogue(self._link, ENDING, (ASK_STATUS, ASK_BUSY))
            self._link.find_baud(self._dialogue.synchronise)
            axes = len(decode_positions(self._dialogue.ask(ASK_STATUS)))
            if options.axis > axes:
                raise InputError(f"{name}: the controller has no axis {options.axis}.")
        self.identity = f"OptoSigma, axis {options.axis} of {axes}"

    def _poll(self) -> tuple[int, bool]:
        status = self._dialogue.ask(ASK_STATUS)
        if len(positions := decode_positions(status)) < self._options.axis:
            raise self._link.unexpected(status[0])
        return positions[self._options.axis - 1], status[4] == b"B"

    def _load(self, steps: int) -> None:
        self._act(encode_target(self._options.axis, steps))

    def _run(self, steps: int) -> None:
        self._act("G:")

    def _seek(self) -> None:
        self._act(f"H:{self._options.axis}")

    def _brake(self) -> None:
        self._act(f"L:{self._options.axis}")

    def _home(self) -> None:
        super()._home()
        if self._home_steps:  # True homing zeroes the counter.
            self._places, self._home_steps = frozenset(), None

    def _act(self, command: str) -> None:
        request = command.encode() + b"\r\n"
        if self._options.acknowledges:
            accepted = self._dialogue.ask(Question(request, ACKNOWLEDGEMENT))[0] == b"OK"
        else:
            self._dialogue.tell(request)
            accepted = self._dialogue.ask(ASK_STATUS)[2] == b"K"
        if not accepted:
            raise DeviceError(
                f"{self._name}: it refuses {command}. Check that it is in host mode, with its motor held."
            )
