"""OptoSigma (Sigma Koki) GSC-01 and SHOT-mode stage controllers."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ..protocols.base import UserConfig
from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import StageSpec
from .options import read_options
from .serial.bus import BusDevice
from .serial.dialogue import Dialogue, Question
from .serial.link import ReplyError
from .stage import ForgetfulStage

# The codec. A move is loaded by one command and run by another.

ENDING = b"\n"
ASK_BUSY = Question(b"!:\r\n", re.compile(rb"[BR]"))
ASK_STATUS = Question(b"Q:\r\n", re.compile(rb"((?:[ +-]*\d+,)+)([KX]),([A-Z0-9]),([BR])"))
ACKNOWLEDGEMENT = re.compile(rb"OK|NG")
# Either way from zero, by the number of axes: a GSC-01's, and a SHOT-702's.
COUNTER_RANGES = {1: 16_777_215, 2: 268_435_455}


def encode_target(axis: int, steps: int) -> str:
    return f"A:{axis}{'-' if steps < 0 else '+'}P{abs(steps)}"


def decode_positions(status: re.Match[bytes]) -> list[int]:
    return [int(field) for field in status[1].replace(b" ", b"").split(b",")[:-1]]


# The driver.

BAUDS = (9600, 38400)


class Options(UserConfig):
    axis: Literal[1, 2] = 1
    acknowledges: bool = True
    """False for a controller that is set to send no `OK`."""
    rtscts: bool = False


@dataclass
class Controller:
    """Drives one axis of a controller that has one busy flag for both, and starts neither while one moves."""

    dialogue: Dialogue
    last_started: int | None = None
    """The axis that the flag is about, if known."""
    timeout_s: float = 0.0
    """Of that axis."""


class OptoSigma(ForgetfulStage, BusDevice):
    def __init__(self, name: str, spec: StageSpec) -> None:
        super().__init__(name, spec, spec.um_per_step)
        self._options = options = read_options(name, spec, Options)
        with self._joining(name, spec, BAUDS, options.axis, options.rtscts, options.acknowledges):
            self._check_serial_number(None)
            if self._bus.state is None:
                dialogue = Dialogue(self._link, ENDING, (ASK_STATUS, ASK_BUSY))
                self._link.find_baud(dialogue.synchronise)
                self._bus.state = Controller(dialogue)
            self._controller: Controller = self._bus.state
            self._dialogue = self._controller.dialogue
            axes = len(decode_positions(self._dialogue.ask(ASK_STATUS)))
            if options.axis > axes:
                raise InputError(f"{name}: the controller has no axis {options.axis}.")
            self._check_travel(-(most := COUNTER_RANGES[min(axes, 2)]), most)
        self.identity = f"OptoSigma, axis {options.axis} of {axes}"

    def _poll(self) -> tuple[int, bool]:
        with self._turn():
            status = self._dialogue.ask(ASK_STATUS)
            if len(positions := decode_positions(status)) < self._options.axis:
                raise self._link.unexpected(status[0])
            return positions[self._options.axis - 1], status[4] == b"B" and self._owns_busy_flag

    @property
    def _owns_busy_flag(self) -> bool:
        return self._controller.last_started in (None, self._options.axis)

    @contextlib.contextmanager
    def _controller_ready(self) -> Iterator[None]:
        controller, started = self._controller, time.perf_counter()
        while time.perf_counter() - started < max(controller.timeout_s, self.timeout_s):
            # The turn is given up between polls, so that the other axis can be stopped.
            with self._turn():
                if self._owns_busy_flag or self._dialogue.ask(ASK_BUSY)[0] == b"R":
                    controller.last_started, controller.timeout_s = self._options.axis, self.timeout_s
                    yield
                    return
            self._pause()
        raise DeviceError("the controller's other axis does not stop. Switch it off.", self._name)

    def _load(self, steps: int) -> None:
        self._act(encode_target(self._options.axis, steps))

    def _run(self, steps: int) -> None:
        self._act("G:")

    def _seek(self) -> None:
        self._act(f"H:{self._options.axis}")

    def _brake(self) -> None:
        command = f"L:{self._options.axis}"
        with self._turn():
            try:
                self._act(command)
            except ReplyError:
                # It may not have been sent, since a line that failed is first cleared by questions.
                self._link.send(command.encode() + b"\r\n", flush=False)
                raise

    def _home(self) -> None:
        super()._home()
        if self._home_steps:  # True homing zeroes the counter.
            self._places, self._home_steps = frozenset(), None

    def _act(self, command: str) -> None:
        request = command.encode() + b"\r\n"
        with self._turn():
            if self._options.acknowledges:
                accepted = self._dialogue.ask(Question(request, ACKNOWLEDGEMENT))[0] == b"OK"
            else:
                self._dialogue.tell(request)
                accepted = self._dialogue.ask(ASK_STATUS)[2] == b"K"
        if not accepted:
            raise DeviceError(
                f"it refuses {command}. Check that it is in host mode, with its motor held.", self._name
            )
