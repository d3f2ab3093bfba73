"""Runs a whole scan, of one image or several, through the stages. Live and stored scans both go this way."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..protocols.cube import References
from ..protocols.frames import Finding, Frame
from ..protocols.model import Model
from ..protocols.rig import DEFAULT_STAGES
from ..protocols.scan import ScanDescription
from . import quality
from .registry import StageMaker
from .stage import Chain, Output

Outputs = Iterator[tuple[str, Output]]


class Processor:
    """Keep one for as long as the model stays the same, since preparing its stages takes time."""

    def __init__(self, model: Model | None, stages: Sequence[str] = DEFAULT_STAGES) -> None:
        self._maker = StageMaker(model, stages)

    def run(
        self,
        description: ScanDescription,
        frames: Iterable[Frame],
        references: Callable[[str], References | None],
        stopped_short: Callable[[], bool] = lambda: True,
    ) -> Outputs:
        """`frames` come image by image, in order of index. `stopped_short` is asked once they have ended:
        whether frames that did not come are missing, rather than spared by an adaptive plan.
        """
        chain, name, count, total = None, "", 0, 0
        findings: list[Finding] = []

        def noting(outputs: Outputs) -> Outputs:
            for topic, output in outputs:
                if isinstance(output, Finding):
                    findings.append(output)
                yield topic, output

        for frame in frames:
            if frame.header.acquisition != name:
                yield from noting(chain.finish()) if chain else ()
                name, count = frame.header.acquisition, 0
                stages = self._maker.stages(classified=name == description.classified)
                chain = Chain(stages, description.image(name), references(name))
            assert chain
            yield from noting(chain.push(frame))
            count, total = count + 1, total + 1
            # Counting spares the final map the wait for word that the image has ended.
            if count == description.image(name).frame_count:
                yield from noting(chain.finish())
                chain = None
        yield from noting(chain.finish()) if chain else ()
        if "assess" in self._maker.names:
            missing = description.frame_count - total if stopped_short() else 0
            verdict = quality.judge_scan(description, findings, missing).model_dump(mode="json")
            yield "assessed", Finding(acquisition=description.image().name, name="quality", value=verdict)
