"""Once a scan's last frame is out: is the room still dark, and does every lamp still burn?"""

from collections.abc import Sequence

from ...protocols.errors import DeviceError
from ...protocols.frames import FrameHeader
from .estimate import room_checked
from .instrument import Instrument, culprit
from .room import RoomLightError
from .sequencer import Sequencer
from .takes import TELLING_LEVEL, SubjectTake


def check_lamps(takes: Sequence[SubjectTake], taken: Sequence[FrameHeader], sequencer: Sequencer) -> None:
    """A lamp whose supply cannot tell must light its last bright frame once more."""
    by_name = {take.image.name: take for take in takes}
    for lamp, header in _last_bright(taken).items():
        if header.acquisition in by_name and not sequencer.instrument.lamps.tells(lamp):
            by_name[header.acquisition].check_still_lit(header, sequencer)


def check_room(takes: Sequence[SubjectTake], sequencer: Sequencer) -> None:
    """Backwards, since the last take's light path is still in place."""
    for take in reversed(room_checked(takes[::-1])):
        try:
            take.check_room(sequencer)
        except RoomLightError as error:
            raise RoomLightError(
                f"{error} It came on during the scan, whose frames are kept: `resume` takes them again."
            ) from None


def spoilt_by(error: Exception, taken: Sequence[FrameHeader], instrument: Instrument) -> tuple[int, ...]:
    """The numbers of the stored frames that a failure may have reached before it was noticed."""
    if isinstance(error, RoomLightError):
        return tuple(header.number for header in taken)
    if not isinstance(error, DeviceError) or instrument.lamps.tells(lamp := culprit(error)):
        return ()
    since = bright.number if (bright := _last_bright(taken).get(lamp)) else 0
    return tuple(header.number for header in taken if header.lamp == lamp and header.number >= since)


def _last_bright(taken: Sequence[FrameHeader]) -> dict[str, FrameHeader]:
    return {header.lamp: header for header in taken if header.lamp and (header.level or 0) > TELLING_LEVEL}
