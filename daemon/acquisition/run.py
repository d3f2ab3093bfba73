"""One task, from its checks to the last line of its journal."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ...protocols.errors import BandloomError, DeviceError, InputError
from ...protocols.frames import Frame
from ...protocols.home import Home
from ...protocols.image import ImageDescription
from ...protocols.scan import Ending, EndState, ScanDescription
from ...protocols.wire import Failure
from ...store.files import check_free
from ...store.model import load_model
from ...store.scan import ScanWriter, results
from ..messages import Progress, Task
from . import matching
from .recorder import Recorder
from .route import resolve
from .sequencer import Sequencer
from .shutters import LightCutError
from .takes import TAKES, Take

SPARE_DISK_BYTES = 100 << 20


class Run:
    """Making one refuses what cannot be done, before any light, or creates the scan's folder."""

    def __init__(self, task: Task, sequencer: Sequencer, home: Home) -> None:
        self._task = task
        self._sequencer = sequencer
        instrument = sequencer.instrument
        if not task.continues:
            check_free(Path(task.path))
        if task.kind not in TAKES:
            raise InputError(f"This plan needs no {task.kind} reference.")
        instrument.connect()
        routes = [resolve(acquisition, instrument) for acquisition in task.plan.acquisitions]
        self._takes = [TAKES[task.kind](route, home.references) for route in routes]
        self._writer = self._reopen() if task.continues else self._create()
        before = self._writer.journal.ending
        self._state_before_retake: tuple[EndState, str | None] = (
            (before.state, before.reason) if before else ("failed", "It lacks frames.")
        )
        self._exposed_before = before.frames_exposed if before else len(self._writer.journal.headers)
        self._total = len(self._writer.journal.headers) + sum(map(_frames_to_take, self._takes))
        self._started = time.monotonic() - (before.seconds if before else 0.0)

    def _create(self) -> ScanWriter:
        task, images = self._task, tuple(take.image for take in self._takes)
        _check_disk(Path(task.path), self._takes)
        description = ScanDescription(
            id=task.id,
            kind=task.kind,
            subject=task.subject,
            started=datetime.now(UTC),
            rig=self._sequencer.instrument.rig.model_dump(mode="json", exclude_none=True),
            plan=task.plan,
            images=images,
            conditions={take.image.name: take.route.conditions for take in self._takes},
            regions=task.regions,
        )
        if task.model:
            description = description.replace(classified=_image_for_model(task.model, images))
        return ScanWriter.create(Path(task.path), description, self._furnish)

    def _reopen(self) -> ScanWriter:
        """New frames are calibrated by the references that the scan holds, so those must still fit."""
        writer = ScanWriter(self._task.path)
        wanted = {(place.acquisition, place.index) for place in self._task.retake}
        for take in self._takes:
            name = take.image.name
            for kind in take.matches:
                matching.check_still_fits(writer.reference(name, kind), take.route)
            take.steps = tuple(
                step
                for step in take.steps
                if (name, step.index) in wanted
                or (not wanted and (name, step.index) not in writer.journal.current)
            )
        self._takes = [take for take in self._takes if take.steps]
        _check_disk(writer.path, self._takes)
        return writer

    @property
    def progress(self) -> Progress:
        return Progress(
            frames_total=self._total,
            frames_stored=len(self._writer.journal.headers),
            frames_exposed=self._exposed_before + self._sequencer.frames_exposed,
            seconds=time.monotonic() - self._started,
        )

    def take(self, announce: Callable[[Frame], None] = lambda frame: None) -> Ending:
        state, reason = self._attempt(announce)
        progress = self.progress
        ending = Ending(
            state=state, reason=reason, frames_exposed=progress.frames_exposed, seconds=progress.seconds
        )
        # On a full disk the scan stays without an ending, which reads as incomplete.
        with suppress(OSError):
            self._writer.end(ending)
        return ending

    def _attempt(self, announce: Callable[[Frame], None]) -> tuple[EndState, str | None]:
        instrument = self._sequencer.instrument
        try:
            if self._task.continues:
                results.forget(self._writer.path)
            instrument.present(self._takes[0].target)
            with Recorder(self._writer, announce) as recorder:
                for take in self._takes:
                    with closing(take.frames(self._sequencer)) as frames:
                        for frame in frames:
                            recorder.add(frame)
        except LightCutError:
            return ("complete", self._sequencer.enough) if self._sequencer.enough else ("aborted", None)
        except Exception as error:
            instrument.shutters.cut()
            if isinstance(error, DeviceError):
                instrument.disconnect()
            if not isinstance(error, BandloomError):
                logging.getLogger(__name__).exception("Job %s failed", self._task.id)
            return "failed", Failure.of(error).message
        if len(self._writer.journal.current) < self._writer.description.frame_count:
            return self._state_before_retake
        return "complete", None

    def _furnish(self, writer: ScanWriter) -> None:
        for take in self._takes:
            for match in take.matches.values():
                writer.keep_reference(take.image.name, match.cube, match.indices)
        if self._task.model:
            shutil.copyfile(self._task.model, writer.model_file)


def _image_for_model(model: str, images: tuple[ImageDescription, ...]) -> str:
    """The first image that the model fits."""
    header = load_model(Path(model)).header
    misfits = []
    for image in images:
        try:
            header.check_fits(image)
        except InputError as misfit:
            misfits.append(misfit)
        else:
            return image.name
    raise misfits[0]


def _frames_to_take(take: Take) -> int:
    return len(take.steps) if take.target == "subject" else take.image.frame_count


def _check_disk(path: Path, takes: list[Take]) -> None:
    needed = sum(
        _frames_to_take(take) * int(np.prod(take.image.frame_shape)) * np.dtype(take.image.dtype).itemsize
        for take in takes
    )
    free = shutil.disk_usage(path.parent).free
    if needed + SPARE_DISK_BYTES > free:
        raise InputError(
            f"The scan needs {needed / 1e9:.2f} GB, and {path.parent} has {free / 1e9:.2f} GB free: "
            "make room, or scan to another disk."
        )
