"""One port for several stages: the axes of a controller, or devices in a daisy chain."""

import contextlib
import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...protocols.errors import DeviceError, InputError
from .link import Link, PortSpec, SerialDevice, port_key
from .traffic import CONNECTING


@dataclass
class Bus:
    link: Link
    settings: Hashable
    """What all its members must agree on."""
    members: dict[Hashable, str] = field(default_factory=dict)
    """Their names, by address."""
    state: Any = None
    """What their driver knows of the controller as a whole."""
    lock: threading.RLock = field(default_factory=threading.RLock)


_BUSES: dict[tuple[type, str], Bus] = {}
_MEMBERSHIP = threading.Lock()


class BusDevice(SerialDevice):
    """Shares a port among devices, in turns. The first to connect opens it, and the last releases it."""

    def close(self) -> None:
        with _MEMBERSHIP, self._bus.lock:
            if self._has_left:
                return
            self._has_left = True
            del self._bus.members[self._address]
            if self._bus.members:
                self._link.name = next(iter(self._bus.members.values()))
            else:
                del _BUSES[self._bus_key]
                self._link.close()

    @contextlib.contextmanager
    def _joining(
        self,
        name: str,
        spec: PortSpec,
        bauds: Sequence[int],
        address: Hashable,
        rtscts: bool = False,
        settings: Hashable = None,
    ) -> Iterator[None]:
        self._name, self._address, self._listener = name, address, CONNECTING.get()
        self._serial_number = getattr(spec, "serial_number", None)
        self._bus_key = type(self), port_key(spec.port or "")
        with _MEMBERSHIP:
            if bus := _BUSES.get(self._bus_key):
                _check_fits(bus, name, spec, address, (rtscts, settings))
            else:
                bus = _BUSES[self._bus_key] = Bus(Link(name, spec, bauds, rtscts), (rtscts, settings))
            bus.members[address] = name
            self._bus, self._link, self._has_left = bus, bus.link, False
        try:
            with self._turn():
                # Drops replies to the last owner. A port that proves lost is reopened by the next command.
                with contextlib.suppress(DeviceError):
                    self._link.drain()
                yield
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """Holds the line for this device alone, with failures and traffic going under its name."""
        with self._bus.lock:
            if self._has_left:
                raise DeviceError("it has been closed.", self._name)
            self._link.name, self._link.listener = self._name, self._listener
            yield


def _check_fits(bus: Bus, name: str, spec: PortSpec, address: Hashable, settings: Hashable) -> None:
    if address in bus.members:
        raise InputError(
            f"{name}: '{bus.members[address]}' is the same axis on {spec.port}: give each its own in options."
        )
    if settings != bus.settings or (bus.link.baud and spec.baud not in (None, bus.link.baud)):
        raise InputError(
            f"{name}: it shares {spec.port} with '{bus.link.name}', so baud and line options must agree."
        )
