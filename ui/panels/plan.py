"""The choice of a plan, which References and Scan share."""

from nicegui import events, ui

from ...protocols.plan import Plan
from ...protocols.rpc.status import DryRunReport
from ..controls import act, field, icon_button, select
from ..state.app_state import AppState
from ..state.planning import Planning
from ..widgets import box, note, on_change

MOST_PLAN_BYTES = 1_000_000


def chooser(app: AppState) -> None:
    planning = app.planning
    planning.check_again()

    async def add(event: events.UploadEventArguments) -> None:
        await act(planning.add_plan, event.file.name, await event.file.read())
        upload.reset()

    def list_plans() -> None:
        names = list(dict.fromkeys((*planning.plan_names(), planning.plan_name)))
        plans.set_options(names, value=planning.plan_name)

    with box("line"):
        plans = select("Plan", [], "grow")
        plans.on_value_change(lambda event: setattr(planning, "plan_name", event.value))
        on_change(lambda: (planning.plan_name, planning.model), list_plans)
        upload = ui.upload(
            auto_upload=True,
            max_file_size=MOST_PLAN_BYTES,
            on_upload=add,
            on_rejected=lambda: ui.notify("A plan is a TOML or JSON file of at most 1 MB.", type="negative"),
        ).classes("hidden")
        picker = icon_button("upload_file", "Add a plan file", lambda: None)
        picker.on("click", js_handler=f"() => getHtmlElement({upload.id}).querySelector('input').click()")
    if app.bench.rig.filters or any(map(app.bench.rig.bands_of, app.bench.rig.cameras)):
        bands = field("Only these bands (nm)", "debounce=400", placeholder="such as 450:900:10")
        bands.bind_value(planning, "bands")


def state(planning: Planning) -> object:
    task = planning.dry_run()
    return task and (task.result, task.error)


def dry_run(app: AppState) -> tuple[Plan, DryRunReport] | None:
    """Gives the chosen plan and its dry run's report, or shows why there is none."""
    task = app.planning.dry_run()
    if task and task.error:
        note(task.error, "bad")
    elif task is None:
        note("The plan is checked once the rig is idle.")
    elif task.result is None:
        note("Checking the plan.")
    return task and task.result
