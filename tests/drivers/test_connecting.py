import subprocess
import sys

import pytest

from bandloom.drivers.registry import connect
from bandloom.drivers.serial.link import Link
from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import DeviceSpec, FilterSpec, SerialSpec, StageSpec
from bandloom.simulators.firmware.lambda10 import Lambda10
from bandloom.simulators.firmware.varispec import VariSpec
from bandloom.simulators.ports import SocketPort


@pytest.mark.parametrize(("driver", "spec"), [("varispec", FilterSpec), ("lambda-10-3", SerialSpec)])
def test_an_absent_port_is_named(driver, spec, tmp_path):
    with pytest.raises(DeviceError, match=r"^unit: cannot open .*absent"):
        connect("unit", spec(driver=driver, port=str(tmp_path / "absent")))


def test_a_silent_device_is_named(serve):
    with pytest.raises(DeviceError, match=r"^lctf: no answer on socket://"):
        connect("lctf", FilterSpec(driver="varispec", port=serve(Lambda10(local=True))))


def test_a_port_in_use_and_an_unplugged_one_are_named(connected):
    with SocketPort(VariSpec(), time_scale=0) as port:
        spec = FilterSpec(driver="varispec", port=port.url)
        lctf = connected("lctf", spec)
        with pytest.raises(DeviceError, match=r"^second: .*already open for 'lctf'"):
            connect("second", spec)
        with pytest.raises(DeviceError, match=r"^relay: .*already open for 'lctf'"):
            connect("relay", StageSpec(driver="zaber", port=port.url, um_per_step=1, limits_um=(0, 1)))
    with pytest.raises(DeviceError, match=r"^lctf: lost socket://"):
        lctf.tune(500)


def test_the_next_baud_is_tried_after_silence():
    link = Link("unit", SerialSpec(driver="any", port="loop://"), (115200, 9600))
    tried = []

    def greet():
        tried.append(link._serial.baudrate)
        link.send(b"!" if tried[-1] == 9600 else b"")
        link.expect(b"!", seconds=0.2)

    link.find_baud(greet)
    link.close()
    assert tried == [115200, 9600]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"driver": "varispek"}, "no driver 'varispek' .*varispec"),
        ({"driver": "no_such_package:Driver"}, "cannot load 'no_such_package:Driver'"),
        ({"driver": "math:pi"}, "is not a class"),
        ({"driver": "varispec", "options": {"speed": 1}}, "no option 'speed'"),
    ],
)
def test_a_wrong_description_is_bad_input(fields, message):
    with pytest.raises(InputError, match=f"^unit: .*{message}"):
        connect("unit", FilterSpec(port="loop://", **fields))


@pytest.mark.parametrize("driver", ["turntable", "lab_turntable:Turntable"])
def test_finds_another_package_s_driver(tmp_path, monkeypatch, driver):
    (tmp_path / "lab_turntable.py").write_text("def Turntable(name, spec): return name, spec.options")
    package = tmp_path / "lab_turntable-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: lab_turntable\nVersion: 1")
    (package / "entry_points.txt").write_text("[bandloom.drivers]\nturntable = lab_turntable:Turntable")
    monkeypatch.syspath_prepend(tmp_path)
    assert connect("holder", DeviceSpec(driver=driver, options={"slots": 4})) == ("holder", {"slots": 4})


def test_a_core_keeps_no_thread_that_calls_into_python():
    script = """
import psutil, pymmcore
from bandloom.drivers.micromanager.core import Core
core, threads = Core(), psutil.Process().num_threads
before = threads()
pymmcore.CMMCore.registerCallback(core, listener := pymmcore.MMEventCallback())
print(threads() - before)
pymmcore.CMMCore.registerCallback(core, None)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 1
