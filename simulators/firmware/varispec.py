"""A CRi VariSpec liquid-crystal tunable filter's controller."""

import contextlib
import re
from collections.abc import Iterator

from .base import Command, Line, TextFirmware
from .tuning import FilterFirmware

VIS_NM, NIR_NM = (400.0, 720.0), (650.0, 1100.0)
ESCAPE = 0x1B
TRIGGER_LATENCY_SECONDS = 0.002
PALETTE_ENTRIES = 128
NO_PALETTE_ENTRY = 255
EXERCISE_CYCLE_SECONDS = 12.0

SYNTAX, QUERY_ONLY, BAD_EXERCISE, NOT_INITIALISED, BAD_INITIALISE, BAD_MODE = 1, 2, 3, 4, 5, 7
NO_PALETTE, BAD_PALETTE_INDEX, OUT_OF_RANGE, JUMP_TOO_LARGE, BAD_SYNC = 9, 11, 12, 14, 17
NORMAL, BRIEF, AUTO_CONFIRM = 0, 1, 2


class _Refused(Exception):
    """Carries the error code that the controller stores."""


class VariSpec(FilterFirmware, TextFirmware):
    """A simulated VariSpec tunable filter: the VIS model, or with `NIR_NM` the SNIR.

    Sources disagree on three details. `as_manual` plays the manual: upper-case integer replies, a narrow
    wavelength field, and the last good wavelength after a refused one. Otherwise it plays units as reported.
    """

    def __init__(
        self,
        range_nm: tuple[float, float] = VIS_NM,
        *,
        serial_number: int = 52366,
        as_manual: bool = False,
        compute_ms: float = 1.5,
        initialise_seconds: float = 30.0,
        just_powered: bool = False,
    ) -> None:
        super().__init__(range_nm, sum(range_nm) / 2)
        self.serial_number = serial_number
        self.as_manual = as_manual
        self.compute_ms = compute_ms
        self.initialise_seconds = initialise_seconds
        self.initialised = self.exercised = not just_powered
        self.temperature_c, self.initialisations = 25.0, 0
        self._reset()

    def _reset(self) -> None:
        self.error = 0
        self.reply_format = NORMAL
        self.sync_every = 1
        self.asleep = False
        self._wavelength_valid = True
        self._jump_nm = 5.0
        self._mode = 0
        self._palette: list[float] = []
        self._palette_index = NO_PALETTE_ENTRY
        self._cycles_pending = 0
        self._pulses = 0

    def power_cycle(self) -> None:
        super().power_cycle()
        self._reset()
        self._drive(self._rest_nm)
        self.enqueue(self._initialise())

    def _trigger(self, at: float) -> None:
        if self.asleep or not self.sync_every:
            return
        self._pulses += 1
        if self._pulses % self.sync_every == 0:
            with self._storing_errors():
                self._move(self._next_nm(), at + TRIGGER_LATENCY_SECONDS * self.line.time_scale)

    def _next_nm(self) -> float:
        return self.tunings.latest.wavelength_nm + self._jump_nm if self._mode else self._select(">")

    @contextlib.contextmanager
    def _storing_errors(self) -> Iterator[None]:
        try:
            yield
        except _Refused as refusal:
            self.error = refusal.args[0]

    def attach(self, line: Line) -> None:
        super().attach(line)
        if not self.initialised:
            self.enqueue(self._initialise())

    def receive(self, byte: int) -> None:
        self.line.send(bytes([byte]))
        if byte == ESCAPE:
            self._typed.clear()
            self._cycles_pending = 0
            self.abort()
        elif byte in b"!@":
            if not self.asleep:
                self.line.send(self._status() if byte == ord("@") else b"<" if self.busy else b">")
        else:
            super().receive(byte)

    def _status(self) -> bytes:
        bits = (self.initialised, self.exercised, self._palette, self.reply_format, False, self.error, True)
        return bytes([sum(1 << place for place, is_set in enumerate(bits) if is_set)])

    def _run(self, text: str) -> Command:
        letter, argument = text.upper()[:1], text.upper()[1:].strip()
        if self.asleep:
            self.asleep = (letter, argument) != ("A", str(self.serial_number))
            return
        if not letter:
            return
        confirms = self.reply_format == AUTO_CONFIRM
        if argument != "?":
            with self._storing_errors():
                yield from self._set(letter, argument)
        if argument == "?" or (confirms and not self.asleep):
            if (reply := self._answer(letter)) is None:
                self.error = SYNTAX
            else:
                self.line.send(reply.encode() + b"\r")

    def _answer(self, letter: str) -> str | None:
        integers = {
            "B": self.reply_format,
            "C": 0,
            "D": len(self._palette),
            "E": self._cycles_pending,
            "G": self.sync_every,
            "I": int(self.initialised),
            "M": self._mode,
            "P": self._palette_index,
            "R": self.error,
            "X": 0,
        }
        decimals = {"J": self._jump_nm, "W": self.wavelength_nm, "Y": self.temperature_c}
        width = 7 if self.as_manual else 8
        if letter == "V":
            low, high = self.range_nm
            return self._format("v", f"{117:6}{low:8.2f}{high:8.2f}{self.serial_number:6}")
        if letter == "W" and not (self._wavelength_valid and self.initialised):
            return self._format("W", "*")
        if letter in decimals:
            return self._format(letter, f"{decimals[letter]:{width}.2f}")
        if letter not in integers:
            return None
        lines = [self._format(letter if self.as_manual else letter.lower(), f"{integers[letter]:6}")]
        if letter == "D":
            lines += [self._format("D", f"{entry:{width}.2f}") for entry in self._palette]
        return "\r".join(lines)

    def _format(self, letter: str, value: str) -> str:
        return " ".join(value.split()) if self.reply_format == BRIEF else letter + value

    def _set(self, letter: str, argument: str) -> Command:
        match letter:
            case "W":
                steps = {">": self._jump_nm, "<": -self._jump_nm}
                wanted_nm = self.wavelength_nm + steps[argument] if argument in steps else _decimal(argument)
                yield from self._tune(wanted_nm)
            case "P":
                yield from self._tune(self._select(argument))
            case "X":
                if _integer(argument, range(2), SYNTAX):
                    yield from self._tune(self._next_nm())
            case "I":
                if _integer(argument, range(2), BAD_INITIALISE):
                    yield from self._initialise()
            case "E":
                self._cycles_pending = _integer(argument, range(256), BAD_EXERCISE)
                while self._cycles_pending:
                    yield EXERCISE_CYCLE_SECONDS
                    self._cycles_pending -= 1
                    self.exercised = True
            case "R":
                if _integer(argument, range(2), SYNTAX):
                    self.error = 0
            case "B":
                self.reply_format = _integer(argument, range(3), SYNTAX)
            case "G":
                self.sync_every, self._pulses = _integer(argument, range(256), BAD_SYNC), 0
            case "M":
                self._mode = _integer(argument, range(0, 5, 4), BAD_MODE)
            case "J":
                if abs(_decimal(argument)) > self.range_nm[1] - self.range_nm[0]:
                    raise _Refused(JUMP_TOO_LARGE)
                self._jump_nm = _decimal(argument)
            case "C":
                if _integer(argument, range(2), SYNTAX):
                    self._palette, self._palette_index = [], NO_PALETTE_ENTRY
            case "D":
                self._define(*re.split(r"[,\s]+", argument, maxsplit=1))
            case "S" | "A":
                self.asleep = letter == "S" and argument == str(self.serial_number)
            case _:
                raise _Refused(QUERY_ONLY if letter in "VY" else SYNTAX)

    def _initialise(self) -> Command:
        self.initialised = False
        yield self.initialise_seconds
        self.initialisations += 1
        self.initialised = self.exercised = True

    def _tune(self, wavelength_nm: float) -> Command:
        yield self.compute_ms / 1000
        self._move(wavelength_nm)

    def _move(self, wavelength_nm: float, at: float | None = None) -> None:
        if not self.initialised:
            raise _Refused(NOT_INITIALISED)
        if not self.range_nm[0] <= wavelength_nm <= self.range_nm[1]:
            self._wavelength_valid = self.as_manual
            raise _Refused(OUT_OF_RANGE)
        self._wavelength_valid = True
        self._drive(wavelength_nm, at)

    def _select(self, argument: str) -> float:
        count = len(self._palette)
        if not count:
            raise _Refused(NO_PALETTE)
        if argument not in ("<", ">"):
            self._palette_index = _integer(argument, range(count), BAD_PALETTE_INDEX)
        elif self._palette_index == NO_PALETTE_ENTRY:
            self._palette_index = 0
        else:
            self._palette_index = (self._palette_index + (1 if argument == ">" else -1)) % count
        return self._palette[self._palette_index]

    def _define(self, wavelength: str, place: str | None = None) -> None:
        count, wavelength_nm = len(self._palette), _decimal(wavelength)
        if wavelength_nm == -1 and place is not None:
            del self._palette[_integer(place, range(count), BAD_PALETTE_INDEX)]
            return
        index = _integer(place or str(count), range(min(count + 1, PALETTE_ENTRIES)), BAD_PALETTE_INDEX)
        if not self.range_nm[0] <= wavelength_nm <= self.range_nm[1]:
            raise _Refused(OUT_OF_RANGE)
        self._palette[index : index + 1] = [wavelength_nm]


def _decimal(text: str) -> float:
    if not re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", text):
        raise _Refused(SYNTAX)
    return float(text)


def _integer(text: str, allowed: range, error: int) -> int:
    value = _decimal(text)
    if value not in allowed:
        raise _Refused(error)
    return int(value)
