"""Events that no plan gives yet, run by the sequencer and judged by the bench's own log."""

import threading
import time
from dataclasses import replace

import pytest

from bandloom.daemon.acquisition.actuators.actuator import Actuator
from bandloom.daemon.acquisition.actuators.registry import ACTUATORS
from bandloom.daemon.acquisition.engine.resolution import ResolvedAcquisition
from bandloom.daemon.acquisition.engine.sequencer import Sequencer
from bandloom.daemon.acquisition.exposure.auto_exposure import Exposure
from bandloom.daemon.acquisition.safety.shutters import LightCutError
from bandloom.protocols.data.events import Channel, Event
from bandloom.protocols.errors import DeviceError
from bandloom.protocols.frames import CubeIndex
from bandloom.protocols.plan import Acquisition
from tests.daemon.acquiring import acquiring
from tests.rigs import truth_of, until


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with acquiring(tmp_path_factory.mktemp("home")) as rig:
        lamps = rig.instrument.rig.lamps
        rig.restart(lamps={**lamps, "xenon": lamps["xenon"].replace(options={"range_w": [200, 300]})})
        rig.instrument.load_target("white")
        yield rig


def run(sequencer, events):
    resolved = ResolvedAcquisition(Acquisition(bands=(600,), exposure_ms=2), sequencer.instrument)
    return sequencer.run(resolved, events, Exposure(resolved.meter(0), (2, 2)))


def event(index, centre_nm, **states):
    return Event(index, Channel(centre_nm, 10, "xenon", states))


class Dimmer(Actuator):
    """A new kind of actuator, whole."""

    def start(self, target):
        self.instrument.supplies[self.name].set_level(target)
        self.target, self.settled_at = target, time.perf_counter() + 0.05

    def verify(self, target, following):
        if self.instrument.supplies[self.name].readings()["level"] != pytest.approx(target, abs=0.02):
            raise DeviceError("its level changed")


def test_a_new_actuator_is_one_class_and_one_line(rig, monkeypatch):
    monkeypatch.setitem(ACTUATORS, "lamps", Dimmer)
    events = [event(index, 600, lctf=600, xenon=level) for index, level in enumerate((0.2, 0.6, 1.0))]
    frames = list(run(Sequencer(rig.instrument), events))
    assert frames[0].pixels.mean() < frames[1].pixels.mean() < frames[2].pixels.mean()
    assert frames[2].header.time - frames[0].header.time >= 0.1

    monkeypatch.setattr(rig.instrument.supplies["xenon"], "set_level", lambda level: None)
    with pytest.raises(DeviceError) as failure:
        list(run(Sequencer(rig.instrument), events))
    assert failure.value.device == "xenon" and not rig.bench.open_shutters()


def test_a_wheel_selects_bands_beside_a_filter_or_without_one(rig):
    events = [
        event(0, 500, lctf=500, emission="490lp"),
        event(1, 520, lctf=520, emission="open"),
        event(2, 540, emission="490lp"),
    ]
    frames = list(run(Sequencer(rig.instrument), events))
    truths = truth_of(rig.bench, frames)
    assert [frame.header.wavelength_nm for frame in frames] == [500, 520, 540]
    assert [truth.wheels["emission"] for truth in truths] == ["490lp", "open", "490lp"]
    assert [truth.wavelength_nm for truth in truths] == pytest.approx([500, 520, 520], abs=0.01)
    assert all(truth.settled and not truth.smeared and truth.shone["xenon"] for truth in truths)


def test_an_event_waits_for_its_start_in_the_dark_and_can_be_aborted(rig):
    first, sequencer = event(0, 600, lctf=600), Sequencer(rig.instrument)
    frames = run(
        sequencer, [replace(first, at=CubeIndex(t), earliest_s=s) for t, s in enumerate((0, 0.5, 3600))]
    )
    next(frames)
    assert next(frames).header.t == 1 and time.perf_counter() - sequencer.started >= 0.5
    assert rig.bench.open_shutters()
    aborter = threading.Thread(
        target=lambda: (until(lambda: not rig.bench.open_shutters()), sequencer.stop())
    )
    aborter.start()
    with pytest.raises(LightCutError):
        next(frames)
    aborter.join()
