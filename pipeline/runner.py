"""Runs a whole scan, of one image or several, through the stages. Live and stored scans both go this way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, islice

from ..protocols.data.cube import References
from ..protocols.data.registration import Alignment
from ..protocols.frames import Finding, Frame
from ..protocols.models.model import Model
from ..protocols.rig import DEFAULT_STAGES
from ..protocols.scan import ScanDescription
from . import quality
from .across import AcrossImages
from .registry import StageMaker
from .stage import Chain, Outputs


class PipelineRunner:
    """Keep one for as long as the model stays the same, since preparing its stages takes time."""

    def __init__(self, model: Model | None, stages: Sequence[str] = DEFAULT_STAGES) -> None:
        self._maker = StageMaker(model, stages)

    def run(
        self,
        description: ScanDescription,
        frames: Iterable[Frame],
        references: Callable[[str], References | None],
        stopped_short: Callable[[], bool] = lambda: True,
        alignments: Mapping[str, Alignment] | None = None,
    ) -> Outputs:
        """`frames` come image by image, in order of index. `stopped_short` is asked once they have ended:
        whether frames that did not come are missing, rather than spared by an adaptive plan.
        `alignments` are taken as they are, in place of a search.
        """
        findings: list[Finding] = []
        taken: list[int] = []
        for topic, output in self._images(description, frames, references, alignments or {}, taken):
            if isinstance(output, Finding):
                findings.append(output)
            yield topic, output
            if unclassified := quality.find_unclassified(output):
                findings.append(unclassified)
                yield topic, unclassified
        if "assess" in self._maker.names:
            missing = description.frame_count - len(taken) if stopped_short() else 0
            verdict = quality.judge_scan(description, findings, missing).model_dump(mode="json")
            yield "assessed", Finding(acquisition=description.image().name, name="quality", value=verdict)

    def _images(
        self,
        description: ScanDescription,
        frames: Iterable[Frame],
        references: Callable[[str], References | None],
        alignments: Mapping[str, Alignment],
        taken: list[int],
    ) -> Outputs:
        across = AcrossImages(description, self._maker, alignments)
        for name, own in groupby(frames, lambda frame: frame.header.acquisition):
            image = description.image(name)
            chain = Chain(self._maker.stages(name == description.classified), image, references(name))
            across.start(image.calibrated())
            # Counting spares the final map the wait for word that the image has ended.
            for frame in islice(own, image.frame_count):
                taken.append(frame.header.number)
                yield from across.watch(chain.push(frame), frame)
            yield from across.watch(chain.finish())
            yield from across.end_image()
        yield from across.finish()
