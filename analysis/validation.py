"""Chooses a checkpoint's recipe and measures its accuracy by nested cross-validation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..pipeline.inference import best_class, class_scores, to_probabilities
from ..protocols.model import Checkpoint, Recipe
from .fitting import Features, Pixels, Projected
from .patches import FOLDS, Patch

# A later recipe must be better than an earlier one by this much balanced accuracy, beyond chance.
WORTHWHILE_GAIN = 0.003

Cells = frozenset[int]
"""A part of the training data. A cell is one fold of the blocks in one fold of the subjects."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How a fitted recipe did on the labelled pixels of some cells, one a column."""

    target: np.ndarray
    weight: np.ndarray
    valid: np.ndarray
    correct: np.ndarray
    scores: np.ndarray | None
    """Kept only where probabilities may be calibrated on them."""


class Validation:
    def __init__(self, patches: Sequence[Patch], pixels: Pixels, classes: int) -> None:
        self._patches, self._pixels, self._classes = patches, pixels, classes
        self._pixel_cells = _cell(pixels.subject, pixels.block)
        self._patch_cells = [_cell(patch.subject, patch.block) for patch in patches]
        self._all = frozenset(int(cell) for cells in self._patch_cells for cell in np.unique(cells))
        self._subsets: dict[Cells, Pixels] = {}

    def fit(
        self, bands: int, recipes: Sequence[Recipe], report: Callable[[float], None]
    ) -> tuple[Checkpoint, dict[str, np.ndarray]]:
        """The best of the recipes, fitted on everything. `report` is told the fraction done."""
        outer = self._splits(self._all)
        inner = {rest: self._splits(rest) if len(recipes) > 1 else [] for rest, _ in outer}
        # Leaving out fold A and then B trains on the same cells as B and then A: fit those once.
        wanted: dict[Cells, list[Cells]] = {}
        for rest, held in [*outer, *(split for splits in inner.values() for split in splits)]:
            wanted.setdefault(rest, []).append(held)
        outcomes: dict[tuple[Cells, Cells, Recipe], Outcome] = {}
        for done, (rest, parts) in enumerate(wanted.items(), 1):
            for held, recipe, outcome in self._try(rest, parts, bands, recipes, keep_scores=rest in inner):
                outcomes[rest, held, recipe] = outcome
            report(done / (len(wanted) + 1))

        def choose(splits: Sequence[tuple[Cells, Cells]]) -> Recipe:
            if not splits:
                return recipes[0]
            merits = [[np.nanmean(self._recalls([outcomes[*s, each]])) for s in splits] for each in recipes]
            return recipes[first_among_equals(np.array(merits))]

        # Each held-out part is scored by the recipe that the other parts chose without it.
        recalls = self._recalls([outcomes[rest, held, choose(inner[rest])] for rest, held in outer])
        recipe = choose(outer)
        arrays, _ = Projected(self._patches, self._pixels, bands, recipe).fit(recipe)
        held_out = [outcomes[*split, recipe] for split in outer]
        if not held_out:
            held_out = [each for *_, each in self._try(self._all, [self._all], bands, [recipe], True)]
        arrays["sharpness"] = np.array([_fit_sharpness(held_out)], np.float32)
        accuracy = None if np.isnan(recalls).any() else round(float(recalls.mean()), 4)
        features = len(arrays["edge_weights"])
        return Checkpoint(bands=bands, features=features, recipe=recipe, accuracy=accuracy), arrays

    def _splits(self, cells: Cells) -> list[tuple[Cells, Cells]]:
        """What to fit on and what to score: by subject, or by block where there is only one."""
        by_subject = len({cell // FOLDS for cell in cells}) > 1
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

    def _subset(self, cells: Cells) -> Pixels:
        if cells not in self._subsets:
            self._subsets[cells] = self._pixels.select(np.isin(self._pixel_cells, list(cells)))
        return self._subsets[cells]

    def _scored(self, number: int, held: Cells) -> np.ndarray:
        patch, lookup = self._patches[number], np.isin(np.arange(FOLDS * FOLDS), list(held))
        scored = lookup[self._patch_cells[number]]
        return scored & (patch.target >= 0) & (scored.all() | patch.inside_block)

    def _try(
        self, rest: Cells, parts: Sequence[Cells], bands: int, recipes: Sequence[Recipe], keep_scores: bool
    ) -> Iterator[tuple[Cells, Recipe, Outcome]]:
        masks = {held: [self._scored(n, held) for n in range(len(self._patches))] for held in parts}
        needed = [n for n in range(len(self._patches)) if any(each[n].any() for each in masks.values())]
        # Neighbouring recipes share the steps that they begin with.
        for _, group in groupby(recipes, lambda r: (r.projection, r.max_features, r.keep_brightness)):
            alike = list(group)
            projected = Projected(self._patches, self._subset(rest), bands, alike[0])
            for _, group in groupby(alike, lambda r: r.replace(map_smoothing_px=0)):
                same = list(group)
                arrays, features = projected.fit(same[0])
                raw = {n: class_scores(features[n].planes, same[0], arrays) for n in needed}
                for recipe in same:
                    scores = {n: raw[n].copy() for n in needed}
                    for n in needed:
                        features[n].smoother.smooth(scores[n], recipe.map_smoothing_px)
                    for held in parts:
                        yield held, recipe, self._outcome(scores, features, masks[held], keep_scores)

    def _outcome(
        self, scores: dict[int, np.ndarray], features: list[Features], masks: list[np.ndarray], keep: bool
    ) -> Outcome:
        parts = [
            (
                self._patches[n].target[mask],
                self._patches[n].weight[mask],
                features[n].valid[mask],
                own[:, mask],
            )
            for n, own in scores.items()
            for mask in [masks[n]]
        ]
        target, weight, valid, picked = (
            np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)
        )
        return Outcome(
            target, weight, valid, valid & (best_class(picked) == target), picked if keep else None
        )

    def _recalls(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """Each class's share of pixels found; NaN for a class that was never held out."""
        found, total = np.zeros(self._classes), np.zeros(self._classes)
        for outcome in outcomes:
            found += np.bincount(outcome.target, outcome.weight * outcome.correct, self._classes)
            total += np.bincount(outcome.target, outcome.weight, self._classes)
        return np.divide(found, total, out=np.full(self._classes, np.nan), where=total > 0)


def first_among_equals(merits: np.ndarray) -> int:
    """The first row (recipe) whose mean over the columns (folds) is within a standard error of the best."""
    deficits = merits[merits.mean(axis=1).argmax()] - merits
    error = deficits.std(axis=1) / np.sqrt(max(1, merits.shape[1] - 1))
    return int(np.argmax(deficits.mean(axis=1) <= WORTHWHILE_GAIN + error))


def _cell(subject: np.ndarray | int, block: np.ndarray) -> np.ndarray:
    return subject % FOLDS * FOLDS + block


def _fit_sharpness(outcomes: Sequence[Outcome]) -> float:
    """The factor on the scores that gives held-out pixels the least log loss, with classes weighed equally."""
    kept = [
        (o.scores[:, o.valid], o.target[o.valid], o.weight[o.valid]) for o in outcomes if o.scores is not None
    ]
    scores, target, weight = (np.concatenate(column, axis=-1) for column in zip(*kept, strict=True))
    if not len(target):
        return 0.0
    weight = weight / np.bincount(target, weight)[target]
    step = len(target) // 20_000 + 1
    scores, target, weight = np.ascontiguousarray(scores[:, ::step]), target[::step], weight[::step]
    # Where no held-out pixel is wrong, this doubt keeps the probabilities short of certainty.
    doubt = 1e-3
    truth = np.eye(len(scores))[:, target] * (1 - doubt) + doubt / len(scores)
    true_score = (truth * scores).sum(axis=0)
    # The loss is convex in the factor: bisect on the sign of its slope.
    low, high = -12.0, 6.0
    for _ in range(14):
        middle = (low + high) / 2
        expected_score = (to_probabilities(scores.copy(), float(np.exp(middle))) * scores).sum(axis=0)
        low, high = (low, middle) if weight @ (expected_score - true_score) > 0 else (middle, high)
    return float(np.exp(low))
