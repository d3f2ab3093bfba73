"""Carries out manual commands between jobs: sets a device, or shows a camera's view."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from ....protocols.data.events import wheel_position
from ....protocols.errors import InputError
from ....protocols.frames import Frame
from ....protocols.plan import Acquisition
from ....protocols.rpc.status import DeviceSetting
from ..exposure.auto_exposure import Exposure
from ..instrument import Instrument
from ..preflight.requirements import cooling_problem
from ..safety.shutters import LightCutError
from .offsets import rough_offset
from .resolution import ResolvedAcquisition
from .sequencer import Sequencer

Settings = dict[str, tuple[type, Callable[[Any], object]]]
"""Each setting's kind of value, and what applies it."""

_SPOKEN = {bool: "true or false", float: "a number", str: "a name"}

# Asking whether the light path is as it was set takes as long as a frame does.
FRAMES_A_CONFIRMATION = 50


def apply(instrument: Instrument, change: DeviceSetting) -> None:
    name, settings = change.device, _settings(instrument, change.device)
    if change.setting not in settings:
        raise InputError(
            f"The rig has no device '{name}' with a setting '{change.setting}'"
            + (f"; that device has {', '.join(settings)}." if settings else ".")
        )
    kind, setter = settings[change.setting]
    value = f"{change.value:g}" if kind is str and isinstance(change.value, float) else change.value
    if not isinstance(value, kind):
        raise InputError(f"{name}: {change.setting} takes {_SPOKEN[kind]}, not {value!r}.")
    setter(value)


def _settings(instrument: Instrument, name: str) -> Settings:
    rig, lamps = instrument.rig, instrument.lamps

    def number(low: float, high: float, value: float) -> float:
        if not low <= value <= high:
            raise InputError(f"{name}: {value:g} is outside {low:g} to {high:g}.")
        return value

    def home(wanted: bool) -> None:
        with instrument.moving(name) as stage:
            instrument.shutters.check()
            if wanted:
                stage.home()

    def move(position_um: float) -> None:
        instrument.start_stage(name, position_um)
        instrument.finish_stage(name)

    def choose(subject: float) -> None:
        if not number(0, 1_000_000, subject).is_integer():
            raise InputError(f"{name}: subjects have whole numbers, not {subject:g}.")
        instrument.choose_subject(int(subject))

    if name == "holder" and rig.holder:
        return {"subject": (float, choose)}
    if name in rig.lamps:
        return {
            "on": (bool, lambda on: lamps.light(name) if on else lamps.put_out(name)),
            "emergency_off": (bool, lambda off: off and lamps.put_out(name, emergency=True)),
            "level": (float, lambda level: instrument.supplies[name].set_level(number(0, 1, level))),
            "on_for_min": (float, lambda minutes: lamps.vouch(name, number(0, 10_000, minutes))),
            "hours": (float, lambda hours: lamps.book.note(name, hours=number(0, 100_000, hours))),
        }
    if name in rig.filters:
        tunable = instrument.filters[name]
        initialise = {"initialise": (bool, lambda wanted: wanted and instrument.initialise_filter(name))}
        return {
            "wavelength_nm": (float, tunable.tune),
            **(initialise if hasattr(tunable, "initialise") else {}),
        }
    if name in rig.wheels:
        return {"position": (str, lambda held: instrument.turn_wheel(name, wheel_position(rig, name, held)))}
    if name in rig.stages:
        return {"home": (bool, home), "position_um": (float, move)}
    return {}


def view(sequencer: Sequencer, acquisition: Acquisition, frames: int, seconds: float) -> Iterator[Frame]:
    """Takes the acquisition's first frame again and again, wherever the motorised stages stand.

    It needs no references and no warm lamp, and nothing is stored.
    """
    instrument = sequencer.instrument
    resolved = ResolvedAcquisition(acquisition, instrument)
    event = resolved.events[0].in_place
    problem = instrument.lamps.unready(resolved.lamps[0], warm=False)
    if problem := problem or (resolved.amplified and cooling_problem(resolved, instrument)):
        raise InputError(problem)
    with suppress(LightCutError), _stopping_after(seconds, sequencer) if frames > 1 else nullcontext():
        sequencer.move_ahead(event)
        instrument.load_target("subject")
        meter, limits_ms = resolved.meter(rough_offset(sequencer, resolved)), resolved.exposure_limits_ms
        exposure = Exposure(meter, limits_ms, probe_ms=resolved.probe_ms, sparing=resolved.fluorescent)
        with closing(sequencer.run(resolved, (event,) * frames, exposure)) as taken:
            for number, frame in enumerate(taken):
                if number % FRAMES_A_CONFIRMATION == 0:
                    sequencer.light_path.confirm()
                known = {"number": number, "saturation": resolved.sensor.saturation}
                yield Frame(frame.header.model_copy(update=known), frame.pixels)


@contextmanager
def _stopping_after(seconds: float, sequencer: Sequencer) -> Iterator[None]:
    """Stops the sequencer from another thread, since the exposure under way may be long."""
    timer = threading.Timer(seconds, sequencer.stop)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
