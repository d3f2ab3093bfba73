"""Runs scans and cubes through the stages. Live and stored data both go this way."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np

from ..protocols.data.cube import FrameSource, References
from ..protocols.data.image import ImageDescription
from ..protocols.data.registration import Alignment, as_affine
from ..protocols.frames import IDENTITY, Finding, Frame
from ..protocols.models.model import Model
from ..protocols.rig import DEFAULT_STAGES
from ..protocols.scan import ScanDescription
from . import calibrate, quality, register
from .calibration.join import Join
from .measurement.live import LesionMeasurer
from .registration.multimodal import mutual
from .registration.multimodal.picture import square
from .registration.overlay import Overlay
from .registry import REGION_STAGE, stage_class
from .scan_stage import ScanStage
from .stage import Chain, Outputs, Stage, checked, run_stages

PREPARING = {"calibrate": calibrate.Calibrate.topic, "register": register.Register.topic}


class PipelineRunner:
    """Runs whole scans through the named stages. Keep one for each model, since preparing that takes time."""

    def __init__(self, model: Model | None, stages: Sequence[str] = DEFAULT_STAGES) -> None:
        self.names = [name for name in stages if model or name != "classify"]
        self._classes = {name: stage_class(name) for name in self.names}
        if model and model.header.kind == "regions":
            self._classes["classify"] = stage_class(REGION_STAGE)
        self._classifier = self._classes["classify"](model) if "classify" in self.names else None

    def run(
        self,
        description: ScanDescription,
        frames: Iterable[Frame],
        references: Callable[[str], References | None],
        stopped_short: Callable[[], bool] = lambda: True,
        alignments: Mapping[str, Alignment] | None = None,
    ) -> Outputs:
        """Gives every stage's outputs. `frames` come image by image, in order of index.

        `stopped_short` is asked once they have ended: whether frames that did not come are missing, rather
        than spared by an adaptive plan. `alignments` are taken as they are, in place of a search.
        """
        run, findings = _ScanRun(self, description, alignments or {}), list[Finding]()
        measurer = LesionMeasurer(description)
        for topic, output in run.outputs(frames, references):
            measurer.add(output)
            if isinstance(output, Finding):
                findings.append(output)
            yield topic, output
            if judged := quality.judge_map(output):
                findings.append(judged)
                yield topic, judged
        yield from ((finding.name, finding) for finding in measurer.findings())
        if "assess" in self.names:
            missing = description.frame_count - run.frames_taken if stopped_short() else 0
            verdict = quality.judge_scan(description, findings, missing)
            yield quality.Assess.topic, verdict.as_finding(description.image().name)

    def stages(
        self, kind: type, classified: bool, description: ScanDescription | None = None, joined: bool = False
    ) -> list[Any]:
        """Makes the stages of one kind, with the options that the scan records. The classifier is reused."""
        made = []
        for name in self.names:
            cls = self._classes[name]
            if issubclass(cls, kind) and (
                classified if name == "classify" else not joined or cls.takes_joined
            ):
                stage: Any = self._classifier if name == "classify" else cls()
                if description and (options := description.stage_options(name)):
                    stage.options = cls.Options.parse(options, f"stage_options for '{name}'")
                # Another host may be waiting for the last stage's frames.
                if not stage.idle or (name == self.names[-1] and not joined):
                    made.append(stage)
        return made


class _ScanRun:
    """One scan on its way: each image's chain, then its alignment, the join and the scan stages."""

    def __init__(
        self, runner: PipelineRunner, description: ScanDescription, known: Mapping[str, Alignment]
    ) -> None:
        self.frames_taken = 0
        self._runner, self._description, self._first = runner, description, description.image()
        self._prepared = next((PREPARING[name] for name in runner.names[::-1] if name in PREPARING), None)
        self._scan_stages = runner.stages(ScanStage, description.classified is not None, description)
        self._overlay = Overlay(description, known)
        joined = description.joined
        after_join = self._stages_of(joined, joined=True) if joined else []
        self._aligns = bool("register" in runner.names or self._scan_stages or after_join)
        self._join: Join | None = None
        if description.plan and description.plan.join and self._aligns:
            self._join = Join(description, self._between(*description.plan.join))
        self._joined = Chain(after_join, joined or self._first, None)
        for stage in self._scan_stages:
            stage.start(description)

    def outputs(self, frames: Iterable[Frame], references: Callable[[str], References | None]) -> Outputs:
        for name, own in groupby(frames, lambda frame: frame.header.acquisition):
            image = self._description.image(name)
            chain, seen = Chain(self._stages_of(image), image, references(name)), image.calibrated()
            self._wanting = [stage for stage in self._scan_stages if seen.band_by_band and stage.wants(seen)]
            self._overlay.start(seen, wanted=bool(self._wanting))
            # Counting spares the final map the wait for word that the image has ended.
            for frame in islice(own, image.frame_count):
                self.frames_taken += 1
                yield from self._follow(chain.push(frame))
                if self._prepared is None:  # An earlier host has prepared it.
                    yield from self._push_prepared(frame)
            yield from self._follow(chain.finish())
            yield from self._end_image(name) if self._aligns else ()
        yield from self._end_joined()
        for stage in self._scan_stages:
            yield from checked(stage, stage.finish(), self._first)

    def _stages_of(self, image: ImageDescription, joined: bool = False) -> list[Stage]:
        return self._runner.stages(
            Stage, image.name == self._description.classified, self._description, joined
        )

    def _follow(self, outputs: Outputs) -> Outputs:
        for topic, output in outputs:
            yield topic, output
            if topic == self._prepared and isinstance(output, Frame):
                yield from self._push_prepared(output)

    def _push_prepared(self, frame: Frame) -> Outputs:
        if self._join:
            for band in self._join.push(frame):
                yield register.Register.topic, band
                yield from self._joined.push(band)
            if self._join.alignment:
                self._adopt(self._join, self._join.alignment)
        yield from self._show(self._overlay.push(frame) if self._aligns else ())

    def _end_image(self, name: str) -> Outputs:
        if self._join and name == self._join.second.name:
            self._adopt(self._join, self._join.settle())
            yield from self._end_joined()
        yield from self._show(self._overlay.finish())
        if name != self._first.name:
            yield register.Register.topic, self._overlay.alignments[name].as_finding(name)

    def _show(self, frames: Iterable[Frame]) -> Outputs:
        for frame in frames:
            for stage in self._wanting:
                yield from checked(
                    stage, stage.push(frame), self._first, acquisition=frame.header.acquisition
                )

    def _end_joined(self) -> Outputs:
        join, self._join = self._join, None
        return self._joined.finish() if join else iter(())

    def _adopt(self, join: Join, found: Alignment) -> None:
        """Aligns the second image by the shared bands, which do better than a reference image would."""
        to_first = self._placed(join.first.name)
        if found.transform and to_first is None:
            found = found.replace(
                transform=None, problem=f"'{join.first.name}', which it is joined to, is not"
            )
        elif found.transform:
            found = found.replace(transform=as_affine(square(found.transform) @ to_first))
        self._overlay.alignments[join.second.name] = found

    def _between(self, first: str, second: str) -> Alignment | None:
        one, other = self._placed(first), self._placed(second)
        if one is None or other is None:
            return None
        return self._overlay.alignments[second].replace(transform=as_affine(other @ np.linalg.inv(one)))

    def _placed(self, name: str) -> np.ndarray | None:
        known = self._overlay.alignments.get(name)
        transform = IDENTITY if name == self._first.name else known and known.transform
        return square(transform) if transform else None


def default_chain(model: Model | None) -> list[Stage]:
    """Makes a rig's default stages for one cube; `classify` only if there is a model."""
    return PipelineRunner(model).stages(Stage, classified=True)


def calibrated_frames(cube: FrameSource, *then: Stage) -> Iterator[Frame]:
    """Calibrates a stored cube's frames, and puts them through any further stages."""
    stages = [calibrate.Calibrate(), *then]
    for topic, output in run_stages(stages, cube):
        if topic == stages[-1].topic and isinstance(output, Frame):
            yield output


def registered_frames(cube: FrameSource) -> Iterator[Frame]:
    """Gives a stored cube's frames as a model sees them."""
    return calibrated_frames(cube, register.Register())


def warm_up() -> None:
    """Compiles every stage's kernels, so that no scan waits for the compiler."""
    from . import classify

    for module in (calibrate, register, mutual, classify):
        module.warm_up()
