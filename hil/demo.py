"""The whole job on the simulated bench: scan some subjects, train, then scan a new one live."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..analysis.cubes import open_image
from ..analysis.metrics import score
from ..analysis.physiology import PhysiologyMaps
from ..analysis.reports.picture import save_overview
from ..analysis.train import train
from ..analysis.training.examples import Example
from ..daemon.supervisor.service import Serving
from ..pipeline.products.physiology import MAP_NAMES
from ..protocols.commands import PlanChoice
from ..protocols.errors import BandloomError
from ..protocols.rpc.status import Job
from ..simulators.bench import BenchConfig
from ..simulators.phantom import HEALTHY, TUMOUR
from ..store.formats.maps import write_map
from ..store.model import save_model
from .simulated import SimulatedRig, save_truth

SHAPE = (260, 348)
BANDS = "450:900:10"
TRAINING_SUBJECTS = 6
# Unwatched, the bench runs this much quicker than real time; pixels and motion are those of real time.
TIME_SCALE = 0.1
NAMES = {HEALTHY: "healthy", TUMOUR: "tumour"}

Progress = Callable[[float, float, str], None]


@dataclass(frozen=True)
class DemoResult:
    scan: Path
    model: Path
    report: Path
    sensitivity: float | None
    specificity: float | None
    physiology: Path


@dataclass(frozen=True)
class Audience:
    """Somebody who watches on the bench screen."""

    invite: Callable[[str], object]
    """Is given the screen's address."""
    linger: Callable[[DemoResult], object]
    """The bench stays up until this returns."""


def run_demo(
    folder: Path,
    seed: int = 0,
    progress: Progress = lambda done, total, label: None,
    audience: Audience | None = None,
) -> DemoResult:
    """Leaves scans, labels, model, map and picture in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    config = BenchConfig(shape=SHAPE, seed=seed, time_scale=1 if audience else TIME_SCALE)
    choice, serving = PlanChoice.parse({"bands": BANDS}, "demo"), Serving(screen=bool(audience))
    progress(0, 1, "Starting the bench and taking references")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        SimulatedRig(config, home, [choice], serving=serving) as simulated,
    ):
        client = simulated.client
        if audience:
            audience.invite(client.status().url or "")

        def scan(subject: int, label: str, model: Path | None = None) -> tuple[Job, Example]:
            simulated.bench.set_subject(subject)
            name = f"phantom-{subject}"
            out, stages = folder / f"{name}.ome.zarr", ["physiology"] if model else []
            job = client.start_scan(bands=BANDS, subject=name, model=model, out=out, stages=stages)
            job = client.wait(job, lambda now: progress(now.frames_stored, now.frames_total, label))
            if job.state != "complete" or job.error:
                raise BandloomError(job.error or f"The scan was {job.state}.")
            labels = simulated.bench.truth().labels
            save_truth(client, folder / f"{name}-labels.tif")
            return job, Example(open_image(job.path or ""), labels, name, NAMES)

        examples = [
            scan(subject, f"Scanning training subject {subject} of {TRAINING_SUBJECTS}")[1]
            for subject in range(1, TRAINING_SUBJECTS + 1)
        ]
        model = folder / "tumour.model"
        save_model(train(examples, progress=progress), model)
        if audience:
            client.load_model(model)
        job, unseen = scan(TRAINING_SUBJECTS + 1 + seed, "Scanning and classifying a new subject", model)
        class_map, glare = client.map(job), simulated.bench.truth().glare
        write_map(class_map, folder / "map.tif")
        report = folder / "report.png"
        save_overview(unseen.cube, class_map, unseen.labels, report, positive=TUMOUR)
        scores = score(class_map, unseen.labels, TUMOUR, ignore=glare)
        tissue = folder / "physiology"
        PhysiologyMaps({name: client.product(job, name) for name in MAP_NAMES}).save(tissue)
        rates = scores.sensitivity, scores.specificity
        result = DemoResult(Path(job.path or ""), model, report, *rates, physiology=tissue)
        if audience:
            audience.linger(result)
    return result
