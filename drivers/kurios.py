"""The Thorlabs Kurios liquid-crystal tunable filter."""

import re
import time
from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeFloat

from ..protocols.base import UserConfig
from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import FilterSpec
from .filters import READ_BACK_NM, Filter
from .options import read_options
from .serial.dialogue import Dialogue, Question

# The codec. Every reply ends in a prompt; a setting gets nothing else.

PROMPT, ACCEPTED, REFUSAL = b">", re.compile(b""), re.compile(b"CMD_")
IDENTIFY = Question(b"*IDN?\r", re.compile(rb"(?s).*THORLABS +(KURIOS[\w-]*) +SN-?(\w+).*"))
ASK_RANGE = Question(b"SP?\r", re.compile(rb"(?s)(?=.*WLmin=([\d.]+))(?=.*WLmax=([\d.]+)).*"))
BANDWIDTHS = {"wide": 2, "medium": 4, "narrow": 8}
MANUAL, TRIGGERED, READY = 1, 3, 2


def query(key: str) -> Question:
    return Question(f"{key}?\r".encode(), re.compile(rb"(?s)(?:.*\s)?%b= *(\d+(?:\.\d*)?)" % key.encode()))


def setting(key: str, *values: float) -> Question:
    return Question(f"{key}={' '.join(f'{round(value, 3):.10g}' for value in values)}\r".encode(), ACCEPTED)


def ask_step(place: int) -> Question:
    return Question(b"SS%d?\r" % place, re.compile(rb"SS%d= *(\d+(?:\.\d*)?) +\d+(?: +(\d+))?" % place))


# The driver.

BAUDS = (115200,)
# By head; the VB1's depends on its bandwidth. Unverified, so a rig file should hold a measured one.
SETTLE_MS = {"WB1": 40.0, "WL1": 50.0, "XL1": 70.0, "wide": 100.0, "medium": 150.0, "narrow": 230.0}
SLOWEST_MS = 250.0
STEP_INTERVAL_MS = 50  # Required, but unused under a trigger.


class Options(UserConfig):
    bandwidth: Literal["wide", "medium", "narrow"] | None = None
    """Left out, the widest that the head has."""
    warm_up_s: NonNegativeFloat = 900.0
    """How long connecting waits for the head to be warm."""


class Kurios(Filter):
    table_size = 1024

    def __init__(self, name: str, spec: FilterSpec) -> None:
        options = read_options(name, spec, Options)
        self._mode: int | None = None
        with self._connecting(name, spec, BAUDS):
            self._dialogue = Dialogue(self._link, PROMPT, (query("ST"), IDENTIFY), self._identify, REFUSAL)
            self._dialogue.synchronise()
            span = self._dialogue.ask(ASK_RANGE)
            self.range_nm = (float(span[1]), float(span[2]))
            mask = int(self._get("OH"))
            offered = [mode for mode, bit in BANDWIDTHS.items() if mask & bit]
            bandwidth = options.bandwidth or next(iter(offered), "wide")
            if bandwidth not in offered:
                raise InputError(f"{name}: it has no {bandwidth} bandwidth, only {', '.join(offered)}.")
            self._bandwidth, self._variable = BANDWIDTHS[bandwidth], len(offered) > 1
            deadline = time.perf_counter() + options.warm_up_s
            while self._get("ST") != READY and time.perf_counter() < deadline:
                time.sleep(0.2)
            self._enter(MANUAL)
            self._check_state()
        self.identity = f"{self._model} {self._span}, {bandwidth}, serial {self._serial_number}"
        known_ms = SETTLE_MS.get(bandwidth if self._variable else self._model[-3:], SLOWEST_MS)
        self.settle_ms = known_ms if spec.settle_ms is None else spec.settle_ms

    @staticmethod
    def warm_up_s(name: str, spec: FilterSpec) -> float:
        return read_options(name, spec, Options).warm_up_s

    def tune(self, wavelength_nm: float) -> float:
        self._check_bands([wavelength_nm])
        self.disarm()
        self._set("WL", wavelength_nm)
        return self._arrive(wavelength_nm)

    def arm(self, wavelengths_nm: Sequence[float]) -> float:
        self._check_bands(wavelengths_nm)
        first = wavelengths_nm[0]
        # Whether entering the mode takes the first step is not established: from elsewhere, it shows.
        self.tune(first + 1 if first + 1 <= self.range_nm[1] else first - 1)
        self._set("DS", 0)
        bandwidth = [self._bandwidth] if self._variable else []
        for place, wavelength_nm in enumerate(wavelengths_nm, 1):
            self._set("SS", place, wavelength_nm, STEP_INTERVAL_MS, *bandwidth)
            self._confirm(float(self._dialogue.ask(ask_step(place))[1]), wavelength_nm)
        self._expect("SL", len(wavelengths_nm))
        self._enter(TRIGGERED)
        if abs(self._get("WL") - first) > READ_BACK_NM:
            self._set("ET", 1)
        return self._arrive(first)

    def wavelength_nm(self) -> float:
        self._check_state()
        return self._get("WL")

    def disarm(self) -> None:
        if self._mode != MANUAL:
            self._enter(MANUAL)

    def _identify(self) -> None:
        told = self._dialogue.ask(IDENTIFY)
        self._check_serial_number(told[2].decode())
        self._model = told[1].decode()

    def _enter(self, mode: int) -> None:
        self._mode = None
        self._set("OM", mode)
        self._expect("OM", mode)
        if mode == MANUAL:
            self._set("BW", self._bandwidth)
        self._mode = mode

    def _arrive(self, wanted_nm: float) -> float:
        """Confirms a move, and times settling from that answer, since there is no busy query."""
        settled_at = self._check_state() + self.settle_ms / 1000
        self._expect("WL", wanted_nm)
        return settled_at

    def _check_state(self) -> float:
        """Checks that the head is ready and has the right bandwidth. Gives when the first answer came."""
        mode, self._mode = self._mode, None
        if self._get("ST") != READY:
            raise DeviceError("its head is still warming up. Wait, and check its power.", self._name)
        answered_at = time.perf_counter()
        self._expect("BW", self._bandwidth)
        self._mode = mode
        return answered_at

    def _expect(self, key: str, wanted: float) -> None:
        if abs((actual := self._get(key)) - wanted) > READ_BACK_NM:
            self._mode = None
            raise DeviceError(f"{key} reads back as {actual:g}, not {wanted:g}. Was it reset?", self._name)

    def _get(self, key: str) -> float:
        return float(self._dialogue.ask(query(key))[1])

    def _set(self, key: str, *values: float) -> None:
        self._dialogue.ask(setting(key, *values))
