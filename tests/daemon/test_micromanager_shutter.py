"""The light closes behind a Micro-Manager shutter whose state lives in the simulated bench."""

import time

import pytest

from bandloom.protocols.rig import Rig, SerialSpec
from tests.endings import BANDS, lit_scan
from tests.rigs import SMALL, until
from tests.support.served import served


@pytest.fixture(scope="module")
def daemon():
    with served(BANDS, rig="dual-lctf", shape=SMALL, time_scale=1) as daemon:
        rig_file, config = daemon.home.root / "rig.json", daemon.home.root / "scope.cfg"
        rig = Rig.model_validate_json(rig_file.read_text())
        config.write_text(
            "#py pyDevice,Shutter,bandloom.simulators.firmware.serial_shutter,SerialShutter\n"
            f"#py Property,Shutter,Port,{rig.controllers['shutters'].port}\n"
            "Property,Core,Initialize,1\n#py Property,Core,Shutter,Shutter\n"
        )
        shutter = SerialSpec(driver="micromanager", options={"config": config.name})
        rig_file.write_text(rig.replace(controllers={"shutters": shutter}).model_dump_json())
        daemon.start()
        yield daemon


@pytest.mark.parametrize("how", ["kill", "suspend", "hang"])
def test_the_light_is_closed_when_acquisition_dies_or_hangs(daemon, how):
    job, acquisition = lit_scan(daemon), daemon.processes()["acquisition"]
    since = time.perf_counter()
    daemon.bench.inject("hung_camera") if how == "hang" else getattr(acquisition, how)()
    assert daemon.client.wait(job).state == "failed"
    until(lambda: daemon.client.status().light == "closed")
    assert not daemon.bench.open_shutters() and daemon.bench.light_log()[-1].time > since
