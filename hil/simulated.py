"""Runs a daemon on a simulated bench, warm and with its references taken, and tells its subjects' truth."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Self, get_args

from ..client import Client
from ..client.endpoint import LocalEndpoint
from ..daemon.acquisition.engine.resolution import ResolvedAcquisition
from ..daemon.acquisition.engine.run import Run
from ..daemon.acquisition.engine.sequencer import Sequencer
from ..daemon.acquisition.instrument import Instrument
from ..daemon.acquisition.preflight.ages import steady_time
from ..daemon.acquisition.safety.lamps import LampBook
from ..daemon.messages import AcquisitionTask
from ..daemon.supervisor.catalogue import ScanCatalogue
from ..daemon.supervisor.service import Daemon, Serving
from ..drivers.registry import connect
from ..pipeline.registry import stage_class
from ..protocols.commands import PlanChoice
from ..protocols.errors import BandloomError, InputError
from ..protocols.home import Home
from ..protocols.plan import Plan
from ..protocols.rig import DeviceSpec, Rig
from ..protocols.scan import ReferenceKind
from ..simulators.bench import Bench, BenchConfig
from ..simulators.link import Link
from ..simulators.sample_changer import DRIVER
from ..store.files import check_free
from ..store.formats.maps import write_label_image
from ..store.labels import Labels
from ..store.labels.outlines import write_outlines
from ..store.model import load_model

# With no plan in view, whites are taken at every multiple of these, so that most plans find theirs.
REFERENCE_STEPS_NM = (2, 5)


class SimulatedRig:
    """Runs a simulated bench with a daemon and a client.

    Inside a `with` block: `bench`, its `rig`, a `daemon` that runs it and a `client` of that daemon.

    `references` are the plans to take references for; left out, the default plan, widened to its filter.
    `adjust` may change the rig, for instance to put a real device in the place of a simulated one.
    `stages` are your own, named as in a rig file; they get the registered frames before `classify` does.
    """

    def __init__(
        self,
        config: BenchConfig | None = None,
        home: str | Path | None = None,
        references: Sequence[PlanChoice] | None = None,
        adjust: Callable[[Rig], Rig] = lambda rig: rig,
        serving: Serving | None = None,
        stages: Sequence[str] = (),
    ) -> None:
        for name in stages:
            stage_class(name)
        self.bench, self._stages = Bench(config), stages
        self._home, self._references, self._adjust, self._serving = home, references, adjust, serving
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.bench)
            rig = self.bench.rig()
            if self._stages:
                *before, classify = rig.stage_hosts["stages"].stages
                rig = rig.replace(hosts={"stages": {"stages": (*before, *self._stages, classify)}})
            self.rig = self._adjust(rig)
            taken = stack.enter_context(ExitStack())
            self.daemon = stack.enter_context(Daemon(self.rig, self._home, self._serving))
            self._prepare(taken)
            self.daemon.connect()
            self.client = stack.enter_context(Client(self.daemon.home.root))
            self._home_stages()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _home_stages(self) -> None:
        """Homes the simulated stages.

        It goes through the daemon, since some controllers cannot tell a new owner that they were homed.
        """
        own, states = self.bench.rig().stages, self.client.status().devices
        for name, stage in self.rig.stages.items():
            if _is_simulated(stage, own.get(name)) and not states[name].readings.get("homed"):
                self.bench.set_time_scale(0)
                self.client.set_device(name, "home")
                self.bench.set_time_scale(self.bench.config.time_scale)

    def _prepare(self, taken: ExitStack) -> None:
        """Warms the lamps and takes the references.

        It uses the daemon's own code, but before the daemon has the ports and with the bench's delays off.
        """
        self.bench.set_time_scale(0)
        own = self.bench.rig()
        rig = self._adjust(own)
        warm_lamps(rig, own, self.daemon.home)
        if self._references is None or self._references:
            instrument = Instrument(rig.replace(white_frames=1), self.daemon.home)
            try:
                instrument.connect()
                plans = [_plan(choice, rig) for choice in self._references or ()] or [_wide_plan(instrument)]
                for plan in plans:
                    take_references(plan, instrument, taken)
            finally:
                instrument.disconnect()
        self.bench.set_time_scale(self.bench.config.time_scale)


def warm_lamps(rig: Rig, own: Rig, home: Home) -> None:
    """Lights the bench's own lamps and notes them warm. A real one in a mixed rig is never lit unasked."""
    book = LampBook(home.root)
    for name, lamp in rig.lamps.items():
        if lamp.is_strobed:
            continue
        box = lamp.controller
        if _is_simulated(lamp, own.lamps.get(name)) and (
            box is None or _is_simulated(rig.controllers[box], own.controllers.get(box))
        ):
            if lamp.port:
                with closing(connect(name, lamp)) as supply:
                    if not supply.is_on():
                        supply.switch(True)
            # A bench that is started again carries on the same burn, so that its scans can be resumed.
            lit_at = book[name].lit_at or steady_time() - 60 * lamp.times.warm_up_min
            book.note(name, lit_at=lit_at, hours=book[name].hours)


