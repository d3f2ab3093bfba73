"""Regions as the unit of a study: its rows' outlines, their features, and held-out subjects' verdicts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from ...pipeline.regions.inference import classify_region, region_header
from ...protocols.errors import InputError
from ...protocols.models.model import MAX_CLASS_VALUE, Model
from ...protocols.models.regions import Verdict, colour_images
from ...store.labels import LabelRegion, read_regions, regions_of
from ...store.labels.regions import outlined, with_normal
from ...store.tables.study import Entry, Study, name_key
from ..studies.scans import naming_row, open_scan
from ..studies.units import Calls, Case, CaseReading, SubjectCounts, Tested
from ..training.examples import Example
from . import fitting
from .fitting import RegionSample, Site, averaged, common_images
from .scans import ColourScan, measure_regions, scan_of


@dataclass(frozen=True, eq=False)
class RegionsTested(Tested):
    sites: Sequence[tuple[Site, Verdict]] = ()
    modalities: Mapping[str, tuple[SubjectCounts, Sequence[tuple[str, str]]]] = field(default_factory=dict)
    """How each subset's own classifier fared, and its features."""
    images: Mapping[str, str] = field(default_factory=dict)
    """The modality of each."""


class RegionMethod:
    """Trains `roi-lda` and `roi-tree`, and is their unit in a study.

    In an example's labels each connected patch is a region; the class `reference` marks the normal one.
    """

    name = "region"

    def __init__(self, splits: int = fitting.SPLITS) -> None:
        self._splits = splits

    def for_folds(self) -> "RegionMethod":
        return RegionMethod(splits=1)

    def fit(
        self, name: str, samples: Sequence[RegionSample], seed: int, report: Callable[[float], None]
    ) -> Model:
        return fitting.fit(name, samples, seed, report, self._splits)

    def cases(self, study: Study) -> list[Case]:
        if study.background is not None:
            raise InputError("Region methods judge only what is outlined: leave out `background=`.")
        scans, annotations = list[ColourScan](), list[list[LabelRegion]]()
        for entry in study.entries:
            with naming_row(entry):
                scans.append(scan_of(open_scan(entry, study.cube_options)))
                annotations.append(
                    _annotations(entry, scans[-1].description.image().shape[1:], study.classes)
                )
        common_images([(str(scan.path), colour_images(scan.description)) for scan in scans])
        names = _class_names(
            study.entries, [[each for each in own if not each.normal] for own in annotations]
        )
        known = _class_values([name for own in names for name in own], study.classes or {})
        cases = []
        for entry, regions, own in zip(study.entries, annotations, names, strict=True):
            classes = [known[name_key(name)] for name in own]
            with naming_row(entry):
                cases.append(Case(entry, dict(classes), (study.cube_options, outlined(regions), classes)))
        return cases

    def read(self, case: Case, cubes: int, seed: int) -> CaseReading:
        entry, (options, regions, classes) = case.entry, case.data
        scan, names = scan_of(open_scan(entry, options)), [each.name for each in regions if not each.normal]
        measured = zip(names, classes, measure_regions(scan, regions), strict=True)
        sites = [Site(entry.subject, name, value, images) for name, (value, _), images in measured]
        place = entry.site if entry.site or entry.repeat else None
        return CaseReading(
            RegionSample(str(scan.path), colour_images(scan.description), case.classes, sites, place)
        )

    def test(
        self, model: Model, cases: Sequence[Case], samples: Sequence[RegionSample], positive: Collection[int]
    ) -> RegionsTested:
        header, sites = region_header(model), averaged(samples)
        wanted = [
            name for value, name in zip(header.classes, header.class_names, strict=True) if value in positive
        ]

        def counts(verdicts: Sequence[Verdict]) -> SubjectCounts:
            chances = [sum(each.probabilities.get(name, np.nan) for name in wanted) for each in verdicts]
            columns = [site.value for site in sites], [each.value for each in verdicts], chances
            return SubjectCounts.of(Calls(*map(np.array, columns)), header.classes, positive)

        verdicts = [
            [classify_region(model, s.name, s.images, at) for s in sites] for at in range(len(header.subsets))
        ]
        pairs = zip(header.subsets, verdicts, strict=True)
        return RegionsTested(
            counts(verdicts[header.chosen]),
            sites=list(zip(sites, verdicts[header.chosen], strict=True)),
            modalities={subset.modality: (counts(own), subset.features) for subset, own in pairs},
            images={image.name: image.modality for image in header.images},
        )

    def describe(self, model: Model) -> str:
        header = region_header(model)
        kind = "regularised linear classifier" if header.classifier == "linear" else "pruned tree"
        return f"{kind} on {header.subsets[header.chosen].describe()}"

    def check(self, examples: Sequence[Example]) -> None:
        for example in examples:
            self._case(example)

    def extract(self, example: Example, cubes: int, seed: int, on_frame: Callable[[], None]) -> RegionSample:
        sample = self.read(self._case(example), cubes, seed).sample
        on_frame()
        return sample

    def _case(self, example: Example) -> Case:
        entry = Entry(example.subject, example.cube, example.labels, origin=example.cube.name)
        return self.cases(Study([entry], classes=example.class_names))[0]


