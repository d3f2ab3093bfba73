from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from bandloom.drivers.registry import connect
from bandloom.hil.simulated import SimulatedRig
from bandloom.hil.traffic import replay
from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.rig import StageSpec
from bandloom.simulators.bench import BenchConfig
from bandloom.simulators.firmware.optosigma import OptoSigma
from bandloom.simulators.firmware.zaber import DaisyChain, Zaber
from bandloom.simulators.ports import SocketPort
from tests.drivers.checking import checked
from tests.rigs import SMALL, until

ZABER = {"um_per_step": 1, "travel_um": 10_000, "alerts": True}


@pytest.fixture(params=["zaber axes", "zaber chain", "shot", "silent shot"])
def pair(request, cleanup):
    """Two stages' descriptions and true axes, behind one port."""
    driver, options = "zaber", [{"axis": 1}, {"axis": 2}]
    if request.param == "zaber chain":
        firmware = DaisyChain(Zaber(**ZABER), Zaber(**ZABER, address=2, serial_number=7))
        axes, options = [device.axis for device in firmware.devices], [{"address": 1}, {"address": 2}]
    elif request.param == "zaber axes":
        axes = (firmware := Zaber(**ZABER, axes=2)).axes
    else:
        driver, acknowledges = "optosigma", request.param == "shot"
        axes = (firmware := OptoSigma(axes=2, acknowledges=acknowledges)).axes
        options = [each | {"acknowledges": acknowledges} for each in options]
    port = cleanup.enter_context(SocketPort(firmware, time_scale=0.02))
    usual = {"driver": driver, "port": port.url, "um_per_step": 1, "limits_um": (6, 9000), "backlash_um": 6}
    specs = {name: StageSpec(**usual, options=each) for name, each in zip("xy", options, strict=True)}
    return SimpleNamespace(specs=specs, axes=axes, port=port)


def homed(pair, connected):
    stages = [connected(name, spec) for name, spec in pair.specs.items()]
    for stage in stages:
        stage.home()
    return stages


def move(stage, *positions_um):
    for position_um in positions_um:
        stage.start_move(position_um)
        assert stage.finish_move() == position_um


def places(pair):
    return [axis.position_um() for axis in pair.axes]


def test_both_move_from_one_thread_or_two(pair, connected):
    x, y = homed(pair, connected)
    x.start_move(8000)
    y.start_move(3000)
    assert [x.finish_move(), y.finish_move()] == [8000, 3000] == places(pair)
    with ThreadPoolExecutor(2) as pool:
        for each in pool.submit(move, x, 100, 5000, 700), pool.submit(move, y, 6000, 50, 900):
            each.result()
    assert places(pair) == [700, 900]


def test_one_closes_fails_to_connect_and_reconnects_while_the_other_works(pair, connected):
    x, y = homed(pair, connected)
    x.close()
    x.close()
    with pytest.raises(DeviceError, match=r"^x: it has been closed"):
        x.stop()
    move(y, 400)
    with pytest.raises((DeviceError, InputError), match=r"^x: .*serial number"):
        connect("x", pair.specs["x"].replace(serial_number="1"))
    y.start_move(8000)
    x = connected("x", pair.specs["x"])
    x.home()
    move(x, 200)
    assert y.finish_move() == 8000
    x.close()
    y.close()
    with closing(connect("x", pair.specs["x"])) as x:
        x.home()
        move(x, 100)
    assert places(pair) == [100, 8000]


def test_another_thread_stops_one_and_not_the_other(pair, connected, monkeypatch):
    x, y = homed(pair, connected)
    go = pair.axes[0].go
    monkeypatch.setattr(pair.axes[0], "go", lambda target, *_: go(target, 10, 1))
    x.start_move(9000)
    with ThreadPoolExecutor(2) as pool:
        y.stop()
        slow, other = pool.submit(x.finish_move), pool.submit(move, y, 500)
        assert pair.axes[0].moving
        x.interrupt()
        assert str(slow.exception()) == "x: its move was interrupted."
        other.result()
    assert not pair.axes[0].moving and places(pair)[1] == 500


def test_after_an_unplugging_each_failure_names_its_own_stage(pair, connected):
    x, y = homed(pair, connected)
    pair.port.inject("unplug", seconds=0.3)

    def answers(stage, name):
        try:
            return stage.is_homed()
        except DeviceError as error:
            assert str(error).startswith(f"{name}: ")

    until(lambda: not answers(x, "x"))
    x.close()
    until(lambda: answers(y, "y"))
    connected("x", pair.specs["x"]).home()
    move(y, 300)


def test_what_cannot_share_is_refused(pair, connected):
    spec = pair.specs["x"]
    x = connected("x", spec)
    with pytest.raises(InputError, match=r"^again: 'x' is the same axis"):
        connect("again", spec)
    with pytest.raises(DeviceError, match=r"^other: .*already open for 'x'"):
        connect("other", spec.replace(driver="optosigma" if spec.driver == "zaber" else "zaber", options={}))
    x.home()


@pytest.mark.parametrize("pair", ["zaber axes"], indirect=True)
def test_each_records_its_own_traffic(pair, connected, tmp_path):
    pair.specs = {name: spec.replace(record=str(tmp_path / name)) for name, spec in pair.specs.items()}
    for stage in homed(pair, connected):
        move(stage, 100)
    assert replay(tmp_path / "x") == replay(tmp_path / "y") == 4


@pytest.mark.parametrize("pair", ["zaber chain", "shot"], indirect=True)
def test_both_pass_their_checks(pair, tmp_path):
    assert checked(tmp_path, "stages", pair.specs) == {"connects", "line", "homes", "moves", "stops"}


@pytest.mark.parametrize("pair", ["zaber axes"], indirect=True)
def test_a_daemon_moves_both(pair, tmp_path):
    config = BenchConfig(shape=SMALL, time_scale=0)
    with SimulatedRig(config, tmp_path, [], lambda rig: rig.replace(stages=pair.specs)) as sim:
        for name, position_um in ("x", 300), ("y", 700):
            sim.client.set_device(name, "home")
            sim.client.set_device(name, "position_um", position_um)
    assert places(pair) == [300, 700]
