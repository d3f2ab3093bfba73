"""An OptoSigma GSC-01, or with two axes a SHOT controller."""

import re

from .axis import Axis
from .base import Command, TextFirmware

COUNTER_RANGE, SHOT_COUNTER_RANGE = 16_777_215, 268_435_455
SPEEDS = r"S([0-9]+)F([0-9]+)R([0-9]+)"


class OptoSigma(TextFirmware):
    """A simulated OptoSigma stage controller.

    `axis.position_um(at)` tells where the first axis truly was.

    Without `acknowledges` it sends no `OK` or `NG`. Having no encoder, it shows a jam as a limit stop.
    """

    terminators = b"\n"

    def __init__(
        self,
        *,
        axes: int = 1,
        um_per_step: float = 1.0,
        travel_um: float = 20_000.0,
        backlash_um: float = 3.0,
        homed: bool = False,
        acknowledges: bool = True,
        plus_sign: bool = False,
    ) -> None:
        super().__init__()
        self.axes = [Axis(um_per_step, travel_um, backlash_um, homed) for _ in range(axes)]
        self.axis = self.axes[0]
        self.acknowledges = acknowledges
        self.plus_sign = plus_sign
        self.power_cycle()

    def power_cycle(self) -> None:
        super().power_cycle()
        for axis in self.axes:
            axis.stop()
            axis.zero()
            axis.stopped_short = False
        self._loaded: dict[Axis, int] = {}
        self._free: set[Axis] = set()
        self._speeds: dict[Axis, tuple[int, int]] = dict.fromkeys(self.axes, (5000, 200))
        self._accepted = True

    def stall_motor(self) -> bool:
        self.axis.stall()
        return True

    @property
    def _moving(self) -> bool:
        return any(axis.moving for axis in self.axes)

    def _run(self, text: str) -> Command:
        yield 0.001
        ready = "B" if self._moving else "R"
        if text == "Q:":
            plus = "+" if self.plus_sign else " "
            counters = [axis.counter for axis in self.axes]
            fields = [f"{'-' if counter < 0 else plus}{abs(counter):9}" for counter in counters]
            stops = sum(1 << n for n, axis in enumerate(self.axes) if axis.stopped_short and ready == "R")
            reply = ",".join([*fields, "K" if self._accepted else "X", "KLMW"[stops], ready])
        elif text in ("!:", "?:V"):
            reply = ready if text == "!:" else "V1.00"
        else:
            self._accepted = self._obey(text)
            if not self.acknowledges:
                return
            reply = "OK" if self._accepted else "NG"
        self.line.send(reply.encode() + b"\r\n")

    def _obey(self, text: str) -> bool:
        if text in ("G", "G:"):
            if self._moving or not self._loaded or self._free & self._loaded.keys():
                return False
            for axis, target in self._loaded.items():
                speed, ramp_ms = self._speeds[axis]
                axis.go(target, speed, self.line.time_scale, ramp_ms / 1000)
            self._loaded = {}
            return True
        if not (match := re.fullmatch(r"([HMAJLRDC]):([12W])(.*)", "L:W" if text == "L:E" else text)):
            return False
        letter, which, rest = match.groups()
        axes = self.axes if which == "W" else self.axes[int(which) - 1 : int(which)]
        if not axes or (self._moving and letter != "L") or (letter in "HMAJ" and self._free & set(axes)):
            return False
        if letter in "MAJ":
            return self._load(letter, axes, rest)
        if letter == "D":
            return self._set_speeds(axes, rest)
        if not re.fullmatch({"H": "[+-]{0,2}", "C": "[01]"}.get(letter, ""), rest):
            return False
        for axis in axes:
            if letter == "H":
                axis.home(5000, self.line.time_scale)
            elif letter == "L":
                axis.stop()
            elif letter == "R":
                axis.zero()
            else:
                (self._free.discard if rest == "1" else self._free.add)(axis)
        if letter in "HL":
            self._loaded = {}
        return True

    def _load(self, letter: str, axes: list[Axis], rest: str) -> bool:
        if not (match := re.fullmatch(("([+-])" if letter == "J" else "([+-]P[0-9]+)") * len(axes), rest)):
            return False
        targets = {
            axis: int(f"{word}{COUNTER_RANGE}" if letter == "J" else word.replace("P", ""))
            + (axis.counter if letter == "M" else 0)
            for axis, word in zip(axes, match.groups(), strict=True)
        }
        most = COUNTER_RANGE if len(self.axes) == 1 else SHOT_COUNTER_RANGE
        if any(abs(target) > most for target in targets.values()):
            return False
        self._loaded = targets
        return True

    def _set_speeds(self, axes: list[Axis], rest: str) -> bool:
        if not re.fullmatch(SPEEDS * len(axes), rest):
            return False
        speeds = [tuple(map(int, each)) for each in re.findall(SPEEDS, rest)]
        if not all(100 <= start <= top <= 20000 and ramp <= 1000 for start, top, ramp in speeds):
            return False
        for axis, (_, top, ramp) in zip(axes, speeds, strict=True):
            self._speeds[axis] = top // 100 * 100, ramp
        return True
