"""The checks of a stage. They trust its counter: slip that no encoder sees goes unnoticed."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...daemon.acquisition.actuators.linear_stage import POSITION_TOLERANCE_UM
from ...drivers.interfaces import LinearStage
from ...protocols.errors import DeviceError, InputError
from .report import CheckFinding, FailError, require
from .session import Session

REACH_UM = 2000.0
# No whole number of any controller's steps, so that rounding would add up.
STEP_UM = 3.37
BRAKING_S = 0.1


def homes(session: Session, name: str) -> CheckFinding:
    with _moving(session, name) as stage:
        require(stage.is_homed(), "It does not count as homed after homing.")
    return CheckFinding("It homed.")


def moves(session: Session, name: str) -> CheckFinding:
    spec = session.rig.stages[name]
    low, reach = _span(session, name)
    steps = [low + reach / 4 + count * min(STEP_UM, reach / 40) for count in range(20)]
    worst_um = 0.0
    with _moving(session, name) as stage:
        for target in (low + reach / 2, low + reach, *steps, low):
            stage.start_move(target)
            worst_um = max(worst_um, abs(stage.finish_move() - target), abs(stage.position_um() - target))
        for target in (spec.limits_um[0] - 1, spec.limits_um[1] + 1):
            with suppress(InputError):
                stage.start_move(target)
                raise FailError(f"It accepts {target:g} um, which is outside its limits.")
    return CheckFinding(
        f"It arrives from both sides, and after {len(steps)} small steps, to within {worst_um:.2f} um.",
        {"error_um": round(worst_um, 3)},
        unsafe="That is more than a step."
        if worst_um > max(POSITION_TOLERANCE_UM, spec.um_per_step or 0)
        else None,
    )


def stops(session: Session, name: str) -> CheckFinding:
    low, reach = _span(session, name)
    settle_s, stop_s, moves_s = session.rig.stages[name].settle_ms / 1000, math.inf, []
    with _moving(session, name) as stage:
        stage.start_move(low)
        stage.finish_move()
        # A busy computer may be late with a stop.
        for _ in range(3):
            stop_s = min(stop_s, _seconds(stage.stop))
            stage.start_move(low + reach)
            stage.stop()
            stopped_um = stage.position_um()
            time.sleep(0.1)
            require(
                abs(stage.position_um() - stopped_um) <= POSITION_TOLERANCE_UM, "It moves on after a stop."
            )
            stage.start_move(low)
            moves_s.append(_seconds(stage.finish_move) - settle_s)
            if stopped_um < low + 0.95 * reach:
                return CheckFinding("It stops in mid-move, and still knows where it is.")
    require(min(moves_s) < 3 * stop_s + BRAKING_S, "It ignores a stop, and runs on to its target.")
    return CheckFinding("It arrives before a stop can take effect, and still knows where it is after one.")


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _span(session: Session, name: str) -> tuple[float, float]:
    low, high = session.rig.stages[name].limits_um
    return low, min(REACH_UM, high - low)


@contextmanager
def _moving(session: Session, name: str) -> Iterator[LinearStage]:
    session.consent(f"home and move stage '{name}', whose path is clear", name)
    stage: LinearStage = session.device(name)
    try:
        session.once(("homed", name), stage.home)
        yield stage
    except BaseException:
        with suppress(DeviceError):
            stage.stop()
        raise
