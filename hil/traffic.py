"""Replays a device's recorded traffic against today's driver."""

import contextlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..drivers.registry import connect
from ..protocols.errors import BandloomError, InputError
from ..protocols.rig import FilterSpec, LampSpec, SerialSpec, StageSpec
from ..simulators.firmware.base import Firmware
from ..simulators.ports import SocketPort

SPECS = {spec.__name__: spec for spec in (FilterSpec, LampSpec, StageSpec)}
# What these return is a time.
TIMED_CALLS = ("tune", "arm")


class Recorded(Firmware):
    """Plays a device's side of recorded serial traffic.

    `traffic` is pairs of `sent` or `received`, as the host saw it, and the bytes as Latin-1 text.

    It falls silent at the first byte that differs, and `difference` tells what it was.
    """

    def __init__(self, traffic: Iterable[Sequence[str]]) -> None:
        super().__init__()
        self._script = deque((direction, text.encode("latin-1")) for direction, text in traffic)

    @property
    def difference(self) -> str | None:
        """How the bytes sent differ from the recording; None once all of it, and no more, has been sent."""
        with self.lock:
            if not (self._script or self._typed):
                return None
            return f"sent {bytes(self._typed)!r}, recorded {self._script[0][1] if self._script else b''!r}"

    def receive(self, byte: int) -> None:
        self._typed.append(byte)
        if self._script and self._typed == self._script[0][1]:
            self._typed.clear()
            self._script.popleft()
            while self._script and self._script[0][0] == "received":
                self.line.send(self._script.popleft()[1])


def replay(recording: str | Path) -> int:
    """Repeats each recorded call, with the recorded replies behind a port, and gives the number of calls.

    Raises `AssertionError` where the driver's bytes or results differ.
    """
    connections: list[list[dict[str, Any]]] = []
    with Path(recording).open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line) | {"place": f"{recording}, line {number}"}
                if entry["call"].startswith("_"):
                    raise ValueError
                if entry["call"] == "connect":
                    connections.append([])
                connections[-1].append(entry)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise InputError(f"{recording}: line {number} is not recorded traffic.") from None
    if not connections:
        raise InputError(f"{recording}: nothing was recorded.")
    for entries in connections:
        _replay_connection(entries)
    return sum(map(len, connections))


def _replay_connection(entries: list[dict[str, Any]]) -> None:
    first = entries[0]
    device = Recorded(part for entry in entries for part in entry["traffic"])
    spec = SPECS.get(first["kind"], SerialSpec).parse(first["spec"], first["place"])
    # A recording from someone else must not choose what is imported: only a rig file names code.
    if ":" in spec.driver:
        raise InputError(f"{first['place']}: only a built-in or an entry point's driver is replayed.")
    with SocketPort(device, time_scale=0) as port, contextlib.ExitStack() as cleanup:
        drivers = []

        def start() -> str:
            drivers.append(connect(first["name"], spec.replace(port=port.url, record=None)))
            cleanup.callback(drivers[0].close)
            return drivers[0].identity

        _compare(first, start, device)
        for entry in entries[1:]:
            call = partial(getattr(drivers[0], entry["call"]), *entry["arguments"], **entry["named"])
            _compare(entry, call, device)
    if device.difference:
        raise AssertionError(f"{entries[-1]['place']}: the driver {device.difference}.")


def _compare(entry: dict[str, Any], call: Callable[[], Any], device: Recorded) -> None:
    outcome: dict[str, Any]
    try:
        result = json.loads(json.dumps(call(), default=str))
        outcome = {"returned": entry.get("returned") if entry["call"] in TIMED_CALLS else result}
    except BandloomError as error:
        outcome = {"raised": type(error).__name__}
    recorded = {key: entry[key] for key in ("returned", "raised") if key in entry}
    if outcome != recorded:
        raise AssertionError(
            f"{entry['place']}: {entry['call']} gave {outcome}, recorded {recorded}; "
            f"the driver {device.difference or 'sent the recorded bytes'}."
        )
