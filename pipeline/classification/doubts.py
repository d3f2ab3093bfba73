"""Puts into words why a map cannot be trusted and what to do, and what was corrected."""

import math
from collections.abc import Sequence

import numpy as np

from .gains import LightReport
from .inference import Prediction

# Shares of the view.
MOST_UNEXPLAINED = 0.02
MOST_UNCLASSIFIED = 0.15
# What a correction leaves of an error can turn a pixel whose class leads the next by less than these odds.
CLEAR_ODDS = 3
# Of the rarest class in view, taken as no smaller than a share of the view.
MOST_UNCLEAR, LEAST_CLASS = 0.25, 0.05
SAMPLE_PIXELS = 20_000

FAR_FROM_CLASSES = (
    "the tissue as a whole is unlike every class of the model: take a new white and scan again; "
    "if that does not help, train on subjects like this one"
)
SHIFTED = (
    "the tissue as a whole lies so far from its class in training that the classes may be confused: "
    "take a new white, check the subject's breathing and circulation, and scan again"
)
UNEVEN_BANDS = (
    "the light differs from the white's in a way that cannot be corrected, or the model does not know "
    "this tissue: let the lamps warm up, take a new white and scan again"
)


def light_doubts(reports: Sequence[LightReport]) -> tuple[str, ...]:
    """Gives the reasons to doubt an image's light. `reports` are of equal parts of one image."""
    if any(each.uneven for each in reports):
        return (UNEVEN_BANDS,)
    share = sum(each.unexplained for each in reports) / max(1, len(reports))
    if share > MOST_UNEXPLAINED:
        return (
            f"in {share:.0%} of the view neither the model's tissue nor a smooth change of light explains "
            "the spectra: keep hands and instruments out of the light, and scan again",
        )
    return ()


def light_corrections(reports: Sequence[LightReport]) -> tuple[str, ...]:
    changes = {
        "the whole view": max((each.shared for each in reports), key=abs, default=0.0),
        "part of the view": max((each.local for each in reports), key=abs, default=0.0),
    }
    return tuple(
        f"a change of light of up to {math.expm1(change):+.0%} in {where} was corrected"
        for where, change in changes.items()
        if change
    )


def correction_doubts(prediction: Prediction) -> tuple[str, ...]:
    """Gives the reasons to doubt a map whose light was corrected.

    No correction is exact, and a faint lesion has no margin.
    """
    step = max(1, math.isqrt(prediction.valid.size // SAMPLE_PIXELS))
    probabilities, best, valid = (each[..., ::step, ::step] for each in prediction)
    if not valid.any():
        return ()
    second, first = np.sort(probabilities[:, valid], axis=0)[-2:]
    rarest = max(np.bincount(best[valid], minlength=len(probabilities)).min(), LEAST_CLASS * len(first))
    if np.count_nonzero(first < CLEAR_ODDS * second) <= MOST_UNCLEAR * rarest:
        return ()
    return (
        "the light changed, and the classes lie too close together here for a correction to be trusted: "
        "steady the light, take a new white and scan again",
    )


def unclassified_doubts(valid: np.ndarray, seen: np.ndarray) -> tuple[str, ...]:
    """Names the larger cause, if much of a map is unclassified."""
    missing = valid.size - np.count_nonzero(valid)
    if missing <= MOST_UNCLASSIFIED * valid.size:
        return ()
    if np.count_nonzero(seen > valid) < missing / 2:
        return (
            "much of the view was under glare or out of view in too many bands: "
            "tilt the subject or the lamp, hold the subject still, and scan again",
        )
    return (
        "much of the view is unlike the model's training spectra: check the light, the white and what is in "
        "view; for another skin tone or tissue, train on subjects like this one",
    )
