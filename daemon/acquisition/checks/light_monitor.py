"""Keeps frames with the wrong light out of a scan: holds them back, checks, and retakes them."""

import logging
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import zip_longest

from ....protocols.data.cube import Dark
from ....protocols.data.events import Event
from ....protocols.frames import Frame
from ..engine.resolution import ResolvedAcquisition
from ..engine.sequencer import Sequencer
from ..exposure.auto_exposure import DIMMEST_FLUORESCENCE, Exposer
from . import light
from .brightness import Brightness
from .prediction import Predictor

# A surprise also prompts a background frame once in this many frames; without one, it comes this rarely.
FRAMES_A_PROMPTED_BACKGROUND = 16
FRAMES_A_BACKGROUND = 250
# The room has about five seconds to go dark again. A lamp has fewer frames, since those cost dose.
BACKGROUNDS_WAITED = 50
LAMP_TRIES = 3
MOST_RETAKES = 3


class _DisturbedError(Exception):
    """A frame did not come out the same when it was exposed again."""


class LightMonitor:
    """Watches the light of one sequence of events.

    A frame that is not predicted has the frame before it exposed again, which shows light
    that came or changed between the two, and waits for the next frame, which shows a flash of its own.
    """

    def __init__(
        self,
        sequencer: Sequencer,
        resolved: ResolvedAcquisition,
        dark: Dark,
        predictor: Predictor,
        ambient_checked: bool,
    ) -> None:
        """Sets up the checks.

        Unless `ambient_checked`, the first frame and the telling bands each get a background frame.
        """
        self._sequencer = sequencer
        self._resolved = resolved
        self._dark = dark
        self._predictor = predictor
        self._rig = sequencer.instrument.rig
        self._telling = {
            each.index for each in light.background_events(resolved, self._rig) if not ambient_checked
        }
        self._released: Brightness | None = None
        self._held: list[tuple[Frame, Brightness]] = []
        self._since_background = FRAMES_A_PROMPTED_BACKGROUND if ambient_checked else FRAMES_A_BACKGROUND
        self._pauses = sequencer.pauses

    def run(
        self, events: Sequence[Event], exposure: Exposer, averaged: int = 1, triggered: bool = False
    ) -> Generator[Frame, None, None]:
        """Does as `Sequencer.run`, but retakes frames whose light was not the same throughout."""
        retakes = 0
        while events:
            seen: light.AmbientLightError | None = None
            taken = self._sequencer.run(self._resolved, events, exposure, averaged, triggered)
            try:
                with closing(taken):
                    for frame, following in zip_longest(taken, events[1:]):
                        for cleared in self._review(frame, following):
                            events, retakes = events[1:], 0
                            yield cleared
                continue
            except _DisturbedError:
                pass
            except light.AmbientLightError as error:
                if error.reached_stored:
                    raise
                seen = error
            if (retakes := retakes + 1) > MOST_RETAKES:
                raise seen or light.LightError(
                    f"The light at camera '{self._resolved.camera}' keeps changing{events[0].at_band}. "
                    "Look for a flickering lamp, room light or something that passes through the beam."
                )
            try:
                self._recover(room_was_lit=seen is not None)
            except light.LightError as error:
                # The light is still wrong, so nothing can show that it had not crept up before.
                error.reached_stored |= self._released is not None
                raise

    def _review(self, frame: Frame, following: Event | None) -> Iterator[Frame]:
        now = Brightness(frame, self._resolved, self._dark)
        before = self._held[-1][1] if self._held else self._released
        paused, self._pauses = self._pauses != self._sequencer.pauses, self._sequencer.pauses
        expected = not paused and self._predictor.expects(now)
        self._predictor.add(now)
        self._held.append((frame, now))
        self._since_background += 1
        is_alone = before is None and following is None
        if before and not expected:
            self._expose_again(before, following)
        interval = FRAMES_A_BACKGROUND if expected or not before else FRAMES_A_PROMPTED_BACKGROUND
        # Among dim frames, one that the room has lit would otherwise be chosen to stand for its lamp.
        is_baseline = self._resolved.fluorescent and self._sequencer.baselines.wants(now)
        is_due = self._since_background > interval or frame.header.index in self._telling
        if (is_alone or is_baseline or is_due) and self._rig.safety.max_room_light < 1:
            try:
                self._check_background(now, following)
            except light.AmbientLightError as error:
                # It came unnoticed, so nobody knows when.
                error.reached_stored = self._released is not None
                raise
        if not expected and following is None:
            self._expose_again(now, None)
        # The step from one lamp to the next is too loosely predicted to clear a frame.
        waits = following is not None and not (expected and before and before.header.lamp == now.header.lamp)
        while len(self._held) > waits:
            cleared, self._released = self._held.pop(0)
            self._sequencer.baselines.offer(self._released, self._sequencer.frames_exposed)
            yield cleared

    def _expose_again(self, earlier: Brightness, following: Event | None) -> None:
        if light.has_changed(self._sequencer, earlier, following=following):
            self._sequencer.light_path.confirm()
            raise _DisturbedError

    def _check_background(self, lit: Brightness, following: Event | None = None) -> None:
        resolved, header = self._resolved, lit.header
        if not resolved.can_close_light:
            return
        exposure_ms = light.background_ms(header.requested_exposure_ms or math.inf)
        background = self._sequencer.expose(resolved, lit.event.lit_by(None), exposure_ms, following)
        # An empty band is no measure.
        level = max(header.level or 0.0, DIMMEST_FLUORESCENCE if resolved.fluorescent else 0.0)
        light.check_background(lit.again(background), level / (header.exposure_ms or 1.0), self._rig)
        self._since_background = 0

    def _recover(self, room_was_lit: bool) -> None:
        """Returns once the light is as it was, with the held frames dropped."""
        sequencer, held = self._sequencer, [brightness for _, brightness in self._held]
        logging.getLogger(__name__).warning("The light changed at frame %d", held[-1].header.index)
        self._held.clear()
        for each in held:
            self._predictor.forget(each.header.index)
        # A frame that no other has confirmed stands for its lamp only where the room is not to blame.
        disturbed = self._released if len(held) == 1 and self._released else held[0]
        lamp = disturbed.header.lamp or ""
        for attempt in range(1, LAMP_TRIES + 1):
            room_was_lit |= self._wait_for_dark(held[-1])
            try:
                if baseline := sequencer.baselines.get(lamp):
                    light.check_lamp(sequencer, *baseline)
                elif not room_was_lit:
                    light.check_lamp(sequencer, disturbed, sequencer.frames_exposed)
                break
            except light.LampChangeError:
                if attempt == LAMP_TRIES:
                    self._wait_for_dark(held[-1])
                    raise
        if self._released and light.has_changed(sequencer, self._released):
            raise light.LightError(
                f"Frames that camera '{self._resolved.camera}' took earlier had other light than now: "
                "keep the room dark and the lamp steady."
            )

    def _wait_for_dark(self, lit: Brightness) -> bool:
        """Takes background frames until the room is dark, or raises. Gives whether the room was lit."""
        # Room light would age a gain register for as long as one waited.
        for waited in range(2 if self._resolved.amplified else BACKGROUNDS_WAITED):
            with suppress(light.AmbientLightError):
                self._check_background(lit)
                return waited > 0
        self._check_background(lit)
        return True
