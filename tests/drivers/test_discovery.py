import json
import subprocess
import sys
import time

import pytest

from bandloom.drivers.serial.discovery import survey
from bandloom.protocols.errors import InputError
from bandloom.simulators.firmware.catalogue import DEVICES, make_device
from bandloom.simulators.firmware.lambda10 import Lambda10
from bandloom.simulators.ports import SocketPort, TerminalPort

BANDLOOM = [sys.executable, "-m", "bandloom.cli"]


class Mute(Lambda10):
    """As a 10-2, it obeys moves but does not name itself."""

    def _run(self, code, *arguments):
        return iter(()) if code == 0xFD else super()._run(code, *arguments)


def test_names_each_device_and_disturbs_none(cleanup, tmp_path):
    devices = {name: make_device(name, {})[0] for name in DEVICES}
    devices |= {"local": Lambda10(local=True), "mute": Mute()}
    port_class = SocketPort if sys.platform == "win32" else TerminalPort
    ports = [cleanup.enter_context(port_class(each, time_scale=0)).url for each in devices.values()]
    started = time.perf_counter()
    found = survey([*ports, str(tmp_path / "absent")])
    drivers = ["varispec", "kurios", "zaber", "optosigma", "oriel", "lambda-10-3", None, None, None]
    assert [each.driver for each in found] == drivers
    assert "serial 52366" in found[0].description and "cannot open" in found[-1].description
    histories = [devices[name].tunings for name in ("varispec", "kurios")]
    histories += [devices[name].axis.motions for name in ("zaber", "optosigma")] + [devices["oriel"].output]
    for name in ("lambda", "local", "mute"):
        histories += [devices[name].open_shutters, *devices[name].wheel_positions.values()]
    for history in histories:
        assert len(history.during(started, time.perf_counter())) == 1
    assert devices["oriel"].ignitions == devices["varispec"].error == 0


def test_ports_finds_the_device_that_sim_serves():
    command = [*BANDLOOM, "sim", "varispec", "--option", "range_nm=[650,1100]", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as simulator:
        try:
            port = json.loads(simulator.stdout.readline())["port"]
            listed = subprocess.run([*BANDLOOM, "ports", "--only", port, "--json"], capture_output=True)
        finally:
            simulator.kill()
    [found] = json.loads(listed.stdout)["ports"]
    assert (found["port"], found["driver"]) == (port, "varispec") and "650-1100 nm" in found["description"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("laser", {}, "known: varispec"),
        ("zaber", {"wheels": "2"}, "no option"),
        ("optosigma", {"axes": "x"}, "axes=x"),
    ],
)
def test_an_unknown_simulator_is_bad_input(name, options, message):
    with pytest.raises(InputError, match=message):
        make_device(name, options)
