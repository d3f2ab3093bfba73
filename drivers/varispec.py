"""The CRi VariSpec liquid-crystal tunable filter."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from ..protocols.errors import DeviceError
from ..protocols.rig import FilterSpec
from .filters import READ_BACK_NM, Filter
from .options import read_options

# The codec. Every byte is echoed, and only queries are answered.

ESCAPE = b"\x1b"
ASK_BUSY, ASK_STATUS, ASK_VERSION, ASK_ERROR = b"!", b"@", b"V?\r", b"R?\r"
# Normal replies, and no moves on stray pulses at the sync input.
SET_UP = b"B0\rG0\r"
CLEAR_ERROR, INITIALISE, EXERCISE = b"R1\r", b"I1\r", b"E1\r"
ASK_WAVELENGTH, ASK_SYNC, IGNORE_PULSES, OBEY_PULSES = b"W?\r", b"G?\r", b"G0\r", b"G1\r"
ASK_TEMPERATURE = b"Y?\r"
INITIALISED, EXERCISED = 0x01, 0x02

BUSY_REPLY = re.compile(rb"!([<>])")
VERSION_REPLY = re.compile(rb"(?<![\d.])(\d+) +(\d+\.\d+) +(\d+\.\d+) +(\d+) *\r")
LINE = re.compile(rb"\r")
NOT_INITIALISED = 4
ERRORS = {
    1: "bad syntax",
    NOT_INITIALISED: "not initialised: was it switched off?",
    12: "wavelength out of range",
}


class Version(NamedTuple):
    identity: str
    range_nm: tuple[float, float]
    serial_number: str


def encode(letter: bytes, nm: float) -> bytes:
    return letter + (b"%.3f" % nm).rstrip(b"0").rstrip(b".") + b"\r"


def encode_table(wavelengths_nm: Sequence[float]) -> list[bytes]:
    """Commands that load the bands and go to the first: even steps as a jump, and others as a palette."""
    jumps = {round(after - before, 6) for before, after in pairwise(wavelengths_nm)}
    if len(jumps) == 1 and (jump := jumps.pop()) == round(jump, 2):
        return [b"M4\r", encode(b"J", jump), encode(b"W", wavelengths_nm[0])]
    return [b"M0\r", b"C1\r", *(encode(b"D", nm) for nm in wavelengths_nm), b"P0\r"]


def decode_version(reply: re.Match[bytes]) -> Version:
    low, high, serial = float(reply[2]), float(reply[3]), reply[4].decode()
    identity = f"VariSpec {low:g}-{high:g} nm, serial {serial}, firmware {reply[1].decode()}"
    return Version(identity, (low, high), serial)


def decode_number(letter: bytes, line: bytes) -> float | None:
    """The value in a reply to that letter's query, or None if the line is something else."""
    match = re.fullmatch(rb"(?i)%b *(\d+(?:\.\d*)?) *\r" % letter, line)
    return float(match[1]) if match else None


# The driver.

BAUDS = (115200, 9600)
READY_SECONDS = 90.0
VIS_RANGE_NM = (400.0, 720.0)
# The VIS model is specified at 50 ms, but 72 ms has been measured on downward steps.
VIS_SETTLE_MS, OTHER_SETTLE_MS = 80.0, 150.0


