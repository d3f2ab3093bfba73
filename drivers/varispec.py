"""The CRi VariSpec liquid-crystal tunable filter."""

import re
import time
from dataclasses import dataclass

from ..protocols.errors import DeviceError, InputError
from ..protocols.rig import FilterSpec
from .link import Link

# The codec. Every byte is echoed, and only queries are answered.

ESCAPE = b"\x1b"
ASK_BUSY, ASK_STATUS, ASK_VERSION, ASK_ERROR = b"!", b"@", b"V?\r", b"R?\r"
# Normal replies, and no moves on stray pulses at the sync input.
SET_UP = b"B0\rG0\r"
CLEAR_ERROR, INITIALISE, EXERCISE = b"R1\r", b"I1\r", b"E1\r"
INITIALISED, EXERCISED = 0x01, 0x02

BUSY_REPLY = re.compile(rb"!([<>])")
VERSION_REPLY = re.compile(rb"(?<![\d.])(\d+) +(\d+\.\d+) +(\d+\.\d+) +(\d+) *\r")
LINE = re.compile(rb"\r")
ERRORS = {1: "bad syntax", 4: "not initialised: was it switched off?", 12: "wavelength out of range"}


@dataclass(frozen=True)
class Version:
    firmware: str
    range_nm: tuple[float, float]
    serial_number: str


def encode_tune(wavelength_nm: float) -> bytes:
    return b"W" + (b"%.3f" % wavelength_nm).rstrip(b"0").rstrip(b".") + b"\r"


def decode_version(reply: re.Match[bytes]) -> Version:
    return Version(reply[1].decode(), (float(reply[2]), float(reply[3])), reply[4].decode())


def decode_error(line: bytes) -> int | None:
    """The code in a reply to `ASK_ERROR`, or None if the line is something else."""
    match = re.fullmatch(rb"[Rr] *(\d+) *\r", line)
    return int(match[1]) if match else None


# The driver.

BAUDS = (115200, 9600)
READY_SECONDS = 90.0
VIS_RANGE_NM = (400.0, 720.0)
# The VIS model is specified at 50 ms, but 72 ms has been measured on downward steps.
VIS_SETTLE_MS, OTHER_SETTLE_MS = 80.0, 150.0


class VariSpec:
    def __init__(self, name: str, spec: FilterSpec) -> None:
        self._name = name
        self._link = Link(name, spec, BAUDS)
        try:
            self._link.find_baud(self._is_busy)
            # It initialises by itself after power-up, which an escape would abort.
            self._wait_until_idle()
            version = self._synchronise()
            if spec.serial_number not in (None, version.serial_number):
                raise DeviceError(
                    f"{name}: the filter on {spec.port} has serial number {version.serial_number}, "
                    f"not {spec.serial_number}. Check whether two ports were swapped."
                )
            self._make_ready()
        except BaseException:
            self.close()
            raise
        self._version = version
        self._in_step = True
        self.range_nm = version.range_nm
        self.identity = f"VariSpec {self._span}, serial {version.serial_number}, firmware {version.firmware}"
        known_ms = VIS_SETTLE_MS if self.range_nm == VIS_RANGE_NM else OTHER_SETTLE_MS
        self.settle_ms = known_ms if spec.settle_ms is None else spec.settle_ms

    def tune(self, wavelength_nm: float) -> float:
        if not self.range_nm[0] <= wavelength_nm <= self.range_nm[1]:
            raise InputError(f"{self._name}: {wavelength_nm:g} nm is outside its range, {self._span}.")
        if not self._in_step and self._synchronise() != self._version:
            raise DeviceError(f"{self._name}: another filter now answers on {self._link.port}.")
        self._in_step = False
        # One round trip. Unlike `@`, the query waits its turn, so it reports on this very move.
        self._send(encode_tune(wavelength_nm) + ASK_ERROR)
        first = self._link.read(1)
        # The echo alone comes too soon on older units, which compute for up to 300 ms after it.
        driven_by = time.monotonic()
        line = first + self._link.read_until(LINE).string
        if (code := decode_error(line)) is None:
            raise self._link.unexpected(line)
        if code:
            raise DeviceError(
                f"{self._name}: tuning to {wavelength_nm:g} nm failed with error {code} "
                f"({ERRORS.get(code, 'see the VariSpec manual')})."
            )
        self._in_step = True
        return driven_by + self.settle_ms / 1000

    def close(self) -> None:
        self._link.close()

    @property
    def _span(self) -> str:
        return "{:g}-{:g} nm".format(*self.range_nm)

    def _send(self, request: bytes) -> None:
        self._link.send(request)
        self._link.expect(request)

    def _is_busy(self) -> bool:
        self._link.send(ASK_BUSY)
        return self._link.read_until(BUSY_REPLY)[1] == b"<"

    def _wait_until_idle(self) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while self._is_busy():
            if time.monotonic() > deadline:
                raise DeviceError(
                    f"{self._name}: still busy after {READY_SECONDS:g} s. Switch it off and on."
                )
            time.sleep(0.05)

    def _synchronise(self) -> Version:
        """Clears what an earlier owner or a failed command left; the version reply marks its end."""
        self._link.send(ESCAPE)
        self._link.read_until(re.compile(ESCAPE))
        self._link.drain()  # The escape needs up to 20 ms.
        self._link.send(SET_UP + CLEAR_ERROR + ASK_VERSION)
        return decode_version(self._link.read_until(VERSION_REPLY))

    def _make_ready(self) -> None:
        for bit, command in ((INITIALISED, INITIALISE), (EXERCISED, EXERCISE)):
            if not self._status() & bit:
                self._send(command)
                self._wait_until_idle()
        if not self._status() & INITIALISED:
            raise DeviceError(f"{self._name}: it does not initialise. Check the cable to its optics.")

    def _status(self) -> int:
        self._send(ASK_STATUS)
        return self._link.read(1)[0]
