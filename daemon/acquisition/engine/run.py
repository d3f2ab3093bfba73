"""Runs one task, from its checks to the last line of its journal."""

import queue
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self

from ....protocols.errors import DeviceError, InputError, SubjectError
from ....protocols.frames import Frame, FrameHeader
from ....protocols.models.model import ModelHeader, PixelHeader
from ....protocols.scan import FinishStatus, ScanDescription
from ....store.files import check_free
from ....store.model import load_model
from ....store.scan import ScanWriter, results
from ...messages import AcquisitionTask, Progress
from ..checks import post_scan
from ..checks.identity import check_subject
from ..checks.light import background_events
from ..preflight import reference_lookup, requirements
from ..preflight.ages import steady_time, uptime_at
from ..preflight.estimate import ambient_checked, dose_so_far, estimate
from ..preflight.reference_lookup import Matches
from ..safety import stuck_shutter
from ..safety.shutters import LightCutError
from .procedures import Procedure, SampleProcedure
from .raw import RawProcedure
from .reference_procedures import reference_procedures
from .resolution import ResolvedAcquisition
from .retakes import Retakes
from .sequencer import Sequencer

# Rides out a slow write; a disk that stays slow holds the scan back rather than filling memory.
QUEUED_FRAMES = 8


class Recorder:
    def __init__(self, writer: ScanWriter, announce: Callable[[Frame], None]) -> None:
        self._writer = writer
        self._announce = announce
        self._frames: queue.Queue[tuple[Frame, Callable[[], None]] | None] = queue.Queue(QUEUED_FRAMES)
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)

    def add(self, frame: Frame, confirm: Callable[[], None]) -> None:
        """Queues a frame. `confirm` raises if it must not be stored after all."""
        if self._failure:
            raise self._failure
        self._frames.put((frame, confirm))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Stores the frames that were taken, however the scan ends."""
        self._frames.put(None)
        self._thread.join()
        if self._failure and kind in (None, LightCutError):
            raise self._failure

    def _work(self) -> None:
        while entry := self._frames.get():
            frame, confirm = entry
            if self._failure is None:
                try:
                    confirm()
                    self._announce(self._writer.add(frame))
                except Exception as error:
                    self._failure = error


class Run:
    """Runs one job. Making it refuses what cannot be done, before any light, or creates the scan's folder."""

    def __init__(self, task: AcquisitionTask, sequencer: Sequencer) -> None:
        self._task = task
        self._sequencer = sequencer
        self._instrument = instrument = sequencer.instrument
        if not task.continues:
            check_free(Path(task.path))
        self._model = load_model(task.model).header if task.model else None
        stored = ScanWriter(task.path) if task.continues else None
        if stored and stored.description.raw:
            _refuse("A raw scan cannot be continued, since nothing tells that its light is the same.")
        if task.raw and task.model:
            _refuse("A model cannot classify raw counts: take references, and scan without `raw=True`.")
        self._retakes = Retakes(stored) if stored and task.retake else None
        self._acquisitions: list[ResolvedAcquisition] = []
        self._images: list[SampleProcedure] = []
        self._found_spoilt: tuple[int, ...] = ()
        self._vouched = False
        self._doubted = frozenset((place.acquisition, place.index) for place in task.retake)
        try:
            self._procedures = self._prepare(stored)
        except DeviceError as error:
            # A device may have been replugged or reset since the last job.
            instrument.recover(error)
            self._procedures = self._prepare(stored)
        self._of_subject = [each for each in self._procedures if isinstance(each, SampleProcedure)]
        description = stored.description if stored else self._describe()
        started = time.perf_counter()
        if self._procedures:
            instrument.load_target(self._procedures[0].target)
        if stored:
            self._check_ambient_light()
        if not task.raw and (earlier := stored or task.follows):
            self._check_subject(earlier, task.same_subject)
        if stored:
            self._found_spoilt = post_scan.check_stored(self._images, stored, self._doubted, sequencer)
        if stored and (self._found_spoilt or not self._retakes):
            results.forget(stored.path)
        self._writer = stored or self._create(description)
        before = self._writer.journal.ending
        self._ending_before = before or FinishStatus(state="failed", reason="It lacks frames.")
        self._stored_before = len(self._writer.journal.headers)
        self._exposed_before = before.frames_exposed if before else self._stored_before
        self._started = started - (before.seconds if before else 0.0)

    @property
    def progress(self) -> Progress:
        return Progress(
            frames_total=self._writer.description.frame_count,
            frames_stored=len(self._writer.journal.current),
            frames_written=len(self._writer.journal.headers),
            frames_exposed=self._exposed_before + self._sequencer.frames_exposed,
            seconds=time.perf_counter() - self._started,
        )

    @property
    def _taken(self) -> list[FrameHeader]:
        """The headers of the frames stored in this session."""
        return self._writer.journal.headers[self._stored_before :]

    def execute(
        self,
        announce: Callable[[Frame], None] = lambda frame: None,
        after_pause: Callable[[SubjectError | None], None] = lambda refusal: None,
    ) -> FinishStatus:
        """Takes the frames. `after_pause` hears whether the scan goes on, or why it stays paused."""
        self._sequencer.after_pause = partial(self._after_pause, after_pause)
        ending = self._attempt(announce)
        self._instrument.rest()
        ending = ending.replace(declined=self._retakes and self._retakes.declined)
        if self._retakes:
            self._retakes.close()
            if ending.state != "complete" and self._ending_before.state == "complete" and not self._taken:
                why = f"The retake stopped, and the scan is as it was. {ending.reason or 'It was aborted.'}"
                ending = self._ending_before.replace(declined=why)
        progress = self.progress
        ending = ending.replace(frames_exposed=progress.frames_exposed, seconds=progress.seconds)
        # On a full disk the scan stays without an ending, which reads as incomplete.
        with suppress(OSError):
            self._writer.end(ending)
        return ending

    def _check_subject(self, scan: ScanWriter | str, vouched: bool) -> None:
        self._vouched |= check_subject(scan, self._acquisitions, self._sequencer, vouched, self._doubted)

    def _after_pause(self, answer: Callable[[SubjectError | None], None], vouched: bool) -> None:
        sequencer = self._sequencer
        try:
            if self._task.kind == "scan" and not self._task.raw and sequencer.frames_exposed:
                self._check_subject(self._writer, vouched)
        except SubjectError as refusal:
            sequencer.pause()
            answer(refusal)
        else:
            answer(None)

    def _prepare(self, stored: ScanWriter | None) -> Sequence[Procedure]:
        task, instrument = self._task, self._instrument
        instrument.connect()
        stuck_shutter.recheck(instrument)
        if stuck := instrument.shutters.stuck:
            _refuse(stuck.message)
        self._acquisitions = [ResolvedAcquisition(each, instrument) for each in task.plan.acquisitions]
        if task.kind != "scan":
            procedures = reference_procedures(task.kind, self._acquisitions, instrument)
            _refuse(*requirements.device_problems(procedures, instrument))
        elif task.raw:
            procedures = [RawProcedure(resolved, instrument) for resolved in self._acquisitions]
            _refuse(*requirements.device_problems(procedures, instrument, lamps=False))
        else:
            procedures = self._sample_procedures(stored)
        _refuse(*requirements.disk_problems(procedures, Path(task.path).parent))
        return procedures

    def _sample_procedures(self, stored: ScanWriter | None) -> list[SampleProcedure]:
        instrument, acquisitions = self._instrument, self._acquisitions
        if backgrounds := background_events(acquisitions[0], instrument.rig):
            self._sequencer.move_ahead(backgrounds[0])
        # First, since a lamp that is out or cold also spoils every white.
        unmatched = [SampleProcedure(resolved, instrument, {}) for resolved in acquisitions]
        _refuse(*requirements.device_problems(unmatched, instrument))
        procedures = self._images = [self._sample_procedure(resolved, stored) for resolved in acquisitions]
        procedures = [procedure for procedure in procedures if procedure.events]
        if self._retakes:
            procedures = self._retakes.choose_exposures(procedures)
        model = self._model
        if isinstance(model, PixelHeader) and model.brightest and model.wavelengths_nm:
            for each in procedures:
                if (each.image.mode, each.image.wavelengths_nm) == (model.mode, model.wavelengths_nm):
                    each.expect(dict(zip(model.wavelengths_nm, model.brightest, strict=True)))
        earlier = dose_so_far(stored.journal.headers, self._images, instrument.rig) if stored else 0.0
        if stored and (ending := stored.journal.ending):
            earlier = max(earlier, ending.seconds * instrument.lamps.unshuttered_w_cm2())
        _, (least, _) = estimate(procedures, instrument)
        _refuse(*requirements.dose_problems(earlier + least, instrument))
        instrument.shutters.count_earlier_dose(earlier)
        return procedures

    def _sample_procedure(self, resolved: ResolvedAcquisition, stored: ScanWriter | None) -> SampleProcedure:
        instrument, name = self._instrument, resolved.acquisition.name
        find = partial(reference_lookup.kept, scan=stored) if stored else reference_lookup.find
        matches: Matches = {kind: find(kind, resolved, instrument) for kind in resolved.references}
        procedure = SampleProcedure(resolved, instrument, matches)
        if stored:
            reference_lookup.check_unchanged(stored.description.conditions[name], resolved)
            retake = {place.index for place in self._task.retake if place.acquisition == name}
            procedure.continue_from(stored.cube(name).headers, retake if self._task.retake else None)
        return procedure

    def _create(self, description: ScanDescription) -> ScanWriter:
        """Makes the folder while ambient light is checked, and removes it if that check fails."""
        with ThreadPoolExecutor(1) as pool:
            created = pool.submit(ScanWriter.create, Path(self._task.path), description, self._populate)
            try:
                self._check_ambient_light()
            except BaseException:
                if created.exception() is None:
                    shutil.rmtree(created.result().path)
                raise
            return created.result()

    def _check_ambient_light(self) -> None:
        with stuck_shutter.diagnosing(self._sequencer):
            for procedure in ambient_checked(self._of_subject or self._images):
                procedure.check_ambient_light(self._sequencer, is_next=procedure in self._procedures[:1])

    def _describe(self) -> ScanDescription:
        task = self._task
        description = ScanDescription(
            id=task.id,
            kind=task.kind,
            subject=task.subject,
            started=datetime.now(UTC),
            uptime=uptime_at(steady_time()),
            rig=self._instrument.rig.model_dump(mode="json", exclude_none=True),
            raw=task.raw,
            plan=task.plan if task.kind == "scan" and not task.raw else task.plan.replace(join=None),
            images=tuple(procedure.image for procedure in self._procedures),
            conditions={each.image.name: each.resolved.conditions for each in self._procedures},
            regions=task.regions,
        )
        if self._model:
            description = description.replace(classified=_image_for_model(self._model, description))
        return description

    def _attempt(self, announce: Callable[[Frame], None]) -> FinishStatus:
        if self._found_spoilt:
            return FinishStatus(state="failed", reason=post_scan.FOUND_SPOILT, spoilt=self._found_spoilt)
        try:
            with stuck_shutter.diagnosing(self._sequencer):
                stop_reason = self._record(announce)
        except LightCutError:
            return FinishStatus(state="aborted")
        except Exception as error:
            self._instrument.fail(error)
            spoilt = post_scan.spoilt_by(error, self._taken, self._sequencer)
            return FinishStatus(state="failed", reason=post_scan.reason(error, spoilt), spoilt=spoilt)
        if self._writer.journal.spoilt:
            return FinishStatus(state="failed", reason=post_scan.STILL_SPOILT)
        if not stop_reason and len(self._writer.journal.current) < self._writer.description.frame_count:
            return self._ending_before
        return FinishStatus(state="complete", reason=stop_reason)

    def _record(self, announce: Callable[[Frame], None]) -> str | None:
        """Takes and stores the frames. Gives the reason why fewer than planned were enough, if they were."""
        sequencer = self._sequencer
        try:
            with Recorder(self._writer, announce) as recorder:
                for procedure in self._procedures:
                    with closing(procedure.frames(sequencer)) as frames:
                        for frame in frames:
                            self._store(frame, recorder)
            post_scan.check_end(self._of_subject, sequencer)
            if self._retakes:
                sequencer.light_path.confirm()
                for frame in self._retakes.better():
                    results.forget(self._writer.path)
                    announce(self._writer.add(frame))
        except LightCutError:
            if not (stop_reason := sequencer.stop_reason):
                raise
            post_scan.check_early_end(self._of_subject, sequencer)
            return stop_reason
        return None

    def _store(self, frame: Frame, recorder: Recorder) -> None:
        if self._vouched:
            frame = Frame(frame.header.replace(vouched=True), frame.pixels)
        if self._retakes:
            if self._retakes.holds(frame):
                return
            results.forget(self._writer.path)
        recorder.add(frame, self._sequencer.light_path.confirmation())

    def _populate(self, writer: ScanWriter) -> None:
        for procedure in self._procedures:
            for match in procedure.matches.values():
                writer.keep_reference(procedure.image.name, match.cube, match.indices)
        if self._task.model:
            shutil.copyfile(self._task.model, writer.model_file)


def _refuse(*problems: str) -> None:
    if problems:
        raise InputError(" ".join(problems))


def _image_for_model(header: ModelHeader, description: ScanDescription) -> str:
    """Names the first image that the model fits, as calibration passes it on; the joined one comes last."""
    if header.kind == "regions":
        header.check_scan(description)
        return header.needed[0].name
    if header.leads(description.images[-1]):
        return description.images[-1].name
    misfits = []
    for image in filter(None, (*description.images, description.joined)):
        try:
            header.check_fits(image.calibrated())
        except InputError as misfit:
            misfits.append(misfit)
        else:
            return image.name
    raise misfits[-1 if description.joined else 0]
