"""Validation of the methods that classify pixels: each held-out scan goes through the live stages."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...pipeline.classification.bands import untransformed
from ...protocols.errors import InputError
from ...protocols.models.model import Model, PixelHeader
from ...store.labels import read_label_set
from ...store.tables.study import Study
from .. import apply
from ..methods import find_method
from ..methods.pixels import PixelMethod
from ..metrics import at_full_size
from ..training.examples import Example, common_bands, common_classes, own_classes
from ..training.samples import Sample, extract_pixels
from . import thumbnails
from .scans import naming_row, open_scan
from .units import Calls, Case, CaseReading, SubjectCounts, Tested


class LabelledPixels(NamedTuple):
    labels: np.ndarray
    cube_options: Mapping[str, Any]


def examples_of(study: Study) -> list[Example]:
    """Every row, opened and with its labels read."""
    cubes = []
    for entry in study.entries:
        with naming_row(entry):
            cubes.append(open_scan(entry, study.cube_options))
            if entry.labels is None:
                raise InputError("it has no labels.")
    pairs = list(zip(study.entries, cubes, strict=True))
    files = [(e.labels, cube.image.shape[1:]) for e, cube in pairs if isinstance(e.labels, Path)]
    read = iter(read_label_set(files, study.background, study.classes))
    examples = []
    for entry, cube in pairs:
        if isinstance(entry.labels, Path):
            labels = next(read)
            values, names = labels.values, labels.names
        else:
            values, names = np.asarray(entry.labels), study.classes
            if study.background is not None:
                raise InputError(f"{entry.origin}: labels given as an array must hold their own background.")
        example = Example(cube, values, entry.subject, names)
        with naming_row(entry):
            largest = max(own_classes(example))
        examples.append(replace(example, labels=values.astype(np.min_scalar_type(largest))))
    return examples


@dataclass(eq=False)
class PixelUnit:
    final_only: bool
    """Whether its models are only for testing, which needs no provisional maps."""
    name: str = "pixel"

    def cases(self, study: Study) -> list[Case]:
        examples = examples_of(study)
        common_bands([(each.cube.name, each.cube.image.calibrated()) for each in examples])
        marked = [own_classes(each) for each in examples]
        names = common_classes([(each.cube.name, own) for each, own in zip(examples, marked, strict=True)])
        return [
            Case(
                entry, {value: names[value] for value in own}, LabelledPixels(each.labels, study.cube_options)
            )
            for entry, each, own in zip(study.entries, examples, marked, strict=True)
        ]

    def read(self, case: Case, cubes: int, seed: int) -> CaseReading:
        cube = open_scan(case.entry, case.data.cube_options)
        example = Example(cube, case.data.labels, case.entry.subject, case.classes)
        mix = thumbnails.colour_mix(cube.image.calibrated())
        sample = extract_pixels(example, cubes, seed, mix.add if self.final_only else lambda frame: None)
        spectra = dict(_mean_spectra(sample))
        if not spectra:
            raise InputError(
                f"none of the labelled pixels of {cube.name} has a usable spectrum: they are NaN, saturated "
                "or out of view."
            )
        if not self.final_only:
            return CaseReading(sample)
        return CaseReading(replace(sample, patches=sample.patches[:1]), spectra, thumbnails.photograph(mix))

    def fit(self, samples: Sequence[Any], method: str, seed: int) -> Model:
        chosen = find_method(method)
        assert isinstance(chosen, PixelMethod)
        return replace(chosen, final_only=self.final_only).fit(method, samples, seed, lambda fraction: None)

    def test(
        self, model: Model, cases: Sequence[Case], samples: Sequence[Any], positive: Collection[int]
    ) -> Tested:
        classes, tallies, maps = model.header.classes, [], []
        for case in cases:
            with naming_row(case.entry):
                class_map = apply.classify(open_scan(case.entry, case.data.cube_options), model)
            truth = case.data.labels
            planes = class_map.labels, class_map.probabilities[np.isin(classes, list(positive))].sum(axis=0)
            calls = Calls(truth, *(at_full_size(p, class_map.header.reduction, truth.shape) for p in planes))
            tallies.append(SubjectCounts.of(calls, classes, positive))
            maps.append((thumbnails.probability(calls), thumbnails.errors(calls, positive)))
        return Tested(reduce(add, tallies), maps)

    def describe(self, model: Model) -> str:
        header = model.header
        assert isinstance(header, PixelHeader)
        return header.checkpoints[-1].recipe.describe()


PIXELS = PixelUnit(final_only=True)


def _mean_spectra(sample: Sample) -> Iterator[tuple[int, np.ndarray]]:
    patch, preprocessing = sample.patches[0], sample.preprocessing
    order = np.argsort(sample.image.wavelengths_nm or range(len(patch.bands)))
    for position, value in enumerate(sample.classes):
        own = (patch.target == position) & patch.seen[len(patch.bands)]
        if own.any():
            values = patch.bands[:, own]
            values = untransformed(values) if preprocessing.transform == "log" else values
            yield value, np.average(values, axis=1, weights=patch.weight[own])[order] * preprocessing.level
