"""What the operator does between jobs: setting a device, and looking through a camera."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from ...protocols.errors import InputError
from ...protocols.frames import Frame
from ...protocols.plan import Acquisition
from ...protocols.status import DeviceSetting
from .exposure import Exposure
from .instrument import Instrument
from .meter import Meter
from .route import resolve
from .sequencer import Sequencer
from .shutters import LightCutError


def apply(instrument: Instrument, change: DeviceSetting) -> None:
    if (
        change.device in instrument.filters
        and change.setting == "wavelength_nm"
        and isinstance(change.value, float)
    ):
        instrument.filters[change.device].tune(change.value)
    else:
        raise InputError(f"The rig has no device '{change.device}' with a setting '{change.setting}'.")


def view(sequencer: Sequencer, acquisition: Acquisition, frames: int, seconds: float) -> Iterator[Frame]:
    """The acquisition's first frame, again and again. It needs no references, and nothing is stored."""
    route = resolve(acquisition, sequencer.instrument)
    until = time.monotonic() + seconds
    with suppress(LightCutError):
        offset = float(np.median(sequencer.unlit(route, route.camera_spec.min_exposure_ms)[0]))
        exposure = Exposure(
            Meter(route.sensor.shape, route.sensor.saturation, offset), route.exposure_limits_ms, {}
        )
        with closing(sequencer.sweep(route, route.steps[:1] * frames, exposure)) as taken:
            for number, frame in enumerate(taken):
                known = {"number": number, "saturation": route.sensor.saturation}
                yield Frame(frame.header.model_copy(update=known), frame.pixels)
                if time.monotonic() > until:
                    return