def _is_simulated(spec: DeviceSpec, own: DeviceSpec | None) -> bool:
    connection = {"driver", "port", "options"}
    return own is not None and spec.model_dump(include=connection) == own.model_dump(include=connection)


def take_references(plan: Plan, instrument: Instrument, taken: ExitStack) -> None:
    resolved = [ResolvedAcquisition(acquisition, instrument) for acquisition in plan.acquisitions]
    for kind in get_args(ReferenceKind):
        if not any(kind in each.references for each in resolved):
            continue
        library = ScanCatalogue(instrument.home)
        job_id = library.new_id()
        path = library.place(job_id, kind)
        # They are of no use without this bench, and each scan keeps its own.
        taken.callback(shutil.rmtree, path, ignore_errors=True)
        task = AcquisitionTask(id=job_id, kind=kind, plan=plan, path=str(path))
        ending = Run(task, Sequencer(instrument)).execute()
        if ending.state != "complete":
            raise BandloomError(ending.reason)


def _plan(choice: PlanChoice, rig: Rig) -> Plan:
    return choice.plan_on(rig, load_model(choice.model).header if choice.model else None)


def _wide_plan(instrument: Instrument) -> Plan:
    """Gives the default plan, widened to the filter's whole range on a rig with one filter."""
    plan = PlanChoice().plan_on(instrument.rig)
    if len(instrument.filters) != 1:
        return plan
    low, high = next(iter(instrument.filters.values())).range_nm
    grid = {nm for nm in range(round(low), round(high) + 1) for step in REFERENCE_STEPS_NM if nm % step == 0}
    acquisitions = list(plan.acquisitions)
    for at, each in enumerate(acquisitions):
        if each.bands and each.mode != "fluorescence":
            acquisitions[at] = each.replace(bands=sorted({*grid, *each.bands}))
    return plan.replace(acquisitions=acquisitions)


@contextmanager
def private_rig(
    config: BenchConfig, choice: PlanChoice, out: Path | None, stages: Sequence[str] = ()
) -> Iterator[tuple[SimulatedRig, Path]]:
    """A rig for one scan that disturbs no running daemon, and a place where that scan outlives it."""
    home = Home.find()
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(
            prefix="private-daemon-", dir=home.root, ignore_cleanup_errors=True
        ) as private,
        SimulatedRig(config, private, [choice], stages=stages) as simulated,
    ):
        library = ScanCatalogue(home)
        yield simulated, out or library.place(library.new_id(), "scan")


IMAGES, OUTLINES = (".tif", ".tiff"), (".geojson", ".zip")


def present_phantom(client: Client, subject: int) -> None:
    """Puts another phantom under the lens. Refused on a real rig, and during a scan."""
    _bench_port(client)
    client.set_device("holder", "subject", subject)


def check_truth_path(path: Path) -> None:
    if path.suffix.lower() not in (*IMAGES, *OUTLINES):
        raise InputError(f"True labels are a .tif, and true regions a .geojson or .zip, not {path.name}.")
    check_free(path)


def save_truth(client: Client, path: Path) -> None:
    """Writes the true labels of the phantom under the lens.

    They are every pixel's class, or outlines of its lesion and a normal region.
    """
    check_truth_path(path)
    port, is_image = _bench_port(client), path.suffix.lower() in IMAGES
    if not isinstance(client.connection.endpoint, LocalEndpoint):
        raise InputError("A simulated bench tells the truth only on its own machine: unset BANDLOOM_ADDRESS.")
    with closing(Link("bench", port)) as bench:
        values = bench.call("truth", camera=None)[0] if is_image else bench.call("regions")
        names = dict(enumerate(bench.call("class_names" if is_image else "region_names"), 1))
    if not values.any():
        raise InputError("The bench replays a scene, which has no true labels.")
    if is_image:
        write_label_image(values, {"classes": list(names), "class_names": list(names.values())}, path)
    else:
        write_outlines(Labels(values, names), path)


def _bench_port(client: Client) -> int:
    rig = client.rig()
    port = rig.holder.options.get("port") if rig.holder and rig.holder.driver == DRIVER else None
    if not isinstance(port, int):
        raise InputError(f"Rig '{rig.name}' is not a simulated bench, so it has no phantoms: see `sim=`.")
    return port
