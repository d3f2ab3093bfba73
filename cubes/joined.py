"""Reads the image that a scan joins from two cameras, which is computed from theirs."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ..pipeline.calibration.join import Join
from ..pipeline.register import seen_rows, shifted
from ..pipeline.registration.multimodal.picture import magnification, square
from ..protocols.data.registration import Alignment, LandmarkAlignment, as_affine
from ..protocols.errors import InputError
from ..protocols.frames import CubeIndex, Frame
from ..store.scan import StoredScan, results
from .calibrated import CalibratedFrames


class JoinedFrames:
    def __init__(self, scan: StoredScan, at: CubeIndex) -> None:
        self._scan, self._join = scan, Join(scan.description)
        images = self._join.first, self._join.second
        self._first, self._second = (CalibratedFrames(scan.cube(image.name, at)) for image in images)
        self._found: tuple[Hashable, Alignment] | None = None

    def frames(self) -> Iterator[Frame]:
        """Yields the joined bands.

        Refuses a join that failed, so that no export or model quietly lacks the second camera.
        """
        if (alignment := self._alignment()) and alignment.gain is None:
            raise not_aligned(self._scan, self._join.second.name, alignment.problem)
        yield from self.read(range(self._join.image.shape[0]), self._first.stored.all_rows)

    def read(self, indices: Sequence[int], rows: slice) -> Iterator[Frame]:
        join, count = self._join, self._first.image.shape[0]
        onto = join.image.replace(shape=(1, rows.stop - rows.start, join.image.shape[2]))
        for frame in self._first.read([index for index in indices if index < count], rows):
            yield join.place(frame, None, onto)
        wanted = [at for at, place in enumerate(join.second_places) if place >= count and place in indices]
        if not (wanted and (alignment := self._alignment())):
            return
        strip = self._second.stored.all_rows
        if alignment.transform and rows != self._first.stored.all_rows:
            between = square(alignment.transform)
            # A finer camera's band is blurred before it is sampled.
            strip = seen_rows([between], rows, onto.shape[2], strip.stop, magnification(between))
            alignment = alignment.replace(transform=as_affine(shifted(between, rows.start, strip.start)))
        yield from (join.place(frame, alignment, onto) for frame in self._second.read(wanted, strip))

    def _alignment(self) -> Alignment | None:
        """Gives the alignment from the first image's x, y to the second's.

        None until the second has begun.
        """
        scan, join, second = self._scan, self._join, self._second.stored.taken()
        if not second:
            return None
        marked = self._between(kept_alignments(scan, LandmarkAlignment))
        is_current = not (marked or scan.journal.spoilt) and join.first.cube_count == 1
        if is_current and (kept := self._between(kept_alignments(scan, Alignment))):
            return kept
        state = marked, self._first.stored.taken(), [second.get(index) for index in join.compared[1]]
        if self._found is None or self._found[0] != state:
            fresh = Join(scan.description, marked)
            for side, bands in zip((self._first, self._second), join.compared, strict=True):
                for frame in side.read(bands, side.stored.all_rows):
                    fresh.push(frame)
            self._found = state, fresh.settle()
        return self._found[1]

    def _between(self, alignments: dict[str, Alignment]) -> Alignment | None:
        placed = {name: square(each.transform) for name, each in alignments.items() if each.transform}
        placed[self._scan.description.image().name] = np.eye(3)
        one, other = self._join.first.name, self._join.second.name
        if not {one, other} <= placed.keys():
            return None
        return alignments[other].replace(transform=as_affine(placed[other] @ np.linalg.inv(placed[one])))


def kept_alignments(scan: StoredScan, kind: type[Alignment]) -> dict[str, Alignment]:
    """Reads the stored alignments of one kind, by image."""
    return kind.among(results.load_findings(scan.path))


def not_aligned(scan: StoredScan, name: str, problem: str | None) -> InputError:
    return InputError(
        f"{scan.path}: '{name}' is not aligned: {problem}. Mark points in both images, and give them to "
        "`bandloom register --method landmarks`."
    )
