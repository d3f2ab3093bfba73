"""Commands that take a reference or a scan, hold a scan, carry on with it, or retake its frames."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...protocols.errors import InputError
from .. import options
from ..models.regions import Regions, check_model_kind, read_scan_regions, verdict_rows, verdicts_among
from ..options import CubeOptions, takes_cube
from ..output import AcquisitionName, Json, emit, note
from .control import connect, exit_unless_succeeded, show_status, watch

if TYPE_CHECKING:
    from ...protocols.models.regions import Verdict
    from ...protocols.rpc.status import DryRunReport, Job, Span


Scan = Annotated[str | None, typer.Argument(help="A scan's id or folder; the latest if left out.")]
SameSubject = Annotated[
    bool,
    typer.Option(
        "--same-subject", help="Vouch for the subject where the frames cannot tell. It is recorded."
    ),
]


@takes_cube
@options.takes_bench
def scan(
    plan: options.PlanFile = None,
    bands: options.Bands = None,
    model: Annotated[
        Path | None, typer.Option(help="Classify as the bands arrive; with no plan, take its bands.")
    ] = None,
    adaptive: Annotated[
        bool, typer.Option("--adaptive", help="Stop once the model's map has settled.")
    ] = False,
    map_file: Annotated[Path | None, typer.Option("--map", help="Write the final map here, as TIFF.")] = None,
    physiology: Annotated[
        bool, typer.Option("--physiology", help="Map oxygen saturation and more as the bands arrive.")
    ] = False,
    regions: Regions = None,
    out: Annotated[
        Path | None, typer.Option(help="The scan's folder; one in the data folder if left out.")
    ] = None,
    subject: Annotated[str, typer.Option(help="The subject's identifier.")] = "",
    raw: Annotated[
        bool, typer.Option("--raw", help="Counts only, with no references and no checks of the light.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Give time, disk and dose, and take nothing.")
    ] = False,
    queue: Annotated[bool, typer.Option("--queue", help="Add it to the queue, and do not wait.")] = False,
    repeats: Annotated[int, typer.Option(min=1, help="Queue this many.")] = 1,
    interval: Annotated[float, typer.Option(min=0, help="Seconds from one repeat's start to the next.")] = 0,
    truth: Annotated[
        Path | None,
        typer.Option(help="Write true labels (.tif) or regions (.geojson).", rich_help_panel=options.BENCH),
    ] = None,
    stage: options.Stages = None,
    as_json: Json = False,
    *,
    bench: dict[str, Any],
    cube_options: CubeOptions,
) -> None:
    """Scan through the running daemon, or a private one with --sim, and wait for the results."""
    from ...client.client import ScanArguments
    from ...store.files import check_free

    choice = options.plan_choice(plan, bands).replace(model=model and str(model), adaptive=adaptive)
    # Without --sim, it is for the running daemon's bench.
    phantom = None if "sim" in bench else bench.pop("phantom", None)
    # With --scene, it is the scene's.
    pixel_um = None if "scene" in bench else cube_options.pop("pixel_size", None)
    config = options.bench_config(**bench, cube_options=cube_options)
    if stage and not config:
        raise InputError("--stage goes with --sim: a real rig names its stages in its file.")
    if physiology and raw:
        raise InputError("--physiology needs reflectance, which --raw does not give.")
    if map_file and not model:
        raise InputError("--map needs --model.")
    if raw and dry_run:
        raise InputError("--dry-run tells what a calibrated scan needs: drop --raw.")
    queue = queue or repeats > 1
    if queue and (config or map_file):
        raise InputError(
            "The queue needs a running daemon, and keeps maps with the scans: drop --sim and --map."
        )
    if (truth or phantom is not None or "phantom" in bench) and ("scene" in bench or queue):
        raise InputError("--phantom and --truth go with neither --scene nor the queue.")
    if out:
        check_free(out)
    if truth:
        from ...hil.simulated import check_truth_path

        check_truth_path(truth)
    if map_file:
        from ...store.formats.maps import check_map_path

        check_map_path(map_file)
    if model and model.is_file() and (map_file or regions):
        check_model_kind(model, map_file, regions)
    outlines = read_scan_regions(regions) if regions else ()
    with ExitStack() as stack:
        if config is None:
            client = stack.enter_context(connect())
        else:
            from ...hil.simulated import private_rig

            simulated, out = stack.enter_context(private_rig(config, choice, out, stage or ()))
            client = simulated.client
        request = ScanArguments(
            bands=choice.bands,
            raw=raw,
            model=model,
            adaptive=adaptive,
            subject=subject,
            regions=outlines,
            out=out,
            pixel_size_um=pixel_um,
        )
        if physiology:
            request["stages"] = ["physiology"]
        if dry_run:
            report = client.dry_run(choice.plan, bands=choice.bands, model=model, adaptive=adaptive)
            return _report_dry_run(report, as_json)
        if queue:
            added = client.enqueue(choice.plan, repeats=repeats, interval_s=interval, **request)
            return emit(as_json, added.model_dump(mode="json"), {job.id: "queued" for job in added.jobs})
        if phantom is not None:
            from ...hil.simulated import present_phantom

            present_phantom(client, phantom)
        if truth:
            from ...hil.simulated import save_truth

            save_truth(client, truth)
        job = client.start_scan(choice.plan, **request)
        job = watch(client, job, "Scanning")
        if job.has_map:
            from ...store.formats.maps import write_map

            class_map = client.map(job)
            for each in class_map.header.notes:
                note(each)
            if map_file:
                write_map(class_map, map_file)
        findings = client.findings(job) if job.path else ()
        verdicts = verdicts_among(findings) if outlines else ()
    for each in findings:
        if each.name == "physiology":
            note(f"Physiology of '{each.acquisition}': {each.value}")
    report_scan(job, as_json, map_file if job.has_map else None, verdicts, findings)


def report_scan(
    job: "Job",
    as_json: bool,
    map_file: Path | None = None,
    verdicts: "Sequence[Verdict]" = (),
    findings: "Sequence[object]" = (),
) -> None:
    from ...protocols.data.lesions import Lesions

    lesions = next(iter(Lesions.among(findings).values()), None)
    quality = job.quality
    summary = {
        "Scan": job.path,
        "State": job.state + (f" ({job.reason})" if job.reason else ""),
        "Frames": f"{job.frames_stored} stored, {job.frames_exposed} exposed, in {job.seconds:.1f} s",
        "Quality": quality and quality.describe(),
        "Map": map_file,
        **verdict_rows(verdicts),
        **(lesions.rows() if lesions else {}),
    }
    found = {"map": map_file, "verdicts": [each.model_dump() for each in verdicts]}
    found |= lesions.model_dump(mode="json") if lesions else {}
    emit(as_json, {"scan": job.path, **job.model_dump(mode="json", exclude={"path"}), **found}, summary)
    exit_unless_succeeded(job)


def _report_dry_run(report: "DryRunReport", as_json: bool) -> None:
    def span(both: "Span", unit: str) -> str:
        return " to ".join(dict.fromkeys(f"{each:.3g}" for each in both)) + f" {unit}"

    dose = report.dose_j_cm2
    summary = {
        "Frames": report.frames,
        "Time": span(report.seconds, "s"),
        "Disk": f"{report.disk_bytes / 1e6:.0f} MB",
        "Dose": span(dose, "J/cm2") if dose else "unknown: no irradiance in the rig",
        "Problems": " ".join(report.problems) or "none",
    }
    emit(as_json, report.model_dump(mode="json"), summary)


class Kind(StrEnum):
    white = "white"
    dark = "dark"
    blank = "blank"
    flat = "flat"
    wavelength = "wavelength"


def reference(
    kind: Annotated[Kind, typer.Argument(help="Which reference.")],
    plan: options.PlanFile = None,
    bands: options.Bands = None,
    model: Annotated[Path | None, typer.Option(help="With no plan, for this model's own.")] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask whether the target is in place.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Take and check the reference that a plan needs."""
    from ...protocols.scan import PREPARATIONS

    choice = options.plan_choice(plan, bands)
    with connect() as client:
        manual = "holder" not in client.status().devices
        if manual and kind == Kind.dark and (lamps := client.rig().unshuttered):
            note(f"Lamp '{lamps[0]}' has no shutter. {PREPARATIONS['dark'][0]}")
        if manual and sys.stdin.isatty() and not yes:
            typer.confirm(PREPARATIONS[kind.value][1], abort=True, err=True)
        job = client.start_reference(kind.value, choice.plan, bands=choice.bands, model=model)
        job = watch(client, job, f"Taking the {kind} reference")
    taken = job.path if job.state == "complete" else None
    result = {"reference": taken, "state": job.state, "error": job.error}
    emit(as_json, result, {"Reference": taken or job.state})
    exit_unless_succeeded(job)


