"""Makes one spectrum of two cameras' bands."""

from itertools import takewhile

import numpy as np

from ...protocols.data.image import ImageDescription
from ...protocols.data.registration import Alignment
from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...protocols.scan import ScanDescription
from ..registration.multimodal.picture import Picture, square, warp_onto
from ..registration.overlay import MOST_HELD_BANDS, align, moved

# Of the compared pixels' ratios, the middle half must lie within this share of the gain.
MOST_GAIN_SPREAD = 0.5


class Join:
    """Joins two images' bands into one image.

    The first image gives its bands as they are. The second one's opening bands, which the first has too,
    give the transform and the gain for the rest. Only those few are ever held.
    """

    def __init__(self, description: ScanDescription, given: Alignment | None = None) -> None:
        """Prepares the plan's join.

        `given` takes the first image's x, y to the second's, in place of a search.
        """
        joined = description.joined
        assert joined and description.plan and description.plan.join
        self.image = joined
        self.first, self.second = (description.image(name) for name in description.plan.join)
        self.alignment: Alignment | None = None
        self._description, self._given = description, given
        self.second_places = [
            (joined.wavelengths_nm or ()).index(nm) for nm in self.second.wavelengths_nm or ()
        ]
        """For each band of the second image, its index in the joined one."""
        shared = takewhile((self.first.wavelengths_nm or ()).__contains__, self.second.wavelengths_nm or ())
        self._overlap: dict[float, list[np.ndarray]] = {nm: [] for nm in list(shared)[:MOST_HELD_BANDS]}
        own = sorted((self.first.wavelengths_nm or ()).index(nm) for nm in self._overlap)
        self.compared = own, range(len(own))
        """The bands of each image that give the transform and the gain."""
        if not self._overlap or description.images.index(self.first) > description.images.index(self.second):
            raise InputError(
                f"To be joined, '{self.second.name}' must follow '{self.first.name}', "
                "and start on one of its bands."
            )

    def push(self, frame: Frame) -> list[Frame]:
        """Takes any image's registered band, and gives the joined band that it is, if any."""
        header = frame.header
        source = {self.first.name: self.first, self.second.name: self.second}.get(header.acquisition)
        if source is None:
            return []
        nm = (source.wavelengths_nm or ())[header.index]
        if header.usable and nm in self._overlap:
            self._overlap[nm].append(frame.pixels)
        if source is self.first:
            return [self.place(frame, None, self.image)]
        if header.index < self.compared[1][-1]:
            return []
        alignment = self.settle()
        is_new = self.second_places[header.index] >= self.first.shape[0]
        return [self.place(frame, alignment, self.image)] if is_new else []

    def place(self, frame: Frame, alignment: Alignment | None, onto: ImageDescription) -> Frame:
        """Makes a joined band of one of the first image's or, with its alignment, of the second's."""
        index = self.second_places[frame.header.index] if alignment else frame.header.index
        if alignment and (frame := moved(frame, alignment, onto)).header.usable:
            frame = Frame(frame.header, frame.pixels * np.float32(alignment.gain))
        pixels = frame.pixels if frame.header.usable else np.full(onto.frame_shape, np.nan, np.float32)
        return Frame(frame.header.replace(acquisition=onto.name, index=index), pixels)

    def settle(self) -> Alignment:
        if self.alignment is None:
            self.alignment = self._compare([pair for pair in self._overlap.values() if len(pair) == 2])
            self._overlap = {}
        return self.alignment

    def _compare(self, pairs: list[list[np.ndarray]]) -> Alignment:
        # A band at the very end of a filter's range may be too dim to calibrate.
        pairs = [pair for pair in pairs if all(np.isfinite(each[::7, ::7]).mean() > 0.5 for each in pair)]
        if not pairs:
            return Alignment(method="mi", problem="no shared band is usable in both")
        first, second = (np.add.reduce(side) for side in zip(*pairs, strict=True))
        found = self._given or align(
            self._description, self.first, Picture(first), self.second, Picture(second)
        )
        if found.transform is None:
            return found
        second = warp_onto(second, square(found.transform), self.image.frame_shape)
        known = (first > 0) & (second > 0)
        if known.any():
            # The brighter half, where an error in the dark counts least.
            brightness = first[known] * second[known]
            ratios = (first[known] / second[known])[brightness >= np.median(brightness)]
            low, gain, high = np.quantile(ratios, [0.25, 0.5, 0.75]).tolist()
            if high - low < MOST_GAIN_SPREAD * gain:
                return found.replace(gain=gain)
        return Alignment(method=found.method, problem="the two disagree on the bands that they share")
