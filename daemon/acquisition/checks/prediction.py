"""Predicts whether a frame is as bright as the frames before it lead one to expect."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from ....protocols.data.image import BAND_FRAMES, LINE_FRAMES, FrameAxes
from ..exposure.auto_exposure import Spectrum, as_table, remembered
from .brightness import Brightness

LEAST_SURPRISE = 0.02
# The further a band lies from the nearest one seen, the more a spectrum may bend on the way.
SURPRISE_PER_NM = 0.003
MOST_SURPRISE = 0.15
# Bands that are further apart say nothing of each other.
NEIGHBOURS_NM = 25.0
# Two lamps light the view differently.
LAMP_SURPRISE = 0.05
SPECTRAL_PARTS = 8
RECENT_LINES = 32
LINE_DEVIATIONS = 4.5


class Predictor(ABC):
    def __init__(self, white: Mapping[float, float], earlier: Spectrum) -> None:
        self._white = white
        self._earlier = as_table(earlier)
        self._seen: dict[int, Any] = {}

    @abstractmethod
    def expects(self, frame: Brightness) -> bool: ...

    @abstractmethod
    def _summary(self, frame: Brightness) -> Any: ...

    def add(self, frame: Brightness) -> None:
        self._seen[frame.header.index] = self._summary(frame)

    def forget(self, index: int) -> None:
        """Drops a frame that is to be taken again."""
        self._seen.pop(index, None)


class _Band(NamedTuple):
    nm: float
    value: float
    """Log brightness against the white's."""
    uncertainty: float
    lamp: str | None


class BandPredictor(Predictor):
    """Predicts from the nearest bands seen, the white and the last scan's spectrum."""

    def expects(self, frame: Brightness) -> bool:
        band = self._summary(frame)
        near = sorted(self._seen.values(), key=lambda each: abs(each.nm - band.nm))[:3]
        if not near or not (guesses := self._guesses(band, near)):
            return False
        margin = min(LEAST_SURPRISE + SURPRISE_PER_NM * abs(band.nm - near[0].nm), MOST_SURPRISE)
        margin += band.uncertainty + near[0].uncertainty + LAMP_SURPRISE * (band.lamp != near[0].lamp)
        return min(guesses) - margin <= band.value <= max(guesses) + margin

    def _summary(self, frame: Brightness) -> _Band:
        nm, signal = frame.header.wavelength_nm or 0.0, max(frame.mean, frame.floor)
        value = math.log(signal / (self._white.get(nm) or 1.0))
        return _Band(nm, value, frame.floor / signal, frame.header.lamp)

    def _guesses(self, band: _Band, near: list[_Band]) -> list[float]:
        first, guesses = near[0], []
        if band.lamp != first.lamp and not self._white:
            return []
        here, there = remembered(self._earlier, band.nm), remembered(self._earlier, first.nm)
        if here is not None and there is not None:
            guesses.append(first.value + here - there)
        if abs(band.nm - first.nm) > NEIGHBOURS_NM:
            return guesses
        others = [each for each in near[1:] if each.lamp == first.lamp and each.nm != first.nm]
        if not others:
            return [*guesses, first.value]
        second = others[0]
        slope = (first.value - second.value) / (first.nm - second.nm)
        guesses.append(line := first.value + slope * (band.nm - first.nm))
        if len(others) > 1 and (third := others[1]).nm != second.nm:
            bend = (slope - (second.value - third.value) / (second.nm - third.nm)) / (first.nm - third.nm)
            guesses.append(line + bend * (band.nm - first.nm) * (band.nm - second.nm))
        return guesses


class LinePredictor(Predictor):
    """Expects each part of a line's spectrum to be like the last line's, as far as recent ones were."""

    def expects(self, frame: Brightness) -> bool:
        index = frame.header.index
        if (last := self._seen.get(index - 1)) is None:
            return False
        # Without the last line, or a flash in it would excuse the step back.
        recent = [self._seen[each] for each in range(index - RECENT_LINES, index - 1) if each in self._seen]
        usual = np.sqrt(np.mean(np.diff(recent, axis=0) ** 2, axis=0)) if len(recent) > 1 else 0.0
        margin = LEAST_SURPRISE * last + LINE_DEVIATIONS * usual + frame.floor
        return bool(np.all(np.abs(self._summary(frame) - last) <= margin))

    def _summary(self, frame: Brightness) -> np.ndarray:
        return cv2.resize(frame.rates, (1, SPECTRAL_PARTS), interpolation=cv2.INTER_AREA).ravel()


PREDICTORS: dict[FrameAxes, type[Predictor]] = {BAND_FRAMES: BandPredictor, LINE_FRAMES: LinePredictor}
