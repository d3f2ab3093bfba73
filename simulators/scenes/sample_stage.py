"""The sample stage: which target lies there, and how it has moved."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np

from ...protocols.scan import Target
from ..optics.render import STILL, WHITE_REFLECTANCE
from ..records import BenchConfig
from ..section import SLIDE_TRANSMITTANCE
from .deformation import Deformation, true_field
from .motion import Motion
from .replay import load_scene
from .scene import Emission, Scene

_PLAIN_REFLECTANCE = {"white": WHITE_REFLECTANCE, "blank": 0.02, "cap": 0.0}
_FLAT_EMISSION = 0.5
_MOTION, _NOISE = range(2)


@dataclass(frozen=True)
class View:
    """What one frame will see."""

    target: Target
    surface: Scene | float
    pose: np.ndarray
    noise: np.random.Generator
    seconds: float
    """For how long the subject has been free to move; 0 where it is seen at rest."""
    deformation: Deformation | None

    def shifts(self) -> np.ndarray | None:
        return self.deformation.shifts(self.seconds) if self.deformation and self.seconds else None


class SampleStage:
    """Holds the subject or target under the lens, and moves the subject.

    Its clock counts the frames' nominal durations, so motion is the same however busy the machine is.
    """

    def __init__(self, config: BenchConfig, make_scene: Callable[[int], Scene], holds_slides: bool) -> None:
        self._config, self._make_scene = config, make_scene
        self._moves = config.moving and not holds_slides
        self._plain = _PLAIN_REFLECTANCE | ({"blank": SLIDE_TRANSMITTANCE} if holds_slides else {})
        self.subject, self._seed = config.subject, config.seed
        self.scene = load_scene(config.scene) if config.scene else make_scene(config.subject)
        self._presentations = Counter[Target]()
        self.present("subject")

    def set_subject(self, subject: int, seed: int | None) -> None:
        if subject != self.subject and not self._config.scene:
            self.scene = self._make_scene(subject)
        self.subject = subject
        if seed is not None:
            self._seed = seed
            self._presentations.clear()
        self.present("subject")

    def present(self, target: Target) -> None:
        self._target: Target = target
        self._presentations[target] += 1
        self._key = (self._seed, self.subject, get_args(Target).index(target), self._presentations[target])
        self._motion = Motion(self.scene.shape, (*self._key, _MOTION))
        shape, px = self.scene.shape, self._config.deformation_px
        self._deformation = Deformation(shape, px, (*self._key, _MOTION, 1)) if px else None
        self._frames = 0
        self._first_band: object = None
        self._seconds: float | None = None

    def view(self, band: object, lit: bool, frame_seconds: float) -> View:
        """Gives what the next frame will see.

        The subject holds still until a second band is lit, and retakes of the first find it there.
        """
        if lit and self._first_band is None:
            self._first_band = band
        if lit and self._seconds is None and band != self._first_band:
            self._seconds = 0.0
        seconds = 0.0
        if self._seconds is not None:
            self._seconds += frame_seconds
            if self._target == "subject" and band != self._first_band:
                seconds = self._seconds
        pose = self._motion.pose(seconds) if self._moves and seconds else STILL
        self._frames += 1
        noise = np.random.default_rng((*self._key, _NOISE, self._frames))
        surface = self._flat_slide if self._target == "flat" else self._plain.get(self._target, self.scene)
        return View(self._target, surface, pose, noise, seconds, self._deformation)

    def field(self, pose: np.ndarray, seconds: float) -> np.ndarray:
        rigid = np.zeros((*self.scene.shape, 2), np.float32)
        return true_field(pose, self._deformation.shifts(seconds) if self._deformation else rigid)

    @cached_property
    def _flat_slide(self) -> Scene:
        """The slide for flats, which reflects nothing and fluoresces evenly over the visible range."""
        none = np.zeros(self.scene.shape, np.float32)
        emission = Emission.of(slide=none + _FLAT_EMISSION)
        return Scene(none[None], self.scene.spectra[:1], none.astype(np.uint8), none, lambda: emission)
