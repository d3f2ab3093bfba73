"""What is to be scanned next, and what the daemon says that it would take."""

import tempfile
from collections.abc import Hashable
from pathlib import Path

from ...protocols.commands import PlanChoice
from ...protocols.errors import BandloomError, InputError
from ...protocols.models.model import PixelHeader
from ...protocols.plan import Plan
from ...protocols.rpc.status import DryRunReport
from ...protocols.scan import ReferenceKind
from ...store.files import new_path
from ...store.model import load_model
from ...store.settings import read_plan
from .bench import Bench
from .work import BackgroundTask

DEFAULT_PLAN, NO_MODEL = "Rig's default", "No model"
MODELS_PLAN, ADAPTIVE_PLAN = "Model's own bands", "Model's own, until its map settles"
PLAN_ENDINGS = (".toml", ".json")


class Planning:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._folder = bench.home.data / "plans"
        self.plan_name, self.bands = DEFAULT_PLAN, ""
        self.subject, self.model = "", NO_MODEL
        self.repeats: float | None = 1
        self.interval_s: float | None = 0
        self._last_dry_run: tuple[Hashable, BackgroundTask[tuple[Plan, DryRunReport]]] | None = None

    def plan_names(self) -> list[str]:
        files = (path.name for path in self._folder.glob("[!.]*") if path.suffix.lower() in PLAN_ENDINGS)
        of_model = () if self.model == NO_MODEL else (MODELS_PLAN, ADAPTIVE_PLAN)
        return [DEFAULT_PLAN, *of_model, *sorted(files)]

    def plan(self) -> Plan:
        if self.plan_name in (MODELS_PLAN, ADAPTIVE_PLAN):
            return self._models_plan()
        plan = None if self.plan_name == DEFAULT_PLAN else read_plan(self._folder / self.plan_name)
        choice = PlanChoice.parse({"plan": plan, "bands": self.bands.strip() or None}, "Plan")
        return choice.plan_on(self._bench.rig)

    def add_plan(self, name: str, content: bytes) -> None:
        """Keeps an uploaded plan, if it is one, and chooses it."""
        path = self._folder / Path(name).name.lstrip(".")
        if path.suffix.lower() not in PLAN_ENDINGS:
            raise InputError(f"{path.name} is not a plan: those end in .toml or .json.")
        with tempfile.TemporaryDirectory() as folder:
            (trial := Path(folder, path.name)).write_bytes(content)
            try:
                read_plan(trial)
            except BandloomError as error:
                raise InputError(str(error).replace(str(trial), path.name)) from None
        if not (path.is_file() and path.read_bytes() == content):
            self._folder.mkdir(exist_ok=True)
            with new_path(path) as draft:
                draft.write_bytes(content)
        self.plan_name, self.bands = path.name, ""

    def dry_run(self) -> BackgroundTask[tuple[Plan, DryRunReport]] | None:
        """Gives the dry run of the present choice.

        A dry run needs the devices, so a new one waits until they are idle.
        """
        status, last = self._bench.status, self._last_dry_run
        choice = self.plan_name, self.bands, self.plan_name in (MODELS_PLAN, ADAPTIVE_PLAN) and self.model
        device_states = tuple(
            tuple(bool(state.readings.get(name)) for name in ("on", "warm_up_left_s", "homed", "error"))
            for state in status.devices.values()
        )
        key = choice, (status.job and (status.job.id, status.job.frames_stored), status.fault, device_states)
        idle = status.state in ("idle", "fault") and not (status.queued and not self._bench.queue.held)
        if idle and (last is None or (last[0] != key and not last[1].running)):
            last = self._last_dry_run = key, BackgroundTask("Checking", lambda _: self._run_dry())
        return last[1] if last and last[0][0] == choice else None  # type: ignore[index]

    def check_again(self) -> None:
        if self._bench.free:
            self._last_dry_run = None

    def take_reference(self, kind: ReferenceKind) -> None:
        self._bench.command(self._bench.client.start_reference, kind, self.plan())

    def start(self) -> None:
        self._bench.command(self._bench.client.start_scan, self.plan(), **self._request())

    def enqueue(self) -> None:
        timing = {"repeats": self.repeats or 1, "interval_s": self.interval_s or 0}
        self._bench.command(self._bench.client.enqueue, self.plan(), **timing, **self._request())

    def _models_plan(self) -> Plan:
        header = None if self.model == NO_MODEL else load_model(self._bench.home.models / self.model).header
        if not isinstance(header, PixelHeader):
            raise InputError("This plan comes from a model that makes maps: choose one, or another plan.")
        choice = {"adaptive": self.plan_name == ADAPTIVE_PLAN, "bands": self.bands.strip() or None}
        return PlanChoice.parse(choice, "Plan").plan_on(self._bench.rig, header)

    def _request(self) -> dict[str, object]:
        if not self.subject.strip():
            raise InputError("Name the subject first: validation keeps each subject's scans together.")
        model = None if self.model == NO_MODEL else self._bench.home.models / self.model
        return {"subject": self.subject.strip(), "model": model}

    def _run_dry(self) -> tuple[Plan, DryRunReport]:
        plan = self.plan()
        return plan, self._bench.command(self._bench.client.dry_run, plan)
