"""Fits a region model: averages repeats, searches each subset of modalities, and calibrates the best."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from ...pipeline.regions.features import Features, lit_colours
from ...pipeline.regions.inference import class_scores, familiar
from ...protocols.errors import InputError
from ...protocols.models.model import Model, RegionHeader
from ...protocols.models.regions import FEATURES, ImageType, Modality, Subset
from ..training.examples import common_classes
from ..validation.accuracy import stated
from ..validation.folds import assign_folds
from ..validation.held_out import Predictions, calibrate
from .estimators import FOLDS, REPEATS, PrunedTree, RegularisedLDA, RepeatedForwardSelector

Kind = Literal["linear", "tree"]
CLASSIFIERS: dict[str, Kind] = {"roi-lda": "linear", "roi-tree": "tree"}
LEAST_SUBJECTS, LEAST_SUBJECTS_A_CLASS = 5, 3
# The searches that only calibrate the probabilities are repeated less.
CALIBRATION_REPEATS = 3
# One division of a few subjects into folds is partly luck, so the stated accuracy is the mean of several.
SPLITS = 5
MOST_MISSING = 0.25


@dataclass(frozen=True, eq=False)
class Site:
    subject: str
    name: str
    value: int
    """Its class."""
    images: Mapping[str, Features]


@dataclass(frozen=True, eq=False)
class RegionSample:
    """One scan."""

    name: str
    images: Mapping[str, ImageType]
    classes: Mapping[int, str]
    sites: Sequence[Site]
    place: str | None = None
    """A subject's scans of one place are repeats. None for a scan that repeats no other."""


def averaged(samples: Sequence[RegionSample]) -> list[Site]:
    """Averages regions of one name and class into one site, over those repeats that are usable."""
    repeats: dict[Hashable, list[Site]] = {}
    for number, sample in enumerate(samples):
        place = number if sample.place is None else sample.place
        for site in sample.sites:
            repeats.setdefault((site.subject, place, site.name.casefold(), site.value), []).append(site)
    return [replace(same[0], images=_mean_images(same)) for same in repeats.values()]


def common_images(samples: Sequence[tuple[str, Mapping[str, ImageType]]]) -> list[ImageType]:
    """Lists the colour images that all the named scans have."""
    first_name, first = samples[0]
    shared = dict(first)
    for name, images in samples:
        shared = {key: image for key, image in shared.items() if key in images}
        if not shared:
            raise InputError(
                f"Region methods need colour images that every scan has, but {name} has "
                f"{', '.join(images) + ', none of which all before it have' if images else 'none'}."
            )
        for key, image in shared.items():
            if difference := image.difference(images[key]):
                raise InputError(f"In {name}, the image '{key}' {difference} as in {first_name}.")
    return list(shared.values())


def as_mostly_lit(image: ImageType, sites: Sequence[Site]) -> ImageType:
    found = (site.images.get(image.name, "") for site in sites)
    colours = Counter(lit_colours(each) for each in found if not isinstance(each, str))
    return image.replace(colours=colours.most_common(1)[0][0]) if colours else image


def _mean_images(sites: Sequence[Site]) -> dict[str, Features]:
    means: dict[str, Features] = {}
    for image in dict.fromkeys(name for site in sites for name in site.images):
        found = [site.images[image] for site in sites if image in site.images]
        usable = [each for each in found if not isinstance(each, str)]
        colours = max(map(lit_colours, usable), key=len, default=())
        usable = [each for each in usable if lit_colours(each) == colours]
        means[image] = np.mean(usable, axis=0) if usable else found[0]
    return means


class FeatureTable(NamedTuple):
    rows: np.ndarray
    """A site's features, image after image; NaN where it has none."""
    target: np.ndarray
    subjects: np.ndarray

    def part(self, chosen: np.ndarray | np.bool) -> "FeatureTable":
        return FeatureTable(*(each[chosen] for each in self))


class Found(NamedTuple):
    modality: Modality
    columns: np.ndarray
    criterion: float


def fit(
    method: str,
    samples: Sequence[RegionSample],
    seed: int,
    report: Callable[[float], None],
    splits: int = SPLITS,
) -> Model:
    kind, sites = CLASSIFIERS[method], averaged(samples)
    classes = common_classes([(each.name, each.classes) for each in samples])
    images = [as_mostly_lit(each, sites) for each in common_images([(s.name, s.images) for s in samples])]
    table = FeatureTable(
        np.array([_row(site, images) for site in sites]),
        np.searchsorted(list(classes), [site.value for site in sites]),
        np.array([site.subject for site in sites]),
    )
    modalities = np.repeat([image.modality for image in images], len(FEATURES))
    usable = table.part(np.isfinite(table.rows).any(axis=1))
    _check_enough(usable, classes, sites)
    found = _search(usable, modalities, kind, REPEATS, seed)
    if not found:
        raise InputError(
            f"No image has true values in {1 - MOST_MISSING:.0%} of the regions: {_first_reason(sites)}."
        )
    report(0.6)
    held_out = [_held_out(table, modalities, kind, seed + split) for split in range(splits)]
    header = RegionHeader(
        method=method,
        classes=tuple(classes),
        class_names=tuple(classes.values()),
        subjects=len(set(usable.subjects)),
        classifier=kind,
        images=tuple(images),
        subsets=tuple(
            Subset(modality=each.modality, features=_named(each.columns, images)) for each in found
        ),
        chosen=_best(found),
        **stated(Predictions.joined(held_out).accuracy(splits)),
    )
    arrays = calibrate(_with_doubt(held_out[0]), shift=False)
    for position, each in enumerate(found):
        own = _classifier(usable, each.columns, kind, seed)
        arrays |= {f"{position}.{name}": array.astype(np.float32) for name, array in own.items()}
    return Model(header, arrays)


