"""Training on the scans that have regions drawn on them."""

import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...protocols.commands import LoadModel
from ...protocols.errors import BandloomError, InputError
from ...protocols.status import Job
from ...store.labels.annotations import read_outlines
from .bench import Bench
from .drawn import labels_folder
from .work import Task


@dataclass(frozen=True)
class Labelled:
    job: Job
    path: Path
    classes: tuple[str, ...]
    problem: str | None = None

    @property
    def image(self) -> str:
        return self.path.stem


class Learning:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.labelled: tuple[Labelled, ...] = ()
        self.left_out: set[Path] = set()
        self.name, self.method, self.background = "", "default", ""
        self.task: Task[str] | None = None
        self.shown: str | None = None
        """The model whose validation is being read."""

    @property
    def chosen(self) -> list[Labelled]:
        return [each for each in self.labelled if each.path not in self.left_out and not each.problem]

    def look(self) -> None:
        found = []
        for path in sorted(labels_folder(self._bench.home).glob("*/[!.]*.geojson"), reverse=True):
            job = Job(id=path.parent.name, state="failed")
            try:
                job = self._bench.client.job(job)
                classes = sorted({each.class_name for each in read_outlines(path) if each.class_name})
            except BandloomError as error:
                found.append(Labelled(job, path, (), str(error)))
                continue
            if classes:
                problem = None if job.state == "complete" else f"The scan is {job.state}."
                found.append(Labelled(job, path, tuple(classes), problem))
        self.labelled = tuple(found)
        self._bench.list_models()
        self.name = self.name or self._free_name()

    def start(self) -> None:
        chosen, name, method, background = (
            self.chosen,
            self.name.strip(),
            self.method,
            self.background.strip(),
        )
        if self.task and self.task.running:
            raise InputError("A model is being trained already.")
        if not chosen:
            raise InputError("Choose at least one labelled scan. Regions are drawn under Review.")
        try:
            LoadModel.parse({"name": name}, "model")
        except InputError:
            raise InputError("Name the model with letters, digits, dots and dashes.") from None
        if (self._bench.home.models / name).exists():
            raise InputError(f"There is a model named {name} already: choose another name.")

        def train(task: Task[str]) -> str:
            from ...analysis.cubes import open_image
            from ...analysis.train import Example, train
            from ...store.labels import read_label_set
            from ...store.model import save_model

            cubes = [open_image(each.job.path or "", each.image) for each in chosen]
            files = [(each.path, cube.image.shape[1:]) for each, cube in zip(chosen, cubes, strict=True)]
            examples = [
                Example(cube, labels.values, each.job.subject or each.job.id, labels.names)
                for each, cube, labels in zip(
                    chosen, cubes, read_label_set(files, background or None), strict=True
                )
            ]
            model = train(examples, method=method, progress=task.report)
            with tempfile.TemporaryDirectory() as folder:
                save_model(model, path := Path(folder, "trained.model"))
                self._bench.client.load_model(path, name)
            self._bench.list_models()
            self.shown, self.name = name, self._free_name()
            return name

        self.task = Task("Starting", train)

    def _free_name(self) -> str:
        taken = {each.name for each in self._bench.models}
        return next(name for number in count(1) if (name := f"model-{number}") not in taken)
