"""Commands for what the operator does between scans."""

import threading

import numpy as np

from ....protocols.commands import DryRun, GetStatus, Live, SetDevice, Snap, StopLive, ViewChoice
from ....protocols.errors import BandloomError, InputError
from ....protocols.plan import Acquisition
from ....protocols.rpc.dry_run import DryRunReport
from ....protocols.rpc.status import DeviceSetting, Status
from ...messages import ManualCommand
from ..server import Call, Result
from .scanning import status
from .table import Services, handler

MOST_LIVE_FRAMES = 1_000_000
# There is one file for the last view's pixels.
_snapping = threading.Lock()


@handler
def set_device(services: Services, command: SetDevice, call: Call) -> Status:
    services.dispatcher.run_manual(
        ManualCommand(setting=DeviceSetting(**dict(command))), call.asked, call.request
    )
    return status(services, GetStatus(), call)


@handler
def dry_run(services: Services, command: DryRun, call: Call) -> DryRunReport:
    plan = services.catalogue.plan(command, services.rig, call.caller)
    rehearsal = services.dispatcher.run_manual(ManualCommand(dry_run=plan), call.asked).rehearsal
    assert rehearsal
    return rehearsal


@handler
def snap(services: Services, command: Snap, call: Call) -> Result:
    with _snapping:
        header = services.dispatcher.run_manual(
            ManualCommand(view=_viewed(services, command)), call.asked, call.request
        ).snapped
        if header is None:
            raise BandloomError("The snap was aborted.")
        return header, [np.load(services.home.last_view, allow_pickle=False)]


@handler
def live(services: Services, command: Live, call: Call) -> Status:
    services.dispatcher.run_manual(
        ManualCommand(view=_viewed(services, command), frames=MOST_LIVE_FRAMES, seconds=command.seconds),
        call.asked,
        call.request,
    )
    return status(services, GetStatus(), call)


@handler
def stop_live(services: Services, command: StopLive, call: Call) -> Status:
    services.dispatcher.end_view()
    return status(services, GetStatus(), call)


def _viewed(services: Services, choice: ViewChoice) -> Acquisition:
    plan = choice.plan or services.rig.plan
    acquisitions = plan.acquisitions if plan else (Acquisition(),)
    named = [each for each in acquisitions if choice.acquisition in (None, each.name)]
    if not named:
        raise InputError(f"The plan has no acquisition '{choice.acquisition}'.")
    nm = choice.wavelength_nm
    covering = [each for each in named if nm and each.bands and min(each.bands) <= nm <= max(each.bands)]
    acquisition = (covering or named)[0]
    bands = (nm,) if nm else acquisition.bands and acquisition.bands[:1]
    return acquisition.replace(bands=bands, exposure_ms=choice.exposure_ms or acquisition.exposure_ms)
