"""Chooses a partial model's hyperparameters and measures its accuracy by nested cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ...pipeline.classification.classifiers import Classifier
from ...pipeline.classification.inference import Arrays, read
from ...pipeline.classification.smoothed import normalise_scores
from ...pipeline.classify import predictor
from ...protocols.models.hyperparameters import AnyHyperparameters, Hyperparameters
from ...protocols.models.model import PartialModel
from ..training.fitting import Projected
from ..training.patches import FOLDS, Patch, PixelSample
from .accuracy import stated
from .held_out import Predictions, calibrate

# The first candidate within this share of the fewest errors wins: a few subjects rank them only roughly.
SUBJECT_TOLERANCE = 0.25
BLOCK_TOLERANCE = 0.03
# Blocks cannot show how a curved boundary fails on the next subject, so it must gain this much accuracy.
CURVE_HANDICAP = 0.03

Cells = frozenset[int]
"""A part of the training data. A cell is one fold of the blocks in one fold of the subjects."""
EVERY_CELL: Cells = frozenset(range(FOLDS * FOLDS))

Learned = tuple[AnyHyperparameters, dict[str, np.ndarray]]
Learner = Callable[[Sequence[Patch], PixelSample], Learned]
"""Fits all of a model, its tuning and probabilities included, on nothing but the given pixels."""


class Fitted(NamedTuple):
    model: PartialModel
    arrays: dict[str, np.ndarray]
    estimator: Any = None


class Validation:
    """Cross-validates pixel models by subject, or by block where there is only one."""

    def __init__(
        self, patches: Sequence[Patch], pixels: PixelSample, classes: int, folds: np.ndarray
    ) -> None:
        """Assigns pixels and patches to folds. `folds` gives each subject's, of `FOLDS`."""
        self._patches, self._pixels, self._classes = patches, pixels, classes
        self._pixel_cells = folds[pixels.subject] * FOLDS + pixels.block
        self._patch_cells = [int(folds[patch.subject]) * FOLDS + patch.block for patch in patches]
        self._all = frozenset(int(cell) for cells in self._patch_cells for cell in np.unique(cells))
        self._subsets: dict[Cells, PixelSample] = {}
        self.states_accuracy = True
        """If not, `fit_with` spares itself the folds."""
        self.held_out: dict[int, Predictions] = {}
        """How each patch fared in the last `fit`, by its number, where subjects are held out."""
        self._order: Callable[[Cells], list[int]] | None = None

    def pick_bands(self, pick: Callable[[PixelSample], list[int]], follower: "Validation") -> list[int]:
        """Has each part that `fit` trains on pick its own bands from now on. Gives those of the whole."""
        self._order = follower._order = cache(lambda cells: pick(self._subset(cells)))
        return self._order(EVERY_CELL)

    def fit(
        self, bands: int, candidates: Sequence[Hyperparameters], report: Callable[[float], None]
    ) -> Fitted:
        """Fits the best of the candidates on everything. `report` is told the fraction done."""
        outer = self._splits(self._all)
        inner = {rest: self._splits(rest) for rest, _ in outer}
        # Leaving out fold A and then B trains on the same cells as B and then A: fit those once.
        wanted: dict[Cells, list[Cells]] = {}
        for rest, held in [*outer, *(split for splits in inner.values() for split in splits)]:
            wanted.setdefault(rest, []).append(held)
        predicted: dict[tuple[Cells, Cells, Hyperparameters], Predictions] = {}
        for done, (rest, parts) in enumerate(wanted.items(), 1):
            for held, params, predictions in self._try(rest, parts, bands, candidates):
                predicted[rest, held, params] = predictions
            report(done / (len(wanted) + 1))

        def choose(cells: Cells, splits: Sequence[tuple[Cells, Cells]]) -> tuple[Hyperparameters, Arrays]:
            """Gives the candidate that does best on these splits of `cells`, and its calibration."""
            by_subject = _several_subjects(cells)
            pooled = [
                Predictions.joined(predicted[*split, params] for split in splits) for params in candidates
            ]
            # A new subject shifts the scores, and offsets make up for it; among blocks they only add noise.
            calibrations = [calibrate(predictions, shift=by_subject) for predictions in pooled]
            pairs = zip(pooled, calibrations, strict=True)
            errors = np.array(
                [1 - np.nanmean(predictions.calibrated(each).recalls()) for predictions, each in pairs]
            )
            straight = np.array([each.classifier == "linear" for each in candidates])
            if not by_subject and errors[straight].min(initial=np.inf) <= errors.min() + CURVE_HANDICAP:
                errors[~straight] = np.inf
            tolerance = SUBJECT_TOLERANCE if by_subject else BLOCK_TOLERANCE
            best = int(np.argmax(errors <= errors.min() * (1 + tolerance) + 0.001))
            return candidates[best], calibrations[best]

        # Each held-out part is scored by the candidate and calibration that the other parts chose without it.
        tested, self.held_out = [], {}
        for rest, held in outer:
            params, calibration = choose(rest, inner[rest]) if inner[rest] else (candidates[0], None)
            predictions = predicted[rest, held, params]
            tested.append(predictions.calibrated(calibration) if calibration else predictions)
            if _several_subjects(self._all):
                self.held_out |= self._by_patch(tested[-1], held)

        if outer:
            params, calibration = choose(self._all, outer)
        else:
            _, params, seen = next(self._try(self._all, [self._all], bands, candidates))
            calibration = calibrate(seen, shift=False)
        arrays, _ = Projected(*self._narrowed(self._all, bands), bands, params).fit(params)
        arrays |= calibration
        return _fitted(len(arrays["edge_weights"]), params, tested, arrays)

    def fit_with(self, learn: Learner, report: Callable[[float], None]) -> Fitted:
        """Cross-validates `learn`, and then calls it on everything."""
        splits, tested = self._splits(self._all) if self.states_accuracy else [], []
        for done, (rest, held) in enumerate(splits, 1):
            params, arrays = learn(self._patches, self._subset(rest))
            fitted = predictor(params, arrays)
            for number, patch in enumerate(self._patches):
                if (scored := self._scored(number, held)).any():
                    planes = read(fitted.reader(scored.shape), patch.bands)
                    _, best, valid = fitted.predict(planes, patch.seen[len(patch.bands)])
                    chosen = np.eye(self._classes, dtype=np.float32)[:, best]
                    tested.append(self._predictions(number, valid, chosen, scored))
            report(done / (len(splits) + 1))
        params, arrays = learn(self._patches, self._pixels)
        return _fitted(len(arrays.get("feature_means", arrays["mean_spectrum"])), params, tested, arrays)

    def _splits(self, cells: Cells) -> list[tuple[Cells, Cells]]:
        """Splits cells into those to fit on and to score: by subject, or by block if there is only one."""
        by_subject = _several_subjects(cells)
        folds = [
            frozenset(cell for cell in cells if (cell // FOLDS if by_subject else cell % FOLDS) == fold)
            for fold in range(FOLDS)
        ]
        return [
            (cells - held, held)
            for held in folds
            if np.bincount(self._subset(cells - held).target, minlength=self._classes).min() >= 2
            and any(self._scored(number, held).any() for number in range(len(self._patches)))
        ]

    def _subset(self, cells: Cells) -> PixelSample:
        if cells not in self._subsets:
            self._subsets[cells] = self._pixels.select(np.isin(self._pixel_cells, list(cells)))
        return self._subsets[cells]

    def _narrowed(self, cells: Cells, bands: int) -> tuple[Sequence[Patch], PixelSample]:
        """The patches, and these cells' pixels, with the first of the bands that these cells pick."""
        pixels = self._subset(cells)
        if self._order is None:
            return self._patches, pixels
        order = self._order(EVERY_CELL if cells == self._all else cells)[:bands]
        patches = [
            replace(p, bands=p.bands[order], seen={bands: p.seen[len(p.bands)]}) for p in self._patches
        ]
        spectra, steps = pixels.local_spectra[:, order], pixels.steps[:, order]
        return patches, replace(pixels, local_spectra=spectra, steps=steps)

    def _by_patch(self, predictions: Predictions, held: Cells) -> dict[int, Predictions]:
        counts = [self._scored(number, held).sum() for number in range(len(self._patches))]
        parts = zip(*(np.split(each, np.cumsum(counts)[:-1], axis=-1) for each in predictions), strict=True)
        return {number: Predictions(*part) for number, part in enumerate(parts) if counts[number]}

    def _scored(self, number: int, held: Cells) -> np.ndarray:
        patch, lookup = self._patches[number], np.isin(np.arange(FOLDS * FOLDS), list(held))
        scored = lookup[self._patch_cells[number]]
        return scored & (patch.target >= 0) & (scored.all() | patch.inside_block)

    def _try(
        self, rest: Cells, parts: Sequence[Cells], bands: int, candidates: Sequence[Hyperparameters]
    ) -> Iterator[tuple[Cells, Hyperparameters, Predictions]]:
        masks = {held: [self._scored(n, held) for n in range(len(self._patches))] for held in parts}
        needed = [n for n in range(len(self._patches)) if any(each[n].any() for each in masks.values())]
        patches, pixels = self._narrowed(rest, bands)
        # Neighbouring candidates share the steps that they begin with.
        for _, group in groupby(
            candidates, lambda r: (r.projection, r.max_features, r.whitening, r.gain_noise, r.keep_brightness)
        ):
            alike = list(group)
            projected = Projected(patches, pixels, bands, alike[0])
            for _, variants in groupby(alike, lambda r: r.replace(map_smoothing_px=0)):
                same = list(variants)
                arrays, features = projected.fit(same[0])
                classifier = Classifier(same[0].classifier, arrays)
                raw = {n: classifier.scores(features[n].planes) for n in needed}
                for params in same:
                    scores = {n: raw[n].copy() for n in needed}
                    for n in needed:
                        features[n].smoother.smooth(scores[n], params.map_smoothing_px)
                        if params.levelled:
                            normalise_scores(scores[n], features[n].valid, arrays, self._patches[n].weight)
                    for held in parts:
                        own = (
                            self._predictions(n, features[n].valid, scores[n], masks[held][n]) for n in needed
                        )
                        yield held, params, Predictions.joined(own)

    def _predictions(
        self, number: int, valid: np.ndarray, scores: np.ndarray, scored: np.ndarray
    ) -> Predictions:
        patch = self._patches[number]
        group = np.where(_several_subjects(self._all), patch.subject, patch.block[scored].astype(int))
        return Predictions(
            patch.target[scored], patch.weight[scored], valid[scored], scores[:, scored], group
        )


def _fitted(
    features: int, params: AnyHyperparameters, tested: Sequence[Predictions], arrays: Arrays
) -> Fitted:
    accuracy = stated(Predictions.joined(tested).accuracy()) if tested else {"accuracy": None}
    bands = len(arrays["mean_spectrum"])
    return Fitted(PartialModel(bands=bands, features=features, recipe=params, **accuracy), dict(arrays))


def _several_subjects(cells: Cells) -> bool:
    return len({cell // FOLDS for cell in cells}) > 1
