"""Training on the scans that have regions drawn on them."""

import csv
import hashlib
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ...protocols.commands import LoadModel
from ...protocols.errors import BandloomError, InputError
from ...protocols.rpc.status import Job
from ...store.labels.annotations import read_outlines
from ...store.tables.study import Entry, Study
from .. import words
from ..pictures import NORMAL_NAMES
from .annotations import labels_folder
from .bench import Bench
from .work import BackgroundTask

# In a report's folder: which model it is of, since a model's name can be used again.
FINGERPRINT = "model.sha256"


@dataclass(frozen=True)
class Labelled:
    job: Job
    path: Path
    classes: tuple[str, ...]
    problem: str | None = None

    @property
    def image(self) -> str:
        return self.path.stem

    def entry(self) -> Entry:
        job, path = self.job, Path(self.job.path or "")
        origin = f"{words.job_title(job)}, {words.when(job)}"
        return Entry(job.subject or job.id, path, self.path, acquisition=self.image, origin=origin)


class Learning:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self.labelled: tuple[Labelled, ...] = ()
        self.left_out: set[Path] = set()
        self.name, self.method, self.background = "", "default", ""
        self.positive: str | None = None
        """The class that sensitivity is about."""
        self.task: BackgroundTask[None] | None = None
        self.shown: str | None = None
        """The model whose validation is being read."""

    @property
    def chosen(self) -> list[Labelled]:
        return [each for each in self.labelled if each.path not in self.left_out and not each.problem]

    @property
    def classes(self) -> list[str]:
        """The chosen scans' class names, with those that are least likely to mean normal tissue first."""
        names = {name.casefold(): name for each in self.chosen for name in each.classes}
        return [names[key] for key in sorted(names, key=lambda key: (key in NORMAL_NAMES, key))]

    @property
    def running(self) -> bool:
        return bool(self.task and self.task.running)

    def look(self) -> None:
        """Finds the labelled scans, and lists the models."""
        found = []
        known = {job.id: job for job in (*(each.job for each in self.labelled), *self._bench.scans)}
        for path in sorted(labels_folder(self._bench.home).glob("*/[!.]*.geojson"), reverse=True):
            job = known.get(path.parent.name) or Job(id=path.parent.name, state="failed")
            try:
                if not (job.state == "complete" and job.path and Path(job.path).exists()):
                    job = self._bench.client.job(job)
                named = {each.class_name or "*" for each in read_outlines(path)}
                classes = sorted(name for name in named if not name.endswith("*"))
            except BandloomError as error:
                found.append(Labelled(job, path, (), str(error)))
                continue
            if classes:
                problem = None if job.state == "complete" else f"The scan is {job.state}."
                found.append(Labelled(job, path, tuple(classes), problem))
        self._bench.list_models()
        self.name, self.labelled = self.name or self._free_name(), tuple(found)

    def start(self) -> None:
        chosen, name, method, positive = self.chosen, self.name.strip(), self.method, self.positive
        if self.running:
            raise InputError("A model is being trained already.")
        if not chosen:
            raise InputError("Choose at least one labelled scan. Regions are drawn under Review.")
        try:
            LoadModel.parse({"name": name}, "model")
        except InputError:
            raise InputError("Name the model with letters, digits, dots and dashes.") from None
        if (self._bench.home.models / name).exists() or self._report_folder(name).exists():
            raise InputError(f"There is a model or a report named {name} already: choose another name.")
        study = Study([each.entry() for each in chosen], name, self.background.strip() or None)
        self.task = BackgroundTask("Starting", lambda task: self._train(study, method, positive, task))

    def report(self, model: str) -> Path | None:
        """The page of a loaded model's validation by subject, if it has one."""
        page, mark = (self._report_folder(model) / name for name in ("report.html", FINGERPRINT))
        if not (any(each.name == model for each in self._bench.models) and page.is_file()):
            return None
        return None if mark.is_file() and mark.read_text() != self._fingerprint(model) else page

    def headline(self, model: str) -> dict[str, str]:
        """The report's own settings and row of figures, by their names there."""

        def rows(name: str) -> list[dict[str, str]]:
            table = self._report_folder(model) / f"{name}.csv"
            return list(csv.DictReader(table.read_text("utf-8-sig").splitlines())) if table.is_file() else []

        return {row["setting"]: row["value"] for row in rows("settings")} | next(iter(rows("methods")), {})

    def _train(self, study: Study, method: str, positive: str | None, task: BackgroundTask[None]) -> None:
        from ...analysis.studies import evaluate
        from ...analysis.studies.evaluation import train_study
        from ...analysis.validation.folds import LEAST_SUBJECTS
        from ...store.model import save_model

        # One job: each further one may take a gigabyte from a scan, and would outlive this process.
        model, name = train_study(study, method, jobs=1, progress=task.report), study.name
        with tempfile.TemporaryDirectory() as folder:
            save_model(model, path := Path(folder, "trained.model"))
            self._bench.client.load_model(path, name)
        self._bench.list_models()
        self.shown, self.name = name, self._free_name()
        if positive and len(study.subjects) >= LEAST_SUBJECTS:
            (out := self._report_folder(name)).parent.mkdir(exist_ok=True)
            try:
                evaluate(study, [positive], [method], out=out, jobs=1, progress=task.report)
            except BandloomError as error:
                raise BandloomError(f"{name} is trained, but has no report. {error}") from None
            (out / FINGERPRINT).write_text(self._fingerprint(name))

    def _fingerprint(self, model: str) -> str:
        path = self._bench.home.models / model
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

    def _report_folder(self, model: str) -> Path:
        return self._bench.home.data / "reports" / model

    def _free_name(self) -> str:
        taken = {each.name for each in self._bench.models}
        return next(name for number in count(1) if (name := f"model-{number}") not in taken)