REGIONS = RegionMethod()


def _annotations(
    entry: Entry, shape: tuple[int, int], classes: Mapping[int, str] | None
) -> list[LabelRegion]:
    if entry.labels is None:
        raise InputError("it has no labels.")
    if isinstance(entry.labels, Path):
        regions = read_regions(entry.labels, shape, classes=classes)
    elif entry.labels.shape != shape:
        raise InputError(f"its labels have rows and columns {entry.labels.shape}, but it has {shape}.")
    else:
        values = [value for value in np.unique(entry.labels).tolist() if value]
        regions = regions_of(
            entry.labels, {value: (classes or {}).get(value, str(value)) for value in values}
        )
    # In QuPath a class that ends in a star is one to be ignored.
    regions = with_normal([each for each in regions if not (each.class_name or "").endswith("*")])
    if not any(each.normal for each in regions):
        raise InputError(
            "it has no normal region to compare the others with. Outline one, and name it 'reference'."
        )
    if all(each.normal for each in regions):
        raise InputError("its only region is the normal one, which is never judged. Outline another.")
    return regions


def _class_names(entries: Sequence[Entry], lesions: Sequence[Sequence[LabelRegion]]) -> list[list[str]]:
    """Names each lesion's class: its outline's or, if those do not tell two apart, the row's diagnosis."""
    pairs = list(zip(entries, lesions, strict=True))
    annotations = {name_key(region.class_name or "") for own in lesions for region in own}
    if len(annotations) < 2 and all(entry.diagnosis for entry in entries):
        return [[entry.diagnosis] * len(own) for entry, own in pairs]
    for entry, own in pairs:
        for region in own:
            if not region.class_name:
                raise InputError(f"{entry.origin}: '{region.name}' has no class. Give it one, or delete it.")
    return [[str(region.class_name) for region in own] for own in lesions]


def _class_values(names: Sequence[str], given: Mapping[int, str]) -> dict[str, tuple[int, str]]:
    """Gives each class's value and name, by the name's key.

    Numbers are their own values, and other names get the lowest that are free.
    """
    numbers = {int(name): name for name in names if name.isdecimal() and 0 < int(name) <= MAX_CLASS_VALUE}
    known = {name_key(name): (value, name) for value, name in {**numbers, **given}.items()}
    known |= {name: (value, given.get(value, name)) for value, name in numbers.items()}
    free = (value for value in count(1) if value not in numbers and value not in given)
    for name in sorted(names, key=name_key):
        if name_key(name) not in known:
            known[name_key(name)] = next(free), name
    return known
