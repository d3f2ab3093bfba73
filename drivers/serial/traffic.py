"""Records the calls to a driver and the bytes that they cause, as lines of JSON."""

import functools
import json
import logging
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from ...protocols.errors import InputError
from ...protocols.rig import DeviceSpec


class Listener(Protocol):
    def passed(self, direction: str, data: bytes) -> None:
        """Notes bytes that passed on the line. `direction` is `sent` or `received`."""
        ...


# Set while a driver connects, so that any driver built on `Link` can be listened to.
CONNECTING: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Recorder:
    """Stands in for the driver. Each connection is appended to the file, and each call once it has ended."""

    def __init__(self, name: str, spec: DeviceSpec, driver_class: Callable[..., Any]) -> None:
        path = Path(spec.record or "").expanduser()
        try:
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"{name}: cannot record to {path} ({error.strerror}).") from None
        self._lock, self._other_listener = threading.Lock(), CONNECTING.get()
        self._traffic: list[list[str]] = []
        described = {"name": name, "kind": type(spec).__name__, "spec": spec.model_dump(mode="json")}
        token = CONNECTING.set(self)
        try:
            self._driver = self._note({"call": "connect", **described}, lambda: driver_class(name, spec))
        except BaseException:
            self._file.close()
            raise
        finally:
            CONNECTING.reset(token)

    def __getattr__(self, attribute: str) -> Any:
        found = getattr(self._driver, attribute)
        # An interrupt must not wait its turn behind the move that it is to stop.
        is_recorded = callable(found) and attribute != "interrupt"
        return functools.partial(self._call, attribute) if is_recorded else found

    def close(self) -> None:
        self._driver.close()
        self._file.close()

    def passed(self, direction: str, data: bytes) -> None:
        if self._other_listener:
            self._other_listener.passed(direction, data)
        if direction == "received" and self._traffic and self._traffic[-1][0] == direction:
            self._traffic[-1][1] += data.decode("latin-1")
        elif data:
            self._traffic.append([direction, data.decode("latin-1")])

    def _call(self, method: str, *arguments: Any, **named: Any) -> Any:
        entry = {"call": method, "arguments": arguments, "named": named}
        return self._note(entry, lambda: getattr(self._driver, method)(*arguments, **named))

    def _note(self, entry: dict[str, Any], call: Callable[[], Any]) -> Any:
        with self._lock:
            self._traffic = []
            entry |= {"time": round(time.time(), 3), "traffic": self._traffic}
            try:
                result = call()
                entry["returned"] = result.identity if entry["call"] == "connect" else result
                return result
            except BaseException as error:
                entry["raised"] = type(error).__name__
                raise
            finally:
                self._write(entry)

    def _write(self, entry: dict[str, Any]) -> None:
        try:
            if not self._file.closed:
                self._file.write(json.dumps(entry, default=_plain).encode() + b"\n")
        except OSError as error:  # A full disk must not fail the closing of a shutter.
            logging.getLogger(__name__).warning("The recording %s ends here: %s", self._file.name, error)
            self._file.close()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
