"""Takes counts alone, with no references and no checks of the light, to prove a rig's wiring."""

from collections.abc import Generator
from contextlib import closing

from ....protocols.frames import Frame
from ..exposure.auto_exposure import Exposure
from ..instrument import Instrument
from .offsets import rough_offset
from .procedures import Procedure
from .resolution import ResolvedAcquisition
from .sequencer import Sequencer


class RawProcedure(Procedure):
    """Takes raw frames of the subject.

    Its image has no mode, so that nothing takes its values for calibrated ones.
    """

    target = "subject"

    def __init__(self, resolved: ResolvedAcquisition, instrument: Instrument) -> None:
        super().__init__(resolved, instrument)
        self.image = self.image.replace(mode=None, white_reflectance=None, adaptive=False)

    def frames(self, sequencer: Sequencer) -> Generator[Frame, None, None]:
        resolved, limits_ms = self.resolved, self.resolved.exposure_limits_ms
        sequencer.light_path.watches_lamp = False
        offset = rough_offset(sequencer, resolved)

        def exposure() -> Exposure:
            meter = resolved.meter(offset)
            return Exposure(
                meter,
                limits_ms,
                probe_ms=resolved.probe_ms,
                sparing=resolved.fluorescent,
                listed_ms=resolved.listed_ms,
            )

        if resolved.shares_exposure and limits_ms[0] < limits_ms[1]:
            (first,) = sequencer.run(resolved, self.events[:1], exposure())
            shared_ms = first.header.requested_exposure_ms or limits_ms[0]
            limits_ms = shared_ms, shared_ms
        with closing(
            sequencer.run(resolved, self.events, exposure(), resolved.acquisition.average)
        ) as frames:
            yield from frames
