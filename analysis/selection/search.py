"""Sequential forward search for a subset of features, floating (Pudil et al., 1994) or plain."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Subset = tuple[int, ...]
Scorer = Callable[[list[Subset]], Sequence[Any]]
"""Scores several subsets of one size at once. Scores are numbers or tuples, and higher is better."""


def forward_search(
    scorer: Scorer, features: int, most: int, floating: bool = True, positions: Any = None
) -> dict[int, tuple[Subset, Any]]:
    """Finds the best subset of each size up to `most`, with its score.

    Among equals it adds the feature farthest from those it has, and drops the one closest to another.
    `positions` measure that distance, and are the features' numbers if left out.
    """
    places = np.arange(features) if positions is None else np.asarray(positions, float)
    scores: dict[Subset, Any] = {}
    best: dict[int, tuple[Subset, Any]] = {}

    def winner(moves: dict[int, Subset], far: bool) -> Subset:
        if new := [subset for subset in moves.values() if subset not in scores]:
            scores.update(zip(new, scorer(new), strict=True))
        top = max(scores[subset] for subset in moves.values())

        def distance(moved: int) -> float:
            return min(
                (abs(places[moved] - places[each]) for each in moves[moved] if each != moved), default=0
            )

        tied = [moved for moved, subset in moves.items() if scores[subset] == top]
        return moves[(max if far else min)(tied, key=distance)]

    def is_record(subset: Subset) -> bool:
        if len(subset) in best and scores[subset] <= best[len(subset)][1]:
            return False
        best[len(subset)] = subset, scores[subset]
        return True

    current: Subset = ()
    while len(current) < min(most, features):
        absent = (each for each in range(features) if each not in current)
        current = winner({each: tuple(sorted((*current, each))) for each in absent}, far=True)
        if not is_record(current):
            current = best[len(current)][0]
        while floating and len(current) > 2:
            smaller = winner({gone: tuple(e for e in current if e != gone) for gone in current}, far=False)
            if not is_record(smaller):
                break
            current = smaller
    return best
