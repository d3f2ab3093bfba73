import os
import subprocess
import sys
from pathlib import Path

import pytest

from bandloom.protocols.errors import DeviceError, InputError
from bandloom.protocols.plan import CameraSettings
from bandloom.protocols.rig import CameraSpec
from bandloom.simulators.bench import Bench, BenchConfig
from tests.drivers.checking import checked
from tests.rigs import SMALL

AWKWARD = "tests.drivers.awkward_camera:AwkwardCamera"
DEMO = {
    "adapter": "DemoCamera",
    "device": "DCam",
    "properties": {"OnCameraCCDXSize": 32, "OnCameraCCDYSize": 24, "PixelType": "16bit", "BitDepth": 12}
    | {"Mode": "Noise", "Photon Flux": 100},
}


@pytest.fixture
def camera_with(connected):
    return lambda **fields: connected("ccd", CameraSpec(**{"python_device": AWKWARD, **fields}))


def take(camera, exposure_ms):
    camera.set_exposure(exposure_ms)
    camera.snap()
    return camera.read()


@pytest.fixture(params=["python", "compiled"])
def any_camera(request, connected, compiled):
    """Of 32 x 24 pixels, which gain 100 counts a millisecond."""

    def any_camera(properties=(), **fields):
        usual = {"python_device": AWKWARD, "options": {"bit_depth": 12}}
        usual = DEMO if request.param == "compiled" else usual
        properties = usual.get("properties", {}) | dict(properties)
        return connected("ccd", CameraSpec(**usual | fields | {"properties": properties}))

    return any_camera


def test_settings_are_applied_read_back_and_undone(any_camera):
    camera = any_camera(properties={"Gain": 2})
    sensor = camera.configure(CameraSettings(binning=2, crop=(2, 1, 8, 6)))
    assert (sensor.shape, sensor.dtype, sensor.saturation) == ((6, 8), "uint16", 4095)
    assert (float(sensor.state["Gain"]), sensor.state["BitDepth"]) == (2, "12")
    assert camera.set_exposure(1.234) == pytest.approx(1.234, abs=0.005)
    assert take(camera, 2).shape == (6, 8)
    assert camera.configure(CameraSettings()).shape == take(camera, 2).shape == (24, 32)


def test_each_frame_is_a_new_array_of_the_exposure_asked_for(any_camera):
    camera = any_camera()
    camera.configure(CameraSettings())
    short, long, again = (take(camera, ms) for ms in (2, 12, 2))
    assert long.mean() - short.mean() == pytest.approx(1000, abs=20)
    assert again.mean() == pytest.approx(short.mean(), abs=20)


def test_values_take_the_camera_s_spelling_and_rounding(camera_with):
    camera = camera_with(properties={"Speed": "5 MHz", "Gain": 2}, options={"bit_depth": 12})
    assert camera.configure(CameraSettings()).state == {"Speed": " 5 MHz", "Gain": "2.0", "BitDepth": "12"}
    assert camera.set_exposure(1.234) == 1.23


@pytest.mark.parametrize(
    ("fields", "settings", "message"),
    [
        ({"properties": {"Gain": 20}}, {}, "Gain (was set to 20, but reads back as 8|= 20)"),
        ({"properties": {"Gian": 2}}, {}, "no property 'Gian'"),
        ({"properties": {"Binning": 2}}, {}, "Binning was set to 2, but reads back as 1"),
        ({"bit_depth": 12, "saturation": 5000}, {}, "saturation 5000"),
        ({}, {"binning": 3}, "Binning = 3 .allowed: 1, 2, 4"),
        ({}, {"crop": (30, 0, 8, 8)}, "does not fit its 32 x 24"),
        ({}, {"em_gain": 10}, "em_gain"),
    ],
)
def test_what_the_camera_does_not_obey_is_refused(any_camera, fields, settings, message):
    with pytest.raises(InputError, match=f"^ccd: .*{message}"):
        any_camera(**fields).configure(CameraSettings(**settings))


@pytest.mark.parametrize("camera", ["simulated", "compiled"])
def test_it_passes_the_checks_that_need_no_light(camera, cleanup, compiled, tmp_path):
    if camera == "compiled":
        spec = CameraSpec(**DEMO)
    else:
        bench = cleanup.enter_context(Bench(BenchConfig(shape=SMALL, time_scale=0)))
        (spec,) = bench.rig().cameras.values()
    only = ["ccd:connects", "ccd:frames", "ccd:readout"]
    assert len(checked(tmp_path, "cameras", {"ccd": spec.replace(filter=None)}, only=only)) == 3


