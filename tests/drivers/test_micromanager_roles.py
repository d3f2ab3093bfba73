"""Micro-Manager's compiled test adapters in each role, on one core."""

import shutil
import subprocess
import sys
from pathlib import Path

import mm_test_adapters
import pytest

from bandloom.drivers.micromanager import installation
from bandloom.drivers.micromanager.shared import SharedCore
from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.plan import CameraSettings
from bandloom.protocols.rig import CameraSpec, FilterSpec, LampSpec, SerialSpec, StageSpec
from tests.drivers.checking import checked

pytestmark = pytest.mark.usefixtures("compiled")
DEMO = str(Path(mm_test_adapters.device_adapter_path(), "MMConfig_demo.cfg"))


@pytest.fixture
def config(tmp_path):
    """Micro-Manager's demo, with a device that cannot be loaded, as Windows saves it."""
    more = "Device,Off,NoSuchAdapter,Laser\nDevice,DAC,DemoCamera,D-DA\nProperty,LED,Number"
    text = Path(DEMO).read_text().replace("Property,LED,Number", more, 1)
    (path := tmp_path / "scope.cfg").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return str(path)


@pytest.fixture
def controller(connected, config):
    return lambda **options: connected(
        "part", SerialSpec(driver="micromanager", options={"config": config, **options})
    )


def loaded(config):
    return set(SharedCore.of(config).core.getLoadedDevices()) - {"Core"}


def test_devices_share_a_core_and_unused_ones_are_left_alone(connected, controller, config):
    camera, shutter = connected("ccd", CameraSpec(config=config)), controller(device="LED Shutter")
    assert loaded(config) == {"DHub", "Camera", "LED", "LED Shutter"}
    assert camera.configure(CameraSettings()).saturation == 65535  # From the startup preset.
    camera.close()
    assert loaded(config) == {"DHub", "LED", "LED Shutter"}
    shutter.set_shutter("A", True)
    assert shutter.shutters() == {"A": True}
    with pytest.raises(DeviceError, match=r"^part: .*has no adapter 'NoSuchAdapter'"):
        controller(device="Off")
    assert loaded(config) == {"DHub", "LED", "LED Shutter"}


@pytest.mark.parametrize(
    ("options", "shutter"),
    [
        ({}, "A"),
        ({"device": "LED", "closed": "Closed"}, "550nm"),
        ({"group": "LightPath", "closed": "Eyepiece"}, "Camera-left"),
        ({"device": "DAC", "property": "Voltage", "open": 5, "closed": 0}, "A"),
    ],
)
def test_connecting_closes_any_kind_of_shutter(controller, options, shutter):
    first = controller(**options)
    first.set_shutter(shutter, True)
    assert [name for name, is_open in first.shutters().items() if is_open] == [shutter]
    controller(**options)
    assert not any(first.shutters().values())


def test_a_state_device_and_a_group_are_wheels(controller):
    wheel, group = controller(device="Emission"), controller(group="Channel", states=["Rhodamine", "FITC"])
    group.set_wheel("A", 1)
    assert (group.wheels(), wheel.wheels()) == ({"A": 1}, {"A": 2})
    wheel.set_wheel("A", 9)
    assert (group.wheels(), wheel.wheels()) == ({}, {"A": 9})
    chosen = controller(device="Emission", states=["Chroma-HQ700", 9])
    assert chosen.wheels() == {"A": 1}
    chosen.set_wheel("A", 0)
    assert wheel.wheels() == {"A": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "Emision"}, "has no device 'Emision' .known: DHub, Camera"),
        ({"device": "Z"}, "'Z' is no shutter or state device"),
        ({"device": "LED", "states": ["551nm"]}, "no state '551nm' .known: Closed, 385nm"),
        ({"group": "Chanel"}, "no group 'Chanel'.*its groups: Camera"),
        ({"device": "DAC", "property": "Voltage"}, "needs options.property, open and closed"),
        ({"device": "LED", "hub": "DHub"}, "hub and pre_init go with adapter"),
        ({"config": None, "adapter": "DemoCamera", "device": "Wheel"}, "no device 'Wheel' .known: DCam"),
        ({"devise": "LED"}, "did you mean 'device'"),
    ],
)
def test_a_wrong_field_is_answered_with_its_cause(controller, options, message):
    with pytest.raises(InputError, match=f"^part: .*{message}"):
        controller(**options)


def test_a_faulty_line_of_a_config_is_named(controller, config):
    Path(config).write_text("Device,A,DemoCamera,DWheel\nLabel,B,0,550nm\n")
    with pytest.raises(InputError, match="line 2: no line before it loads device 'B'"):
        controller(device="A")


def test_an_adapter_takes_a_hub_and_pre_init_properties(connected):
    where = {"adapter": "SequenceTester", "hub": "THub"}
    camera = connected("ccd", CameraSpec(**where, device="TCamera-0", pre_init={"ImageWidth": 64}))
    other = connected("other", CameraSpec(**where, device="TCamera-1", pre_init={"ImageWidth": 96}))
    connected("shutter", SerialSpec(driver="micromanager", options=where | {"device": "TShutter-0"}))
    assert loaded(None) == {"THub", "TCamera-0", "TCamera-1", "TShutter-0"}
    for each, columns in ((camera, 64), (other, 96), (camera, 64)):
        each.snap()
        assert each.read().shape == (384, columns)