def _row(site: Site, images: Sequence[ImageType]) -> np.ndarray:
    row = np.full((len(images), len(FEATURES)), np.nan)
    for own, image in zip(row, images, strict=True):
        features = site.images.get(image.name, "")
        if not isinstance(features, str) and lit_colours(features) == image.colours:
            own[:] = features
    return row.ravel()


def _named(columns: np.ndarray, images: Sequence[ImageType]) -> tuple[tuple[str, str], ...]:
    return tuple((images[at // len(FEATURES)].name, FEATURES[at % len(FEATURES)]) for at in columns.tolist())


def _check_enough(table: FeatureTable, classes: Mapping[int, str], sites: Sequence[Site]) -> None:
    lost = len(sites) - len(table.rows)
    cause = f" {lost} of {len(sites)} regions cannot be used: {_first_reason(sites)}." if lost else ""
    if (count := len(set(table.subjects))) < LEAST_SUBJECTS:
        raise InputError(
            f"Too few subjects: a region model needs {LEAST_SUBJECTS} to train on, and there are {count}. "
            f"Repeats and sites of one subject count once.{cause}"
        )
    for position, name in enumerate(classes.values()):
        if (count := len(set(table.subjects[table.target == position]))) < LEAST_SUBJECTS_A_CLASS:
            raise InputError(
                f"Class '{name}' occurs in only {count} of the subjects to train on, and a region model "
                f"needs {LEAST_SUBJECTS_A_CLASS}. Add subjects, or merge it with another class.{cause}"
            )


def _first_reason(sites: Sequence[Site]) -> str:
    reasons = (
        f"in '{image}' of {site.subject}, '{site.name}' {features}"
        for site in sites
        for image, features in site.images.items()
        if isinstance(features, str)
    )
    return next(reasons, "the scans differ in which colours are lit")


def _filled(rows: np.ndarray) -> np.ndarray:
    """Replaces each missing value with its column's median, where it helps no class."""
    rows = rows.copy()
    for column in np.flatnonzero(np.isnan(rows).any(axis=0)):
        values = rows[:, column]
        values[np.isnan(values)] = np.median(values[~np.isnan(values)])
    return rows


def _search(table: FeatureTable, modalities: np.ndarray, kind: Kind, repeats: int, seed: int) -> list[Found]:
    varied = np.fmax.reduce(table.rows) > np.fmin.reduce(table.rows)
    columns = np.flatnonzero(varied & (np.isnan(table.rows).mean(axis=0) <= MOST_MISSING))
    rows, found = _filled(table.rows[:, columns]), list[Found]()
    for modality in get_args(Modality):
        own = (modalities[columns] == modality) | (modality == "combined" and len(found) > 1)
        if own.any():
            selector = RepeatedForwardSelector(kind, repeats=repeats, random_state=seed)
            selector.fit(rows[:, own], table.target, table.subjects)
            found.append(Found(modality, columns[own][selector.selected_], selector.criterion_))
    return found


def _best(found: Sequence[Found]) -> int:
    """Picks the result with the best criterion.

    Among equals, that with the fewest features; then the later, so the combined one.
    """
    return max(range(len(found)), key=lambda at: (found[at].criterion, -len(found[at].columns), at))


def _classifier(table: FeatureTable, columns: np.ndarray, kind: Kind, seed: int) -> dict[str, np.ndarray]:
    table = table._replace(rows=table.rows[:, columns])
    whole = table.part(np.isfinite(table.rows).all(axis=1))
    if set(whole.target) != set(table.target) or len(set(whole.subjects)) < 2:
        whole = table._replace(rows=_filled(table.rows))
    classifier = RegularisedLDA() if kind == "linear" else PrunedTree(random_state=seed)
    extent = np.array([np.nanmin(table.rows, axis=0), np.nanmax(table.rows, axis=0)])
    return classifier.fit(*whole).arrays_ | {"range": extent}


def _held_out(table: FeatureTable, modalities: np.ndarray, kind: Kind, seed: int) -> Predictions:
    """Scores each fold, with all the searching, choosing and fitting done without it."""
    classes, count = table.target.max() + 1, len(table.rows)
    scores, valid = np.zeros((classes, count)), np.zeros(count, bool)
    folds = assign_folds(table.target, table.subjects, FOLDS, seed)
    for held in (folds == fold for fold in np.unique(folds)):
        rest = table.part(~held & np.isfinite(table.rows).any(axis=1))
        if len(set(rest.target)) == classes and (
            found := _search(rest, modalities, kind, CALIBRATION_REPEATS, seed)
        ):
            columns = found[_best(found)].columns
            arrays, rows = _classifier(rest, columns, kind, seed), table.rows[held][:, columns]
            scores[:, held] = class_scores(np.nan_to_num(rows), arrays).T
            valid[held] = familiar(rows, arrays).all(axis=1)
    return Predictions(table.target, np.ones(count), valid, scores, np.unique_inverse(table.subjects)[1])


def _with_doubt(predictions: Predictions) -> Predictions:
    """Adds the weight of one wrong case to each class, after Platt, so that few never give certainty."""
    classes, counts = len(predictions.scores), np.bincount(predictions.target)
    weight = 1 / ((counts[predictions.target] + 1) * (classes - 1))
    wrong = (
        predictions._replace(target=(predictions.target + n) % classes, weight=weight)
        for n in range(1, classes)
    )
    return Predictions.joined([predictions, *wrong])
