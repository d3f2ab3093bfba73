"""What validating a study gave."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...store.tables.study import Entry, Study
from .metrics import NAMES, StudyMetrics
from .scans import ScanFacts
from .units import CaseReading, Tested


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method, on subjects that no step of its fitting saw."""

    method: str
    unit: str
    cohort: bool
    """Whether these are the validation cohort, rather than the folds."""
    classes: Mapping[int, str]
    positive: Sequence[int]
    tested: Mapping[str, Tested]
    """By subject, in the order of the figures."""
    metrics: StudyMetrics
    choices: Sequence[str]
    """What fitting chose, in each fold."""
    selection: Mapping[str, np.ndarray]
    """For a method that ranks features: the notes of all folds, for its plots."""
    title: str


@dataclass(eq=False)
class Evaluation:
    study: Study
    scans: Sequence[ScanFacts]
    folds: Sequence[Sequence[str]]
    validation: Sequence[str]
    """The subjects of the validation cohort."""
    readings: Sequence[CaseReading]
    """For each entry, without its sample."""
    results: Sequence[MethodResult]
    """The first is the headline: the first method, on the validation cohort if there is one."""
    seed: int
    anonymous: bool = False
    report: Path | None = None

    @property
    def simulated(self) -> bool:
        """Whether any scan is."""
        return any(scan.simulated for scan in self.scans)

    def shown(self, subject: str) -> str:
        return f"Subject {self.study.subjects.index(subject) + 1}" if self.anonymous else subject

    def entries_of(self, subject: str) -> list[Entry]:
        return [entry for entry in self.study.entries if entry.subject == subject]

    def subject_rows(self, result: MethodResult) -> list[dict[str, Any]]:
        rows = []
        for place, subject in enumerate(result.tested):
            entries = self.entries_of(subject)
            rows.append(
                {
                    "subject": self.shown(subject),
                    "diagnosis": ", ".join(dict.fromkeys(e.diagnosis for e in entries if e.diagnosis)),
                    "scans": len(entries),
                    "scored": int(result.metrics.counts[place]),
                    **{name: _number(result.metrics.by_subject[name][place]) for name in NAMES},
                }
            )
        return rows

    def warnings(self) -> list[str]:
        """Scans that were taken under one subject's name, but that the table renames as several."""
        owners: dict[str, dict[str, None]] = {}
        for entry, scan in zip(self.study.entries, self.scans, strict=True):
            owners.setdefault(scan.recorded_subject, {})[self.shown(entry.subject)] = None
        return [
            f"Scans of {', '.join(subjects)} were all taken under one subject's name. They are treated as "
            "different subjects, as the table says; if they are one, the figures are too high."
            for recorded, subjects in owners.items()
            if recorded and len(subjects) > 1
        ]

    def summary(self) -> dict[str, Any]:
        """Summarises the evaluation for JSON. The headline's metrics stand at the top."""
        methods = [self._summary(result) for result in self.results]
        return {
            **methods[0],
            "report": self.report and str(self.report),
            "simulated": self.simulated,
            "scans": len(self.scans),
            "folds": len(self.folds),
            "warnings": self.warnings(),
            "methods": methods,
        }

    def _summary(self, result: MethodResult) -> dict[str, Any]:
        estimates = {name: [*map(_number, result.metrics.estimate(name))] for name in NAMES}
        estimates["balanced_accuracy"] = [*map(_number, result.metrics.balanced_accuracy)]
        return {
            "subjects": len(result.tested),
            **{name: each[0] for name, each in estimates.items()},
            "method": result.method,
            "unit": result.unit,
            "held_out": "cohort" if result.cohort else "folds",
            "positive": [result.classes[value] for value in result.positive],
            "intervals": {name: each[1:] for name, each in estimates.items()},
            "pooled": {name: _number(value) for name, value in result.metrics.pooled.items()},
            "q_point": {name: _number(value) for name, value in result.metrics.q_point._asdict().items()},
            "per_subject": self.subject_rows(result),
        }


def _number(value: float | np.floating) -> float | None:
    return None if math.isnan(value) else round(float(value), 6)