def test_pixel_type_is_set_before_bit_depth(connected, config):
    spec = CameraSpec(
        config=config, properties={"BitDepth": 12, "PixelType": "16bit", "OnCameraCCDXSize": 16}
    )
    camera = connected("ccd", spec.replace(config=None, adapter="DemoCamera", device="DCam"))
    assert camera.configure(CameraSettings()).saturation == 4095
    assert camera.properties()["PixelType"]["allowed"][0] == "16bit"


def test_a_wrong_property_value_fails_the_check_of_connecting(tmp_path, config):
    with pytest.raises(AssertionError, match=r"PixelType = Y16 \(allowed: 16bit"):
        checked(
            tmp_path,
            "cameras",
            {"ccd": CameraSpec(config=config, properties={"PixelType": "Y16"})},
            ["ccd:connects"],
        )


def test_a_camera_that_would_warm_up_is_unloaded_only_when_it_fails_again(connected, config):
    spec = CameraSpec(config=config, family="andor")
    for _ in range(2):
        camera = connected("ccd", spec)
        camera.snap()
        camera.read()
        camera.close()
        assert "Camera" in loaded(config)
    connected("ccd", spec).close()
    assert not loaded(config)


def test_focus_drives_and_each_axis_of_an_xy_stage_move(connected, config, tmp_path):
    def spec(**options):
        options = {"config": config, **options}
        return StageSpec(driver="micromanager", limits_um=(0, 200), settle_ms=0, options=options)

    assert "moves" in checked(tmp_path, "stages", {"focus": spec()})
    x, y = (connected(axis, spec(device="XY", axis=axis)) for axis in "xy")
    x.home()
    y.home()
    x.start_move(150)
    y.start_move(30)
    assert (x.finish_move(), y.finish_move()) == pytest.approx((150, 30), abs=0.1)
    with pytest.raises(InputError, match="axis is 'x' or 'y'"):
        connected("xy", spec(device="XY"))


def test_a_numeric_property_selects_wavelengths(connected, config, tmp_path):
    options = {"config": config, "device": "DAC", "property": "Voltage", "nm_per_unit": 100}
    spec = FilterSpec(driver="micromanager", options=options | {"range_nm": [400, 900]})
    assert checked(tmp_path, "filters", {"mono": spec}, ["mono:tunes"])
    mono = connected("mono", spec)
    mono.tune(532)
    assert (mono.wavelength_nm(), mono.properties()["Voltage"]["value"]) == (532, "5.3200")
    with pytest.raises(InputError, match=r"give options\.range_nm"):
        connected("mono", spec.replace(options=options))


def test_an_output_that_forgets_is_given_its_level_back(connected, config, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDLOOM_HOME", str(tmp_path))
    options = {"config": config, "device": "DAC", "level": 0.8, "forgets": True}
    spec = LampSpec(driver="micromanager", controller="c", options=options)
    lamp = connected("lamp", spec)
    assert lamp.is_on() is None
    for on in (True, False):
        lamp.switch(on)
        lamp.close()
        lamp = connected("lamp", spec)
        assert (lamp.is_on(), float(lamp.properties()["Voltage"]["value"])) == (on, 4 * on)


def test_a_property_switches_a_light_source(connected, config):
    options = {"config": config, "device": "LED", "switch": "Label", "on": "470nm", "off": "Closed"}
    lamp = connected("lamp", LampSpec(driver="micromanager", controller="c", options=options))
    for on in (True, False):
        lamp.switch(on)
        assert (lamp.is_on(), lamp.readings()) == (on, {})


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="It compiles adapters.")
def test_an_adapter_that_does_not_load_is_explained(tmp_path, monkeypatch):
    def build(name, source, *flags):
        command = ["cc", "-shared", "-fPIC", "-o", name, "-xc", "-", *flags]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    monkeypatch.setattr(installation, "folder", lambda: tmp_path)
    assert "holds no Micro-Manager adapters" in installation.adapter_problem("Old")
    build("libmmgr_dal_Old.so.0", "long GetDeviceInterfaceVersion(void) { return 71; }")
    build("libvendor.so", "int vendor(void) { return 1; }")
    build("libmmgr_dal_Maker.so.0", "int vendor(void); int f(void) { return vendor(); }", "-L.", "-lvendor")
    (tmp_path / "libvendor.so").unlink()
    assert "has device interface 71, not 75" in installation.adapter_problem("Old")
    assert "libvendor.so" in installation.adapter_problem("Maker")
    monkeypatch.setattr(installation, "folder", lambda: None)
    monkeypatch.setattr(installation, "discover_mm", list)
    assert "Micro-Manager is not installed" in installation.adapter_problem("Old")
