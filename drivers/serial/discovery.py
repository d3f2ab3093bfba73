"""Finds out what is on a serial port, by questions alone.

A Lambda takes any byte whose low four bits are below 10 as a wheel move, and most letters are such bytes. It
echoes all that it obeys, so it is asked first, and a port that echoes gets no such byte until a VariSpec
has named itself. To the other devices, the Lambda's bytes are part of a line that they refuse.
"""

import contextlib
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from serial.tools import list_ports

from ...protocols.errors import DeviceError
from ...protocols.rig import SerialSpec
from .. import kurios, lambda10, optosigma, oriel, varispec, zaber
from .link import Link, ReplyError

PROBE_SECONDS = 0.3
# A Lambda ignores a repeat of its last command, so it gets two.
LAMBDA_PROBE = lambda10.ASK_STATUS + lambda10.ASK_CONFIGURATION
# The jump size: none of these bytes is a wheel move.
HARMLESS_VARISPEC_PROBE, JUMP_REPLY = b"\rJ?\r", re.compile(rb"J\?\r[Jj]? *-?\d+\.\d+ *\r")


class Probe(NamedTuple):
    driver: str
    bauds: tuple[int, ...]
    request: bytes
    reply: re.Pattern[bytes]
    identity: str


# Each request starts by ending whatever line the earlier ones left.
PROBES = (
    Probe("zaber", zaber.BAUDS, b"\n/get system.serial\n", re.compile(rb"@(\d\d) 0 OK \w+ .. (\d+)[:\r]"),
          "Zaber at address {}, serial {}"),
    Probe("kurios", kurios.BAUDS, b"\r" + kurios.IDENTIFY.request,
          re.compile(rb"(KURIOS[\w-]*) +SN-?(\w+)\s"), "{}, serial {}"),
    Probe("oriel", oriel.BAUDS, b"\r" + oriel.IDENTIFY.request, re.compile(rb"\b(699\d\d)\r"), "Oriel {}"),
    Probe("optosigma", optosigma.BAUDS, b"\r\n" + optosigma.ASK_STATUS.request,
          re.compile(rb"\d,[KX],\w,[BR]\r"), "OptoSigma stage controller"),
)  # fmt: skip


class FoundDevice(NamedTuple):
    port: str
    driver: str | None
    baud: int | None
    description: str


def system_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports())


def survey(ports: Iterable[str]) -> list[FoundDevice]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(identify, dict.fromkeys(ports)))


def identify(port: str) -> FoundDevice:
    try:
        with contextlib.closing(Link(port, SerialSpec(driver="", port=port), lambda10.BAUDS)) as link:
            return _find_echoing(link) or _find_others(link) or FoundDevice(port, None, None, "no answer")
    except DeviceError as error:
        return FoundDevice(port, None, None, str(error).removeprefix(f"{port}: "))


def _find_echoing(link: Link) -> FoundDevice | None:
    for baud in dict.fromkeys((*lambda10.BAUDS, *varispec.BAUDS)):
        link.set_baud(baud)
        if not _ask(link, LAMBDA_PROBE, re.compile(lambda10.ASK_CONFIGURATION)):
            continue
        if fitted := _ask(link, b"", lambda10.CONFIGURATION_REPLY):
            return _found(link, "lambda-10-3", baud, lambda10.decode_identity(fitted))
        if _ask(link, HARMLESS_VARISPEC_PROBE, JUMP_REPLY) and (
            # The Lambda's bytes have lit its error lamp.
            told := _ask(link, varispec.CLEAR_ERROR + varispec.ASK_VERSION, varispec.VERSION_REPLY)
        ):
            # A virtual port answers at any rate.
            rate = baud if baud in varispec.BAUDS else None
            return _found(link, "varispec", rate, varispec.decode_version(told).identity)
        # Only a true echo ends the search: at a wrong rate, noise may hold that one byte.
        if _ask(link, LAMBDA_PROBE, re.compile(rb"(?s)\xcc.*\xfd")):
            return _found(link, None, baud, "echoes, but does not name itself: busy, asleep or another model")
    return None


def _find_others(link: Link) -> FoundDevice | None:
    for probe in PROBES:
        for baud in probe.bauds:
            link.set_baud(baud)
            if told := _ask(link, probe.request, probe.reply):
                identity = probe.identity.format(*map(bytes.decode, told.groups()))
                return _found(link, probe.driver, baud, identity)
    return None


def _found(link: Link, driver: str | None, baud: int | None, description: str) -> FoundDevice:
    return FoundDevice(link.port, driver, baud if link.has_baud else None, description)


def _ask(link: Link, request: bytes, reply: re.Pattern[bytes]) -> re.Match[bytes] | None:
    link.send(request, flush=False)
    with contextlib.suppress(ReplyError):
        return link.read_until(reply, PROBE_SECONDS)
    return None
