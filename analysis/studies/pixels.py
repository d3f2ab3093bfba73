"""Validates the methods that classify pixels, through the live stages, with small maps for the report."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from ...pipeline.classification.bands import untransformed
from ...protocols.errors import InputError
from ...protocols.models.model import Model, PixelHeader
from ...store.labels import read_label_set
from ...store.tables.study import Study
from .. import apply
from ..metrics import at_full_size
from ..reports.colour import ColourMix
from ..reports.picture import ERROR_COLOURS, as_picture, error_kinds
from ..training.examples import Example, common_bands, common_classes, own_classes
from ..training.samples import Sample, extract_pixels
from .scans import naming_row, open_scan
from .units import Calls, Case, CaseReading, SubjectCounts, Tested

SIDE_PX = 360
# Cividis, in few enough steps to compress well.
PROBABILITY_COLOURS = (
    *("#00224E", "#123570", "#3B496C", "#575D6D", "#707173"),
    *("#8A8678", "#A59C74", "#C3B369", "#E1CC55", "#FEE838"),
)


@dataclass(eq=False)
class PixelUnit:
    final_only: bool
    """Whether its models are only for testing, which needs no provisional maps."""
    name: str = "pixel"

    def cases(self, study: Study) -> list[Case]:
        cubes = []
        for entry in study.entries:
            with naming_row(entry):
                cubes.append(open_scan(entry, study.cube_options))
                if entry.labels is None:
                    raise InputError("it has no labels.")
        pairs = list(zip(study.entries, cubes, strict=True))
        files = [(e.labels, cube.image.shape[1:]) for e, cube in pairs if isinstance(e.labels, Path)]
        read, marked = iter(read_label_set(files, study.background, study.classes)), []
        for entry, cube in pairs:
            if isinstance(entry.labels, Path):
                labels = next(read)
                values, names = labels.values, labels.names
            else:
                values, names = np.asarray(entry.labels), study.classes
                if study.background is not None:
                    raise InputError(
                        f"{entry.origin}: labels given as an array must hold their own background."
                    )
            with naming_row(entry):
                own = own_classes(Example(cube, values, entry.subject, names))
            marked.append((entry, cube.name, own, values.astype(np.min_scalar_type(max(own)))))
        common_bands([(cube.name, cube.image.calibrated()) for cube in cubes])
        classes = common_classes([(name, own) for _, name, own, _ in marked])
        return [
            Case(entry, {value: classes[value] for value in own}, (values, study.cube_options))
            for entry, _, own, values in marked
        ]

    def read(self, case: Case, cubes: int, seed: int) -> CaseReading:
        labels, options = case.data
        cube = open_scan(case.entry, options)
        example = Example(cube, labels, case.entry.subject, case.classes)
        mix = ColourMix(cube.image.calibrated(), step=max(1, max(labels.shape) // SIDE_PX))
        sample = extract_pixels(example, cubes, seed, mix.add if self.final_only else lambda frame: None)
        spectra = dict(_mean_spectra(sample))
        if not spectra:
            raise InputError(
                f"none of the labelled pixels of {cube.name} has a usable spectrum: they are NaN, saturated "
                "or out of view."
            )
        if not self.final_only:
            return CaseReading(sample)
        return CaseReading(replace(sample, patches=sample.patches[:1]), spectra, _photograph(mix))

    def test(
        self, model: Model, cases: Sequence[Case], samples: Sequence[Any], positive: Collection[int]
    ) -> Tested:
        classes, tallies, maps = model.header.classes, [], []
        for case in cases:
            truth, options = case.data
            with naming_row(case.entry):
                class_map = apply.classify(open_scan(case.entry, options), model)
            planes = class_map.labels, class_map.probabilities[np.isin(classes, list(positive))].sum(axis=0)
            calls = Calls(truth, *(at_full_size(p, class_map.header.reduction, truth.shape) for p in planes))
            tallies.append(SubjectCounts.of(calls, classes, positive))
            errors = _painted(error_kinds(truth, calls.called, positive), ERROR_COLOURS.values())
            maps.append((_probability_map(calls), errors))
        return Tested(SubjectCounts(*(np.sum(each, axis=0) for each in zip(*tallies, strict=True))), maps)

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


def _photograph(mix: ColourMix) -> bytes:
    picture = as_picture(mix)
    picture.thumbnail((SIDE_PX, SIDE_PX))
    return _png(picture.quantize(128))


def _probability_map(calls: Calls) -> bytes:
    steps = len(PROBABILITY_COLOURS)
    step = (np.nan_to_num(calls.probability) * steps).clip(0, steps - 1)
    return _painted(np.where(calls.called == 0, steps, step), (*PROBABILITY_COLOURS, "#FFFFFF"))


def _painted(codes: np.ndarray, colours: Collection[str]) -> bytes:
    picture = Image.fromarray(codes.astype(np.uint8))
    picture.thumbnail((SIDE_PX, SIDE_PX), Image.Resampling.NEAREST, reducing_gap=None)
    picture.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
    return _png(picture)


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
