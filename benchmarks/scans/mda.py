"""The MDA engine at its best: no hardware sequencing, auto-shutter or polling, and frames kept in memory."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager

import numpy as np

# Imported first, so that pymmcore-plus starts no log file.
from bandloom.drivers.micromanager.core import Core  # isort: skip
from pymmcore_plus.experimental.unicore import GenericDevice
from pymmcore_plus.mda import MDAEngine
from useq import MDAEvent

from bandloom.drivers.registry import connect
from bandloom.protocols.plan import Acquisition
from bandloom.protocols.rig import Rig
from bandloom.simulators.cameras.camera import BenchCamera

PROBE_MS = 2.0
AIM = 0.74


class _Axis(GenericDevice):
    """A filter or a stage, whose one property returns the moment that it has settled."""

    def __init__(self, move: Callable[[float], None]) -> None:
        super().__init__()
        self.register_property("Place", setter=lambda _, place: move(place), default_value=0.0)


class Mda:
    def __init__(self, core: Core) -> None:
        self.frames: list[tuple[np.ndarray, float]] = []
        """Pixels and exposure."""
        self._core = core
        core.mda.events.frameReady.connect(lambda pixels, event: self.frames.append((pixels, event.exposure)))

    def fixed(self, places: Iterable[float], exposure_ms: float) -> float:
        return self._run(
            [MDAEvent(exposure=exposure_ms, properties=[("Axis", "Place", at)]) for at in places]
        )

    def auto(self, places: Iterable[float], offset: float, saturation: float) -> float:
        """A probe frame a band, metered on a subsample; the 97th percentile leaves glare aside."""

        def events() -> Iterator[MDAEvent]:
            for at in places:
                yield MDAEvent(exposure=PROBE_MS, properties=[("Axis", "Place", at)])
                signal = np.percentile(self.frames.pop()[0][::8, ::8], 97) - offset
                yield MDAEvent(exposure=round(PROBE_MS * AIM * (saturation - offset) / signal, 2))

        return self._run(events())

    def _run(self, events: Iterable[MDAEvent]) -> float:
        started = time.perf_counter()
        self._core.mda.run(events)
        return time.perf_counter() - started


@contextmanager
def engine(rig: Rig, acquisition: Acquisition) -> Iterator[Mda]:
    """On the rig's one camera, with the subject under the lens. No daemon may have the ports."""
    with ExitStack() as stack:
        devices = {
            name: stack.enter_context(closing(connect(name, spec)))
            for name, spec in {**rig.controllers, **rig.filters, **rig.stages, "holder": rig.holder}.items()
        }
        shutters, lit = devices["shutters"], []

        def light(nm: float | None) -> None:
            covering = (name for name, lamp in rig.lamps.items() if nm and nm <= (lamp.range_nm or (0, 0))[1])
            shutter = rig.lamps[acquisition.lamp or next(covering)].shutter
            if shutter not in lit:
                for old in lit:
                    shutters.set_shutter(old, False)
                shutters.set_shutter(shutter, True)
                lit[:] = [shutter]

        def tune(nm: float) -> None:
            settled = devices["lctf"].tune(nm)
            light(nm)
            time.sleep(max(0.0, settled - time.perf_counter()))

        def step(position_um: float) -> None:
            devices["relay"].start_move(position_um)
            light(None)
            devices["relay"].finish_move()

        core = Core()
        stack.callback(core.unloadAllDevices)
        core.loadPyDevice("Camera", BenchCamera(**rig.cameras["camera"].options))
        core.loadPyDevice("Axis", _Axis(step if acquisition.lines else tune))
        core.initializeAllDevices()
        core.setCameraDevice("Camera")
        core.setAutoShutter(False)
        core.mda.set_engine(MDAEngine(core, use_hardware_sequencing=False))
        devices["holder"].present("subject")
        stack.callback(lambda: [shutters.set_shutter(shutter, False) for shutter in lit])
        yield Mda(core)
