"""A Sutter Lambda 10-3: two shutters and up to three filter wheels; or a 10-B, with one of each."""

import time
from typing import Literal

from .base import Command, Firmware, History

DONE = b"\r"
ON_LINE, LOCAL, STATUS, CONFIGURATION, RESET, WHEEL_C = 0xEE, 0xEF, 0xCC, 0xFD, 0xFB, 0xFC
FAST, SOFT, PARTIAL = 0xDC, 0xDD, 0xDE
MOTOR_POWER = (0xCE, 0xCF)
OPEN, OPEN_WHILE_STILL, CLOSED = 0xA, 0xB, 0xC
SHUTTERS = {0xA: "A", 0xB: "B"}
COMMAND_BYTES = {WHEEL_C: 2, FAST: 2, SOFT: 2, PARTIAL: 3}
SHUTTER_SECONDS = {FAST: 0.008, SOFT: 0.060, PARTIAL: 0.038}
WHEEL_STEP_SECONDS = (0.031, 0.040, 0.044, 0.050, 0.060, 0.068, 0.124, 0.400)


class Lambda10(Firmware):
    """A simulated Lambda 10 shutter and wheel controller.

    `open_shutters` tells which shutters passed light at any time, and `wheel_positions[wheel]` where
    a wheel stood: None while it turned.

    A shutter changes state when its move ends. The options play the details on which sources disagree.
    """

    def __init__(
        self,
        *,
        model: Literal["10-3", "10-B"] = "10-3",
        ignores_repeats: bool = False,
        answers_on_line_again: bool = True,
        numbers_modes: bool = True,
        local: bool = False,
    ) -> None:
        super().__init__()
        self.model = model
        self.ignores_repeats = ignores_repeats
        self.answers_on_line_again = answers_on_line_again
        self.numbers_modes = numbers_modes
        self.local = local
        self.open_shutters = History(frozenset[str]())
        self._shutters = dict.fromkeys("AB", CLOSED)
        self._modes = dict.fromkeys("AB", bytes([FAST]))
        self._wheels = {"A": 0x10, "B": 0x90, "C": 0x10}
        self.wheel_positions = {wheel: History[int | None](0) for wheel in "ABC"}
        self._previous = b""

    def is_open(self, shutter: str) -> bool:
        return shutter in self.open_shutters.latest

    def power_cycle(self) -> None:
        super().power_cycle()
        now, self._previous = time.perf_counter(), b""
        self._shutters = dict.fromkeys("AB", CLOSED)
        self.open_shutters.record(now, frozenset())
        for wheel, positions in self.wheel_positions.items():
            self._wheels[wheel] &= 0xF0
            positions.record(now, 0)

    def receive(self, byte: int) -> None:
        if not self._typed and self._ignores(byte):
            return
        self.line.send(bytes([byte]))
        self._typed.append(byte)
        if len(self._typed) == COMMAND_BYTES.get(self._typed[0], 1):
            self._previous = bytes(self._typed)
            self._typed.clear()
            if self._previous[0] in (ON_LINE, LOCAL):
                self.local = byte == LOCAL
            self.enqueue(self._run(*self._previous))

    def _ignores(self, byte: int) -> bool:
        if self.local:
            return byte != ON_LINE
        if byte == ON_LINE:
            return not self.answers_on_line_again
        return self.ignores_repeats and self._previous == bytes([byte])

    def _run(self, code: int, *arguments: int) -> Command:
        high, low = divmod(code, 16)
        if self.model == "10-B" and (high == 0xB or code == WHEEL_C or (low <= 9 and code & 0x80)):
            return
        if low <= 9:
            yield from self._turn("B" if code & 0x80 else "A", code)
        elif code == WHEEL_C and arguments[0] % 16 <= 9:
            yield from self._turn("C", arguments[0])
        elif high in SHUTTERS and low in (OPEN, OPEN_WHILE_STILL, CLOSED):
            yield from self._move(SHUTTERS[high], low)
        elif code in SHUTTER_SECONDS and arguments[0] in (1, 2):
            self._modes["AB"[arguments[0] - 1]] = bytes([code, *arguments[1:]])
        elif code == RESET:
            for shutter in "AB":
                yield from self._move(shutter, CLOSED)
        elif code == STATUS:
            self.line.send(self._status())
        elif code == CONFIGURATION:
            self.line.send(b"10-3WA-25WB-25WC-25SA-IQSB-IQ" if self.model == "10-3" else b"10-BW-25S-IQ")
        elif code not in (ON_LINE, LOCAL, *MOTOR_POWER):
            return  # There is no error reply: only silence.
        self.line.send(DONE)

    def _move(self, shutter: str, state: int) -> Command:
        yield from self._let_light(shutter, state != CLOSED)
        self._shutters[shutter] = state

    def _let_light(self, shutter: str, is_open: bool) -> Command:
        if is_open != self.is_open(shutter):
            yield SHUTTER_SECONDS[self._modes[shutter][0]]
            self.open_shutters.record(time.perf_counter(), self.open_shutters.latest ^ {shutter})

    def _turn(self, wheel: str, code: int) -> Command:
        distance = abs(code % 16 - self._wheels[wheel] % 16)
        shields = distance > 0 and self._shutters.get(wheel) == OPEN_WHILE_STILL
        if shields:
            yield from self._let_light(wheel, False)
        if distance:
            self.wheel_positions[wheel].record(time.perf_counter(), None)
        yield min(distance, 10 - distance) * WHEEL_STEP_SECONDS[code >> 4 & 7]
        self._wheels[wheel] = code
        self.wheel_positions[wheel].record(time.perf_counter(), code % 16)
        if shields:
            yield from self._let_light(wheel, True)

    def _status(self) -> bytes:
        wheels, shutters = self._wheels, self._shutters
        if self.model == "10-B":
            return bytes([wheels["A"], 0xA0 | shutters["A"]]) + self._modes["A"]
        reply = bytes([wheels["A"], wheels["B"], WHEEL_C, wheels["C"]])
        reply += bytes([0xA0 | shutters["A"], 0xB0 | shutters["B"]])
        for number, mode in enumerate(self._modes.values(), 1):
            reply += mode[:1] + (bytes([number]) if self.numbers_modes else b"") + mode[1:]
        return reply
