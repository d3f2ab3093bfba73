"""A Thorlabs Kurios liquid-crystal tunable filter's controller."""

import re
import time
from typing import NamedTuple

from .base import Command, History, Line, TextFirmware
from .tuning import FilterFirmware

BLACK, WIDE, MEDIUM, NARROW = 1, 2, 4, 8
MANUAL, TIMED, TRIGGERED = 1, 2, 3
INITIALISING, WARMING, READY = 0, 1, 2
TABLE_STEPS = 1024
INITIALISE_SECONDS = 2.0


class Step(NamedTuple):
    wavelength_nm: float
    interval_ms: int
    bandwidth: int


class Kurios(FilterFirmware, TextFirmware):
    """A simulated Kurios tunable filter.

    `bandwidths` tells the bandwidth mode at any time; `modes` is the mask of those that the head has.

    `other_reading` plays the other side of each detail that is not established: a line end before a bare
    prompt, no hyphens in the identity, and a sequence that waits for a trigger before its first step.
    """

    unsolicited = b">"

    def __init__(
        self,
        range_nm: tuple[float, float] = (420.0, 730.0),
        *,
        serial_number: str = "00001234",
        modes: int = BLACK | WIDE | MEDIUM | NARROW,
        other_reading: bool = False,
        warm_up_seconds: float = 300.0,
        just_powered: bool = False,
    ) -> None:
        self._infrared = range_nm[0] >= 650
        super().__init__(range_nm, 850.0 if self._infrared else 550.0)
        self.serial_number = serial_number
        self.modes = modes
        self.other_reading = other_reading
        self.warm_up_seconds = warm_up_seconds
        self.status = INITIALISING if just_powered else READY
        self.bandwidths = History(WIDE)
        self._power_ups = self._runs = 0
        self._reset()

    def attach(self, line: Line) -> None:
        super().attach(line)
        if self.status != READY:
            self.power_cycle()

    def power_cycle(self) -> None:
        super().power_cycle()
        self._reset()
        self._take(self._defaults)
        self.status = INITIALISING
        self._power_ups += 1
        self.line.send(b">")

        def reach(status: int, power_up: int = self._power_ups) -> None:
            if power_up == self._power_ups:
                self.status = status

        self.line.later(min(INITIALISE_SECONDS, self.warm_up_seconds), lambda: reach(WARMING))
        self.line.later(self.warm_up_seconds, lambda: reach(READY))

    def _reset(self) -> None:
        self.mode, self._next_step, self._trigger_out = MANUAL, 0, 0
        self.table: list[Step] = []
        self._defaults = Step(self._rest_nm, 50, WIDE)

    def _run(self, text: str) -> Command:
        yield 0.001
        try:
            if text.endswith("?"):
                reply = self._answer(text[:-1].upper()) + "\r"
            else:
                key, _, arguments = text.partition("=")
                self._set(key.upper(), arguments.split())
                reply = "\r" if self.other_reading else ""
        except KeyError:
            reply = "CMD_NOT_DEFINED\r"
        except (ValueError, TypeError, IndexError):
            reply = "CMD_ARG_RANGE_ERR\r"
        self.line.send(reply.encode() + b">")

    def _answer(self, key: str) -> str:
        if key == "*IDN":
            model, dash = "XE2" if self._infrared else "VB1", "" if self.other_reading else "-"
            return f"THORLABS KURIOS-{model} SN{dash}{self.serial_number} HW1.0 FW3.1 CN{dash}00005678"
        if key == "SP":
            return "WLmax={1:.3f}\rWLmin={0:.3f}".format(*self.range_nm)
        if match := re.fullmatch(r"SS([1-9][0-9]*)?", key):
            lines = [f"SS{place}={nm:.3f} {ms} {bw}" for place, (nm, ms, bw) in enumerate(self.table, 1)]
            return lines[int(match[1]) - 1] if match[1] else "\r".join(lines) or "SS=0"
        values = {
            "OH": (512 if self._infrared else 256) | self.modes,
            "WL": f"{self.wavelength_nm:.3f}",
            "BW": self.bandwidths.latest,
            "OM": self.mode,
            "ST": self.status,
            "TP": "40.0" if self.status == READY else "31.5",
            "SL": len(self.table),
            "WD": f"{self._defaults.wavelength_nm:.3f}",
            "TI": self._defaults.interval_ms,
            "BD": self._defaults.bandwidth,
            "TO": self._trigger_out,
        }
        return f"{key}={values[key]}"

    def _set(self, key: str, words: list[str]) -> None:
        match key:
            case "WL":
                self._drive(self._step(words[0]).wavelength_nm)
            case "BW":
                self.bandwidths.record(time.perf_counter(), self._step(bandwidth=words[0]).bandwidth)
            case "OM":
                self.mode, self._next_step = _within(words[0], 1, 5), 0
                self._runs += 1
                if self.mode == TIMED:
                    self._tick(self._runs)
                elif not self.other_reading:
                    self._trigger(time.perf_counter())
            case "SS":
                place, step = _within(words[0], 1, TABLE_STEPS), self._step(*words[1:])
                self.table += [self._defaults] * (place - len(self.table))
                self.table[place - 1] = step
            case "IS":
                room = len(self.table) % TABLE_STEPS
                self.table.insert(_within(words[0], 1, room) - 1, self._step(*words[1:]))
            case "DS":
                place = _within(words[0], 0, len(self.table))
                del self.table[slice(place - 1, place) if place else slice(None)]
            case "WD" | "TI" | "BD":
                self._defaults = self._step(**{{"WD": "nm", "TI": "ms", "BD": "bandwidth"}[key]: words[0]})
            case "TO":
                self._trigger_out = _within(words[0], 0, 1)
            case "ET":
                _within(words[0], 1, 1)
                self._trigger(time.perf_counter())
            case _:
                raise KeyError(key)

    def _step(self, nm: str = "", ms: str = "", bandwidth: str = "") -> Step:
        usual = self._defaults
        step = Step(
            float(nm or usual.wavelength_nm),
            _within(ms, 1, 60000) if ms else usual.interval_ms,
            int(bandwidth or usual.bandwidth),
        )
        known = step.bandwidth in (BLACK, WIDE, MEDIUM, NARROW) and step.bandwidth & self.modes
        if not (known and self.range_nm[0] <= step.wavelength_nm <= self.range_nm[1]):
            raise ValueError(step)
        return step

    def _trigger(self, at: float) -> None:
        if self.mode == TRIGGERED and self.table:
            self._advance_table(at)

    def _tick(self, run: int) -> None:
        if self.mode == TIMED and run == self._runs and self.table:
            step = self._advance_table(time.perf_counter())
            # With no delays, a free-running table would never let the line be served.
            if self.line.time_scale:
                self.line.later(step.interval_ms / 1000, lambda: self._tick(run))

    def _advance_table(self, at: float) -> Step:
        step = self.table[self._next_step % len(self.table)]
        self._next_step += 1
        self._take(step, at)
        return step

    def _take(self, step: Step, at: float | None = None) -> None:
        self._drive(step.wavelength_nm, at)
        if step.bandwidth != self.bandwidths.latest:
            self.bandwidths.record(at or time.perf_counter(), step.bandwidth)


def _within(text: str, low: int, high: int) -> int:
    if not low <= int(text) <= high:
        raise ValueError(text)
    return int(text)
