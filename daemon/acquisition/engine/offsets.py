"""Finds the counts that a camera gives without light, from which levels are metered."""

from contextlib import suppress

import numpy as np

from ....protocols.errors import InputError
from ..preflight import reference_lookup
from .resolution import ResolvedAcquisition
from .sequencer import Sequencer


def unlit_counts(
    sequencer: Sequencer, resolved: ResolvedAcquisition, planned: ResolvedAcquisition
) -> np.ndarray:
    """Takes the shortest frame with the light closed or, if nothing can close it, asks `planned`'s dark."""
    if resolved.can_close_light:
        return sequencer.unlit(resolved, resolved.camera_spec.min_exposure_ms).pixels.astype(np.float32)
    return reference_lookup.find("dark", planned, sequencer.instrument).cube.band(0)


def rough_offset(sequencer: Sequencer, resolved: ResolvedAcquisition) -> float:
    """Gives one figure, for frames that need no references."""
    with suppress(InputError):
        return float(np.median(unlit_counts(sequencer, resolved, resolved)))
    return 0.0