class VariSpec(Filter):
    table_size = 128

    def __init__(self, name: str, spec: FilterSpec) -> None:
        read_options(name, spec)
        self._armed, self._unready, self._previous = False, False, b""
        with self._connecting(name, spec, BAUDS):
            self._link.find_baud(self._is_busy)
            version = self._synchronise()
            self._make_ready()
        self.range_nm, self.identity = version.range_nm, version.identity
        known_ms = VIS_SETTLE_MS if self.range_nm == VIS_RANGE_NM else OTHER_SETTLE_MS
        self.settle_ms = known_ms if spec.settle_ms is None else spec.settle_ms

    def tune(self, wavelength_nm: float) -> float:
        self._check_bands([wavelength_nm])
        if self._armed:
            self.disarm()
        return self._command(encode(b"W", wavelength_nm), f"tuning to {wavelength_nm:g} nm")

    def arm(self, wavelengths_nm: Sequence[float]) -> float:
        self._check_bands(wavelengths_nm)
        self.disarm()
        settled_at, stays = 0.0, self._is_at(wavelengths_nm[0])
        for command in encode_table(wavelengths_nm):
            settled_at = self._command(command, "loading its table")
        # A power cycle on the way has emptied the table, and shows as pulses being obeyed already.
        if self._query(ASK_SYNC)[0]:
            self._in_step = False
            raise DeviceError("it was reset while its table was loading. Check its power.", self._name)
        self._armed = True
        self._command(OBEY_PULSES, "arming")
        self._confirm(self.wavelength_nm(), wavelengths_nm[0])
        return 0.0 if stays else settled_at

    def wavelength_nm(self) -> float:
        return self._query(ASK_WAVELENGTH)[0]

    def temperature_c(self) -> float:
        return self._query(ASK_TEMPERATURE)[0]

    def initialise(self) -> None:
        """Corrects for the optics' temperature and drift, which shifts it against earlier references."""
        self.disarm()
        self._send(INITIALISE)
        self._wait_until_idle()
        self._make_ready()

    def disarm(self) -> None:
        # A pulse past the last band may have left an error.
        self._command(IGNORE_PULSES + CLEAR_ERROR, "disarming")
        self._armed = False

    def _is_at(self, wavelength_nm: float) -> bool:
        with suppress(DeviceError):  # After a pulse past its range it has no wavelength.
            return abs(self.wavelength_nm() - wavelength_nm) <= READ_BACK_NM
        return False

    def _command(self, command: bytes, doing: str) -> float:
        """One round trip: unlike `@`, the query waits its turn. Gives when a move will have settled."""
        code, driven_by = self._query(ASK_ERROR, after=command)
        if code:
            self._in_step, self._unready = False, code == NOT_INITIALISED
            raise DeviceError(
                f"{doing} failed with error {code:g} ({ERRORS.get(int(code), 'see the VariSpec manual')}).",
                self._name,
            )
        return driven_by + self.settle_ms / 1000

    def _query(self, query: bytes, after: bytes = b"") -> tuple[float, float]:
        """The value, and when its reply began."""
        if not self._in_step:
            self._synchronise()
        self._in_step = False
        if self._unready:
            self._make_ready()
        request = after + query
        # A repeat is spelt differently, so that its echo cannot be the last one's.
        self._send(request.replace(b"?", b" ?") if request == self._previous else request)
        first = self._link.read(1)
        # The echo alone comes too soon on older units, which compute for up to 300 ms after it.
        answered_at = time.perf_counter()
        line = first + self._link.read_until(LINE).string
        if b"*" in line:
            raise DeviceError("it has no valid wavelength. Check its power and trigger input.", self._name)
        if (value := decode_number(query[:1], line)) is None:
            raise self._link.unexpected(line)
        self._in_step = True
        return value, answered_at

    def _send(self, request: bytes) -> None:
        self._previous = request
        self._link.send(request)
        self._link.expect(request)

    def _is_busy(self) -> bool:
        self._link.send(ASK_BUSY)
        return self._link.read_until(BUSY_REPLY)[1] == b"<"

    def _wait_until_idle(self) -> None:
        deadline = time.perf_counter() + READY_SECONDS
        while self._is_busy():
            if time.perf_counter() > deadline:
                raise DeviceError(f"still busy after {READY_SECONDS:g} s. Switch it off and on.", self._name)
            time.sleep(0.05)

    def _synchronise(self) -> Version:
        """Clears what an earlier owner or a failed command left; the version reply marks its end."""
        # It initialises by itself after power-up, which an escape would abort.
        self._wait_until_idle()
        self._link.send(ESCAPE)
        self._link.read_until(re.compile(ESCAPE))
        self._link.drain()  # The escape needs up to 20 ms.
        self._link.send(SET_UP + CLEAR_ERROR + ASK_VERSION)
        version = decode_version(self._link.read_until(VERSION_REPLY))
        self._check_serial_number(version.serial_number)
        self._in_step = True
        return version

    def _make_ready(self) -> None:
        for bit, command in ((INITIALISED, INITIALISE), (EXERCISED, EXERCISE)):
            if not self._status() & bit:
                self._send(command)
                self._wait_until_idle()
        if not self._status() & INITIALISED:
            raise DeviceError("it does not initialise. Check the cable to its optics.", self._name)
        self._unready = False

    def _status(self) -> int:
        self._send(ASK_STATUS)
        return self._link.read(1)[0]
