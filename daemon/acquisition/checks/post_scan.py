"""Checks on frames that are stored already: is the room still dark, and is every lamp as it was?"""

from collections.abc import Collection, Sequence

from ....protocols.errors import DeviceError
from ....protocols.frames import FrameHeader
from ....protocols.rpc.wire import Failure
from ....store.scan import StoredScan
from ..engine.procedures import TELLING_LEVEL, SampleProcedure
from ..engine.sequencer import Sequencer
from ..preflight.estimate import ambient_checked
from .brightness import Brightness
from .light import TELLING_BANDS_NM, LampChangeError, LightError, check_lamp, check_lamps, has_changed

FOUND_SPOILT = "The frames taken before it stopped had other light than its first: `resume` takes them again."
STILL_SPOILT = "Some frames are still spoilt: `resume` takes them again."


def check_end(procedures: Sequence[SampleProcedure], sequencer: Sequencer) -> None:
    """Checks after the last frame; backwards, since the last light path is still in place."""
    if not procedures:
        return
    try:
        for procedure in reversed(ambient_checked(procedures[::-1])):
            procedure.check_ambient_light(sequencer)
        check_lamps(sequencer)
    except LightError as error:
        error.reached_stored = True
        raise


def check_early_end(procedures: Sequence[SampleProcedure], sequencer: Sequencer) -> None:
    """Checks after the light was cut because the frames so far are enough."""
    shutters = sequencer.instrument.shutters
    dose_j_cm2 = shutters.dose_j_cm2
    shutters.allow()
    shutters.count_earlier_dose(dose_j_cm2)
    if not sequencer.stop_reason:  # An abort came meanwhile.
        shutters.cut()
    check_end(procedures, sequencer)


def check_stored(
    procedures: Sequence[SampleProcedure],
    scan: StoredScan,
    doubted: Collection[tuple[str, int]],
    sequencer: Sequencer,
) -> tuple[int, ...]:
    """Checks the stored frames' light, in a dark room, before a scan is continued.

    Raises unless each lamp is as it was, and gives the numbers of the frames whose light proves to have been
    wrong. `doubted` frames are no measure.
    """
    by_name, journal = {procedure.image.name: procedure for procedure in procedures}, scan.journal
    unsound = {*doubted, *journal.spoilt}
    sound = sorted(
        (header for place, header in journal.current.items() if place not in unsound),
        key=lambda header: header.number,
    )
    bright = [header for header in sound if (header.level or 0) > TELLING_LEVEL] or sound

    def stored(header: FrameHeader) -> Brightness:
        procedure = by_name[header.acquisition]
        return Brightness(scan.frame(header.number), procedure.resolved, procedure.dark)

    firsts = {header.lamp: header for header in reversed(bright)}
    for lamp, header in firsts.items():
        if lamp and not sequencer.instrument.lamps.unready(lamp, warm=False):
            sequencer.baselines.offer(stored(header), header.number - len(journal.headers))
            check_lamp(sequencer, *sequencer.baselines[lamp])
    if scan.complete or not sound:
        return ()
    # It was cut off before its last check, so light may have crept up unnoticed.
    telling = min(sound[::-1], key=lambda header: abs((header.wavelength_nm or 0) - TELLING_BANDS_NM[0]))
    for header in {each.number: each for each in (sound[-1], telling)}.values():
        is_new = header.lamp in sequencer.baselines and header not in firsts.values()
        if is_new and has_changed(sequencer, stored(header), len(journal.headers) - header.number):
            return tuple(each.number for each in sound if each not in firsts.values())
    return ()


def reason(error: Exception, spoilt: Collection[int]) -> str:
    message = Failure.of(error).message
    if isinstance(error, LightError) and spoilt:
        return f"{message} It began during the scan, whose frames are kept: `resume` takes them again."
    return message


def spoilt_by(error: Exception, taken: Sequence[FrameHeader], sequencer: Sequencer) -> tuple[int, ...]:
    """Gives the numbers of the stored frames that a failure may have reached before it was noticed."""
    if isinstance(error, LampChangeError):
        # The baseline stays, so that the scan goes on under no other light than it began with.
        baseline = sequencer.baselines.get(error.lamp)
        kept = baseline and (baseline[0].header.acquisition, baseline[0].header.index)
        lit = (each for each in taken if each.lamp == error.lamp and (each.acquisition, each.index) != kept)
        return tuple(header.number for header in lit if error.reached_stored)
    if isinstance(error, LightError):
        return tuple(header.number for header in taken if error.reached_stored)
    if not isinstance(error, DeviceError) or sequencer.instrument.lamps.has_readback(lamp := error.device):
        return ()
    lit = [header for header in taken if header.lamp == lamp]
    since = max((header.number for header in lit if (header.level or 0) > TELLING_LEVEL), default=0)
    return tuple(header.number for header in lit if header.number >= since)
