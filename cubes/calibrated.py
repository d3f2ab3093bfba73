"""Calibrates and registers chosen frames of a stored image, or some rows of them, as the stages do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..pipeline import calibrate, register
from ..pipeline.compute.buffers import FramePool
from ..pipeline.registration.field import DEFORMATION, Field, Placement
from ..pipeline.runner import PipelineRunner
from ..protocols.data.cube import FrameSource
from ..protocols.data.registration import Motion
from ..protocols.frames import Frame
from ..store.scan import results
from .stored import StoredFrames, cropped

Placements = dict[int, Placement | None]
"""By band; None for one that is blank or cannot be aligned."""


class CalibratedFrames:
    """A source's frames, calibrated and registered as they are read.

    Uses the transforms and fields that are kept with a scan. Without them it finds each band's once, which
    takes the bands before it too, and carries on from there as a running scan grows.
    """

    def __init__(self, source: FrameSource) -> None:
        self.stored, self.image = StoredFrames(source), source.image.calibrated()
        self._register: register.Register | None = None
        self._found: Placements = {}
        self._found_in: dict[int, tuple[int, bool]] = {}
        self._loaded: tuple[Motion, Placements] | None = None

    def frames(self) -> Iterator[Frame]:
        return self.read(range(self.image.frame_count), self.stored.all_rows)

    def read(self, indices: Sequence[int], rows: slice) -> Iterator[Frame]:
        """Reads `rows` of the frames that exist among the rising `indices`."""
        if self.image.in_register:
            strip = register.source_rows([], self.image, rows) if self.stored.image.bayer else rows
            yield from (cropped(frame, rows, strip.start) for frame in self._calibrated(indices, strip))
            return
        taken = self.stored.taken()
        placements = self._kept(taken) or self._still_true(taken)
        last = max(placements, default=-1)
        pending = [index for index in taken if last < index <= max(indices, default=-1)]
        known = [index for index in indices if index in placements]
        strip = register.source_rows([placements[index] for index in known], self.image, rows)
        yield from self._registered(self._calibrated(known, strip), placements, strip, rows)
        whole = self.stored.all_rows
        wanted = (frame for frame in self._located(pending, taken) if frame.header.index in indices)
        yield from self._registered(wanted, placements, whole, rows)

    def _registered(
        self, frames: Iterator[Frame], placements: Placements, strip: slice, rows: slice
    ) -> Iterator[Frame]:
        pool = FramePool((strip.stop - strip.start, self.image.shape[2]))
        for frame in frames:
            placement = placements[frame.header.index] if frame.header.usable else None
            moved = register.apply_registration(frame, placement, self.image, pool, strip.start)
            yield cropped(moved, rows, strip.start)

    def _calibrated(self, indices: Sequence[int], rows: slice) -> Iterator[Frame]:
        if not indices:
            return
        stored, image, stage = self.stored, self.stored.image, calibrate.Calibrate()
        read = rows if stored.calibrates_by_rows() else stored.all_rows
        if read != stored.all_rows:
            image = image.replace(shape=(image.shape[0], read.stop - read.start, image.shape[2]))
        stage.start(image, stored.references(read))
        # The three colours come from one frame.
        for raw in stored.read([0] if image.bayer else indices, read):
            yield from (
                cropped(each, rows, read.start) for each in stage.push(raw) if each.header.index in indices
            )

    def _located(self, indices: Sequence[int], taken: dict[int, tuple[int, bool]]) -> Iterator[Frame]:
        """Yields whole calibrated bands, each once its placement is known."""
        for frame in self._calibrated(indices, self.stored.all_rows):
            if (index := frame.header.index) not in self._found:
                if self._register is None:
                    self._register = self._register_stage()
                    self._register.start(self.image, None)
                self._found[index], self._found_in[index] = self._register.locate(frame), taken[index]
            if len(self._found) == self.image.frame_count:
                self._register = None
            yield frame

    def _register_stage(self) -> register.Register:
        """Makes the registration stage, with the options that the scan records."""
        description = self.stored.scan.description if self.stored.scan else None
        return PipelineRunner(None, ["register"]).stages(register.Register, False, description)[0]

    def _still_true(self, taken: dict[int, tuple[int, bool]]) -> Placements:
        """Gives the placements found so far, unless a band has since been retaken or found spoilt."""
        if any(taken[index] != frame for index, frame in self._found_in.items()):
            self._register, self._found, self._found_in = None, {}, {}
        return self._found

    def _kept(self, taken: dict[int, tuple[int, bool]]) -> Placements | None:
        """Gives the placements that the live stages stored, if they can be trusted.

        Those stages did not know which bands were spoilt, and may have followed one.
        """
        scan = self.stored.scan
        if scan is None or any(spoilt for _, spoilt in taken.values()):
            return None
        if scan.description.image(self.image.name).cube_count > 1:
            return None  # A finding does not say which cube it is about.
        motion = Motion.among(results.load_findings(scan.path)).get(self.image.name)
        if not (motion and motion.transforms.keys() == taken.keys() and any(motion.transforms.values())):
            return None
        if self._loaded is None or self._loaded[0] != motion:
            fields, bands = _kept_fields(scan.path, self.image.name), motion.transforms.items()
            self._loaded = motion, {band: each and Placement(each, fields.get(band)) for band, each in bands}
        return self._loaded[1]


def _kept_fields(scan: Path, acquisition: str) -> dict[int, Field]:
    if not any(
        (each.name, each.acquisition) == (DEFORMATION, acquisition) for each in results.list_products(scan)
    ):
        return {}
    product = results.load_product(scan, DEFORMATION, acquisition)
    bands = np.flatnonzero(np.isfinite(product.values).all(axis=(1, 2, 3))).tolist()
    return {band: Field.from_product(product.part(band)) for band in bands}


def warm_up() -> None:
    """Loads the kernels, so that the first values need not wait for them."""
    calibrate.warm_up()
    register.warm_up()
