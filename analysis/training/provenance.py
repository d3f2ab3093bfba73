"""How a training cube was taken: what a model needs to weigh its bands' time, and to ask for its own scan."""

from collections.abc import Sequence

import numpy as np

from ...pipeline.classification.bands import untransformed
from ...protocols.data.cube import FrameSource
from ...protocols.models.model import Preprocessing
from ...protocols.plan import JOINED, Plan
from .patches import Patch

# Where the cube does not say.
READOUT_MS = 50.0
BRIGHTEST_PERCENTILE = 99.5


def plan_of(cube: FrameSource) -> Plan | None:
    """Just the acquisition that the cube is, or the two that it joins."""
    scan = getattr(cube, "scan", None)
    plan: Plan | None = scan and scan.description.plan
    if plan is None:
        return None
    join = plan.join if cube.image.name == JOINED else None
    own = [each for each in plan.acquisitions if each.name in (join or (cube.image.name,))]
    return Plan(acquisitions=tuple(each.replace(adaptive=False) for each in own), join=join) if own else None


def readout_ms(cube: FrameSource) -> float:
    scan, plan = getattr(cube, "scan", None), plan_of(cube)
    cameras = scan.description.rig.get("cameras", {}) if scan else {}
    camera = (plan and plan.acquisitions[0].camera) or next(iter(cameras), None)
    return cameras.get(camera, {}).get("readout_ms") or READOUT_MS


def brightest_spectrum(
    patches: Sequence[Patch], order: Sequence[int], preprocessing: Preprocessing
) -> tuple[float, ...] | None:
    """Of the tissue that auto-exposure meters, as the geometric mean over the cubes."""
    seen = [(patch, patch.seen[len(patch.bands)]) for patch in patches]
    peaks = [
        np.percentile(
            patch.bands[list(order)][:, where],
            BRIGHTEST_PERCENTILE,
            axis=1,
            weights=patch.weight[where],
            method="inverted_cdf",
        )
        for patch, where in seen
        if where.any()
    ]
    if preprocessing.transform != "log" or not peaks:
        return None
    return tuple(np.maximum(untransformed(np.mean(peaks, axis=0)) * preprocessing.level, 1e-4).tolist())
