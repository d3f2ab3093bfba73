"""The devices under check: connected when first needed, moved only with consent, and left dark."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self, TypeVar

from ...daemon.acquisition.safety.lamps import Lamps
from ...daemon.acquisition.safety.shutters import Shutters
from ...daemon.termination import interrupt_on_termination
from ...drivers.registry import connect
from ...drivers.serial.traffic import CONNECTING
from ...protocols.errors import BandloomError, DeviceError
from ...protocols.rpc.status import Light
from ..mixing import ReadyRig, spec_of
from .probe import Probe
from .report import FailError, SkipError
from .watchdog import CheckWatchdog

Ask = Callable[[str], bool]
Known = TypeVar("Known")
# Its settle_ms is not yet to be trusted.
WHEEL_SHAKES_S = 0.1


class Stopwatch:
    """Listens on a serial line."""

    def __init__(self) -> None:
        self.exchanges: list[tuple[int, float]] = []
        """The bytes of each request, and the seconds until its reply began."""
        self._request: tuple[int, float] | None = None

    def passed(self, direction: str, data: bytes) -> None:
        if direction == "sent":
            self._request = len(data), time.perf_counter()
        elif data and self._request:
            (count, sent), self._request = self._request, None
            self.exchanges.append((count, time.perf_counter() - sent))


class Session:
    """Holds the devices and findings that conformance checks share.

    `ask` is put each question about a real device once; a no skips the checks that need a yes.
    """

    def __init__(self, ready: ReadyRig, ask: Ask = lambda question: False) -> None:
        self.rig, self.real = ready.rig, ready.real
        self.stopwatches: dict[str, Stopwatch] = {}
        self._ask = ask
        self._devices: dict[str, Any] = {}
        self._absent: set[str] = set()
        self._known: dict[object, Any] = {}
        self._stack = ExitStack()
        self._log = ready.home.logs / "check-watchdog.log"
        self._watchdog: CheckWatchdog | None = None
        self.shutters = Shutters(self.rig, self._devices, self._on_light, ready.home.root)
        self.lamps = Lamps(self.rig.lamps, self._devices, ready.home.root)

    def __enter__(self) -> Self:
        self._stack.enter_context(interrupt_on_termination())
        if self.real.keys() & self.rig.controllers.keys():
            self._watchdog = CheckWatchdog(self.rig, self._log)
            self._stack.callback(self._watchdog.close)
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            try:
                self.close_light()
            finally:
                while self._devices:
                    with suppress(DeviceError):
                        self._devices.popitem()[1].close()

    def device(self, name: str) -> Any:
        """Its driver; for a camera, a `Probe`."""
        if name in self._absent:
            raise SkipError(f"'{name}' is not connected.")
        if name not in self._devices:
            spec = spec_of(self.rig, name)
            self.stopwatches[name] = stopwatch = Stopwatch()
            token = CONNECTING.set(stopwatch)
            try:
                self._devices[name] = (Probe if name in self.rig.cameras else connect)(name, spec)
            except Exception:
                self._absent.add(name)
                raise
            finally:
                CONNECTING.reset(token)
        return self._devices[name]

    def consent(self, action: str, device: str) -> None:
        def ask() -> bool:
            self.shutters.close()
            return self._ask(f"May the check {action}?")

        if device in self.real and not self.once(action, ask):
            raise SkipError(f"It had no consent to {action}.")

    def tunable(self, name: str) -> Any:
        self.consent(f"tune filter '{name}'", name)
        return self.device(name)

    def allow_light(self, lamp: str) -> None:
        if (controller := self.rig.lamps[lamp].controller) is None:
            return
        self.consent("open the shutters, with the white target under the lens and no subject", controller)
        self.device(controller)
        if self._watchdog:
            self._watchdog.check_alive()

    def turn_wheel(self, name: str, position: int) -> None:
        spec = self.rig.wheels[name]
        controller = self.device(spec.controller)
        if controller.wheels().get(spec.wheel) != position:
            self.consent(f"turn wheel '{name}'", spec.controller)
            self.shutters.close()
            controller.set_wheel(spec.wheel, position)
            time.sleep(WHEEL_SHAKES_S if spec.bands else 0)

    def once(self, key: object, find: Callable[[], Known]) -> Known:
        """Caches what several checks share, or the verdict that it cannot be had."""
        if key not in self._known:
            try:
                self._known[key] = find()
            except (FailError, SkipError) as verdict:
                self._known[key] = verdict
        if isinstance(known := self._known[key], Exception):
            raise known
        return known

    def close_light(self) -> None:
        try:
            self.shutters.close()
        except BaseException as error:
            # Connecting closes every shutter, and starts from a clean line.
            for name in [name for name in self.rig.controllers if name in self._devices]:
                try:
                    self._devices[name].close()
                    self._devices[name] = connect(name, self.rig.controllers[name])
                except BandloomError as failure:
                    raise DeviceError(f"{failure} The light may be open: block it by hand.") from None
            self.shutters.reconnected()
            if not isinstance(error, DeviceError):
                raise

    def _on_light(self, light: Light) -> None:
        if self._watchdog:
            self._watchdog.tell(light)