@pytest.mark.parametrize(
    ("fields", "saturation"),
    [({}, 65535), ({"bit_depth": 10, "options": {"bit_depth": 12}}, 1023), ({"saturation": 57000}, 57000)],
)
def test_saturation(camera_with, fields, saturation):
    assert camera_with(**fields).configure(CameraSettings()).saturation == saturation


@pytest.mark.parametrize(
    ("fields", "settings", "message"),
    [
        ({"options": {"lagg": 1}}, {}, "its options.*lagg"),
        ({"adapter": "Andor"}, {}, "give one of"),
        ({"python_device": None, "config": "absent.cfg"}, {}, "absent.cfg does not exist"),
        ({}, {"crop": (1, 0, 8, 8)}, "reads back as .0, 0, 8, 8"),
    ],
)
def test_a_description_that_cannot_work_is_refused(camera_with, fields, settings, message):
    with pytest.raises(InputError, match=f"^ccd: .*{message}"):
        camera_with(**fields).configure(CameraSettings(**settings))


def test_an_ignored_exposure_is_noticed(camera_with):
    with pytest.raises(InputError, match=r"^ccd: .*600 ms, it reads back 10 ms"):
        camera_with().set_exposure(600)


@pytest.mark.parametrize(("discard", "counts"), [(2, [200, 300, 300]), (0, [1000, 1000, 200])])
def test_frames_of_the_old_exposure_are_discarded(camera_with, discard, counts):
    camera = camera_with(options={"lag": 2}, discard_after_change=discard)
    assert [take(camera, exposure)[0, 0] for exposure in (2, 3, 3)] == counts


def test_each_snap_is_read_exactly_once(any_camera):
    camera = any_camera()
    camera.configure(CameraSettings())
    expected = take(camera, 2).mean()
    camera.set_exposure(12)
    camera.snap()
    assert take(camera, 2).mean() == pytest.approx(expected, abs=20)
    with pytest.raises(DeviceError, match="no snapped frame"):
        camera.read()


@pytest.mark.parametrize(("exposure", "message"), [(13, "transfer timed out"), (14, "readout failed")])
def test_a_failed_snap_never_gives_the_previous_frame(camera_with, exposure, message):
    camera = camera_with()
    take(camera, 2)
    with pytest.raises(DeviceError, match=f"^ccd: .*{message}"):
        take(camera, exposure)
    with pytest.raises(DeviceError):
        camera.read()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"options": {"fault": "absent"}}, "no camera on the bus"),
        ({"python_device": None, "adapter": "NoSuchAdapter", "device": "Camera"}, "NoSuchAdapter"),
    ],
)
def test_an_absent_camera_is_named(camera_with, fields, message):
    with pytest.raises(DeviceError, match=f"^ccd: cannot connect .*{message}"):
        camera_with(**fields)


def test_loads_a_config_file(camera_with, tmp_path):
    config = tmp_path / "rig.cfg"
    devices = f"#py pyDevice,Cam,{AWKWARD.replace(':', ',')}\nProperty,Core,Initialize,1\n"
    config.write_text(devices)
    with pytest.raises(InputError, match="chooses no camera"):
        camera_with(python_device=None, config=str(config))
    camera = camera_with(python_device=None, config=str(config), device="Cam")
    assert take(camera, 3)[0, 0] == 300
    camera.close()
    config.write_text(devices + "#py Property,Core,Camera,Cam\n#py Property,Cam,Gain,4\n")
    camera = camera_with(python_device=None, config=str(config))
    assert camera.configure(CameraSettings()).state["Gain"] == "4.0"


def test_loads_micro_manager_s_own_config_file(connected, compiled):
    config = Path(os.environ["MICROMANAGER_PATH"], "MMConfig_demo.cfg")
    camera = connected("ccd", CameraSpec(config=str(config)))
    assert camera.configure(CameraSettings()).shape == take(camera, 2).shape == (512, 512)
    assert "DemoCamera" in camera.identity


def test_leaves_logging_alone(tmp_path):
    script = "import logging; from bandloom.drivers.micromanager.core import Core; Core()\n"
    script += "print(logging.getLogger().level)"
    environment = {**os.environ, "XDG_DATA_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("30", "")
    assert not list(tmp_path.rglob("*.log"))
