"""The acquisition process's parts on a simulated bench, without the cost of a daemon around them."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from bandloom.daemon.acquisition.engine import manual
from bandloom.daemon.acquisition.engine.run import Run
from bandloom.daemon.acquisition.engine.sequencer import Sequencer
from bandloom.daemon.acquisition.instrument import Instrument
from bandloom.daemon.acquisition.preflight.estimate import dry_run
from bandloom.daemon.messages import AcquisitionTask
from bandloom.daemon.supervisor.catalogue import ScanCatalogue, new_id
from bandloom.hil.simulated import take_references, warm_lamps
from bandloom.protocols.home import Home
from bandloom.protocols.plan import Plan
from bandloom.protocols.rpc.status import DeviceSetting
from bandloom.simulators.bench import Bench, BenchConfig
from bandloom.store.scan import StoredScan
from tests.rigs import truth_of


def plan_of(*acquisitions):
    return Plan.parse({"acquisitions": acquisitions}, "test")


class Acquiring:
    def __init__(self, bench, home):
        self.bench, self.home = bench, Home.find(home)
        self.instrument = None
        self.taken = ExitStack()

    def restart(self, time_scale=0, **changes):
        """As a restarted daemon would, with some of the rig's fields changed."""
        if self.instrument:
            self.instrument.disconnect()
        self.bench.set_time_scale(time_scale)
        self.instrument = Instrument(self.bench.rig().replace(white_frames=1, **changes), self.home)
        self.instrument.connect()

    def references(self, plan):
        take_references(plan, self.instrument, self.taken)
        return plan

    def set(self, device, setting, value=True):
        self.instrument.shutters.allow()
        manual.apply(self.instrument, DeviceSetting(device=device, setting=setting, value=value))
        return self.instrument.states()[device].readings

    def dry_run(self, plan):
        return dry_run(plan, Sequencer(self.instrument))

    def run(self, plan, kind="scan", on_frame=lambda frame: None, **task):
        job_id = new_id()
        path = task.pop("path", None) or ScanCatalogue(self.home).place(job_id, kind)
        self.sequencer = Sequencer(self.instrument)
        try:
            Run(
                AcquisitionTask(id=job_id, kind=kind, plan=plan, path=str(path), **task), self.sequencer
            ).execute(on_frame)
        finally:
            self.instrument.rest()
        return StoredScan(Path(path))

    def scan(self, plan, **task):
        scan = self.run(plan, **task)
        assert scan.complete, scan.journal.ending
        self.check_truth(scan)
        return scan

    def check_truth(self, scan):
        """Each stored frame is what its header says, by the bench's own log."""
        frames = [scan.frame(header.number) for header in scan.journal.headers]
        planned = {each.name: each for each in scan.description.plan.acquisitions}
        wheels = self.instrument.rig.wheels
        truths = truth_of(self.bench, frames)
        assert len({truth.time for truth in truths}) == len(frames)
        for frame, truth in zip(frames, truths, strict=True):
            header, acquisition = frame.header, planned[frame.header.acquisition]
            assert truth.settled and not truth.smeared and truth.delivered
            assert list(truth.lamps) == [header.lamp] and truth.shone[header.lamp]
            assert truth.exposure_ms == header.exposure_ms and truth.em_gain == header.gain
            for name, wheel in wheels.items():
                if not (wheel.bands and acquisition.bands):
                    assert truth.wheels[name] == acquisition.wheels.get(name, wheel.positions[0])
            if acquisition.bands:
                assert header.wavelength_nm == acquisition.bands[header.index]
                assert truth.wavelength_nm == pytest.approx(header.wavelength_nm, abs=0.01)
            if acquisition.lines:
                assert header.position_um == pytest.approx(
                    acquisition.lines.position_um(header.index), abs=0.6
                )
                assert truth.position_um == pytest.approx(header.position_um, abs=0.6)
        assert not self.bench.open_shutters()


@contextmanager
def acquiring(home, **config):
    with Bench(BenchConfig(**{"shape": (72, 96), "time_scale": 0, **config})) as bench:
        rig = Acquiring(bench, home)
        warm_lamps(bench.rig(), bench.rig(), rig.home)
        rig.restart()
        try:
            for stage in rig.instrument.stages:
                rig.set(stage, "home")
            yield rig
        finally:
            rig.instrument.disconnect()
