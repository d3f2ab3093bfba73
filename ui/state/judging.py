"""A region model's verdicts on the regions that are drawn on the scan under review."""

from pathlib import Path

from ...protocols.errors import InputError
from ...protocols.models.regions import VERDICTS, Verdict
from .annotations import Annotations
from .bench import Bench
from .planning import Planning
from .review import Review
from .work import BackgroundTask, LatestTask


class Judging:
    def __init__(self, bench: Bench, planning: Planning, review: Review) -> None:
        self._bench, self._planning, self._review = bench, planning, review
        self._judged = LatestTask[list[Verdict]]()

    def model(self) -> tuple[str, Path] | None:
        """The region model that the scan was taken with, or else the one that is chosen under Scan."""
        playback, chosen = self._review.playback, self._planning.model
        if not (playback and playback.scan and playback.job.finished):
            return None
        if any(each.name == VERDICTS for each in playback.findings):
            return "the scan's own model", playback.scan.model_file
        kinds = {each.name: (each.header or {}).get("kind") for each in self._bench.models}
        return (chosen, self._bench.home.models / chosen) if kinds.get(chosen) == "regions" else None

    def task(self) -> BackgroundTask[list[Verdict]] | None:
        model, annotations = self.model(), self._review.annotations
        if not (model and annotations and (playback := self._review.playback)):
            return None
        key = model, annotations, annotations.changes
        return self._judged.of(key, lambda: _judge(playback.job.path or "", model[1], annotations))


def _judge(path: str, model: Path, annotations: Annotations) -> list[Verdict]:
    from ...analysis.regions.scans import judge_regions
    from ...store.labels.regions import outlined
    from ...store.model import load_model
    from ...store.scan import StoredScan

    scan = StoredScan(path)
    if (first := scan.description.image().name) != annotations.path.stem:
        raise InputError(f"Regions to be judged are drawn on '{first}'.")
    regions = outlined(annotations.regions()) or scan.description.regions
    if len({each.normal for each in regions}) < 2:
        raise InputError("Outline normal tissue with the class 'reference', and each site with no class.")
    return judge_regions(scan, load_model(model), regions)
