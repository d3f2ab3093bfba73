"""Which checks a rig gets, and running them."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from ...protocols.errors import BandloomError, InputError
from ...protocols.rig import Rig
from ..mixing import sections, spec_of
from . import cameras, connections, filters, lamps, stages
from .report import CheckFinding, CheckResult, FailError, NotApplicableError, SkipError
from .session import Session

Check = Callable[[Session, str], CheckFinding]

# These come last: a lamp's ignition can upset a camera that is already open.
NEED_A_CAMERA = (lamps.shines, lamps.bands, filters.trigger, filters.settling)


@dataclass(frozen=True)
class Case:
    device: str
    check: Check

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    def __str__(self) -> str:
        return f"{self.device}:{self.name}"

    def run(self, session: Session) -> CheckResult:
        """Runs the check. The light is closed when this returns or raises."""
        started = time.perf_counter()
        try:
            try:
                found = self.check(session, self.device)
            finally:
                session.close_light()
        except SkipError as reason:
            applies = not isinstance(reason, NotApplicableError)
            return CheckResult(self.device, self.name, "skipped", str(reason), applies=applies)
        except (FailError, BandloomError) as error:
            found = CheckFinding("", unsafe=str(error))
        except Exception as error:  # A user's own driver may raise anything.
            found = CheckFinding("", unsafe=f"It raised {type(error).__name__}: {error}")
        message = f"{found.message} {found.unsafe or ''}".strip()
        outcome, seconds = "failed" if found.unsafe else "passed", round(time.perf_counter() - started, 3)
        measured = found.figures, found.settings, found.advice
        return CheckResult(self.device, self.name, outcome, message, seconds, *measured)


def cases(rig: Rig, only: Collection[str] = ()) -> list[Case]:
    """Lists the checks in running order. Each of `only` is a device's name, a check's, or `DEVICE:CHECK`."""
    every = [Case(name, check) for name in sections(rig) for check in _suite(rig, name)]
    every.sort(key=lambda case: case.check in NEED_A_CAMERA)
    names = {case: (case.device, case.name, str(case)) for case in every}
    for wanted in only:
        if not any(wanted in each for each in names.values()):
            raise InputError(f"There is no device or check '{wanted}' (known: {', '.join(map(str, every))}).")
    return [case for case in every if not only or set(only) & set(names[case])]


def _suite(rig: Rig, name: str) -> Iterator[Check]:
    spec = spec_of(rig, name)
    yield connections.connects
    if getattr(spec, "port", None):
        yield connections.line
    match sections(rig)[name]:
        case "controllers":
            wheels = [wheel for wheel in rig.wheels.values() if wheel.controller == name]
            if not wheels or any(lamp.controller == name for lamp in rig.lamps.values()):
                yield lamps.shutters
            if wheels:
                yield lamps.wheels
            if any(wheel.bands for wheel in wheels):
                yield lamps.bands
        case "lamps":
            yield from () if spec.driver == "manual" else (lamps.burns, lamps.dims)
            yield lamps.shines
        case "filters":
            yield filters.tunes
            if any(camera.filter == name and camera.triggers_filter for camera in rig.cameras.values()):
                yield filters.trigger
            yield filters.settling
        case "stages":
            yield from (stages.homes, stages.moves, stages.stops)
        case _:
            yield cameras.frames
            if spec.temperature_c is not None:
                yield cameras.cooling
            yield from (cameras.stale_frames, cameras.clipping, cameras.linearity)
            yield from (cameras.overlap_margin, cameras.readout)
