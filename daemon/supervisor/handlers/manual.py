"""Commands for what the operator does between scans."""

from ....protocols.commands import DryRun, GetStatus, Live, SetDevice, Snap, StopLive, ViewChoice
from ....protocols.errors import BandloomError, InputError
from ....protocols.frames import FrameHeader
from ....protocols.plan import Acquisition
from ....protocols.rpc import wire
from ....protocols.rpc.status import DryRunReport, Status
from ...messages import DryRunRequest, ViewRequest
from ..server import Call, Result
from .scanning import status
from .table import Services, handler


@handler
def set_device(services: Services, command: SetDevice, call: Call) -> Status:
    services.dispatcher.run_manual(command, call.asked, call.request)
    return status(services, GetStatus(), call)


@handler
def dry_run(services: Services, command: DryRun, call: Call) -> DryRunReport:
    plan = services.catalogue.plan(command, services.rig, call.caller)
    report = services.dispatcher.run_manual(DryRunRequest(plan=plan), call.asked).dry_run
    assert report
    return report


@handler
def snap(services: Services, command: Snap, call: Call) -> Result:
    view = ViewRequest(acquisition=_viewed(services, command))
    if not (parts := services.dispatcher.run_manual(view, call.asked, call.request).snap):
        raise BandloomError("The snap was aborted.")
    header, arrays = wire.decode(parts)
    return FrameHeader.model_validate(header), arrays


@handler
def live(services: Services, command: Live, call: Call) -> Status:
    view = ViewRequest(acquisition=_viewed(services, command), live_s=command.seconds)
    services.dispatcher.run_manual(view, call.asked, call.request)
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
