"""What validation needs of a kind of method, whether it classifies pixels or regions.

A method that is no `PixelMethod` is its own `Unit`. Methods with the same one share
their samples. All that is given to a unit, or returned by it, is sent between processes.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...protocols.models.model import Model
from ...store.tables.study import Entry, Study
from ..metrics import confusion_of

# Probabilities are counted in even steps of their log odds, so that the counts stay small.
LOG_ODDS = np.linspace(-17, 17, 3401)


@dataclass(frozen=True, eq=False)
class Case:
    """A row of the study that has passed the quick checks."""

    entry: Entry
    classes: Mapping[int, str]
    """Those that it is scored on. A value means the same in every case."""
    data: Any = None
    """Whatever else its unit needs to read it."""


@dataclass(frozen=True, eq=False)
class CaseReading:
    sample: Any
    """What `fit` needs of one case. It depends on no other case."""
    spectra: Mapping[int, np.ndarray] = field(default_factory=dict)
    """Each class's mean, for the report: by rising wavelength."""
    picture: bytes | None = None
    """A small PNG of the scan, for the report."""


class Calls(NamedTuple):
    """What a model said of some pixels or regions: arrays of one shape."""

    truth: np.ndarray
    """Class values; 0 where there is nothing to score."""
    called: np.ndarray
    """Class values; 0 where unclassified."""
    probability: np.ndarray
    """Of the positive classes together."""


class SubjectCounts(NamedTuple):
    """Counts the predictions for one subject's held-out pixels or regions."""

    confusion: np.ndarray
    """As `confusion_of` gives it."""
    ranks: np.ndarray
    """Counts of the negatives, then of the positives, by rising probability."""

    @classmethod
    def of(cls, calls: Calls, classes: Sequence[int], positive: Collection[int]) -> "SubjectCounts":
        truth, called, probability = (np.asarray(each)[np.asarray(calls.truth) != 0] for each in calls)
        steps = len(LOG_ODDS) + 3
        actual = np.isin(truth, list(positive))
        rank = 1 + np.searchsorted(1 / (1 + np.exp(-LOG_ODDS)), probability)
        # The unclassified are wrong at every threshold.
        rank = np.where((called == 0) | np.isnan(probability), np.where(actual, 0, steps - 1), rank)
        ranks = np.bincount(actual * steps + rank, minlength=2 * steps)
        return cls(confusion_of(truth, called, classes), ranks.reshape(2, steps))


@dataclass(frozen=True, eq=False)
class Tested:
    """One held-out subject."""

    counts: SubjectCounts
    maps: Sequence[tuple[bytes, bytes]] = ()
    """If there are maps, two small PNGs for each case: the probability, and the errors."""


class Unit(Protocol):
    name: str
    """`pixel` or `region`."""

    def cases(self, study: Study) -> Sequence[Case]:
        """Makes a case of each entry.

        Raises `InputError` for whatever can be refused before the scans are read.
        """
        ...

    def read(self, case: Case, cubes: int, seed: int) -> CaseReading:
        """Reads one scan. About `cubes` will be fitted together."""
        ...

    def test(
        self, model: Model, cases: Sequence[Case], samples: Sequence[Any], positive: Collection[int]
    ) -> Tested:
        """Tests all the cases of one subject that the model has not seen. The model has every class."""
        ...

    def describe(self, model: Model) -> str:
        """Describes what fitting chose, as a phrase for a methods section. Names no subject."""
        ...