def pause(as_json: Json = False) -> None:
    """Close the light and hold the running scan, or hold the queue."""
    with connect() as client:
        show_status(client.pause(), as_json)


def resume(scan: Scan = None, same_subject: SameSubject = False, as_json: Json = False) -> None:
    """Carry on with a paused scan or a held queue, or finish a scan that was cut off."""
    with connect() as client:
        job = client.resume(_whole(scan), same_subject=same_subject)
        report_scan(watch(client, job, "Scanning"), as_json)


def retake(
    scan: Scan = None,
    index: Annotated[
        list[int] | None,
        typer.Option(min=0, help="A band or line, from 0. Left out, those that are advised."),
    ] = None,
    acquisition: AcquisitionName = None,
    same_subject: SameSubject = False,
    as_json: Json = False,
) -> None:
    """Take bad frames of a scan again, while the subject is still there."""
    from ...protocols.scan import FramePlace

    with connect() as client:
        chosen, places = _whole(scan), []
        if index:
            chosen = chosen or next((job.id for job in client.scans(count=1)), "the latest")
            name = client.describe(chosen).description.image(acquisition).name
            places = [FramePlace(acquisition=name, index=each) for each in index]
        job = client.retake(chosen, places, same_subject=same_subject)
        report_scan(watch(client, job, "Retaking"), as_json)


def _whole(scan: str | None) -> str | None:
    return str(Path(scan).absolute()) if scan and Path(scan).exists() else scan
